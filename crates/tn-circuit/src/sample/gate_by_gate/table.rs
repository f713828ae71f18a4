//! The bits of many shots, packed so that one operation on a word serves 64 shots.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::gate::Gate;
use crate::matrix::ZERO;

const WORD_BITS: usize = u64::BITS as usize;

/// One bit for each qubit in each shot.
pub(super) struct Table {
    num_shots: usize,
    /// The words of each qubit.
    columns: Vec<Vec<u64>>,
}

impl Table {
    pub(super) fn zeros(num_qubits: usize, num_shots: usize) -> Self {
        Self { num_shots, columns: vec![vec![0; num_shots.div_ceil(WORD_BITS)]; num_qubits] }
    }

    pub(super) fn bit(&self, qubit: usize, shot: usize) -> usize {
        (self.columns[qubit][shot / WORD_BITS] >> (shot % WORD_BITS) & 1) as usize
    }

    /// Sets some qubits to one outcome for each shot. The first qubit is the high bit of an outcome.
    pub(super) fn set(&mut self, qubits: &[usize], outcomes: &[u32]) {
        for (shift, &qubit) in qubits.iter().rev().enumerate() {
            for (word, outcomes) in self.columns[qubit].iter_mut().zip(outcomes.chunks(WORD_BITS)) {
                *word = outcomes
                    .iter()
                    .rev()
                    .fold(0, |word, outcome| word << 1 | u64::from(outcome >> shift & 1));
            }
        }
    }

    /// Applies a gate that maps each bit string to a multiple of one other.
    pub(super) fn permute(&mut self, gate: &Gate) {
        let order = gate.matrix.order();
        let image = |column| (0..order).find(|&row| gate.matrix.at(row, column) != ZERO).unwrap_or(column);
        // Each pattern of the targets that changes, with the bits that it flips.
        let flips: Vec<_> = (0..order)
            .map(|pattern| (pattern, pattern ^ image(pattern)))
            .filter(|flip| flip.1 != 0)
            .collect();
        let controls = gate.controls();
        let targets = || gate.targets().iter().rev().enumerate();
        for index in 0..self.num_shots.div_ceil(WORD_BITS) {
            let is_on = controls.iter().fold(u64::MAX, |is_on, &qubit| is_on & self.columns[qubit][index]);
            let before: SmallVec<[u64; 4]> =
                targets().map(|(_, &qubit)| self.columns[qubit][index]).collect();
            for &(pattern, flipped) in &flips {
                let agrees =
                    |(shift, &word): (usize, &u64)| if pattern >> shift & 1 == 1 { word } else { !word };
                let has_pattern = before.iter().enumerate().map(agrees).fold(is_on, |all, word| all & word);
                for (_, &qubit) in targets().filter(|(shift, _)| flipped >> shift & 1 == 1) {
                    self.columns[qubit][index] ^= has_pattern;
                }
            }
        }
    }

    /// Sorts the shots into rows. Those in one row agree in these qubits, and share a row in each of `others`.
    pub(super) fn rows(&self, qubits: &[usize], others: &[&Rows]) -> Rows {
        let mut row_of = vec![0; self.num_shots];
        let mut num_rows = 1;
        for other in others {
            let mut numbers = FxHashMap::default();
            for (row, &other_row) in row_of.iter_mut().zip(&other.row_of) {
                let unused = numbers.len() as u32;
                *row = *numbers.entry((*row, other_row)).or_insert(unused);
            }
            num_rows = numbers.len();
        }
        for &qubit in qubits {
            if num_rows < self.num_shots {
                num_rows = self.split_rows(&mut row_of, num_rows, qubit);
            }
        }
        Rows::new(row_of, num_rows)
    }

    /// Splits each row by the bit of one qubit, and returns the new number of rows.
    fn split_rows(&self, row_of: &mut [u32], num_rows: usize, qubit: usize) -> usize {
        const UNUSED: u32 = u32::MAX;
        let mut numbers = vec![UNUSED; 2 * num_rows];
        let mut count = 0;
        for (shot, row) in row_of.iter_mut().enumerate() {
            let number = &mut numbers[2 * *row as usize + self.bit(qubit, shot)];
            let is_new = *number == UNUSED;
            *number = (*number).min(count);
            count += u32::from(is_new);
            *row = *number;
        }
        count as usize
    }
}

/// A division of the shots into rows, none of which is empty.
pub(super) struct Rows {
    row_of: Vec<u32>,
    /// The shots, row after row.
    shots: Vec<u32>,
    /// Where each row starts in `shots`, and where the last one ends.
    starts: Vec<usize>,
}

impl Rows {
    fn new(row_of: Vec<u32>, num_rows: usize) -> Self {
        let mut starts = vec![0; num_rows + 1];
        row_of.iter().for_each(|&row| starts[row as usize] += 1);
        for row in 0..num_rows {
            starts[row + 1] += starts[row];
        }
        // Each entry is now the end of its row, and moves to the start as the row fills from the back.
        let mut shots = vec![0; row_of.len()];
        for (shot, &row) in row_of.iter().enumerate().rev() {
            starts[row as usize] -= 1;
            shots[starts[row as usize]] = shot as u32;
        }
        Self { row_of, shots, starts }
    }

    pub(super) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn row_of(&self, shot: usize) -> usize {
        self.row_of[shot] as usize
    }

    /// The shots of one row.
    pub(super) fn shots(&self, row: usize) -> &[u32] {
        &self.shots[self.starts[row]..self.starts[row + 1]]
    }
}
