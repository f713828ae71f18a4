//! The distinct rows of a slice, sorted and cut into chunks.

use std::ops::Range;

use tn_plan::SharedRows;

use super::chunking::Chunking;

/// The order in which some rows are computed.
#[derive(Default)]
pub(super) struct Order {
    /// The rows that it covers.
    pub rows: Range<usize>,
    /// The rows of each chunk in turn. A chunk that is not full repeats its last.
    pub slots: Vec<usize>,
    /// For each of `rows`, the slot that computes it.
    pub slot_of: Vec<isize>,
}

impl Order {
    pub(super) fn new(shared: &SharedRows, rows: Range<usize>, chunking: &Chunking) -> Self {
        let words = || chunking.sorted_bits.chunks(usize::BITS as usize);
        let key_of = |row| words().map(move |bits| shared.value(row, bits));
        let keys: Vec<usize> = rows.clone().flat_map(key_of).collect();
        let mut sorted: Vec<(&[usize], usize)> = keys.chunks(words().len()).zip(rows.clone()).collect();
        sorted.sort_unstable();

        // Chunks of one row need no groups, and their common bits might not fit a word.
        let common_bits =
            &chunking.sorted_bits[..if chunking.num_rows > 1 { chunking.num_common_bits } else { 0 }];
        let mut slots = Vec::new();
        let mut slot_of = vec![0; rows.len()];
        for group in sorted.chunk_by(|a, b| shared.value(a.1, common_bits) == shared.value(b.1, common_bits))
        {
            for copies in group.chunk_by(|a, b| a.0 == b.0) {
                for &(_, row) in copies {
                    slot_of[row - rows.start] = slots.len() as isize;
                }
                slots.push(copies[0].1);
            }
            slots.resize(slots.len().next_multiple_of(chunking.num_rows), slots[slots.len() - 1]);
        }
        Self { rows, slots, slot_of }
    }
}
