//! Cutting axes into tiles of equal rows, and moving a tile to and from a packed buffer.

use smallvec::SmallVec;

use crate::isa::Isa;
use crate::tiling::{ByteAxis, Footprint, Prefetcher};
use crate::transpose::TileCopy;

/// A destination and up to three sources.
pub(super) const OPERANDS: usize = 4;

pub(super) type Axes = SmallVec<[ByteAxis<OPERANDS>; 6]>;

const UNIT: ByteAxis<OPERANDS> = ByteAxis { extent: 1, strides: [0; OPERANDS] };

/// The long axes of a non-empty shape, fastest in operand `lead` first, with packed neighbours
/// fused. `stride(operand, axis)` is in bytes.
pub(super) fn arrange(shape: &[usize], lead: usize, stride: impl Fn(usize, usize) -> isize) -> Axes {
    let long = (0..shape.len()).rev().filter(|&at| shape[at] > 1);
    let mut axes: Axes = long
        .map(|at| ByteAxis { extent: shape[at], strides: std::array::from_fn(|operand| stride(operand, at)) })
        .collect();
    axes.sort_by_key(|axis| speed(axis, lead));
    let mut fused = Axes::new();
    for axis in axes {
        match fused.last_mut() {
            Some(last)
                if last.strides.map(|stride| stride.wrapping_mul(last.extent as isize)) == axis.strides =>
            {
                last.extent *= axis.extent;
            }
            _ => fused.push(axis),
        }
    }
    fused
}

/// A key that sorts fast axes first, and those along which the operand stands still last.
pub(super) fn speed(axis: &ByteAxis<OPERANDS>, operand: usize) -> usize {
    axis.strides[operand].unsigned_abs().wrapping_sub(1)
}

/// An axis, of which a tile takes `step` indices.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub axis: ByteAxis<OPERANDS>,
    pub step: usize,
}

impl Span {
    pub(super) const UNIT: Span = Span { axis: UNIT, step: 1 };

    pub(super) fn is_cut(&self) -> bool {
        self.step < self.axis.extent
    }

    fn tiles(&self) -> usize {
        self.axis.extent.div_ceil(self.step)
    }
}

pub(super) type Spans = SmallVec<[Span; 6]>;

pub(super) fn volume(spans: &[Span]) -> usize {
    spans.iter().map(|span| span.step).product()
}

/// Moves leading axes into a tile of at most `room` elements. Only the last one taken may be cut.
pub(super) fn take(axes: &mut Axes, mut room: usize) -> Spans {
    /// Long cuts fall on multiples of this, so that vector loops have no tail.
    const GRANULE: usize = 64;
    let mut spans = Spans::new();
    while !axes.is_empty() && room > 1 && !spans.last().is_some_and(Span::is_cut) {
        let axis = axes.remove(0);
        let even = axis.extent.div_ceil(axis.extent.div_ceil(room));
        let step = even.next_multiple_of(GRANULE).min(room).min(axis.extent);
        spans.push(Span { axis, step });
        room /= step;
    }
    spans
}

/// One tile: `rows` rows of `len` elements, starting at these byte offsets.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Tile {
    pub offsets: [isize; OPERANDS],
    pub len: usize,
    pub rows: usize,
}

impl Tile {
    pub(super) fn elements(&self) -> usize {
        self.len * self.rows
    }
}

/// A cover of some axes by tiles.
pub(super) struct Tiling {
    /// A tile's axes, fastest first. The first is the rows', and only the first and the last may be cut.
    spans: Spans,
    /// What is counted from tile to tile, fastest first, and which of `spans` it is, if any.
    outer: SmallVec<[(Span, Option<usize>); 6]>,
}

impl Tiling {
    /// Tiles are numbered along the cut spans and then the `rest`, except that those which `is_late`
    /// marks come after all others.
    pub(super) fn new(
        mut spans: Spans,
        rest: &[ByteAxis<OPERANDS>],
        is_late: impl Fn(&ByteAxis<OPERANDS>) -> bool,
    ) -> Self {
        if spans.is_empty() {
            spans.push(Span::UNIT);
        }
        let cut =
            spans.iter().enumerate().filter(|(_, span)| span.is_cut()).map(|(at, &span)| (span, Some(at)));
        let mut outer: SmallVec<[_; 6]> =
            cut.chain(rest.iter().map(|&axis| (Span { axis, step: 1 }, None))).collect();
        outer.sort_by_key(|(span, _)| is_late(&span.axis));
        Self { spans, outer }
    }

