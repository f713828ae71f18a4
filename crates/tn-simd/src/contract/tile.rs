//! One tile of a contraction: its copies, its offset tables and the kernels that cover it.

use std::ops::Range;

use smallvec::SmallVec;

use super::finish::{Finish, Store};
use super::micro::{Call, Code, Entry, Kind, Lookup, SUMS_PER_FETCH};
use super::orientation::Role;
use super::strategy::{BlockShape, Strategy};
use super::{A, B, C, Problem};
use crate::caches;
use crate::isa::{Isa, LINE, WORD};
use crate::tiling::{ByteAxis, Footprint, PerAxis, Prefetchers, narrowed, offsets, repeated};
use crate::transpose::TileCopy;

/// Summing this many terms takes as long as a fetch from memory. From there on the kernel has time to ask for
/// the result's lines itself, and they are not prefetched with the tile.
const LONG_SUMS: usize = 48;

#[derive(Debug)]
pub(super) struct Tile {
    /// Into each operand's buffer, and out of the result's.
    pub pack: [Option<Box<TileCopy>>; 3],
    pub unpack: Option<Box<TileCopy>>,
    /// Empty for an operand that is not worth prefetching.
    pub footprints: [Footprint; 3],
    /// How often the kernels call each prefetcher.
    pub fetches: usize,
    /// Whether the result is worth streaming, if its start is aligned. Each of its vectors is then whole and aligned.
    pub streams: bool,
    groups: Vec<Entry>,
    rows: Vec<Entry>,
    /// If a run of lanes ends within a vector: the table of the lanes' role, with that vector moved back to end
    /// with the run. It needs no masks, but computes some elements twice, so it cannot add to the result.
    overlapping: Option<(Role, Vec<Entry>)>,
    columns: Vec<[isize; 3]>,
    sums: Vec<[isize; 2]>,
    short_sums: Vec<[isize; 2]>,
    short_words: usize,
    /// Each with the rows and the columns that it covers.
    kernels: SmallVec<[(Code, [Range<usize>; 2]); 4]>,
}

