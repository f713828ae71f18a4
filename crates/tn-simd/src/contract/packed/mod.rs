//! Steps that arithmetic bounds, in the loops that Goto and van de Geijn describe for matrix products.
//!
//! Both operands are gathered into panels, from any layout. A wide block of `b` is packed once and shared by
//! all threads. Each thread packs a block of `a` into its second-level cache, and multiplies it by one
//! panel of `b` after another, each of which stays in the first-level cache meanwhile.

mod kernel;
mod matrices;
mod pack;

use std::ops::Range;

use arrayvec::ArrayVec;

use self::kernel::{COLUMNS, panel_vectors};
use self::matrices::{Index, Matrices};
use self::pack::Reading;
use super::finish::{Finish, Scale, Store};
use super::orientation::cached_bytes;
use super::{A, B, C, Problem};
use crate::caches;
use crate::isa::{Isa, LINE};
use crate::pool::Pool;
use crate::tiling::{Address, PerAxis};

// The four bounds below are where packed and tiled steps took the same time on a Zen 3, over 60 random layouts.

/// The vectors of that processor.
const MEASURED_VECTOR_BYTES: f64 = 32.0;
/// Packing pays if there are this many multiply-adds for each element of `a` and `b`.
const LEAST_REUSE: f64 = 56.0;
/// The same for complex numbers, whose multiply-adds take longer.
const LEAST_COMPLEX_REUSE: f64 = 44.0;
/// With fewer terms than this in each sum, writing the result is the bound, which tiles do better.
const LEAST_TERMS: f64 = 24.0;
/// The same where the result is written element by element.
const LEAST_SCATTERED_TERMS: f64 = 96.0;
/// No block has more terms than this, or more rows, nor are more columns packed at once. It bounds the tables of
/// offsets, which are on the stack.
const MOST_TERMS: usize = 512;
const MOST_MEMBERS: usize = 384;
/// The most bytes of a block of `b` that all threads share. A wider block has `a` packed less often, but must
/// stay in the last-level cache.
const SHARED_BLOCK_BYTES: usize = 4 << 20;
/// Threads that have a block each divide those bytes among them, but each may have this many.
const LEAST_OWN_BLOCK_BYTES: usize = 1 << 20;
/// A step gets one thread for each this many multiply-adds of vectors.
const THREAD_WORK: usize = 12_000;
/// A thread is given about this many tasks, if they can be had for free. More of them end more evenly.
const TASKS_PER_THREAD: usize = 4;

/// How the threads divide a step.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Division {
    /// Each product of the batch is cut into this many ranges of columns, and a thread takes a range alone.
    Apart(usize),
    /// All threads pack a block of `b`, and then take blocks of rows, against one of this many parts of it.
    Together(usize),
}

#[derive(Debug)]
pub(super) struct Packed {
    problem: Problem,
    matrices: Matrices,
    division: Division,
    threads: usize,
    /// The elements of a vector, and the rows and the columns of a panel.
    lanes: usize,
    panel_rows: usize,
    panel_columns: usize,
    /// The most rows, columns and terms of a block.
    block_rows: usize,
    block_columns: usize,
    block_terms: usize,
    /// Whether no vector of rows straddles two runs of the result.
    has_whole_vectors: bool,
    /// How `a` and `b` are read.
    readings: [Reading; 2],
    packers: [pack::Code; 2],
    kernels: [kernel::Code; 3],
}

/// The size of the parts that cut `whole` most evenly, if each is a multiple of `granule` and at most about `most`.
fn even_part(whole: usize, most: usize, granule: usize) -> usize {
    let most = (most / granule).max(1) * granule;
    whole.div_ceil(whole.div_ceil(most)).next_multiple_of(granule)
}

/// The range of this number among `parts` even ones of `whole`, which start at multiples of `granule`.
fn share(whole: &Range<usize>, number: usize, parts: usize, granule: usize) -> Range<usize> {
    let granules = whole.len().div_ceil(granule);
    let bound = |number: usize| whole.end.min(whole.start + granules * number / parts * granule);
    bound(number)..bound(number + 1)
}

/// Consecutive ranges of at most `size` that cover `whole`.
fn blocks(whole: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    whole.clone().step_by(size).map(move |start| start..whole.end.min(start + size))
}

/// What is the same for all tasks of a run.
struct Job<'a> {
    /// The first elements of one product of the batch.
    operands: [Address; 3],
    finish: &'a Finish,
    stores: [Store; 2],
}

