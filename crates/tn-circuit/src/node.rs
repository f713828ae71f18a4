//! Small dense tensors whose modes all have extent 2.

use smallvec::{SmallVec, smallvec};
use tn::Complex64;

use crate::matrix::{ONE, ZERO, cancelling_sum};

pub(crate) type Modes = SmallVec<[usize; 6]>;
type Offsets = SmallVec<[usize; 32]>;
type Entries = SmallVec<[Complex64; 32]>;

/// A tensor in row-major order. Its modes are distinct.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub modes: Modes,
    pub data: Vec<Complex64>,
}

/// The mode after all those of `nodes`.
pub(crate) fn unused_mode(nodes: &[Node]) -> usize {
    nodes.iter().flat_map(|node| &node.modes).max().map_or(0, |last| last + 1)
}

impl Node {
    pub(crate) fn new(modes: &[usize], data: &[Complex64]) -> Self {
        debug_assert_eq!(data.len(), 1 << modes.len());
        Self { modes: modes.into(), data: data.into() }
    }

    /// The vector that is 1 at `bit` and 0 at the other.
    pub(crate) fn basis(mode: usize, bit: bool) -> Self {
        Self::new(&[mode], &if bit { [ZERO, ONE] } else { [ONE, ZERO] })
    }

    pub(crate) fn rank(&self) -> usize {
        self.modes.len()
    }

    pub(crate) fn has(&self, mode: usize) -> bool {
        self.modes.contains(&mode)
    }

    /// The step in `data` along `mode`, which is 0 for a mode that the tensor lacks.
    pub(crate) fn stride(&self, mode: usize) -> usize {
        self.modes.iter().rev().position(|&own| own == mode).map_or(0, |from_last| 1 << from_last)
    }

    /// The position in `data` for each value of `modes` in row-major order, with all other modes at 0.
    pub(crate) fn offsets(&self, modes: &[usize]) -> Offsets {
        let mut offsets: Offsets = smallvec![0];
        for &mode in modes.iter().rev() {
            let stride = self.stride(mode);
            for index in 0..offsets.len() {
                offsets.push(offsets[index] + stride);
            }
        }
        offsets
    }

    fn without(&self, mode: usize) -> Modes {
        self.modes.iter().copied().filter(|&own| own != mode).collect()
    }

    /// The value that the exclusive or of `modes` has at every entry that is not zero, if there is one.
    pub(crate) fn parity(&self, modes: &[usize]) -> Option<bool> {
        let mask: usize = modes.iter().map(|&mode| self.stride(mode)).sum();
        let support = (0..self.data.len()).filter(|&index| self.data[index] != ZERO);
        let mut parities = support.map(|index| (index & mask).count_ones() % 2 == 1);
        let first = parities.next().unwrap_or(false);
        parities.all(|parity| parity == first).then_some(first)
    }

    /// The tensor with `mode` replaced by `source ^ flip`, or by the constant `flip`.
    pub(crate) fn substituted(&self, mode: usize, source: Option<usize>, flip: bool) -> Self {
        let mut modes = self.without(mode);
        modes.extend(source.filter(|&source| !self.has(source)));
        let mut result = Self { modes, data: Vec::new() };
        let stride = self.stride(mode);
        let source_bit = source.map_or(0, |source| result.stride(source));
        let entry = |(index, offset)| {
            let bit = (index & source_bit != 0) != flip;
            self.data[offset + stride * usize::from(bit)]
        };
        result.data = self.offsets(&result.modes).into_iter().enumerate().map(entry).collect();
        result
    }

    /// The product of two tensors, summed over their modes that are not `kept`.
    pub(crate) fn contracted(&self, other: &Self, kept: Modes) -> Self {
        let summed: Modes = self.union(other).filter(|mode| !kept.contains(mode)).collect();
        let pairs = |modes| self.offsets(modes).into_iter().zip(other.offsets(modes));
        let terms: SmallVec<[_; 8]> = pairs(&summed).collect();
        let entry = |(a, b)| cancelling_sum(terms.iter().map(|&(i, j)| self.data[a + i] * other.data[b + j]));
        Self { data: pairs(&kept).map(entry).collect(), modes: kept.clone() }
    }

    /// The modes of this tensor, and then the further ones of `other`.
    pub(crate) fn union<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = usize> + 'a {
        self.modes.iter().chain(other.modes.iter().filter(|&&mode| !self.has(mode))).copied()
    }

    /// Two tensors whose product is this one, if there are any.
    ///
    /// With a `bond`, they share that new mode, and each has a lower rank than this. Without, they share no mode.
    pub(crate) fn split(&self, bond: Option<usize>) -> Option<[Self; 2]> {
        let min_side = if bond.is_some() { 2 } else { 1 };
        // Each bit of a division puts one mode on the left. The last mode stays on the right, so that no division
        // is tried twice.
        let mut divisions = 1..1_usize << self.rank().saturating_sub(1);
        divisions.find_map(|division| {
            let side = |bit: usize| -> Modes {
                let axes = (0..self.rank()).filter(|axis| division >> axis & 1 == bit);
                axes.map(|axis| self.modes[axis]).collect()
            };
            let rows = side(1);
            let columns = side(0);
            if rows.len().min(columns.len()) < min_side {
                return None;
            }
            self.factored(rows, columns, bond)
        })
    }

    /// The factors of the matrix with these `rows` and `columns`, if its rank is 1, or 2 with a `bond`.
    ///
    /// It eliminates with full pivoting, which unlike a singular value decomposition keeps zeros in the factors.
    fn factored(&self, rows: Modes, columns: Modes, bond: Option<usize>) -> Option<[Self; 2]> {
        let row_offsets = self.offsets(&rows);
        let column_offsets = self.offsets(&columns);
        // The last offset has the bit of every row mode set.
        let row_mask = row_offsets[row_offsets.len() - 1];
        let mut rest = Entries::from_slice(&self.data);
        let mut left = Entries::new();
        let mut right = Entries::new();
        let matrix_rank = if bond.is_some() { 2 } else { 1 };
        for _ in 0..matrix_rank {
            let pivot = (0..rest.len()).max_by(|&a, &b| rest[a].l1_norm().total_cmp(&rest[b].l1_norm()))?;
            if rest[pivot] == ZERO {
                return None;
            }
            let pivot_row = pivot & row_mask;
            let pivot_column = pivot & !row_mask;
            let left_start = left.len();
            let right_start = right.len();
            left.extend(row_offsets.iter().map(|&row| rest[row | pivot_column].fdiv(rest[pivot])));
            right.extend(column_offsets.iter().map(|&column| rest[pivot_row | column]));
            for (&row, &a) in row_offsets.iter().zip(&left[left_start..]) {
                for (&column, &b) in column_offsets.iter().zip(&right[right_start..]) {
                    rest[row | column] = cancelling_sum([rest[row | column], -a * b]);
                }
            }
        }
        let node = |modes: Modes, data: &[_]| Self {
            modes: bond.into_iter().chain(modes).collect(),
            data: data.into(),
        };
        rest.iter().all(|&entry| entry == ZERO).then(|| [node(rows, &left), node(columns, &right)])
    }
}