    pub(super) fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// The number of tiles along the axes that `counts` marks.
    pub(super) fn count(&self, counts: impl Fn(&ByteAxis<OPERANDS>) -> bool) -> usize {
        self.outer.iter().filter(|(span, _)| counts(&span.axis)).map(|(span, _)| span.tiles()).product()
    }

    /// Each of these tiles, and the one after it, for prefetching.
    pub(super) fn with_next(
        &self,
        numbers: std::ops::Range<usize>,
    ) -> impl Iterator<Item = (Tile, Option<Tile>)> {
        let mut tiles = numbers.map(|number| self.tile(number)).peekable();
        std::iter::from_fn(move || Some((tiles.next()?, tiles.peek().copied())))
    }

    pub(super) fn tile(&self, mut number: usize) -> Tile {
        let mut tile =
            Tile { offsets: [0; OPERANDS], len: self.spans[0].step, rows: volume(&self.spans[1..]) };
        for &(span, at) in &self.outer {
            let start = number % span.tiles() * span.step;
            number /= span.tiles();
            for (offset, stride) in tile.offsets.iter_mut().zip(span.axis.strides) {
                *offset += start as isize * stride;
            }
            let taken = span.step.min(span.axis.extent - start);
            match at {
                Some(0) => tile.len = taken,
                Some(_) => tile.rows = tile.rows / span.step * taken,
                None => {}
            }
        }
        tile
    }
}

/// Gathers whole tiles of one operand by vector shuffles, and prefetches the next.
pub(super) struct VectorCopy {
    pub elements: usize,
    copy: TileCopy,
    footprint: Footprint,
}

impl VectorCopy {
    /// `None` for a tile of one row, a broadcast, or elements too small for the shuffles.
    pub(super) fn new(spans: &[Span], operand: usize, size: usize, isa: Isa) -> Option<Self> {
        let mut packed = size;
        let paired = |span: &Span| {
            packed *= span.step;
            ByteAxis {
                extent: span.step,
                strides: [span.axis.strides[operand], (packed / span.step) as isize],
            }
        };
        let axes: Vec<_> = spans.iter().filter(|span| span.step > 1).map(paired).collect();
        (size >= 4 && axes.len() > 1 && axes.iter().all(|axis| axis.strides[0] != 0)).then(|| Self {
            elements: volume(spans),
            copy: TileCopy::new(&axes, size, isa),
            footprint: Footprint::new(&axes, 0, size),
        })
    }

    /// # Safety
    /// As for [`Rows::transfer`], of a whole tile. `next` may be any address.
    pub(super) unsafe fn run(&self, strided: *const u8, packed: *mut u8, next: *const u8) {
        let prefetcher = self.footprint.over(next, self.copy.fetches()).unwrap_or(Prefetcher::NOTHING);
        // SAFETY: `new` made the copy from the spans of a whole tile, which this function requires at both
        // pointers.
        unsafe { self.copy.run(strided, packed, false, [prefetcher, Prefetcher::NOTHING]) }
    }
}

/// Where one operand's elements lie within a tile.
pub(super) struct Rows {
    size: usize,
    stride: isize,
    /// Each row's offset; empty if the tile is packed.
    starts: Vec<isize>,
}

impl Rows {
    /// For elements of `size` bytes, over the leading `spans` of a tiling.
    pub(super) fn new(spans: &[Span], operand: usize, size: usize) -> Self {
        let follows = |next: isize, span: &Span| {
            (span.axis.extent == 1 || span.axis.strides[operand] == next)
                .then(|| next.wrapping_mul(span.axis.extent as isize))
        };
        let is_whole = spans.len() == 1 || !spans[0].is_cut();
        let is_packed = is_whole && spans.iter().try_fold(size as isize, follows).is_some();
        let starts = if is_packed { Vec::new() } else { Self::starts(spans, operand) };
        Self { size, stride: spans[0].axis.strides[operand], starts }
    }

