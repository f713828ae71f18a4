//! How many rows run together above the tables, and which tables give them all the same row.
//!
//! Rows are sorted so that those which pick the same row of the widest tables are neighbours. A chunk of such
//! neighbours reads that row once and in place, so its step is a matrix product. Only narrower tables are gathered.

use tn_plan::rows::Split;

use crate::Result;
use crate::exec::Setting;

/// What it costs to start a chunk, for each table. It is the time to pick a row and to hand it to the steps.
const SECONDS_PER_TABLE: f64 = 300e-9;
/// The least that a step costs, however small.
const MIN_STEP_SECONDS: f64 = 100e-9;
/// A tensor that fits a thread's cache is read and written at this part of the price of memory.
const CACHED_PRICE: f64 = 0.2;
/// Gathering an element takes as long as this many passes over it in memory. It was measured at 1 ns on Zen 3.
const GATHER_PASSES: f64 = 3.0;
/// A thread takes about this many times the memory of a chunk's largest tensor.
const LIVE_TENSORS: f64 = 3.0;
/// A chunk that takes longer than this is shared by all threads, so that progress is still reported.
const MAX_SECONDS_ON_ONE_THREAD: f64 = 0.25;
/// With fewer chunks than this for each thread, some would be idle for much of the time.
const MIN_CHUNKS_PER_THREAD: f64 = 4.0;
/// The time in a step that keeps one more thread busy.
const SHARE_SECONDS: f64 = 20e-6;

/// The way in which the distinct rows of a slice are cut into chunks.
pub(super) struct Chunking {
    /// The rows in a chunk. One that has fewer repeats its last.
    pub num_rows: usize,
    /// The bits that rows are sorted by: those of the table with the longest rows first.
    pub sorted_bits: Vec<usize>,
    /// All rows of a chunk agree in this many of the sorted bits.
    pub num_common_bits: usize,
    /// For each table, whether the rows of a chunk may pick different rows of it.
    pub gathered: Vec<bool>,
    /// The elements that are gathered for one chunk.
    pub gathered_len: f64,
    /// The most rows that all chunks have together, repeated ones included.
    pub most_slots: usize,
    /// The chunks that run at once, each on a thread of its own. With 1, all threads share each step.
    pub workers: usize,
    /// The modelled time of one chunk.
    pub seconds: f64,
}

impl Chunking {
    /// One row at a time, which takes the least memory.
    pub(super) fn smallest(split: &Split, num_distinct: usize) -> Self {
        let (sorted_bits, _) = sorted_bits(split);
        Self::new(split, num_distinct, 1, &sorted_bits, sorted_bits.len())
    }

    /// The chunking with the least modelled time, of those that look like fitting into `room` bytes.
    pub(super) fn fastest(split: &Split, num_distinct: usize, room: f64, setting: &Setting) -> Result<Self> {
        let (sorted_bits, table_ends) = sorted_bits(split);
        let mut candidates = vec![Self::smallest(split, num_distinct)];
        for num_common in std::iter::once(0).chain(table_ends).filter(|&end| end < sorted_bits.len()) {
            let group_len = num_distinct.checked_shr(num_common as u32).unwrap_or(0);
            // Even parts of a whole group leave the fewest slots unused.
            let lens = std::iter::successors(Some(group_len), |len| Some(len.div_ceil(2)));
            for num_rows in lens.take_while(|&len| len > 1) {
                candidates.push(Self::new(split, num_distinct, num_rows, &sorted_bits, num_common));
            }
        }
        let one_row = StepSizes::new(split)?;
        let mut fastest = (f64::INFINITY, 0);
        for (number, candidate) in candidates.iter_mut().enumerate() {
            let seconds = candidate.price(&one_row, num_distinct, room, setting);
            if seconds < fastest.0 {
                fastest = (seconds, number);
            }
        }
        Ok(candidates.swap_remove(fastest.1))
    }

    fn new(
        split: &Split,
        num_distinct: usize,
        num_rows: usize,
        sorted_bits: &[usize],
        num_common: usize,
    ) -> Self {
        let common = &sorted_bits[..num_common];
        let tables = split.tables().iter();
        let gathered: Vec<bool> =
            tables.clone().map(|table| table.bits.iter().any(|bit| !common.contains(bit))).collect();
        let row_len: f64 =
            tables.zip(&gathered).map(|(table, &is)| if is { table.row_len } else { 0.0 }).sum();
        let unused_slots = if num_rows > 1 { (num_rows - 1) << num_common } else { 0 };
        Self {
            num_rows,
            sorted_bits: sorted_bits.to_vec(),
            num_common_bits: num_common,
            gathered,
            gathered_len: row_len * num_rows as f64,
            most_slots: num_distinct + unused_slots,
            workers: 1,
            seconds: MAX_SECONDS_ON_ONE_THREAD,
        }
    }

