//! The copy of one tile between two strided layouts: which kernel, and its tables.

use super::kernels::{Call, Elements, Runs, Squares, Tables, WINDOW_ROWS, Window, Windows};
use crate::caches;
use crate::isa::{ForRegister, Isa, LINE, Register, Shape, WORD};
use crate::tiling::{ByteAxis, PerAxis, Prefetcher, fastest_first, filled, offsets, packed};

pub(super) const SOURCE: usize = 0;
pub(super) const DESTINATION: usize = 1;
/// An inner table takes in axes until it has this many entries. More entries make longer loops, but the
/// tables then crowd the cache.
const INNER_ENTRIES: usize = 32;
/// Windows serve only destination runs of up to this many vectors, since each vector needs a table.
const WINDOW_VECTORS: usize = 32;
/// Runs that are not aligned are streamed from this length on, where their ragged ends matter little.
const STREAMED_RUN: usize = 8 * LINE;
/// Windows take in no further axis once they fill this share of their vectors.
const FULL_WINDOWS: f64 = 0.95;
/// The widest unit, in bytes, that [`Elements`] moves.
const WIDEST_UNIT: usize = 16;

// The cycles below are rough estimates for data in cache. They only rank the ways to copy one tile.

/// The cycles to start a contiguous run.
const RUN_CYCLES: f64 = 2.0;
/// The cycles to load and store one vector.
const VECTOR_CYCLES: f64 = 1.5;
/// The extra cycles for a run that ends within a vector, on a processor with mask registers.
const FAST_MASK_CYCLES: f64 = 1.0;
/// The same on a processor without them.
const SLOW_MASK_CYCLES: f64 = 6.0;
/// The cycles to move one unit through a scalar register.
const UNIT_CYCLES: f64 = 1.3;
/// The cycles that a vector spends in each round of shuffles that transposes a square.
const SHUFFLE_CYCLES: f64 = 0.7;
/// The cycles to load one window and pick its words.
const WINDOW_CYCLES: f64 = 1.1;
/// A penalty that falls as squares take in more axes of the destination, so that longer runs win a tie.
const SHORT_RUN_CYCLES: f64 = 0.1;

type Code = unsafe fn(&mut Call<'_>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Method {
    Runs,
    Squares,
    Windows,
    Elements,
}

/// A way to copy, before its tables are made.
#[derive(Clone, Debug)]
struct Choice {
    method: Method,
    /// In cycles per byte.
    cost: f64,
    /// The bytes that move as one.
    unit: usize,
    /// The axes inside a unit, and those along which a piece is contiguous on either side.
    within: PerAxis<usize>,
    along_source: PerAxis<usize>,
    along_destination: PerAxis<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct TileCopy {
    code: Code,
    tables: Tables,
    fetches: usize,
    /// The alignment that the destination needs for streaming, if it can be streamed at all.
    streams_at: Option<usize>,
}

impl TileCopy {
    /// Roughly the cycles that the copy takes in cache.
    pub(crate) fn cost(axes: &[ByteAxis<2>], element: usize, shape: Shape) -> f64 {
        choose(axes, element, shape).cost
            * axes.iter().fold(element as f64, |bytes, axis| bytes * axis.extent as f64)
    }

    /// `element` is 4, 8 or 16 bytes, and no extent is 0 or 1.
    pub(crate) fn new(axes: &[ByteAxis<2>], element: usize, isa: Isa) -> Self {
        Self::with_kernels(axes, element, isa.shape(), &|lookup| isa.with(lookup))
    }

    #[cfg(test)]
    pub(super) fn for_register<R: Register>(axes: &[ByteAxis<2>], element: usize) -> Self {
        Self::with_kernels(axes, element, Shape::of::<R>(), &Lookup::call::<R>)
    }

