//! Appends the steps of a statement to the circuit.

use std::ops::Range;

use smallvec::SmallVec;
use tn_circuit::{Angle, BuildError};

use super::condition::Condition;
use super::definitions::Call;
use super::expand::{Context, expand};
use super::output::{Added, Output};
use super::registers::Operand;
use super::statement::{Action, Run, Statement};
use super::{Inversions, Program};
use crate::circuit::Collapse;
use crate::text::{Fault, Parsed, repeated};

impl Program<'_> {
    /// Runs a statement, where the variables of the loops around it have these values.
    pub(super) fn run(&mut self, statement: &Statement, variables: &[Angle]) -> Parsed<()> {
        let Statement { word, action } = statement;
        self.at(word, Self::begin_statement)?;
        match action {
            Action::Nothing => Ok(()),
            Action::Call(call) => self.at(word, |program| program.apply(call, variables)),
            Action::Matrix { entries, qubits } => self.at(word, |program| {
                program.budget.spend(entries.len())?;
                Ok(program.circuit.matrix_gate(entries, qubits)?)
            }),
            Action::Measure { qubits, first_bit } => {
                self.at(word, |program| program.measure(qubits, *first_bit))
            }
            Action::If { condition, then, otherwise } => {
                let blocks = if condition.is_negated { [otherwise, then] } else { [then, otherwise] };
                self.run_branch(word, condition, blocks.map(Vec::as_slice), variables)
            }
            Action::For { runs, body } => {
                runs.iter().try_for_each(|run| self.run_loop(word, run, body, variables))
            }
            Action::Block(body) => self.run_all(body, variables),
        }
    }

    /// Does some work, and refuses it at `place` if it fails. The first that leaves no single state is noted.
    fn at(&mut self, place: &str, work: impl FnOnce(&mut Self) -> Added) -> Parsed<()> {
        let name = |program: &Self, qubit| program.registers.qubit_name(qubit);
        work(self).map_err(|refusal| Fault::at(place, refusal.describe(|qubit| name(self, qubit))))?;
        if self.collapse.is_none() {
            self.collapse = Collapse::of(&self.circuit, self.text, place);
        }
        Ok(())
    }

    /// Pays for a statement, and adds the physical qubits that are new.
    fn begin_statement(&mut self) -> Added {
        self.budget.spend(1)?;
        let missing = self.registers.num_physical_qubits().saturating_sub(self.circuit.num_qubits());
        Ok(self.circuit.add_qubits(missing)?)
    }

    fn run_all(&mut self, statements: &[Statement], variables: &[Angle]) -> Parsed<()> {
        statements.iter().try_for_each(|statement| self.run(statement, variables))
    }

    /// Tests one case after another. The first block runs in the first case that holds, and the second if none does.
    fn run_branch(
        &mut self,
        word: &str,
        condition: &Condition,
        [in_a_case, in_no_case]: [&[Statement]; 2],
        variables: &[Angle],
    ) -> Parsed<()> {
        for (index, case) in condition.cases.iter().enumerate() {
            self.at(word, |program| {
                program.budget.spend(case.len())?;
                Ok(program.circuit.begin_if(case)?)
            })?;
            self.run_all(in_a_case, variables)?;
            if index + 1 < condition.cases.len() || !in_no_case.is_empty() {
                self.at(word, |program| Ok(program.circuit.begin_else()?))?;
            }
        }
        self.run_all(in_no_case, variables)?;
        self.at(word, |program| Ok(condition.cases.iter().try_for_each(|_| program.circuit.end_if())?))
    }

    fn run_loop(&mut self, word: &str, run: &Run, body: &[Statement], outer: &[Angle]) -> Parsed<()> {
        self.at(word, |program| Ok(program.budget.spend(run.count.saturating_add(1 + outer.len()))?))?;
        let mut variables = outer.to_vec();
        for index in 0..run.count as i64 {
            variables.push(((run.start + index * run.step) as f64).into());
            self.run_all(body, &variables)?;
            variables.pop();
        }
        Ok(())
    }

    fn measure(&mut self, qubits: &Range<usize>, first_bit: Option<usize>) -> Added {
        let first_bit = first_bit.filter(|_| self.inversions == Inversions::AsWritten);
        for (offset, qubit) in qubits.clone().enumerate() {
            self.circuit.measure(qubit, first_bit.map(|first| first + offset))?;
        }
        Ok(())
    }

    /// Applies a gate once, or once for each element of its whole-register operands.
    fn apply(&mut self, call: &Call<Operand>, variables: &[Angle]) -> Added {
        let mut sizes =
            call.qubits.iter().filter(|operand| operand.whole).map(|operand| operand.elements.len());
        let repeats = sizes.next().unwrap_or(1);
        if let Some(other) = sizes.find(|&size| size != repeats) {
            return Err(
                format!("a gate acts on whole registers of different sizes, {repeats} and {other}").into()
            );
        }
        let size = self.definitions.size(call);
        let mut out = Output { circuit: &mut self.circuit, budget: &mut self.budget };
        out.reserve(size.gates, size.steps, repeats.max(1))?;
        for repeat in 0..repeats {
            let qubit = |operand: &Operand| operand.elements.start + if operand.whole { repeat } else { 0 };
            let qubits: SmallVec<[usize; 4]> = call.qubits.iter().map(qubit).collect();
            if let Some(qubit) = repeated(&qubits) {
                return Err(BuildError::Repeated(qubit).into());
            }
            expand(&self.definitions, call, variables, &qubits, Context::default(), &mut out)?;
        }
        Ok(())
    }
}