    pub(super) fn starts(spans: &[Span], operand: usize) -> Vec<isize> {
        let across = spans[1..]
            .iter()
            .map(|span| ByteAxis { extent: span.step, strides: [span.axis.strides[operand]] });
        crate::tiling::offsets(across).into_flattened()
    }

    pub(super) fn is_packed(&self) -> bool {
        self.starts.is_empty()
    }

    /// Copies the tile that starts at `strided` into a packed buffer, or with `OUT` from it.
    ///
    /// # Safety
    /// The tile's elements and the buffer must be valid, and must not overlap.
    pub(super) unsafe fn transfer<const OUT: bool>(&self, strided: *mut u8, packed: *mut u8, tile: &Tile) {
        // SAFETY: this function requires a valid tile and a buffer apart from it. Each arm moves elements of
        // the tile's own size, as bytes, which need no alignment.
        unsafe {
            match self.size {
                _ if self.is_packed() => copy::<u8, OUT>(strided, packed, tile.elements() * self.size),
                1 => self.transfer_as::<[u8; 1], OUT>(strided, packed.cast(), tile),
                2 => self.transfer_as::<[u8; 2], OUT>(strided, packed.cast(), tile),
                4 => self.transfer_as::<[u8; 4], OUT>(strided, packed.cast(), tile),
                8 => self.transfer_as::<[u8; 8], OUT>(strided, packed.cast(), tile),
                _ => self.transfer_as::<[u8; 16], OUT>(strided, packed.cast(), tile),
            }
        }
    }

    /// # Safety
    /// As for [`Self::transfer`].
    unsafe fn transfer_as<T: Copy, const OUT: bool>(&self, strided: *mut u8, packed: *mut T, tile: &Tile) {
        /// From this many bytes on, a call to `memcpy` beats a loop.
        const LONG_ROW: usize = 64;
        /// Rows that are walked together, so that a transposed operand's cache line is used up at once.
        const BAND: usize = 8;
        let (starts, len, stride) = (&self.starts[..tile.rows], tile.len, self.stride);
        let is_run = stride == size_of::<T>() as isize && len * size_of::<T>() >= LONG_ROW;
        let (bands, _) = starts[..if is_run || stride == 0 { 0 } else { starts.len() }].as_chunks::<BAND>();
        // SAFETY: every offset is that of an element of the tile, or of its place in the buffer.
        unsafe {
            for (band, &starts) in bands.iter().enumerate() {
                for column in 0..len {
                    let (strided, packed) = (
                        strided.wrapping_offset(column as isize * stride),
                        packed.add(band * BAND * len + column),
                    );
                    for (row, start) in starts.into_iter().enumerate() {
                        copy::<T, OUT>(strided.offset(start).cast(), packed.add(row * len), 1);
                    }
                }
            }
            for (row, &start) in starts.iter().enumerate().skip(bands.len() * BAND) {
                let (strided, packed) = (strided.offset(start), packed.add(row * len));
                if is_run {
                    copy::<T, OUT>(strided.cast(), packed, len);
                } else if stride == 0 && !OUT {
                    let value = *strided.cast::<T>();
                    (0..len).for_each(|column| *packed.add(column) = value);
                } else {
                    (0..len).for_each(|column| {
                        copy::<T, OUT>(strided.offset(column as isize * stride).cast(), packed.add(column), 1)
                    });
                }
            }
        }
    }
}

/// # Safety
/// Both pointers are valid and aligned for `count` elements, which do not overlap.
#[inline(always)]
unsafe fn copy<T, const OUT: bool>(strided: *mut T, packed: *mut T, count: usize) {
    let (from, to) = if OUT { (packed, strided) } else { (strided, packed) };
    // SAFETY: `Rows` passes `count` elements of a tile and their places in a buffer, which lies apart from
    // it.
    unsafe { std::ptr::copy_nonoverlapping(from, to, count) }
}
