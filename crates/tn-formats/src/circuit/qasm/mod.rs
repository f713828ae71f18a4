//! OpenQASM 2 and 3, read and applied one statement at a time.
//!
//! One reader serves both versions, since the second is nearly a part of the third.

mod builtin;
mod condition;
mod definitions;
mod expand;
mod formula;
mod inputs;
mod output;
mod power;
mod pragma;
mod registers;
mod run;
mod statement;
mod tokens;

use std::ops::Range;

use rustc_hash::FxHashMap;
use tn_circuit::{Angle, Circuit, CircuitBuilder};

use self::definitions::Definitions;
use self::output::Budget;
use self::registers::Registers;
use self::statement::{Action, Statement, Surroundings};
use self::tokens::Tokens;
use super::{Collapse, Reading};
use crate::text::{Fault, Parsed};

/// The versions differ in the sign of `gphase`, in `^`, and in the gates that need no definition.
#[derive(Clone, Copy, PartialEq)]
enum Version {
    /// Nothing has shown the version so far, and the program is read as OpenQASM 2.
    Unknown,
    Two,
    Three,
}

impl Version {
    /// Notes a declaration that only OpenQASM 3 has.
    fn imply_three(&mut self) {
        if *self == Self::Unknown {
            *self = Self::Three;
        }
    }
}

pub(super) fn parse(text: &str) -> Parsed<Reading> {
    let mut pass = Program::new(text, &[], Inversions::AsWritten).read()?;
    let mut names = pass.circuit.parameters().to_vec();
    inputs::sort(&mut names);
    // An input may be declared after gates that use others, so a new order needs a new reading.
    if names != pass.circuit.parameters() {
        pass = Program::new(text, &names, Inversions::AsWritten).read()?;
    }
    // This fails if the program tests a classical bit, and then it has no single state anyway.
    let cancel = || Program::new(text, &names, Inversions::Cancelled).read().ok();
    let cancelled = pass.has_inversions.then(cancel).flatten();
    let uninverted = cancelled.map(|pass| pass.circuit).filter(Circuit::is_unitary);
    Ok(Reading { circuit: pass.circuit, uninverted, collapse: pass.collapse })
}

/// What to do with `x; measure; x` on one qubit, which is how Cirq writes an inverted measurement.
#[derive(Clone, Copy, PartialEq)]
enum Inversions {
    AsWritten,
    /// The second `x` goes ahead of the measurement, so that the two cancel. That gives the state, but would give
    /// wrong classical bits, so the circuit gets none.
    Cancelled,
}

/// The outcome of one pass over a program.
struct Pass {
    circuit: Circuit,
    has_inversions: bool,
    collapse: Option<Collapse>,
}

struct Program<'a> {
    text: &'a str,
    circuit: CircuitBuilder,
    collapse: Option<Collapse>,
    budget: Budget,
    version: Version,
    registers: Registers<'a>,
    definitions: Definitions<'a>,
    inputs: FxHashMap<&'a str, Angle>,
    inversions: Inversions,
}

impl<'a> Program<'a> {
    /// The circuit's first parameters are `parameters`, in that order.
    fn new(text: &'a str, parameters: &[String], inversions: Inversions) -> Self {
        let mut circuit = CircuitBuilder::default();
        for name in parameters {
            circuit.parameter(name);
        }
        Self {
            text,
            circuit,
            collapse: None,
            budget: Budget::default(),
            version: Version::Unknown,
            registers: Registers::new(inversions == Inversions::AsWritten),
            definitions: Definitions::new(),
            inputs: FxHashMap::default(),
            inversions,
        }
    }

    fn read(mut self) -> Parsed<Pass> {
        let mut tokens = Tokens(self.text);
        let mut has_inversions = false;
        // The qubits of the last statement if that was an `x`.
        let mut flipped = None;
        while tokens.advance() {
            if tokens.accept(";") {
                continue;
            }
            let statement = self.statement(&mut tokens, &Surroundings::default())?;
            let measured = match &statement.action {
                Action::Measure { qubits, .. } => Some(qubits.clone()),
                _ => None,
            };
            if measured.is_some() && measured == flipped {
                let mut ahead = tokens;
                if let Some(second) = self.next_flip(&mut ahead)?.filter(|next| flips(next) == measured) {
                    has_inversions = true;
                    if self.inversions == Inversions::Cancelled {
                        self.run(&second, &[])?;
                        tokens = ahead;
                    }
                }
            }
            flipped = flips(&statement);
            self.run(&statement, &[])?;
        }
        let circuit = self.circuit.finish().map_err(|cause| Fault::at(tokens.0, cause))?;
        Ok(Pass { circuit, has_inversions, collapse: self.collapse })
    }

    /// The next statement if it starts with `x`. Such a one declares nothing, so it may be read twice.
    fn next_flip(&mut self, tokens: &mut Tokens<'a>) -> Parsed<Option<Statement<'a>>> {
        let mut ahead = *tokens;
        ahead.accept_word("x").then(|| self.statement(tokens, &Surroundings::default())).transpose()
    }
}

/// The qubits of a statement that is an `x`.
fn flips(statement: &Statement) -> Option<Range<usize>> {
    match (statement.word, &statement.action) {
        ("x", Action::Call(call)) if call.qubits.len() == 1 => Some(call.qubits[0].elements.clone()),
        _ => None,
    }
}
