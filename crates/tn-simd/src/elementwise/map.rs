//! `dst = op(operands)`.

use std::ops::Range;

use smallvec::SmallVec;
use tn_backend::{DType, Kind, Layout, Map, Op, Operand, Result, Scalar};

use super::chain::{Chain, Pass, Scratch, Value, value_of, widest};
use super::tile::{Axes, Rows, Tile, Tiling, VectorCopy, arrange, speed, take, volume};
use super::{in_parallel, loops};
use crate::isa::{Isa, LINE};
use crate::pool::Pool;
use crate::tiling::{Address, ByteAxis};
use crate::transpose::Transpose;

/// A tile has at most this many bytes, so that its buffers stay in the first-level cache. Smaller tiles would
/// spend more of their time on set-up.
const TILE_BYTES: usize = 16 << 10;
/// Where operands run in different directions, a tile must be long in both. It then has this many bytes, and
/// lives in the second-level cache.
const CROSSED_TILE_BYTES: usize = 64 << 10;
/// The rows of such a tile have this many bytes. Longer rows stream the destination better, but shorten the
/// runs in the source.
const CROSSED_ROW_BYTES: usize = 512;
/// From this many elements on, a plain copy repays the planning of a vector transpose.
const TRANSPOSED_ELEMENTS: usize = 4 << 10;
/// From this many tiles on, gathering an operand by vector shuffles repays its planning.
const PLANNED_TILES: usize = 8;

/// The destination's place among a tile's operands.
const DST: usize = 0;

/// An operand before the work is cut into tiles.
struct Input<'a> {
    /// `None` for a constant.
    layout: Option<&'a Layout>,
    start: Address,
    dtype: DType,
    scale: Scalar,
    is_destination: bool,
}

struct Source {
    start: Address,
    rows: Rows,
    copy: Option<VectorCopy>,
    chain: Chain,
    /// Whether it must be copied even if packed, since a loop's input may not be its output.
    is_copied: bool,
}

struct MapJob {
    tiling: Tiling,
    /// The bytes of one buffer.
    bytes: usize,
    sources: SmallVec<[Source; 3]>,
    /// The operation; `None` for a copy. A second pass takes the first's result and its input.
    passes: SmallVec<[Pass; 2]>,
    cast: Chain,
    dst: (Address, Rows),
}

pub(crate) fn map(mut map: Map<'_>, pool: &Pool, isa: Isa) -> Result<()> {
    let (op, compute) = (map.op(), map.compute_type());
    let (mut dst, operands) = map.parts();
    let start = Address(dst.host_ptr()?);
    let (op, order) = simplify(op, compute);
    let constants: [Value; 3] =
        std::array::from_fn(|at| match order.get(at).and_then(|&at| operands.get(at)) {
            Some(Operand::Constant(value)) => value_of(*value, compute),
            _ => Value::default(),
        });
    let written =
        |scale| Input { layout: Some(dst.layout()), start, dtype: dst.dtype(), scale, is_destination: true };
    let mut inputs = SmallVec::<[_; 4]>::new();
    inputs.push(written(Scalar::ONE));
    for (&at, constant) in order.iter().zip(&constants) {
        let (layout, first, dtype, scale) = match operands.get(at) {
            Some(Operand::Destination(scale)) => {
                inputs.push(written(*scale));
                continue;
            }
            Some(Operand::View(view, scale)) => (Some(view.layout()), view.host_ptr()?, view.dtype(), *scale),
            _ => (None, constant.as_ptr().cast(), compute, Scalar::ONE),
        };
        inputs.push(Input { layout, start: Address(first.cast_mut()), dtype, scale, is_destination: false });
    }
    if !dst.layout().is_empty() {
        // SAFETY: the inputs are checked views of the destination's shape, which alone is written, or constants.
        unsafe { run(op, compute, dst.shape(), &inputs, pool, isa) };
    }
    Ok(())
}

/// An equal operation that has a loop or is a copy, and which operands it takes. One past the
/// operands stands for 0.
fn simplify(op: Op, compute: DType) -> (Op, &'static [usize]) {
    match (op, compute.kind()) {
        (Op::Gt, _) => (Op::Lt, &[1, 0]),
        (Op::Ge, _) => (Op::Le, &[1, 0]),
        (Op::Floor | Op::Ceil | Op::Round, Kind::Integer) => (Op::Identity, &[0]),
        (Op::Conj | Op::Real, Kind::Integer | Kind::Real) => (Op::Identity, &[0]),
        (Op::Imag, Kind::Integer | Kind::Real) => (Op::Identity, &[1]),
        (Op::Abs, _) if compute.is_unsigned() => (Op::Identity, &[0]),
        (Op::Select, _) if compute.is_unsigned() => (Op::Identity, &[2]),
        _ => (op, &[0, 1, 2][..op.arity()]),
    }
}

