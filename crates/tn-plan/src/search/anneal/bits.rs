//! Sets of modes as bits, and sizes as fixed-point logarithms.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::LazyLock;

use crate::rows::MAX_LOG2_READS;
use crate::search::graph::WeightedGraph;

/// A logarithm to base 2, in units of `1 / ONE`.
pub(super) type Log = i32;

const FRACTION_BITS: u32 = 10;
/// One bit, as a [`Log`].
pub(super) const ONE: Log = 1 << FRACTION_BITS;
/// The most bits that all modes of a graph may come to, so that sums of a few sizes fit a [`Log`].
pub(super) const MAX_BITS: f64 = 4e5;
const WORDS: usize = 8;
const BLOCK_BITS: usize = 64 * WORDS;
/// Past this many distinct extents, near ones are taken as equal: each kind costs a word in every set.
const MAX_KINDS: usize = 96;

/// The weight of a bit of shared rows. It is past the size of any tensor that could be computed, so a sum of
/// weights counts those bits and the other modes apart.
pub(super) const KEY_WEIGHT: Log = 1 << 20;

/// Reads sums of weights in a graph that may have shared rows.
#[derive(Clone, Copy, Default)]
pub(super) struct Sizer {
    /// The size of the most rows that a tensor has.
    most_rows: Option<Log>,
}

impl Sizer {
    pub(super) fn new(graph: &WeightedGraph) -> Self {
        // Rounding down keeps a table from having more rows than there are keys.
        Self { most_rows: graph.keys.map(|keys| (keys.log2_rows * f64::from(ONE)) as Log) }
    }

    pub(super) fn has_rows(self) -> bool {
        self.most_rows.is_some()
    }

    /// The size of one row, and that of all values of the bits.
    #[inline(always)]
    fn parts(sum: Log) -> (Log, Log) {
        (sum & (KEY_WEIGHT - 1), (sum >> KEY_WEIGHT.ilog2()) * ONE)
    }

    /// The size of all distinct rows.
    #[inline(always)]
    pub(super) fn total(self, sum: Log) -> Log {
        let Some(most_rows) = self.most_rows else { return sum };
        let (row, values) = Self::parts(sum);
        row + values.min(most_rows)
    }

    /// Whether a step or a tensor has more bits than a table may have.
    #[inline(always)]
    pub(super) fn is_row_by_row(self, sum: Log) -> bool {
        self.most_rows.is_some_and(|most_rows| Self::parts(sum).1 > most_rows)
    }

    /// The size that a step which runs row by row reads of a tensor, as [`log2_reads`](crate::rows::log2_reads) has it.
    #[inline(always)]
    pub(super) fn read(self, sum: Log) -> Log {
        const MAX_READS: Log = (MAX_LOG2_READS * ONE as f64) as Log;
        let (row, values) = Self::parts(sum);
        if values == 0 { row } else { row + (values + MAX_READS).min(self.most_rows.unwrap_or(0)) }
    }

    /// The size that is in memory at once: a whole table, or else one row.
    #[inline(always)]
    pub(super) fn held(self, sum: Log) -> Log {
        let Some(most_rows) = self.most_rows else { return sum };
        let (row, values) = Self::parts(sum);
        row + if values <= most_rows { values } else { 0 }
    }
}

pub(super) fn to_log(bits: f64) -> Log {
    (bits.min(MAX_BITS) * f64::from(ONE)).round() as Log
}

/// One cache line of a set, which is also the widest vector.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct Block(pub(super) [u64; WORDS]);

#[inline(always)]
pub(super) fn has(set: &[Block], bit: usize) -> bool {
    set[bit / BLOCK_BITS].0[bit / 64 % WORDS] >> (bit % 64) & 1 == 1
}

pub(super) fn toggle(set: &mut [Block], bit: usize) {
    set[bit / BLOCK_BITS].0[bit / 64 % WORDS] ^= 1 << (bit % 64);
}

/// Visits the bits of a set whose blocks are computed on the way.
#[inline(always)]
pub(super) fn for_each_bit(blocks: impl Iterator<Item = Block>, mut visit: impl FnMut(usize)) {
    for (index, block) in blocks.enumerate() {
        for (offset, mut word) in block.0.into_iter().enumerate() {
            while word != 0 {
                visit(index * BLOCK_BITS + offset * 64 + word.trailing_zeros() as usize);
                word &= word - 1;
            }
        }
    }
}

macro_rules! block_operator {
    ($name:ident, $method:ident) => {
        impl std::ops::$name for Block {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                for i in 0..WORDS {
                    self.0[i] = self.0[i].$method(other.0[i]);
                }
                self
            }
        }
    };
}

block_operator!(BitAnd, bitand);
block_operator!(BitOr, bitor);

