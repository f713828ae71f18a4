//! The amplitudes of all bit strings, and what can be read from them.

use std::sync::Arc;

use tn::{JobOptions, Resources, Tensor};

use super::engine::Engine;
use super::paulis::PauliSum;
use super::scalar::{Amplitude, Site, with_amplitude};
use super::sweep::{Context, Sweep};
use super::tiles::ScratchPool;
use super::{bits, fusion};
use crate::gate::{self, Gate};
use crate::observable::PauliTerm;
use crate::{Result, strings};

/// A state of up to this many qubits takes its gates one by one, in plain loops. On a larger one, that takes longer
/// than fusing them.
const MAX_UNFUSED_QUBITS: usize = 8;
/// A thread takes this many amplitudes at a time where it only reads or scales them. Fewer share a small state among
/// more threads, but handing them out then costs more than it saves.
const PIECE: usize = 1 << 14;

/// A state of some qubits, with all its amplitudes in host memory.
///
/// Gates are applied in place. A clone shares the amplitudes until one of the two changes.
#[derive(Clone)]
pub(crate) struct StateVector {
    engine: Arc<Engine>,
    num_qubits: usize,
    /// It has one axis.
    amplitudes: Tensor,
    /// An amplitude is zero if its index has a bit outside of these.
    support: usize,
}

/// Makes `amplitudes` the state in which every qubit is 0.
pub(super) fn reset(amplitudes: &mut Tensor) -> tn::Result<()> {
    amplitudes.view_mut()?.assign(0)?;
    amplitudes.view_mut()?.narrow(0, 0..1)?.assign(1)
}

impl StateVector {
    /// The state in which every qubit is 0. It is an error if the memory limit has no room to apply gates to it.
    pub(crate) fn zeros(num_qubits: usize, options: &JobOptions) -> Result<Self> {
        let engine = Engine::new(options)?;
        engine.check_room(num_qubits, 1)?;
        let mut amplitudes = Tensor::empty(&[1 << num_qubits], engine.dtype, engine.host.device())?;
        reset(&mut amplitudes)?;
        Ok(Self { engine: Arc::new(engine), num_qubits, amplitudes, support: 0 })
    }

    /// Applies the gates in order, and reports progress from 0 to 1. After an error the state means nothing.
    pub(crate) fn apply(&mut self, gates: &[Gate], resources: &mut Resources) -> Result<()> {
        with_amplitude!(self.engine.dtype, T => {
            if self.num_qubits <= MAX_UNFUSED_QUBITS {
                self.apply_one_by_one::<T>(gates, resources)
            } else {
                self.apply_fused::<T>(&gate::fuse(self.num_qubits, gates), resources)
            }
        })
    }

    fn apply_one_by_one<T: Amplitude>(&mut self, gates: &[Gate], resources: &mut Resources) -> Result<()> {
        let amplitudes = self.amplitudes.as_mut_slice::<T>()?;
        for (position, gate) in gates.iter().enumerate() {
            resources.report(position as f64 / gates.len() as f64)?;
            let site = Site::of(gate, |qubit| bits::of_qubit(self.num_qubits, qubit));
            site.apply(gate.matrix.entries(), amplitudes);
        }
        self.support = bits::lowest(self.num_qubits);
        Ok(())
    }

    fn apply_fused<T: Amplitude>(&mut self, gates: &[Gate], resources: &mut Resources) -> Result<()> {
        let amplitudes = self.amplitudes.as_mut_slice::<T>()?;
        let pool = ScratchPool::default();
        let mut done = 0.0;
        for pass in fusion::passes(gates, &self.engine.limits(self.num_qubits)) {
            let num_gates: usize = pass.blocks.iter().map(|block| block.gates.len()).sum();
            let progress = [done, done + num_gates as f64 / gates.len() as f64];
            let sweep = Sweep::new(&pass, self.num_qubits, gates);
            let context = Context { engine: &self.engine, pool: &pool, resources, progress };
            sweep.forward(&sweep.tables(gates), amplitudes, self.support, context)?;
            self.support |= sweep.flipped;
            done = progress[1];
        }
        Ok(())
    }

    /// The amplitudes with one axis of extent 2 for each qubit, in the job's type and without a copy.
    pub(crate) fn tensor(&self) -> Result<Tensor> {
        Ok(self.amplitudes.reshape(&vec![2; self.num_qubits])?)
    }