/// # Safety
/// `inputs` is the destination and then the operands, each valid over `shape`, which is not empty. Nothing
/// else touches the destination.
unsafe fn run(op: Op, compute: DType, shape: &[usize], inputs: &[Input<'_>], pool: &Pool, isa: Isa) {
    let stride = |input: &Input<'_>, axis: usize| {
        input.layout.map_or(0, |l| l.strides()[axis] * input.dtype.size() as isize)
    };
    let axes =
        arrange(shape, DST, |operand, axis| inputs.get(operand).map_or(0, |input| stride(input, axis)));
    let (elements, dst, first) = (shape.iter().product::<usize>(), &inputs[DST], &inputs[1]);
    let is_copy = op == Op::Identity && first.dtype == dst.dtype && first.scale.is_one();
    if is_copy && first.is_destination {
        return;
    }
    if is_copy
        && dst.dtype.size() >= 4
        && elements >= TRANSPOSED_ELEMENTS
        && axes.iter().all(|axis| axis.strides[1] != 0)
    {
        let axes: Vec<_> = axes
            .iter()
            .map(|axis| ByteAxis { extent: axis.extent, strides: [axis.strides[1], axis.strides[DST]] })
            .collect();
        let transpose = Transpose::new(&axes, dst.dtype.size(), elements * dst.dtype.size(), isa);
        // SAFETY: `Map::new` checked both views against the shape. The destination is exclusive, and is not
        // the source.
        return unsafe { transpose.run(Some(pool), first.start.0, dst.start.0) };
    }
    let job = MapJob::new(op, compute, axes, inputs, isa);
    // SAFETY: `Map::new` checked the views against the shape. `in_parallel` gives each tile to one task, and
    // tiles share no element of the destination.
    let work = |tiles| unsafe { job.run(tiles) };
    in_parallel(pool, job.tiling.count(|_| true), elements.saturating_mul(compute.size()), &work);
}

/// Tiles along the destination, and along a source too if that would otherwise waste its cache lines.
fn cover(mut axes: Axes, size: usize, operands: usize) -> Tiling {
    let mut rest = axes.clone();
    let straight = take(&mut rest, TILE_BYTES / size);
    let is_crossed = |&operand: &usize| {
        let least = straight.iter().map(|span| speed(&span.axis, operand)).min().unwrap_or(0);
        rest.iter().any(|axis| speed(axis, operand) < least.min(LINE - 1))
            || straight.iter().skip(1).any(|span| {
                span.is_cut() && speed(&span.axis, operand) < LINE - 1 && span.step * size < LINE * 2
            })
    };
    let Some(crossed) = (1..operands).find(is_crossed) else {
        return Tiling::new(straight, &rest, |_| false);
    };
    let mut spans = take(&mut axes, CROSSED_ROW_BYTES / size);
    if spans.last().is_some_and(|span| span.is_cut()) {
        spans.rotate_right(1);
    }
    axes.sort_by_key(|axis| speed(axis, crossed));
    spans.extend(take(&mut axes, CROSSED_TILE_BYTES / size / volume(&spans)));
    axes.sort_by_key(|axis| speed(axis, DST));
    Tiling::new(spans, &axes, |_| false)
}

