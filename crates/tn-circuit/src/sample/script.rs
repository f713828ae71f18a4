//! A circuit as a sampler runs it: without the steps that change no outcome, and with its last measurements apart.

use crate::gate::{Action, Gate, extend_cone};
use crate::operation::{Condition, Operation};
use crate::{Circuit, Error, ErrorKind, Result};

/// What the columns of a circuit's samples stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Columns {
    /// Every qubit, measured at the end.
    Qubits,
    /// The classical bits.
    Bits,
}

impl Columns {
    /// The columns of [`Circuit::sample`].
    pub(crate) fn of(circuit: &Circuit) -> Result<Self> {
        match (circuit.is_unitary(), circuit.num_bits) {
            (true, _) => Ok(Self::Qubits),
            (false, 1..) => Ok(Self::Bits),
            (false, 0) => Err(Error::Query(
                ErrorKind::InvalidArgument,
                "the circuit's final state depends on chance, so its shots are of classical bits, but it has none: \
                 add measurements to it".into(),
            )),
        }
    }
}

/// One step of a [`Script`].
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Gates(Vec<Gate>),
    /// The outcome goes into the column, if there is one.
    Measure {
        qubit: usize,
        column: Option<usize>,
    },
    Reset(usize),
    /// The steps before number `end` are skipped, unless the columns meet the condition.
    If {
        condition: Condition,
        end: usize,
    },
    /// The steps before number `end` are skipped. This is the last step of an `If` that has an `else` part.
    Else {
        end: usize,
    },
}

/// The steps that decide a circuit's samples. All columns start as 0.
#[derive(Clone, Debug)]
pub(crate) struct Script {
    pub num_qubits: usize,
    pub num_columns: usize,
    pub steps: Vec<Step>,
    /// The measurements that follow the steps, as a qubit and its column, in ascending order. A qubit may occur
    /// twice, but a column cannot.
    pub finals: Vec<(usize, usize)>,
}

impl Script {
    /// The script of a circuit, or an error if one of its parameters has no value.
    pub(crate) fn new(circuit: &Circuit, columns: Columns) -> Result<Self> {
        circuit.check_bound()?;
        let num_qubits = circuit.num_qubits;
        let mut operations = without_idle_resets(circuit);
        let mut num_columns = circuit.num_bits;
        if columns == Columns::Qubits {
            num_columns = num_qubits;
            operations.retain(|operation| matches!(operation, Operation::Gate(_)));
            operations.extend((0..num_qubits).map(|qubit| Operation::Measure { qubit, bit: Some(qubit) }));
        }
        let mut future = Future::new(num_qubits, num_columns);
        let kept: Vec<_> =
            operations.into_iter().rev().filter_map(|operation| future.prepend(operation)).collect();
        future.finals.sort_unstable();
        Ok(Self { num_qubits, num_columns, steps: steps(kept.into_iter().rev()), finals: future.finals })
    }

    /// All gates, whether or not a condition may skip them.
    pub(crate) fn gates(&self) -> impl Iterator<Item = &Gate> {
        self.steps.iter().flat_map(|step| match step {
            Step::Gates(gates) => &gates[..],
            _ => &[],
        })
    }
}

/// The circuit's operations, without the resets of qubits that are certain to be 0.
fn without_idle_resets(circuit: &Circuit) -> Vec<Operation> {
    let mut is_changed = vec![false; circuit.num_qubits];
    let keep = |operation: &&Operation| match operation {
        Operation::Gate(gate) => {
            for (position, &qubit) in gate.qubits.iter().enumerate() {
                is_changed[qubit] |= !gate.is_diagonal_on(position);
            }
            true
        }
        Operation::Reset(qubit) => is_changed[*qubit],
        _ => true,
    };
    circuit.operations.iter().filter(keep).cloned().collect()
}

/// What the later operations do with the value that a column has now.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// They leave it alone, so it is reported.
    Reported,
    /// They test it, or may replace it.
    Used,
    /// They are certain to replace it before any test.
    Lost,
}

/// What the operations after some point depend on. It grows from the circuit's end to its start.
struct Future {
    /// How the later outcomes depend on each qubit.
    actions: Vec<Action>,
    /// Whether a later operation may change each qubit's bit.
    is_flipped: Vec<bool>,
    fates: Vec<Fate>,
    /// The number of branches around the point.
    depth: usize,
    finals: Vec<(usize, usize)>,
}