    /// All amplitudes. Qubit 0 is the high bit of an index.
    #[cfg(test)]
    pub(crate) fn to_vec(&self) -> Result<Vec<tn::Complex64>> {
        Ok(with_amplitude!(self.engine.dtype, T => {
            self.amplitudes.as_slice::<T>()?.iter().map(|amplitude| amplitude.widen()).collect()
        }))
    }

    /// The expectation value of a sum of Pauli strings. It can be cancelled, and reports that the job is done.
    pub(crate) fn expectation(&self, terms: &[PauliTerm], resources: &mut Resources) -> Result<f64> {
        let sum = PauliSum::new(self.num_qubits, terms);
        Ok(with_amplitude!(self.engine.dtype, T => {
            sum.apply::<T>(self.amplitudes.as_slice()?, &mut [], &self.engine, resources, [1.0; 2])?
        }))
    }

    /// The chance that a measurement of `qubit` gives 1.
    pub(crate) fn probability_of_one(&self, qubit: usize) -> Result<f64> {
        let [zero, one] = self.weights(qubit)?;
        Ok(one / (zero + one))
    }

    /// The squared norms of the parts of the state in which `qubit` is 0 and 1.
    fn weights(&self, qubit: usize) -> Result<[f64; 2]> {
        let bit = bits::of_qubit(self.num_qubits, qubit);
        let mut parts = vec![[0.0; 2]; self.amplitudes.len().div_ceil(PIECE)];
        self.engine.host.for_each(&mut parts, |number, part| {
            with_amplitude!(self.engine.dtype, T => {
                let amplitudes = self.amplitudes.as_slice::<T>()?;
                for (index, amplitude) in amplitudes.iter().enumerate().skip(number * PIECE).take(PIECE) {
                    part[usize::from(index & bit != 0)] += amplitude.widen().norm_sqr();
                }
            });
            Ok::<_, tn::Error>(())
        })?;
        Ok([0, 1].map(|outcome| parts.iter().map(|part| part[outcome]).sum()))
    }

    /// Makes this the normalised state after a measurement of `qubit` gave `outcome`, which must be possible.
    pub(crate) fn collapse(&mut self, qubit: usize, outcome: bool) -> Result<()> {
        let mut scales = [0.0; 2];
        scales[usize::from(outcome)] = self.weights(qubit)?[usize::from(outcome)].sqrt().recip();
        let bit = bits::of_qubit(self.num_qubits, qubit);
        with_amplitude!(self.engine.dtype, T => {
            let mut pieces: Vec<_> = self.amplitudes.as_mut_slice::<T>()?.chunks_mut(PIECE).collect();
            self.engine.host.for_each(&mut pieces, |number, piece| {
                for (index, amplitude) in (number * PIECE..).zip(piece.iter_mut()) {
                    *amplitude = T::narrow(amplitude.widen() * scales[usize::from(index & bit != 0)]);
                }
                Ok::<_, tn::Error>(())
            })?;
        });
        if !outcome {
            self.support &= !bit;
        }
        Ok(())
    }

    /// What [`Circuit::amplitudes`](crate::Circuit::amplitudes) gives, but for the circuit's global phase.
    ///
    /// One string that leaves all qubits open gets the state's own storage.
    pub(crate) fn amplitudes(&self, bit_strings: &[impl AsRef<str>]) -> Result<Tensor> {
        rows_of(&self.amplitudes, &strings::bits(bit_strings, self.num_qubits)?)
    }
}

/// The amplitudes of checked bit strings in a packed state on the host, with one axis for the strings and one for
/// each open qubit.
pub(super) fn rows_of(state: &Tensor, bit_strings: &[&[u8]]) -> Result<Tensor> {
    let index_of = |letters: &[u8], one: u8| {
        letters.iter().fold(0, |index, &letter| 2 * index + usize::from(letter == one))
    };
    let open = index_of(bit_strings[0], strings::OPEN);
    let mut shape = vec![2; 1 + bits::count(open)];
    shape[0] = bit_strings.len();
    if shape[0] == 1 && open == state.len() - 1 {
        return Ok(state.reshape(&shape)?);
    }
    let mut rows = Tensor::empty(&shape, state.dtype(), state.device())?;
    with_amplitude!(state.dtype(), T => {
        let amplitudes = state.as_slice::<T>()?;
        for (row, letters) in rows.as_mut_slice::<T>()?.chunks_mut(1 << bits::count(open)).zip(bit_strings) {
            let start = index_of(letters, b'1');
            for (entry, offset) in row.iter_mut().zip(bits::subsets(open)) {
                *entry = amplitudes[start | offset];
            }
        }
    });
    Ok(rows)
}