impl Packed {
    /// The problem as a packed product, if that is the faster way to run it.
    pub(super) fn if_faster(problem: &Problem, isa: Isa, threads: usize) -> Option<Self> {
        let count = |class: fn([isize; 3]) -> bool| {
            let axes = problem.axes.iter().filter(|axis| class(axis.strides));
            axes.fold(1.0, |count, axis| count * axis.extent as f64)
        };
        let rows = count(|strides| strides[C] != 0 && strides[B] == 0);
        let columns = count(|strides| strides[C] != 0 && strides[A] == 0 && strides[B] != 0);
        // Wider vectors do the arithmetic in less time, so that more of it is needed to repay the packing.
        let width = (isa.shape().bytes as f64 / MEASURED_VECTOR_BYTES).max(1.0);
        let reuse = rows * columns / (rows + columns) / width;
        let terms = count(|strides| strides[C] == 0) / width;
        let least_reuse = if problem.number.complex { LEAST_COMPLEX_REUSE } else { LEAST_REUSE };
        if !problem.has_b || reuse < least_reuse || terms < LEAST_TERMS {
            return None;
        }
        let packed = Self::new(problem, isa, threads);
        let stores_vectors = packed.matrices.rows.run(C, problem.number.bytes()) >= isa.shape().bytes;
        (stores_vectors || terms >= LEAST_SCATTERED_TERMS).then_some(packed)
    }

    pub(super) fn new(problem: &Problem, isa: Isa, threads: usize) -> Self {
        let matrices = Matrices::new(problem);
        let mut problem = Problem { axes: PerAxis::from_slice(&problem.axes), ..*problem };
        if matrices.swapped {
            problem.conj.swap(A, B);
        }
        let element = problem.number.bytes();
        let parts = if problem.number.complex { 2 } else { 1 };
        let lanes = isa.shape().bytes / element;
        let panel_rows = lanes * panel_vectors(isa.shape().count);
        let panel_columns = COLUMNS / parts;
        let [batch, rows, columns, sums] =
            [&matrices.batch, &matrices.rows, &matrices.columns, &matrices.sums].map(Index::len);
        let threads = (problem.volume() / lanes / (THREAD_WORK / parts)).clamp(1, threads);

        // A panel of `b` takes three eighths of the first-level cache, and a block of `a` half of the second.
        let most_terms = (caches::first_level() * 3 / 8 / (panel_columns * element)).min(MOST_TERMS);
        let block_terms = even_part(sums, most_terms, LINE / element).min(sums);
        let most_rows = (caches::second_level() / 2 / (block_terms * element)).min(MOST_MEMBERS);
        let division = Self::division([batch, rows, columns], most_rows, panel_columns, threads);
        let (block_rows, block_columns) = match division {
            Division::Apart(ranges) => {
                let own_columns = columns.div_ceil(panel_columns).div_ceil(ranges) * panel_columns;
                let most_columns =
                    (SHARED_BLOCK_BYTES / threads).max(LEAST_OWN_BLOCK_BYTES) / (block_terms * element);
                (even_part(rows, most_rows, panel_rows), even_part(own_columns, most_columns, panel_columns))
            }
            Division::Together(column_parts) => {
                let takers = threads.div_ceil(column_parts);
                let most_columns = SHARED_BLOCK_BYTES / (block_terms * element);
                (
                    even_part(rows.div_ceil(takers), most_rows, panel_rows),
                    even_part(columns, most_columns, panel_columns),
                )
            }
        };
        let readings = [(A, &matrices.rows), (B, &matrices.columns)].map(|(x, members)| {
            let given = if matrices.swapped { A + B - x } else { x };
            if !problem.cold[given] && problem.whole_bytes[given] <= cached_bytes() {
                Reading::InCache
            } else if matrices.sums.least_stride(x) < members.least_stride(x) {
                Reading::AlongTerms
            } else {
                Reading::AlongMembers
            }
        });
        let run = matrices.rows.run(C, element) / element;
        Self {
            has_whole_vectors: run == rows || run.is_multiple_of(lanes),
            packers: isa.with(pack::Lookup(problem.number)),
            kernels: isa.with(kernel::Lookup(problem.number)),
            problem,
            matrices,
            division,
            threads,
            lanes,
            panel_rows,
            panel_columns,
            block_rows,
            block_columns,
            block_terms,
            readings,
        }
    }

    fn division(
        [batch, rows, columns]: [usize; 3],
        most_rows: usize,
        panel_columns: usize,
        threads: usize,
    ) -> Division {
        if batch.is_multiple_of(threads) || batch >= TASKS_PER_THREAD * threads {
            return Division::Apart(1);
        }
        // With few rows, a block of `b` is used too briefly to be worth handing from thread to thread.
        let column_panels = columns.div_ceil(panel_columns);
        if columns >= 2 * rows && column_panels >= threads {
            return Division::Apart(threads);
        }
        let row_blocks = (2 * rows).div_ceil(most_rows);
        Division::Together(threads.div_ceil(row_blocks).min(column_panels))
    }