impl Future {
    fn new(num_qubits: usize, num_columns: usize) -> Self {
        Self {
            actions: vec![Action::Identity; num_qubits],
            is_flipped: vec![false; num_qubits],
            fates: vec![Fate::Reported; num_columns],
            depth: 0,
            finals: Vec::new(),
        }
    }

    /// Moves the point to before `operation`, and returns what must remain in its place.
    fn prepend(&mut self, operation: Operation) -> Option<Operation> {
        match &operation {
            Operation::Gate(gate) => return self.prepend_gate(gate).then_some(operation),
            Operation::Parametric(_) => unreachable!("the circuit is bound"),
            &Operation::Measure { qubit, bit } => return self.prepend_measurement(qubit, bit),
            &Operation::Reset(qubit) if self.actions[qubit] == Action::Identity => return None,
            &Operation::Reset(qubit) => {
                self.is_flipped[qubit] = true;
                if self.depth == 0 {
                    self.actions[qubit] = Action::Identity;
                }
            }
            Operation::If(Condition(tests)) => {
                self.depth -= 1;
                tests.iter().for_each(|&(column, _)| self.fates[column] = Fate::Used);
            }
            Operation::Else => {}
            Operation::EndIf => self.depth += 1,
        }
        Some(operation)
    }

    /// Says whether the gate changes any later outcome.
    fn prepend_gate(&mut self, gate: &Gate) -> bool {
        if !extend_cone(gate, &mut self.actions) {
            return false;
        }
        for (position, &qubit) in gate.qubits.iter().enumerate() {
            self.is_flipped[qubit] |= !gate.is_diagonal_on(position);
        }
        true
    }

    fn prepend_measurement(&mut self, qubit: usize, bit: Option<usize>) -> Option<Operation> {
        let Some(column) = bit.filter(|&column| self.fates[column] != Fate::Lost) else {
            // The outcome is forgotten, but the loss of phase remains, which only a later rotation can show.
            return (self.actions[qubit] == Action::General)
                .then_some(Operation::Measure { qubit, bit: None });
        };
        let is_final = self.depth == 0 && self.fates[column] == Fate::Reported && !self.is_flipped[qubit];
        self.actions[qubit] = self.actions[qubit].max(Action::Diagonal);
        self.fates[column] = if self.depth == 0 { Fate::Lost } else { Fate::Used };
        if is_final {
            self.finals.push((qubit, column));
            return None;
        }
        Some(Operation::Measure { qubit, bit })
    }
}

/// The steps of these operations: each run of gates is one step, and each branch knows its end.
fn steps(operations: impl Iterator<Item = Operation>) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut open_branches = Vec::new();
    // A gate after the end of a branch must not join the gates inside it.
    let mut follows_gate = false;
    for operation in operations {
        let is_gate = matches!(operation, Operation::Gate(_));
        match operation {
            Operation::Gate(gate) => match steps.last_mut() {
                Some(Step::Gates(gates)) if follows_gate => gates.push(gate),
                _ => steps.push(Step::Gates(vec![gate])),
            },
            Operation::Parametric(_) => unreachable!("the circuit is bound"),
            Operation::Measure { qubit, bit } => steps.push(Step::Measure { qubit, column: bit }),
            Operation::Reset(qubit) => steps.push(Step::Reset(qubit)),
            Operation::If(condition) => {
                open_branches.push(steps.len());
                steps.push(Step::If { condition, end: 0 });
            }
            Operation::Else => {
                steps.push(Step::Else { end: 0 });
                close(&mut steps, open_branches.pop());
                open_branches.push(steps.len() - 1);
            }
            Operation::EndIf => close(&mut steps, open_branches.pop()),
        }
        follows_gate = is_gate;
    }
    steps
}

/// Ends the branch that begins at step number `start` after the steps so far.
fn close(steps: &mut [Step], start: Option<usize>) {
    let num_steps = steps.len();
    match start.map(|start| &mut steps[start]) {
        Some(Step::If { end, .. } | Step::Else { end }) => *end = num_steps,
        _ => unreachable!("the builder has matched the branches"),
    }
}
