//! OpenQASM 2 programs, read and applied one statement at a time.

mod builtin;
mod definitions;
mod formula;
mod tokens;

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tn_circuit::{BuildError, Circuit, CircuitBuilder};

use self::definitions::{Call, Definitions, MAX_STEPS};
use self::formula::Names;
use self::tokens::Tokens;
use crate::text::{Fault, Parsed, counted, quoted, repeated};

const ONLY_VERSION_2: &str = "OpenQASM 3 is not supported; export the circuit as OpenQASM 2";

pub(super) fn parse(text: &str) -> Parsed<Circuit> {
    let (mut tokens, mut program) = (Tokens(text), Program::default());
    while tokens.advance() {
        if !tokens.accept(";") {
            program.statement(&mut tokens)?;
        }
    }
    program.circuit.finish().map_err(|cause| Fault::at(tokens.0, cause))
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Quantum,
    Classical,
}

/// One element of a register, or all of it.
struct Operand {
    elements: Range<usize>,
    whole: bool,
}

#[derive(Default)]
struct Registers<'a>(FxHashMap<&'a str, (Kind, Range<usize>)>);

impl Registers<'_> {
    fn operand(&self, tokens: &mut Tokens, wanted: Kind) -> Parsed<Operand> {
        let (what, noun) = match wanted {
            Kind::Quantum => ("a quantum register", "qubit"),
            Kind::Classical => ("a classical register", "bit"),
        };
        let name = tokens.name(what)?;
        let Some((_, all)) = self.0.get(name).filter(|(kind, _)| *kind == wanted) else {
            return Err(Fault::at(name, format!("{} is not declared as {what}", quoted(name))));
        };
        if !tokens.accept("[") {
            return Ok(Operand { elements: all.clone(), whole: true });
        }
        let index = tokens.subscript()?;
        let element = all.clone().nth(index).ok_or_else(|| {
            Fault::at(
                name,
                format!("{name}[{index}] is out of range: {name} has {}", counted(all.len(), noun)),
            )
        })?;
        Ok(Operand { elements: element..element + 1, whole: false })
    }

    fn qubit_name(&self, qubit: usize) -> String {
        let holding = self.0.iter().filter(|(_, (kind, all))| *kind == Kind::Quantum && all.contains(&qubit));
        holding.map(|(name, (_, all))| format!("{name}[{}]", qubit - all.start)).collect()
    }
}

#[derive(Default)]
struct Program<'a> {
    circuit: CircuitBuilder,
    registers: Registers<'a>,
    definitions: Definitions<'a>,
    steps: usize,
    /// The qubits of the last statement, if that was an `x`.
    flipped: Option<Range<usize>>,
}

impl<'a> Program<'a> {
    fn statement(&mut self, tokens: &mut Tokens<'a>) -> Parsed<()> {
        let word = tokens.name("a statement")?;
        let here = |cause: String| Fault::at(word, cause);
        let flipped = self.flipped.take();
        match word {
            "gate" | "opaque" => return self.definitions.define(tokens, word == "opaque"),
            "OPENQASM" => version(tokens)?,
            "include" => include(tokens.file_name()?)?,
            "qreg" => self.declare(tokens, Kind::Quantum)?,
            "creg" => self.declare(tokens, Kind::Classical)?,
            "barrier" if tokens.accept(";") => return Ok(()),
            "barrier" => drop(tokens.list(|tokens| self.registers.operand(tokens, Kind::Quantum))?),
            "measure" => {
                let qubits = self.registers.operand(tokens, Kind::Quantum)?;
                tokens.require("->")?;
                let bits = self.registers.operand(tokens, Kind::Classical)?;
                if flipped.as_ref() == Some(&qubits.elements) {
                    self.undo_inversion(tokens, &qubits.elements)?;
                }
                self.measure(qubits.elements, bits.elements.len()).map_err(here)?;
            }
            "if" => {
                return Err(here(
                    "'if' is not supported: a circuit must be unitary up to final measurements".into(),
                ));
            }
            "qubit" | "bit" if tokens.accept("[") => return Err(here(ONLY_VERSION_2.into())),
            name => {
                let call = self.call(name, tokens)?;
                self.apply(&call).map_err(here)?;
                if let ("x", [operand]) = (name, &call.qubits[..]) {
                    self.flipped = Some(operand.elements.clone());
                }
            }
        }
        tokens.require(";")
    }