    /// `find` gives the kernels of a register of this shape.
    fn with_kernels(
        axes: &[ByteAxis<2>],
        element: usize,
        shape: Shape,
        find: &dyn Fn(Lookup) -> Code,
    ) -> Self {
        let choice = choose(axes, element, shape);
        let table = |order: &[usize]| offsets(order.iter().map(|&at| axes[at]));
        let mut rest = fastest_first(axes, DESTINATION);
        rest.retain(|at| {
            ![&choice.within, &choice.along_source, &choice.along_destination]
                .iter()
                .any(|used| used.contains(at))
        });
        let entries = |count: &usize| rest[..*count].iter().map(|&at| axes[at].extent).product::<usize>();
        let inner = (0..rest.len()).find(|count| entries(count) >= INNER_ENTRIES).unwrap_or(rest.len());
        let mut tables = Tables {
            outer: table(&rest[inner..]),
            inner: table(&rest[..inner]),
            along_source: table(&choice.along_source),
            along_destination: table(&choice.along_destination),
            ..Tables::default()
        };
        let run = tables.along_destination.len() * choice.unit;
        tables.words = run / WORD;
        let side = shape.bytes / choice.unit.min(shape.bytes);
        let mut pieces = tables.inner.len();
        let per_piece = match choice.method {
            Method::Runs => run.div_ceil(Runs::STRETCH * shape.bytes),
            Method::Squares => {
                tables.along_source.len().div_ceil(side) * tables.along_destination.len().div_ceil(side)
            }
            Method::Windows => {
                tables.windows = tables
                    .along_destination
                    .chunks(side)
                    .map(|vector| windows(vector, element, shape))
                    .collect();
                // Copying the last row again is harmless, and spares the kernel a remainder.
                tables.inner.resize(pieces.next_multiple_of(WINDOW_ROWS), tables.inner[pieces - 1]);
                pieces = pieces.div_ceil(WINDOW_ROWS);
                tables.windows.len()
            }
            Method::Elements => 1,
        };
        let mut starts = rest.iter().chain(&choice.along_source).map(|&at| axes[at].strides[DESTINATION]);
        let whole_lines = run.is_multiple_of(LINE) && starts.all(|stride| stride % LINE as isize == 0);
        let second_row = tables.along_source.get(1).map(|offsets| offsets[DESTINATION]);
        let collides = second_row.is_some_and(caches::streams_collide);
        let streams_at = match choice.method {
            Method::Runs if run >= STREAMED_RUN => Some(WORD),
            Method::Elements => None,
            Method::Squares if collides => None,
            _ => whole_lines.then_some(LINE),
        };
        let fetches = tables.outer.len() * pieces * per_piece;
        Self { code: find(Lookup(choice.method, choice.unit)), tables, fetches, streams_at }
    }

    /// How often [`Self::run`] calls each of its prefetchers.
    pub(crate) fn fetches(&self) -> usize {
        self.fetches
    }

    pub(crate) fn can_stream(&self, destination: *const u8) -> bool {
        self.streams_at.is_some_and(|align| destination.addr() & (align - 1) == 0)
    }