impl MapJob {
    fn new(op: Op, compute: DType, axes: Axes, inputs: &[Input<'_>], isa: Isa) -> Self {
        let size = widest(inputs.iter().map(|input| input.dtype).chain([compute]));
        let tiling = cover(axes, size, inputs.len());
        let rows = |operand: usize| Rows::new(tiling.spans(), operand, inputs[operand].dtype.size());
        let is_large = tiling.count(|_| true) >= PLANNED_TILES;
        let (dst, first) = ((inputs[DST].start, rows(DST)), &inputs[1]);
        let is_direct = first.is_destination && first.dtype == compute && first.scale.is_one();
        let update = (is_direct && dst.1.is_packed()).then(|| Pass::update(op, compute, isa)).flatten();
        let passes = match op {
            Op::Identity => SmallVec::new(),
            Op::Exp if compute.is_complex() => {
                [loops::complex_exp(compute, isa), loops::mend_exp(compute)].map(Pass::new).into()
            }
            _ => SmallVec::from_elem(update.unwrap_or_else(|| Pass::operation(op, compute, isa)), 1),
        };
        let mut cast = Chain::default();
        let result = if op.gives_real() { compute.real() } else { compute };
        cast.cast(result, inputs[DST].dtype, isa);
        let source = |operand: usize| {
            let (input, mut chain) = (&inputs[operand], Chain::default());
            chain.cast(input.dtype, compute, isa);
            chain.scale(input.scale, compute, isa);
            let is_updated = operand == 1 && update.is_some();
            let is_copied = input.is_destination && !is_updated && (chain.is_empty() || passes.is_empty());
            let copy =
                is_large.then(|| VectorCopy::new(tiling.spans(), operand, input.dtype.size(), isa)).flatten();
            Source { start: input.start, rows: rows(operand), copy, chain, is_copied }
        };
        let sources = (1..inputs.len()).map(source).collect();
        // A cast may pass through 64 bits between narrower types.
        let bytes = volume(tiling.spans()) * size.max(size_of::<u64>());
        Self { tiling, bytes, sources, passes, cast, dst }
    }

    /// # Safety
    /// The operands must be valid, and nothing else may touch these tiles of the destination.
    unsafe fn run(&self, tiles: Range<usize>) {
        let mut scratch = Scratch::new(6, self.bytes);
        let (spare, result) = ([scratch.buffer(0), scratch.buffer(1)], scratch.buffer(2));
        let own: [_; 3] = std::array::from_fn(|at| scratch.buffer(3 + at));
        // What each source's own buffer holds, so that a constant or a broadcast row is prepared once.
        let mut held = [None; 3];
        let mut inputs = [std::ptr::null(); 3];
        for (tile, next) in self.tiling.with_next(tiles) {
            let (place, len) = (self.dst.0.offset(tile.offsets[DST]), tile.elements());
            let output = if self.dst.1.is_packed() { place } else { result };
            for (at, source) in self.sources.iter().enumerate() {
                let key = (tile.offsets[1 + at], tile.len, tile.rows);
                let is_last = self.passes.is_empty()
                    && self.cast.is_empty()
                    && held[at].is_some_and(|held| held != key);
                if held[at].replace(key) != Some(key) || inputs[at] != own[at].cast_const() {
                    // SAFETY: the tile lies within a view that `Map::new` checked, and `MapJob::new` sized
                    // each buffer for a tile of the widest type.
                    inputs[at] = unsafe {
                        source.load(
                            &tile,
                            [key.0, next.unwrap_or(tile).offsets[1 + at]],
                            if is_last { output } else { own[at] },
                            spare,
                        )
                    };
                }
            }
            // SAFETY: `load` left `len` elements at each input, and the output is a buffer or this task's
            // tile of the destination. A source that is the destination was copied, or is an update's unused
            // input.
            unsafe {
                let computed = if self.cast.is_empty() { output } else { spare[1] };
                let values = match *self.passes {
                    [] => inputs[0],
                    [pass] => {
                        pass.run(computed, inputs, len);
                        computed
                    }
                    [first, second, ..] => {
                        first.run(spare[0], inputs, len);
                        second.run(computed, [spare[0], inputs[0], inputs[0]], len);
                        computed
                    }
                };
                let values = self.cast.run(values, output, spare, len);
                if values != place {
                    self.dst.1.transfer::<true>(place, values.cast_mut(), &tile);
                }
            }
        }
    }
}

impl Source {
    /// The tile's values, packed, cast and scaled: at `output`, unless they already lie so.
    ///
    /// # Safety
    /// As for [`Chain::run`], and the tile must be valid at `offset`.
    unsafe fn load(
        &self,
        tile: &Tile,
        [offset, next]: [isize; 2],
        output: *mut u8,
        spare: [*mut u8; 2],
    ) -> *const u8 {
        let mut values = self.start.offset(offset);
        // SAFETY: `MapJob::run` passes the offset of one of this source's tiles, and buffers with room for
        // it. The chain gets `spare[1]` or the source as its input, as it allows.
        unsafe {
            if self.is_copied || !self.rows.is_packed() {
                let buffer = if self.chain.is_empty() { output } else { spare[1] };
                match self.copy.as_ref().filter(|copy| copy.elements == tile.elements()) {
                    Some(copy) => copy.run(values, buffer, self.start.offset(next)),
                    None => self.rows.transfer::<false>(values, buffer, tile),
                }
                values = buffer;
            }
            self.chain.run(values, output, spare, tile.elements())
        }
    }
}