    fn call(&self, name: &str, tokens: &mut Tokens<'a>) -> Parsed<Call<Operand>> {
        let operand = |tokens: &mut Tokens| self.registers.operand(tokens, Kind::Quantum);
        self.definitions.call(name, tokens, &Names::default(), operand)
    }

    /// Cirq writes an inverted measurement as `x; measure; x`. This applies the second `x`, if it comes next, ahead
    /// of the measurement, so that the two cancel.
    fn undo_inversion(&mut self, tokens: &mut Tokens<'a>, measured: &Range<usize>) -> Parsed<()> {
        let mut ahead = *tokens;
        ahead.require(";")?;
        let Ok(name @ "x") = ahead.name("a statement") else { return Ok(()) };
        let call = self.call(name, &mut ahead)?;
        if call.qubits[0].elements == *measured {
            self.apply(&call).map_err(|cause| Fault::at(name, cause))?;
            *tokens = ahead;
        }
        Ok(())
    }

    fn declare(&mut self, tokens: &mut Tokens<'a>, kind: Kind) -> Parsed<()> {
        let name = tokens.name("a register's name")?;
        tokens.require("[")?;
        let size = tokens.subscript()?;
        let mut elements = 0..size;
        if kind == Kind::Quantum {
            elements.start = self.circuit.num_qubits();
            self.circuit.add_qubits(size).map_err(|cause| Fault::at(name, cause))?;
            elements.end = self.circuit.num_qubits();
        }
        match self.registers.0.insert(name, (kind, elements.clone())) {
            // BQSKit declares the classical registers again for each measurement.
            Some((Kind::Classical, earlier)) if kind == Kind::Classical && earlier == elements => Ok(()),
            Some(_) => Err(Fault::at(name, format!("register {} is declared twice", quoted(name)))),
            None => Ok(()),
        }
    }

    fn spend(&mut self, steps: usize) -> Result<(), String> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > MAX_STEPS {
            return Err(format!("the circuit expands to more than the limit of {MAX_STEPS} steps"));
        }
        Ok(())
    }

    fn measure(&mut self, mut qubits: Range<usize>, bits: usize) -> Result<(), String> {
        if qubits.len() != bits {
            return Err(format!(
                "cannot measure {} into {}",
                counted(qubits.len(), "qubit"),
                counted(bits, "bit")
            ));
        }
        self.spend(bits)?;
        qubits.try_for_each(|qubit| self.circuit.measure(qubit, None)).map_err(|error| error.to_string())
    }

    /// Applies a gate once, or once for each element of its whole-register operands.
    fn apply(&mut self, call: &Call<Operand>) -> Result<(), String> {
        let mut sizes =
            call.qubits.iter().filter(|operand| operand.whole).map(|operand| operand.elements.len());
        let repeats = sizes.next().unwrap_or(1);
        if let Some(other) = sizes.find(|&size| size != repeats) {
            return Err(format!("a gate acts on whole registers of different sizes, {repeats} and {other}"));
        }
        let size = self.definitions.size(call);
        self.circuit.check_room(size.gates.saturating_mul(repeats)).map_err(|error| error.to_string())?;
        self.spend(size.steps.saturating_mul(repeats))?;
        let name = |qubit| self.registers.qubit_name(qubit);
        for repeat in 0..repeats {
            let qubit = |operand: &Operand| operand.elements.start + if operand.whole { repeat } else { 0 };
            let qubits: SmallVec<[usize; 4]> = call.qubits.iter().map(qubit).collect();
            if let Some(qubit) = repeated(&qubits) {
                return Err(BuildError::Repeated(qubit).describe(name));
            }
            self.definitions.expand(call, &[], &qubits, &mut self.circuit, &name)?;
        }
        Ok(())
    }
}

fn version(tokens: &mut Tokens) -> Parsed<()> {
    match tokens.number().ok_or_else(|| tokens.expected("a version"))? {
        2.0..3.0 => Ok(()),
        3.0..4.0 => Err(Fault::at(tokens.0, ONLY_VERSION_2)),
        other => Err(Fault::at(tokens.0, format!("unknown OpenQASM version {other}"))),
    }
}

fn include(file: &str) -> Parsed<()> {
    let cause = match file {
        "qelib1.inc" | "hqslib1.inc" | "hqslib1_dev.inc" => return Ok(()),
        "stdgates.inc" => ONLY_VERSION_2.into(),
        _ => {
            format!(
                "only qelib1.inc and hqslib1.inc can be included; put the definitions from {} in its place",
                quoted(file)
            )
        }
    };
    Err(Fault::at(file, cause))
}