    /// With `stream`, stores bypass the caches where they can, and a fence must follow.
    ///
    /// # Safety
    /// The tile lies within one allocation at each pointer, and nothing else touches its destination.
    pub(crate) unsafe fn run(
        &self,
        source: *const u8,
        destination: *mut u8,
        stream: bool,
        prefetchers: [Prefetcher<'_>; 2],
    ) {
        let stream = stream && self.can_stream(destination);
        // SAFETY: the tables hold the tile's offsets, and `Isa` proves the instruction set.
        unsafe { (self.code)(&mut Call { tables: &self.tables, source, destination, stream, prefetchers }) }
    }
}

fn choose(axes: &[ByteAxis<2>], element: usize, shape: Shape) -> Choice {
    let (by_source, by_destination) = (fastest_first(axes, SOURCE), fastest_first(axes, DESTINATION));
    let count = |order: &[usize]| order.iter().map(|&at| axes[at].extent).product::<usize>();
    let dense = &by_destination[..packed(axes, &by_destination, DESTINATION, element).0];
    let (common, run) = packed(axes, dense, SOURCE, element);
    let choice =
        |method, cycles: f64, bytes: f64, unit, within: &[usize], source: &[usize], destination: &[usize]| {
            Choice {
                method,
                cost: cycles / bytes,
                unit,
                within: within.into(),
                along_source: source.into(),
                along_destination: destination.into(),
            }
        };
    let vector = shape.bytes as f64;
    let masked = if run.is_multiple_of(shape.bytes) {
        0.0
    } else if shape.picks {
        FAST_MASK_CYCLES
    } else {
        SLOW_MASK_CYCLES
    };
    let cycles = RUN_CYCLES + masked + VECTOR_CYCLES * run.div_ceil(shape.bytes) as f64;
    let mut best = choice(Method::Runs, cycles, run as f64, run, &dense[..common], &[], &[]);
    let mut consider = |other: Choice| {
        if other.cost < best.cost {
            best = other;
        }
    };

    // A short common run of a power of two bytes is as good as one wide element.
    let fits_unit = |&within: &usize| {
        (element * count(&dense[..within])).is_power_of_two()
            && element * count(&dense[..within]) <= WIDEST_UNIT.max(shape.bytes / 2)
    };
    let within = (0..=common).rfind(fits_unit).unwrap_or(0);
    let unit = element * count(&dense[..within]);
    let (within, beyond) = dense.split_at(within);
    if unit <= WIDEST_UNIT {
        let rest = &by_destination[within.len()..];
        let along = (0..rest.len()).find(|&axes| count(&rest[..axes]) >= INNER_ENTRIES).unwrap_or(rest.len());
        consider(choice(Method::Elements, UNIT_CYCLES, unit as f64, unit, within, &[], &rest[..along]));
    }

    // Squares need separate groups of axes for their two sides.
    let side = shape.bytes / unit;
    let by_source = by_source.get(within.len()..).filter(|_| by_source.starts_with(within)).unwrap_or(&[]);
    let by_source = &by_source[..packed(axes, by_source, SOURCE, unit).0];
    for taken in (1..=beyond.len()).filter(|_| side > 1) {
        let across = &beyond[..taken];
        let down =
            &by_source[..by_source.iter().position(|at| across.contains(at)).unwrap_or(by_source.len())];
        let down = &down
            [..(1..down.len()).find(|&axes| count(&down[..axes]).is_multiple_of(side)).unwrap_or(down.len())];
        let used = filled(count(across), side) * filled(count(down), side);
        let cycles = VECTOR_CYCLES + SHUFFLE_CYCLES * side.ilog2() as f64 + SHORT_RUN_CYCLES / taken as f64;
        if !down.is_empty() {
            consider(choice(Method::Squares, cycles, vector * used, unit, within, down, across));
        }
    }

    let lanes = shape.bytes / element;
    for taken in (1..=dense.len()).filter(|_| shape.picks) {
        let (along, len) = (&dense[..taken], count(&dense[..taken]));
        if len > WINDOW_VECTORS * lanes {
            break;
        }
        if 2 * len > lanes || taken == dense.len() {
            let loads = first_vector_loads(axes, along, element, shape);
            let rows = filled(count(&by_destination[taken..]), WINDOW_ROWS);
            consider(choice(
                Method::Windows,
                VECTOR_CYCLES + WINDOW_CYCLES * loads as f64,
                vector * filled(len, lanes) * rows,
                element,
                &[],
                &[],
                along,
            ));
        }
        if filled(len, lanes) > FULL_WINDOWS {
            break;
        }
    }
    best
}

/// The windows that the first vector along these axes needs.
fn first_vector_loads(axes: &[ByteAxis<2>], along: &[usize], element: usize, shape: Shape) -> usize {
    let offset = |mut lane: usize| {
        let mut offset = 0;
        for axis in along.iter().map(|&at| axes[at]) {
            offset += (lane % axis.extent) as isize * axis.strides[SOURCE];
            lane /= axis.extent;
        }
        offset
    };
    let mut sources: PerAxis<isize> = (0..shape.bytes / element).map(offset).collect();
    sources.sort_unstable();
    sources.dedup_by(|next, start| *next + element as isize <= *start + shape.bytes as isize);
    sources.len()
}

/// Covers the sources of one destination vector with as few loads as possible.
fn windows(vector: &[[isize; 2]], element: usize, shape: Shape) -> Vec<Window> {
    let mut lanes: PerAxis<usize> = (0..vector.len()).collect();
    lanes.sort_unstable_by_key(|&lane| vector[lane][SOURCE]);
    let (mut windows, words) = (Vec::<Window>::new(), element / WORD);
    for lane in lanes {
        let offset = vector[lane][SOURCE];
        if windows.last().is_none_or(|last| offset + element as isize > last.offset + shape.bytes as isize) {
            windows.push(Window { indices: [0; 16], offset, loaded: 0, chosen: 0 });
        }
        if let Some(window) = windows.last_mut() {
            let first = (offset - window.offset) as usize / WORD;
            for word in 0..words {
                window.indices[lane * words + word] = (first + word) as u32;
                window.loaded |= 1 << (first + word);
                window.chosen |= 1 << (lane * words + word);
            }
        }
    }
    windows
}

/// Finds the code of a method for units of this many bytes.
struct Lookup(Method, usize);

impl ForRegister for Lookup {
    type Output = Code;

    fn call<R: Register>(self) -> Code {
        let words = self.1 / WORD;
        match (self.0, words, R::WORDS / words) {
            (Method::Runs, ..) => R::enter::<Runs>,
            (Method::Windows, ..) if R::PICKS => R::enter::<Windows>,
            (Method::Squares, _, 2) => R::enter::<Squares<2>>,
            (Method::Squares, _, 4) => R::enter::<Squares<4>>,
            (Method::Squares, _, 8) if R::WORDS >= 8 => R::enter::<Squares<8>>,
            (Method::Squares, _, 16) if R::WORDS >= 16 => R::enter::<Squares<16>>,
            (Method::Elements, 1, _) => R::enter::<Elements<1>>,
            (Method::Elements, 2, _) => R::enter::<Elements<2>>,
            (Method::Elements, 4, _) => R::enter::<Elements<4>>,
            _ => unreachable!("`choose` offers no other"),
        }
    }
}