impl Tile {
    pub(super) fn new(problem: &Problem, strategy: &Strategy, extents: &[usize], isa: Isa) -> Self {
        let (shape, element, lanes) =
            (problem.number.registers(isa), problem.number.bytes(), &strategy.view.lanes);
        let seen = |at: usize| ByteAxis {
            extent: extents[at],
            strides: [A, B, C].map(|x| {
                strategy.buffers[x]
                    .as_ref()
                    .map_or(strategy.view.axes[at].strides[x], |buffer| buffer.strides[at])
            }),
        };
        let axes: PerAxis<ByteAxis<3>> = (0..extents.len()).map(seen).collect();
        let (lane_role, run) = (
            strategy.view.roles[lanes.axes[0]],
            element * lanes.axes.iter().map(|&at| extents[at]).product::<usize>(),
        );
        let whole_words = if lanes.kind == Kind::Dot { element } else { shape.bytes } / WORD;
        let roles = &strategy.view.roles[..];
        let vectors = (0..run).step_by(shape.bytes).map(|start| Entry {
            offsets: [A, B, C].map(|x| if lanes.vectorises(x) { start as isize } else { 0 }),
            words: (run - start).min(shape.bytes) / WORD,
        });
        // The axes of a role that the lanes do not run over, by their strides in one operand.
        let outer = |role: Role, leading: usize| {
            let mut outer = PerAxis::new();
            for (at, axis) in axes.iter().enumerate() {
                if roles[at] == role && !lanes.axes.contains(&at) {
                    outer.push(*axis);
                }
            }
            outer.sort_by_key(|axis: &ByteAxis<3>| axis.strides[leading].unsigned_abs().wrapping_sub(1));
            outer
        };
        let table = |role: Role| {
            let moved = |entry: Entry, axis: &ByteAxis<3>| Entry {
                offsets: [A, B, C].map(|x| entry.offsets[x] + axis.strides[x]),
                ..entry
            };
            match role == lane_role {
                true => repeated(vectors.clone(), &outer(role, C), moved),
                false => repeated(
                    [Entry { offsets: [0; 3], words: whole_words }].into_iter(),
                    &outer(role, C),
                    moved,
                ),
            }
        };
        let groups = table(Role::Group);
        let rows = table(Role::Row);
        let columns = offsets(outer(Role::Column, C));
        let moved_back = |entry: &Entry| {
            let missing = (shape.bytes - entry.words * WORD) as isize;
            let offsets = [A, B, C].map(|x| entry.offsets[x] - if lanes.vectorises(x) { missing } else { 0 });
            Entry { offsets, words: whole_words }
        };
        let is_ragged = lanes.kind != Kind::Dot && run > shape.bytes && !run.is_multiple_of(shape.bytes);
        let overlapping = (is_ragged && !shape.picks).then(|| {
            let entries = if lane_role == Role::Group { &groups } else { &rows };
            (lane_role, entries.iter().map(moved_back).collect())
        });

        // Where the lanes run over sums, the last vector of a run may be short, and is listed apart.
        let whole_vectors = if lanes.kind == Kind::Dot { run / shape.bytes } else { 1 };
        let all_vectors = if lanes.kind == Kind::Dot { run.div_ceil(shape.bytes) } else { 1 };
        let summed = outer(Role::Sum, A);
        let terms = |vectors: Range<usize>| {
            let starts = vectors.map(|vector| [(vector * shape.bytes) as isize; 2]);
            repeated(starts, &summed, |[a, b], axis| [a + axis.strides[A], b + axis.strides[B]])
        };
        let sums = terms(0..whole_vectors);
        let short_sums = terms(whole_vectors..all_vectors);
        let all_sums = sums.len() + short_sums.len();

        let BlockShape { rows: most_rows, columns: most_columns, .. } = BlockShape::best(
            lanes.kind,
            problem.number.complex,
            shape,
            [rows.len(), columns.len(), all_sums],
        );
        let mut kernels = SmallVec::new();
        for (m, row_range) in even_blocks(rows.len(), most_rows) {
            for (n, column_range) in even_blocks(columns.len(), most_columns) {
                let lookup = Lookup { kind: lanes.kind, number: problem.number, rows: m, columns: n };
                kernels.push((isa.with(lookup), [row_range.clone(), column_range]));
            }
        }

        let copy = |x: usize, back: bool| {
            Some(Box::new(TileCopy::new(&strategy.copy_axes(x, extents, back)?, element, isa)))
        };
        let mut outer_strides = (0..axes.len())
            .filter(|at| !lanes.axes.contains(at) && extents[*at] > 1)
            .map(|at| axes[at].strides[C]);
        let is_aligned = lanes.kind != Kind::Dot
            && run % LINE == 0
            && outer_strides.all(|stride| stride % LINE as isize == 0);
        // A line that is streamed in parts, with other lines in between, goes to memory once for each part.
        let bytes_in_turn = shape.bytes * if lane_role == Role::Row { most_rows } else { 1 };
        let second_row = rows.get(1).filter(|_| lane_role != Role::Row).map(|row| row.offsets[C]);
        let second_line = second_row.or(columns.get(1).map(|column| column[C]));
        let gains =
            second_line.is_none_or(|distance| bytes_in_turn >= LINE && !caches::streams_collide(distance));
        // Over long sums, the kernel asks for the result's lines itself.
        let prefetched = |x: usize| {
            strategy.view.far[x] && (x != C || strategy.buffers[C].is_some() || all_sums < LONG_SUMS)
        };
        let original = || narrowed(&strategy.view.axes, extents);
        Self {
            pack: [A, B, C].map(|x| copy(x, false)),
            unpack: copy(C, true),
            footprints: [A, B, C].map(|x| {
                if prefetched(x) { Footprint::new(&original(), x, element) } else { Footprint::default() }
            }),
            fetches: groups.len()
                * rows.len().div_ceil(most_rows)
                * columns.len().div_ceil(most_columns)
                * all_sums.div_ceil(SUMS_PER_FETCH),
            streams: is_aligned && gains,
            sums,
            short_sums,
            short_words: run % shape.bytes / WORD,
            groups,
            rows,
            overlapping,
            columns,
            kernels,
        }
    }

    /// # Safety
    /// Each pointer is the tile's start in its operand, or the filled buffer if it has one.
    /// [`Store::Stream`] needs [`Self::streams`] and an aligned result.
    #[inline]
    pub(super) unsafe fn multiply(
        &self,
        operands: [*mut u8; 3],
        finish: &Finish,
        store: Store,
        prefetchers: Prefetchers<'_>,
    ) {
        let (sums, short_sums, short_words) = (&self.sums[..], &self.short_sums[..], self.short_words);
        let (groups, all_rows, is_whole) = match &self.overlapping {
            Some((Role::Group, groups)) if store == Store::Set => (groups, &self.rows, true),
            Some((_, rows)) if store == Store::Set => (&self.groups, rows, true),
            _ => (&self.groups, &self.rows, short_words == 0),
        };
        let mut call = Call {
            operands,
            groups,
            rows: &[],
            columns: &[],
            sums,
            short_sums,
            short_words,
            is_whole,
            finish,
            store,
            prefetchers,
        };
        for (code, [rows, columns]) in &self.kernels {
            (call.rows, call.columns) = (&all_rows[rows.clone()], &self.columns[columns.clone()]);
            // SAFETY: the tables hold the tile's offsets, and `Isa` proves the instruction set.
            unsafe { code(&mut call) }
        }
    }
}

/// Cuts `count` into the fewest blocks of at most `most`, in two sizes that differ by one:
/// each size with the range that it covers.
fn even_blocks(count: usize, most: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    let blocks = count.div_ceil(most);
    let (size, longer) = (count / blocks, count % blocks * (count / blocks + 1));
    [(size + 1, 0..longer), (size, longer..count)].into_iter().filter(|part| !part.1.is_empty())
}