/// Sums the sizes of two sets at once, in the halves of each word, so that one reduction serves both.
#[derive(Default)]
pub(super) struct TwoSizes(Block);

impl TwoSizes {
    #[inline(always)]
    pub(super) fn add(&mut self, first: Block, second: Block, weights: &Block) {
        for i in 0..WORDS {
            let counts = u64::from(first.0[i].count_ones()) | u64::from(second.0[i].count_ones()) << 32;
            self.0.0[i] = self.0.0[i].wrapping_add(counts.wrapping_mul(weights.0[i]));
        }
        // Left to itself, the compiler counts one word at a time, or gathers words across blocks.
        black_box(&mut self.0);
    }

    #[inline(always)]
    pub(super) fn finish(self) -> (Log, Log) {
        let sum = self.0.0.iter().fold(0_u64, |sum, &word| sum.wrapping_add(word));
        (sum as u32 as Log, (sum >> 32) as Log)
    }
}

/// Where each mode's bit is. The modes of a word have one extent, so a size is a weighted population count.
pub(super) struct Layout {
    pub(super) bit_of: Vec<usize>,
    /// The [`Log`] of the extent, for each word.
    pub(super) weights: Vec<Block>,
    /// log2 of the modes' mean extent, in bits.
    pub(super) typical_weight: f64,
    pub(super) sizer: Sizer,
}

impl Layout {
    pub(super) fn new(graph: &WeightedGraph) -> Self {
        let mut kinds = BTreeMap::<Log, Vec<usize>>::new();
        for grain in (0..).map(|power| 1 << power) {
            kinds.clear();
            for (mode, &weight) in graph.weights.iter().enumerate() {
                let rounded = (to_log(weight) + grain / 2) / grain * grain;
                kinds.entry(if graph.is_key(mode) { KEY_WEIGHT } else { rounded }).or_default().push(mode);
            }
            if kinds.len() <= MAX_KINDS {
                break;
            }
        }
        let (mut bit_of, mut words) = (vec![0; graph.weights.len()], Vec::new());
        for (weight, modes) in kinds {
            modes.iter().enumerate().for_each(|(i, &mode)| bit_of[mode] = 64 * words.len() + i);
            words.resize(words.len() + modes.len().div_ceil(64), weight as u64);
        }
        words.resize(words.len().max(1).next_multiple_of(WORDS), 0);
        let typical_weight = graph.weights.iter().sum::<f64>() / graph.weights.len().max(1) as f64;
        Self {
            bit_of,
            typical_weight,
            sizer: Sizer::new(graph),
            weights: words.as_chunks().0.iter().map(|&block| Block(block)).collect(),
        }
    }

    /// Whether a bit is that of a key of shared rows.
    pub(super) fn is_key(&self, bit: usize) -> bool {
        self.sizer.has_rows() && self.weight(bit) == KEY_WEIGHT
    }

    pub(super) fn bits(&self) -> usize {
        self.weights.len() * BLOCK_BITS
    }

    #[inline(always)]
    pub(super) fn weight(&self, bit: usize) -> Log {
        self.weights[bit / BLOCK_BITS].0[bit / 64 % WORDS] as Log
    }
}

const DRAWS: usize = 1024;

/// Tables that stand in for `exp2` and `ln` in the inner loops.
pub(super) struct Tables {
    mantissas: [u64; ONE as usize],
    exponential: [f32; DRAWS],
}

pub(super) static TABLES: LazyLock<Tables> = LazyLock::new(|| Tables {
    mantissas: std::array::from_fn(|i| (i as f64 / f64::from(ONE)).exp2().to_bits()),
    exponential: std::array::from_fn(|i| -((i as f32 + 0.5) / DRAWS as f32).ln()),
});

impl Tables {
    /// Saturates far enough inside the range of floats that sums and products with noise stay finite.
    #[inline(always)]
    pub(super) fn exp2(&self, log: Log) -> f64 {
        let log = log.clamp(-900 * ONE, 900 * ONE);
        let exponent = i64::from(log >> FRACTION_BITS) << 52;
        f64::from_bits(self.mantissas[(log & (ONE - 1)) as usize].wrapping_add_signed(exponent))
    }

    /// The factor by which a move may raise an energy, at `temperature` bits: Metropolis's rule.
    #[inline(always)]
    pub(super) fn allowance(&self, temperature: f32, random: u64) -> f64 {
        self.exp2((temperature * ONE as f32 * self.exponential(random)) as Log)
    }

    /// An exponentially distributed number with mean 1, from the low bits of a random one.
    #[inline(always)]
    pub(super) fn exponential(&self, random: u64) -> f32 {
        self.exponential[random as usize % DRAWS]
    }
}
