//! Chains of loops, and the buffers between them.

use std::mem::MaybeUninit;

use smallvec::SmallVec;
use tn_backend::{DType, Op, Scalar, with_element};

use super::loops::{self, Loop, Run};
use crate::isa::{Isa, LINE, prefetch};

/// A loop stops for a burst of prefetches after this many bytes. Longer pieces cost fewer calls, but make the
/// flow of prefetches less even.
const PIECE_BYTES: usize = 1 << 10;

/// The bytes of one element of any type.
pub(super) type Value = [u64; 2];

pub(super) fn value_of(scalar: Scalar, dtype: DType) -> Value {
    let mut value = Value::default();
    let bytes = &mut bytemuck::bytes_of_mut(&mut value)[..dtype.size()];
    with_element!(dtype, T => bytes.copy_from_slice(bytemuck::bytes_of(&scalar.to::<T>())));
    value
}

/// One loop, ready to run.
#[derive(Clone, Copy)]
pub(super) struct Pass {
    code: Loop,
    /// 2 where a real loop works on the parts of complex numbers.
    parts: usize,
}

impl Pass {
    pub(super) fn new(code: Loop) -> Self {
        Self { code, parts: 1 }
    }

    /// A real loop that serves `dtype` part by part.
    fn by_parts(code: Loop, dtype: DType) -> Self {
        Self { code, parts: dtype.size() / dtype.real().size() }
    }

    /// See [`loops::operation`].
    pub(super) fn operation(op: Op, dtype: DType, isa: Isa) -> Self {
        match op {
            Op::Negate | Op::Add | Op::Sub => Self::by_parts(loops::operation(op, dtype.real(), isa), dtype),
            _ => Self::new(loops::operation(op, dtype, isa)),
        }
    }

    /// See [`loops::update`].
    pub(super) fn update(op: Op, dtype: DType, isa: Isa) -> Option<Self> {
        let of = if op == Op::Mul { dtype } else { dtype.real() };
        Some(Self::by_parts(loops::update(op, of, isa)?, dtype))
    }

    /// # Safety
    /// Each pointer that the loop uses is valid and aligned for `len` elements, and the output overlaps no
    /// input.
    #[inline]
    pub(super) unsafe fn run(self, output: *mut u8, inputs: [*const u8; 3], len: usize) {
        // SAFETY: this function requires `len` elements at each pointer, and each element is `parts` of the
        // loop's numbers.
        unsafe { (self.code)(&mut Run { output, inputs, len: len * self.parts }) }
    }

    /// [`Self::run`] in short pieces, between which as many bytes are prefetched at each of `next`. The
    /// processor's own prefetcher is not far enough ahead to keep memory busy through a tile's other work.
    /// Every element has `size` bytes.
    ///
    /// # Safety
    /// As for [`Self::run`].
    pub(super) unsafe fn run_prefetching(
        self,
        output: *mut u8,
        inputs: [*const u8; 3],
        len: usize,
        size: usize,
        next: &[*const u8],
    ) {
        let piece = if next.is_empty() { len } else { PIECE_BYTES / size };
        for start in (0..len).step_by(piece) {
            let (count, done) = (piece.min(len - start), start * size);
            for line in (done..done + count * size).step_by(LINE) {
                next.iter().for_each(|next| prefetch(next.wrapping_add(line)));
            }
            // SAFETY: the piece ends within the `len` elements that this function requires at each pointer.
            unsafe { self.run(output.add(done), inputs.map(|input| input.wrapping_add(done)), count) };
        }
    }
}

/// Passes that each take what the one before wrote, and a constant.
#[derive(Clone, Default)]
pub(super) struct Chain(SmallVec<[(Pass, Value); 3]>);

impl Chain {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn push(&mut self, pass: Pass) {
        self.0.push((pass, Value::default()));
    }

    pub(super) fn cast(&mut self, from: DType, to: DType, isa: Isa) {
        let parts = if to.is_complex() { from } else { from.real() };
        if parts != from {
            self.push(Pass::operation(Op::Real, from, isa));
        }
        let mut now = from.real();
        while now != to.real() && !(now.is_integer() && to.is_integer() && now.size() == to.size()) {
            let (code, next) = loops::cast_step(now, to.real(), isa);
            self.push(Pass::by_parts(code, parts));
            now = next;
        }
        if to.is_complex() && !from.is_complex() {
            self.push(Pass::new(loops::to_complex(to, isa)));
        }
    }

    pub(super) fn scale(&mut self, factor: Scalar, dtype: DType, isa: Isa) {
        let of = if factor.to_complex().im == 0.0 { dtype.real() } else { dtype };
        if !factor.is_one() {
            let pass = Pass { code: loops::scale(of, isa), parts: dtype.size() / of.size() };
            self.0.push((pass, value_of(factor, of)));
        }
    }

    pub(super) fn divide(&mut self, divisor: usize, dtype: DType, isa: Isa) {
        let pass = Pass::by_parts(loops::divide(dtype.real(), isa), dtype);
        self.0.push((pass, value_of(Scalar::Real(divisor as f64), dtype.real())));
    }

    /// Sends `len` elements through the passes, and returns where they end up: at `output`, or at
    /// `input` if there is no pass.
    ///
    /// # Safety
    /// The input must hold `len` elements, and the other buffers have room for as many of any type
    /// along the way. `spare` overlaps neither of the others, except that the input may be `spare[1]`.
    pub(super) unsafe fn run(
        &self,
        mut input: *const u8,
        output: *mut u8,
        spare: [*mut u8; 2],
        len: usize,
    ) -> *const u8 {
        for (at, (pass, constant)) in self.0.iter().enumerate() {
            let to = if at + 1 == self.0.len() { output } else { spare[at % 2] };
            // SAFETY: this function requires room for `len` elements in every buffer. The spare ones take
            // turns, so no pass writes the buffer that it reads.
            unsafe { pass.run(to, [input, constant.as_ptr().cast(), input], len) };
            input = to;
        }
        input
    }
}

/// The bytes of the widest element that a cast between any of these types passes through.
pub(super) fn widest(dtypes: impl IntoIterator<Item = DType>) -> usize {
    dtypes.into_iter().map(DType::size).max().unwrap_or(1)
}

#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "only its size matters")] [u8; 64]);

/// One task's buffers, which are uninitialised until a pass writes them.
pub(super) struct Scratch {
    lines: Vec<MaybeUninit<Line>>,
    lines_each: usize,
}

impl Scratch {
    pub(super) fn new(buffers: usize, bytes: usize) -> Self {
        // An odd number of lines keeps the buffers from falling on the same cache sets.
        let lines_each = bytes.div_ceil(size_of::<Line>()) | 1;
        Self { lines: Vec::with_capacity(buffers * lines_each), lines_each }
    }

    pub(super) fn buffer(&mut self, at: usize) -> *mut u8 {
        assert!((at + 1) * self.lines_each <= self.lines.capacity());
        self.lines.as_mut_ptr().wrapping_add(at * self.lines_each).cast()
    }
}
