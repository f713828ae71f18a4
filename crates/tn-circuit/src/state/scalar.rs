//! Plain loops that apply one gate. They serve where so few amplitudes change that a kernel would not pay.

use smallvec::{SmallVec, smallvec};
use tn::{Complex32, Complex64, Element};

use super::bits;
use crate::gate::Gate;
use crate::matrix::{ONE, ZERO};

/// A type in which amplitudes are stored. Plain loops compute in double precision whatever it is.
pub(super) trait Amplitude: Element {
    fn widen(self) -> Complex64;
    fn narrow(value: Complex64) -> Self;
}

impl Amplitude for Complex64 {
    fn widen(self) -> Complex64 {
        self
    }

    fn narrow(value: Complex64) -> Self {
        value
    }
}

impl Amplitude for Complex32 {
    fn widen(self) -> Complex64 {
        Complex64::new(self.re.into(), self.im.into())
    }

    fn narrow(value: Complex64) -> Self {
        Self::new(value.re as f32, value.im as f32)
    }
}

/// Evaluates `$body` with `$name` as the [`Amplitude`] of a complex element type.
macro_rules! with_amplitude {
    ($dtype:expr, $name:ident => $body:expr) => {
        if $dtype == tn::DType::C64 {
            type $name = tn::Complex32;
            $body
        } else {
            type $name = tn::Complex64;
            $body
        }
    };
}
pub(super) use with_amplitude;

/// Where a gate acts in an array of amplitudes.
pub(super) struct Site {
    /// The bits of an index that must be 1.
    controls: usize,
    /// For each row of the gate's matrix, the bits that it sets in an index.
    offsets: SmallVec<[usize; 4]>,
}

impl Site {
    /// The targets come from the matrix's lowest bit up.
    pub(super) fn new(controls: usize, targets: impl IntoIterator<Item = usize>) -> Self {
        let mut offsets: SmallVec<[usize; 4]> = smallvec![0];
        for bit in targets {
            for row in 0..offsets.len() {
                offsets.push(offsets[row] | bit);
            }
        }
        Self { controls, offsets }
    }

    /// The site of a gate, given the bit of each qubit. A control whose bit is 0 is taken to be on.
    pub(super) fn of(gate: &Gate, bit: impl Fn(usize) -> usize) -> Self {
        let controls = gate.controls().iter().map(|&qubit| bit(qubit)).sum();
        Self::new(controls, gate.targets().iter().rev().map(|&qubit| bit(qubit)))
    }

    /// The first index of each set of amplitudes that the gate mixes.
    fn starts(&self, len: usize) -> impl Iterator<Item = usize> {
        let targets = self.offsets[self.offsets.len() - 1];
        bits::subsets((len - 1) & !(targets | self.controls)).map(|index| index | self.controls)
    }

    /// Multiplies the amplitudes by a matrix, which is given by rows.
    pub(super) fn apply<T: Amplitude>(&self, matrix: &[Complex64], amplitudes: &mut [T]) {
        match self.offsets.len() {
            2 => self.apply_with(&mut [ZERO; 2], matrix, amplitudes),
            4 => self.apply_with(&mut [ZERO; 4], matrix, amplitudes),
            order => self.apply_with(&mut vec![ZERO; order], matrix, amplitudes),
        }
    }

    /// This is inlined so that its loops unroll where `before` has a fixed length.
    #[inline(always)]
    fn apply_with<T: Amplitude>(&self, before: &mut [Complex64], matrix: &[Complex64], amplitudes: &mut [T]) {
        let order = before.len();
        let offsets = &self.offsets[..order];
        let matrix = &matrix[..order * order];
        for start in self.starts(amplitudes.len()) {
            for (value, offset) in before.iter_mut().zip(offsets) {
                *value = amplitudes[start | offset].widen();
            }
            for (row, offset) in matrix.chunks_exact(order).zip(offsets) {
                let products = row.iter().zip(&*before).map(|(entry, value)| entry * value);
                amplitudes[start | offset] = T::narrow(products.reduce(|a, b| a + b).unwrap_or(ZERO));
            }
        }
    }

    /// Writes the gate into a table of zeros. The low bits of an index are the column, of which there are
    /// `num_columns`, and the bits above them are the row.
    pub(super) fn write(&self, matrix: &[Complex64], num_columns: usize, table: &mut [Complex64]) {
        let column_of = |index: usize| index / num_columns % num_columns;
        for row in (0..table.len()).step_by(num_columns) {
            table[row | column_of(row)] = ONE;
        }
        for start in self.starts(table.len()).step_by(num_columns) {
            for (entries, &row) in matrix.chunks(self.offsets.len()).zip(&self.offsets) {
                for (entry, &column) in entries.iter().zip(&self.offsets) {
                    // Offsets that differ in a selector meet in a zero, which has no place in the table.
                    if row ^ column < num_columns * num_columns {
                        table[start | row | column_of(start | column)] = *entry;
                    }
                }
            }
        }
    }

    /// Adds the outer product of `bra` and the conjugate of `ket`, traced over the other qubits, to a matrix.
    pub(super) fn add_environment<T: Amplitude>(&self, bra: &[T], ket: &[T], environment: &mut [T]) {
        let pairs =
            self.offsets.iter().flat_map(|&row| self.offsets.iter().map(move |&column| (row, column)));
        for (entry, (row, column)) in environment.iter_mut().zip(pairs) {
            let product = |start: usize| bra[start | row].widen() * ket[start | column].widen().conj();
            *entry = T::narrow(entry.widen() + self.starts(ket.len()).map(product).sum::<Complex64>());
        }
    }
}
