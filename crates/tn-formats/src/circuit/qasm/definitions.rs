//! The gates that a program defines, and their expansion into library gates.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tn_circuit::CircuitBuilder;

use super::builtin::Builtin;
use super::formula::{Formula, Names};
use super::tokens::Tokens;
use crate::text::{Fault, Parsed, counted, quoted, repeated};

const MAX_DEPTH: usize = 256;

/// Bounds the time that a program can take to read, also where it expands to few gates.
pub(super) const MAX_STEPS: usize = 1 << 27;

/// What one application of a gate expands to. It is known before anything is expanded.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub gates: usize,
    /// Calls, their qubits, and the terms of their parameters.
    pub steps: usize,
    depth: usize,
}

#[derive(Clone, Copy)]
enum Callee {
    Builtin(Builtin),
    Defined(usize),
}

/// A gate with its parameters, and its qubits in whatever form the caller reads them.
pub(super) struct Call<Q> {
    callee: Callee,
    parameters: Vec<Formula>,
    pub qubits: Vec<Q>,
}

struct Definition<'a> {
    /// The text after the gate's name.
    text: &'a str,
    /// For each parameter, whether the body uses it.
    used: Vec<bool>,
    num_qubits: usize,
    /// An opaque gate has none.
    body: Option<Vec<Call<usize>>>,
    size: Size,
}

/// A program's own gate hides a library gate of the same name from there on, since many files define what
/// the first `qelib1.inc` lacked.
#[derive(Default)]
pub(super) struct Definitions<'a> {
    by_name: FxHashMap<&'a str, usize>,
    list: Vec<Definition<'a>>,
}

impl<'a> Definitions<'a> {
    /// Reads what follows `gate` or `opaque`.
    pub(super) fn define(&mut self, tokens: &mut Tokens<'a>, opaque: bool) -> Parsed<()> {
        let name = tokens.name("a gate's name")?;
        let fault = |cause: &str| Fault::at(name, format!("gate {} {cause}", quoted(name)));
        if let Some(&index) = self.by_name.get(name) {
            // BQSKit repeats a definition for each gate that calls it.
            tokens.0 =
                tokens.0.strip_prefix(self.list[index].text).ok_or_else(|| fault("is defined twice"))?;
            return Ok(());
        }
        let start = tokens.0;
        let parameters = positions(tokens.parenthesised(|tokens| tokens.name("a parameter's name"))?)?;
        let qubits = positions(tokens.list(|tokens| tokens.name("a qubit's name"))?)?;
        tokens.require(if opaque { ";" } else { "{" })?;
        if opaque && Builtin::is_well_known(name) {
            return Ok(());
        }
        let body = if opaque { None } else { Some(self.body(tokens, &parameters, &qubits)?) };
        let size =
            body.iter().flatten().map(|call| self.size(call)).fold(Size::default(), |sum, size| Size {
                gates: sum.gates.saturating_add(size.gates),
                steps: sum.steps.saturating_add(size.steps),
                depth: sum.depth.max(size.depth + 1),
            });
        let limits = [
            (size.gates, CircuitBuilder::MAX_GATES, "gates"),
            (size.steps, MAX_STEPS, "steps"),
            (size.depth, MAX_DEPTH, "levels"),
        ];
        if let Some((_, limit, unit)) = limits.iter().find(|(count, limit, _)| count > limit) {
            return Err(fault(&format!("expands to more than the limit of {limit} {unit}")));
        }
        let mut used = vec![false; parameters.len()];
        for formula in body.iter().flatten().flat_map(|call| &call.parameters) {
            formula.parameters().for_each(|position| used[position] = true);
        }
        let text = &start[..start.len() - tokens.0.len()];
        self.by_name.insert(name, self.list.len());
        self.list.push(Definition { text, used, num_qubits: qubits.len(), body, size });
        Ok(())
    }

    fn body(&self, tokens: &mut Tokens<'a>, parameters: &Names, qubits: &Names) -> Parsed<Vec<Call<usize>>> {
        let qubit = |tokens: &mut Tokens| {
            let name = tokens.name("a qubit's name")?;
            let unknown =
                || Fault::at(name, format!("{} is not a qubit of the gate being defined", quoted(name)));
            qubits.get(name).copied().ok_or_else(unknown)
        };
        let mut body = Vec::new();
        while !tokens.accept("}") {
            if tokens.accept(";") {
                continue;
            }
            match tokens.name("a gate or '}'")? {
                "barrier" => drop(tokens.list(qubit)?),
                word @ ("measure" | "if" | "gate" | "opaque" | "qreg" | "creg") => {
                    return Err(Fault::at(word, format!("'{word}' cannot be inside a gate's definition")));
                }
                name => {
                    let call = self.call(name, tokens, parameters, qubit)?;
                    if repeated(&call.qubits).is_some() {
                        return Err(Fault::at(
                            name,
                            format!("gate {} acts on one qubit twice", quoted(name)),
                        ));
                    }
                    body.push(call);
                }
            }
            tokens.require(";")?;
        }
        Ok(body)
    }

