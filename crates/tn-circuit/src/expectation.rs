//! The expectation value of a product of Pauli operators.

use tn::{Complex64, DType, Job, JobOptions, Network, NetworkOptions, Scaled};

use crate::contraction::ContractionBuilder;
use crate::gate::{self, Action};
use crate::matrix::Matrix;
use crate::node::{self, Node};
use crate::simplify::Simplifier;
use crate::{Circuit, Contraction, Error, Result, library, strings, wires};

/// The [`Job`] behind [`Circuit::expectation`].
#[derive(Clone)]
pub struct ExpectationJob {
    pub(crate) contraction: Contraction,
    pub(crate) options: JobOptions,
}

impl Job for ExpectationJob {
    type Answer = f64;
    type Error = Error;

    fn options(&self) -> &JobOptions {
        &self.options
    }

    fn network(&self, options: NetworkOptions) -> tn::Result<Network<'_>> {
        self.contraction.network(options)
    }

    fn answer(&self, results: Vec<Scaled>) -> Result<f64> {
        let value = self.contraction.value(results)?;
        Ok(value.cast(DType::C128)?.item::<Complex64>()?.re)
    }
}

pub(crate) fn network(circuit: &Circuit, paulis: &str, dtype: Option<DType>) -> Result<Contraction> {
    let letters = strings::paulis(paulis, circuit.num_qubits)?;
    let (mut actions, matrices): (Vec<_>, Vec<_>) = letters.iter().map(|&letter| pauli(letter)).unzip();
    let gates = gate::light_cone(gate::fuse(circuit.num_qubits, &circuit.gates()?), &mut actions);

    let mut simplifier = Simplifier::new();
    let ket = wires::add_ket(&mut simplifier, circuit.num_qubits, &gates);
    let bra = wires::add_bra(&mut simplifier, circuit.num_qubits, &gates);
    for (qubit, matrix) in matrices.iter().enumerate() {
        simplifier.add(Node::new(&[bra[qubit], ket[qubit]], matrix.entries()));
    }
    let nodes = simplifier.finish();

    let mut builder = ContractionBuilder::new(node::unused_mode(&nodes));
    for node in nodes {
        builder.add_operand(node.modes.into_vec(), node.data);
    }
    builder.finish(&[], dtype)
}

fn pauli(letter: u8) -> (Action, Matrix) {
    match letter.to_ascii_uppercase() {
        b'X' => (Action::General, library::x()),
        b'Y' => (Action::General, library::y()),
        b'Z' => (Action::Diagonal, library::z()),
        _ => (Action::Identity, Matrix::identity()),
    }
}