    /// The bytes from one panel to the next. The spare line keeps the panels out of each other's cache sets.
    fn panel_bytes(&self, members: usize, terms: usize) -> usize {
        (members * terms * self.problem.number.bytes()).next_multiple_of(LINE) | LINE
    }

    /// The bytes of a block of `a`, and of one of `b`.
    fn block_bytes(&self) -> [usize; 2] {
        let of = |members: usize, panel: usize| members / panel * self.panel_bytes(panel, self.block_terms);
        [of(self.block_rows, self.panel_rows), of(self.block_columns, self.panel_columns)]
    }

    /// The bytes of workspace for a run on a pool of `threads`.
    pub(super) fn workspace(&self, threads: usize) -> usize {
        let [a, b] = self.block_bytes();
        let threads = threads.min(self.tasks());
        match self.division {
            Division::Apart(_) => threads * (a + b),
            Division::Together(_) => threads * a + b,
        }
    }

    pub(super) fn tasks(&self) -> usize {
        match self.division {
            _ if self.threads == 1 => 1,
            Division::Apart(ranges) => {
                (self.matrices.batch.len() * ranges).min(self.threads * TASKS_PER_THREAD)
            }
            Division::Together(parts) => self.matrices.rows.len().div_ceil(self.block_rows) * parts,
        }
    }

    /// # Safety
    /// As for [`Contraction::run`](super::Contraction::run).
    pub(super) unsafe fn run(
        &self,
        pool: Option<&Pool>,
        mut operands: [*mut u8; 3],
        workspace: *mut u8,
        scale: &Scale,
    ) {
        if self.matrices.swapped {
            operands.swap(A, B);
        }
        let finish = Finish::new(&self.problem, *scale);
        let operands = operands.map(Address);
        let job = |product: usize| {
            let offsets = self.matrices.batch.offsets_at(product);
            Job {
                operands: [A, B, C].map(|x| Address(operands[x].offset(offsets[x]))),
                finish: &finish,
                stores: scale.stores(),
            }
        };
        let on_threads = |tasks: usize, work: &(dyn Fn(usize, usize) + Sync)| match pool {
            Some(pool) => pool.run(tasks, work),
            None => (0..tasks).for_each(|task| work(task, 0)),
        };
        let workspace = Address(workspace);
        let [a_bytes, b_bytes] = self.block_bytes();
        let products = self.matrices.batch.len();
        let all_rows = 0..self.matrices.rows.len();
        let all_columns = 0..self.matrices.columns.len();
        let passes = |columns: Range<usize>| {
            let terms = || blocks(0..self.matrices.sums.len(), self.block_terms);
            blocks(columns, self.block_columns)
                .flat_map(move |columns| terms().map(move |terms| (columns.clone(), terms)))
        };
        match self.division {
            Division::Apart(ranges) => on_threads(self.tasks(), &|task, thread| {
                let a = workspace.offset((thread * (a_bytes + b_bytes)) as isize);
                let b = a.wrapping_add(a_bytes);
                for piece in share(&(0..products * ranges), task, self.tasks(), 1) {
                    let job = job(piece / ranges);
                    for (columns, terms) in
                        passes(share(&all_columns, piece % ranges, ranges, self.panel_columns))
                    {
                        // SAFETY: the task has these columns of the result to itself, and the thread both blocks.
                        unsafe {
                            self.pack(&job, B, columns.clone(), terms.clone(), b);
                            for rows in blocks(all_rows.clone(), self.block_rows) {
                                self.multiply(&job, [rows, columns.clone(), terms.clone()], a, b);
                            }
                        }
                    }
                }
            }),
            Division::Together(parts) => {
                for job in (0..products).map(job) {
                    for (columns, terms) in passes(all_columns.clone()) {
                        let panels_of = |part: &Range<usize>| {
                            let before = (part.start - columns.start) / self.panel_columns;
                            workspace
                                .offset((before * self.panel_bytes(self.panel_columns, terms.len())) as isize)
                        };
                        on_threads(self.threads, &|task, _| {
                            let part = share(&columns, task, self.threads, self.panel_columns);
                            // SAFETY: each task fills its own panels of the shared block.
                            unsafe { self.pack(&job, B, part.clone(), terms.clone(), panels_of(&part)) };
                        });
                        on_threads(self.tasks(), &|task, thread| {
                            let first_row = task / parts * self.block_rows;
                            let rows = first_row..all_rows.end.min(first_row + self.block_rows);
                            let part = share(&columns, task % parts, parts, self.panel_columns);
                            let a = workspace.offset((b_bytes + thread * a_bytes) as isize);
                            // SAFETY: the shared block is filled, and only read now. The task has these rows
                            // and columns of the result to itself, and the thread its block of `a`.
                            unsafe {
                                self.multiply(&job, [rows, part.clone(), terms.clone()], a, panels_of(&part))
                            };
                        });
                    }
                }
            }
        }
    }