    /// Reads the parameters and qubits that follow a gate's name.
    pub(super) fn call<Q>(
        &self,
        name: &str,
        tokens: &mut Tokens<'a>,
        scope: &Names,
        qubit: impl FnMut(&mut Tokens<'a>) -> Parsed<Q>,
    ) -> Parsed<Call<Q>> {
        let fault = |cause: &str| Fault::at(name, format!("gate {} {cause}", quoted(name)));
        let callee = match self.by_name.get(name) {
            Some(&index) if self.list[index].body.is_none() => {
                return Err(fault("is opaque, so its matrix is unknown"));
            }
            Some(&index) => Callee::Defined(index),
            None => Callee::Builtin(
                Builtin::named(name)
                    .ok_or_else(|| Fault::at(name, format!("unknown gate {}", quoted(name))))?,
            ),
        };
        let parameters = self.parameters(callee, tokens, scope)?;
        let mut ahead = *tokens;
        let qubits = if ahead.accept(";") { Vec::new() } else { tokens.list(qubit)? };
        let (num_parameters, num_qubits) = match callee {
            Callee::Builtin(builtin) => (builtin.num_parameters(), builtin.num_qubits(qubits.len())),
            Callee::Defined(index) => (self.list[index].used.len(), self.list[index].num_qubits),
        };
        for (wanted, given, noun) in
            [(num_parameters, parameters.len(), "parameter"), (num_qubits, qubits.len(), "qubit")]
        {
            if wanted != given {
                return Err(fault(&format!("takes {}, not {given}", counted(wanted, noun))));
            }
        }
        Ok(Call { callee, parameters, qubits })
    }

    /// Reads the parameters of a call, and passes over those that the callee never uses.
    ///
    /// Qiskit builds the values of `initialize` and others into the definition, and writes them in the call too.
    /// There they may be complex numbers or labels, as in `initialize(0.6, 0.8j)`, `initialize(+, r)` or `pauli(XY)`.
    fn parameters(&self, callee: Callee, tokens: &mut Tokens<'a>, scope: &Names) -> Parsed<Vec<Formula>> {
        let mut used = match callee {
            Callee::Builtin(_) => [].iter(),
            Callee::Defined(index) => self.list[index].used.iter(),
        };
        tokens.parenthesised(|tokens| match used.next() {
            Some(false) => Formula::skip(tokens),
            _ => Formula::parse(tokens, scope),
        })
    }

    pub(super) fn size<Q>(&self, call: &Call<Q>) -> Size {
        let inner = match call.callee {
            Callee::Builtin(builtin) => {
                Size { gates: builtin.num_gates(call.qubits.len()), ..Size::default() }
            }
            Callee::Defined(index) => self.list[index].size,
        };
        let own = 1 + call.qubits.len() + call.parameters.iter().map(Formula::num_steps).sum::<usize>();
        Size { steps: inner.steps + own, ..inner }
    }

    /// Appends the library gates of `call` on `qubits`, where `scope` has the values of its caller's parameters.
    pub(super) fn expand<Q>(
        &self,
        call: &Call<Q>,
        scope: &[f64],
        qubits: &[usize],
        circuit: &mut CircuitBuilder,
        qubit_name: &impl Fn(usize) -> String,
    ) -> Result<(), String> {
        let values = call.parameters.iter().map(|formula| formula.evaluate(scope));
        let values = values.collect::<Result<SmallVec<[f64; 4]>, _>>()?;
        match call.callee {
            Callee::Builtin(builtin) => {
                builtin.apply(&values, qubits, circuit).map_err(|error| error.describe(qubit_name))?;
            }
            Callee::Defined(index) => {
                for inner in self.list[index].body.iter().flatten() {
                    let chosen: SmallVec<[usize; 4]> =
                        inner.qubits.iter().map(|&position| qubits[position]).collect();
                    self.expand(inner, &values, &chosen, circuit, qubit_name)?;
                }
            }
        }
        Ok(())
    }
}

fn positions(names: Vec<&str>) -> Parsed<Names<'_>> {
    let mut positions = Names::default();
    for (position, name) in names.into_iter().enumerate() {
        if positions.insert(name, position).is_some() {
            return Err(Fault::at(name, format!("{} is named twice", quoted(name))));
        }
    }
    Ok(positions)
}