    /// Chooses the workers, and returns the modelled time of all chunks. It is infinite if they take too much memory.
    fn price(&mut self, one_row: &StepSizes, num_distinct: usize, room: f64, setting: &Setting) -> f64 {
        let threads = setting.device.threads() as f64;
        let rates = setting.rates();
        let element_bytes = setting.compute.size() as f64;
        let cache_len = setting.device.info().hints.cache_bytes as f64 / element_bytes;
        // These are the prices on one thread.
        let per_element = element_bytes / rates.bytes_per_second * threads;
        let per_term =
            if setting.compute.is_complex() { 8.0 } else { 2.0 } / rates.flops_per_second * threads;
        let traffic = |len: f64| len * per_element * if len <= cache_len { CACHED_PRICE } else { 1.0 };

        // A tensor has the chunk's rows if a table below it is gathered.
        let num_tables = self.gathered.len();
        let mut num_rows: Vec<f64> =
            self.gathered.iter().map(|&is| if is { self.num_rows as f64 } else { 1.0 }).collect();
        let mut alone =
            SECONDS_PER_TABLE * num_tables as f64 + GATHER_PASSES * per_element * self.gathered_len;
        let mut shared = alone;
        let mut largest = 0.0_f64;
        for (&[a, b], work) in one_row.pairs.iter().zip(&one_row.works) {
            num_rows.push(num_rows[a].max(num_rows[b]));
            let ids = [a, b, num_rows.len() - 1];
            let lens = ids.map(|id| one_row.lens[id] * num_rows[id]);
            let moving: f64 = lens.into_iter().map(traffic).sum();
            let busy = (work * num_rows[ids[2]] * per_term).max(moving);
            let starting = rates.seconds_per_step.max(MIN_STEP_SECONDS);
            alone += starting + busy;
            shared += starting + busy / (busy / SHARE_SECONDS).clamp(1.0, threads);
            largest = largest.max(lens[2]);
        }

        // The last chunk of each group is half empty on average. That of a single group is as full as can be.
        let num_slots =
            if self.num_common_bits == 0 { num_distinct } else { num_distinct.midpoint(self.most_slots) };
        let num_chunks = num_slots.div_ceil(self.num_rows) as f64;
        let fitting =
            (room / (element_bytes * (LIVE_TENSORS * largest + self.gathered_len).max(1.0))).floor();
        let workers = threads.min(fitting).min((num_chunks / MIN_CHUNKS_PER_THREAD).floor());
        let has_threads = setting.device.backend().run_tasks(0, &|_| {}).is_ok();
        let is_apart =
            has_threads && workers > 1.0 && alone < MAX_SECONDS_ON_ONE_THREAD && alone / workers <= shared;
        (self.workers, self.seconds) = if is_apart { (workers as usize, alone) } else { (1, shared) };
        if fitting < 1.0 { f64::INFINITY } else { num_chunks * self.seconds / self.workers as f64 }
    }
}

/// The sizes in the steps above the tables, for one row.
struct StepSizes {
    pairs: Vec<[usize; 2]>,
    /// The multiply-adds of each step.
    works: Vec<f64>,
    /// The elements of each tensor, by SSA id.
    lens: Vec<f64>,
}

impl StepSizes {
    fn new(split: &Split) -> Result<Self> {
        let plan = split.above_tables(1, &vec![false; split.tables().len()])?;
        let structure = plan.structure();
        let operands = (0..structure.num_operands()).map(|operand| structure.held_modes(operand));
        let modes: Vec<Vec<usize>> = operands.chain(plan.intermediate_modes()).collect();
        let extent = |mode: &usize| structure.extents()[*mode] as f64;
        let lens: Vec<f64> = modes.iter().map(|modes| modes.iter().map(extent).product()).collect();
        let work = |&[a, b]: &[usize; 2]| {
            lens[a] * modes[b].iter().filter(|mode| !modes[a].contains(mode)).map(extent).product::<f64>()
        };
        Ok(Self { pairs: plan.pairs().to_vec(), works: plan.pairs().iter().map(work).collect(), lens })
    }
}

/// The bits of all tables, those with the longest rows first, and how many there are after each table.
fn sorted_bits(split: &Split) -> (Vec<usize>, Vec<usize>) {
    let mut tables: Vec<_> = split.tables().iter().collect();
    tables.sort_by(|a, b| b.row_len.total_cmp(&a.row_len));
    let mut bits = Vec::new();
    let mut ends = Vec::new();
    for table in tables {
        let new: Vec<usize> = table.bits.iter().copied().filter(|bit| !bits.contains(bit)).collect();
        if !new.is_empty() {
            bits.extend(new);
            ends.push(bits.len());
        }
    }
    (bits, ends)
}