    /// Packs some rows of `a`, or columns of `b`.
    ///
    /// # Safety
    /// The job's operands are valid, and nothing else touches the panels at `panels`.
    unsafe fn pack(
        &self,
        job: &Job<'_>,
        operand: usize,
        members: Range<usize>,
        terms: Range<usize>,
        panels: *mut u8,
    ) {
        let (index, width) = match operand {
            A => (&self.matrices.rows, self.panel_rows),
            _ => (&self.matrices.columns, self.panel_columns),
        };
        let mut term_offsets = Table::new();
        fill(&mut term_offsets, &self.matrices.sums, &terms, operand);
        let mut member_offsets = Table::new();
        let panel_bytes = self.panel_bytes(width, terms.len());
        for some in blocks(members.clone(), MOST_MEMBERS) {
            fill(&mut member_offsets, index, &some, operand);
            // The last panel is filled up with its last member, whose spare results are never stored.
            while !member_offsets.len().is_multiple_of(width) {
                member_offsets.push(member_offsets[some.len() - 1]);
            }
            let mut call = pack::Call {
                source: job.operands[operand].0,
                members: &member_offsets,
                terms: &term_offsets,
                reading: self.readings[operand],
                panels: panels.wrapping_add((some.start - members.start) / width * panel_bytes),
                panel_bytes,
            };
            // SAFETY: the offsets are the problem's own, and `Isa` proved the instruction set.
            unsafe { self.packers[operand](&mut call) };
        }
    }

    /// Packs a block of `a` at `a`, and multiplies it by the panels at `b`.
    ///
    /// # Safety
    /// The job's operands are valid, and `b` holds these columns and terms. Nothing else touches the block at
    /// `a`, or these rows and columns of the result.
    unsafe fn multiply(
        &self,
        job: &Job<'_>,
        [rows, columns, terms]: [Range<usize>; 3],
        a: *mut u8,
        b: *const u8,
    ) {
        let element = self.problem.number.bytes();
        let mut row_offsets = Table::new();
        fill(&mut row_offsets, &self.matrices.rows, &rows, C);
        let is_whole_run = |vector: &[isize]| {
            vector.len() == self.lanes && (self.has_whole_vectors || pack::is_run(vector, element))
        };
        let mut is_contiguous = ArrayVec::<bool, MOST_MEMBERS>::new();
        is_contiguous.extend(row_offsets.chunks(self.lanes).map(is_whole_run));
        let b_panel_bytes = self.panel_bytes(self.panel_columns, terms.len());
        // SAFETY: this function requires what packing does.
        unsafe { self.pack(job, A, rows, terms.clone(), a) };
        let mut b = b;
        let mut column_offsets = Table::new();
        for some in blocks(columns, MOST_MEMBERS) {
            fill(&mut column_offsets, &self.matrices.columns, &some, C);
            for own in column_offsets.chunks(self.panel_columns) {
                let real_columns = own.len() * COLUMNS / self.panel_columns;
                let mut call = kernel::Call {
                    a,
                    a_panel_bytes: self.panel_bytes(self.panel_rows, terms.len()),
                    b,
                    b_panel_bytes,
                    terms: terms.len(),
                    c: job.operands[C].0,
                    rows: &row_offsets,
                    columns: own,
                    is_contiguous: &is_contiguous,
                    finish: job.finish,
                    store: job.stores[usize::from(terms.start > 0)],
                };
                // SAFETY: both blocks are packed, the offsets are the result's own, and `Isa` proved the instruction set.
                unsafe { self.kernels[real_columns.div_ceil(2) - 1](&mut call) };
                b = b.wrapping_add(b_panel_bytes);
            }
        }
    }
}

/// The offsets of a block's terms, rows or columns. It is too large to move, and so is filled in place.
type Table = ArrayVec<isize, MOST_TERMS>;

/// Makes `table` the offsets in one operand of a range of an index.
fn fill(table: &mut Table, index: &Index, range: &Range<usize>, operand: usize) {
    table.clear();
    table.try_extend_from_slice(&[0; MOST_TERMS][..range.len()]).expect("it was just cleared");
    index.fill(range.start, operand, table);
}
