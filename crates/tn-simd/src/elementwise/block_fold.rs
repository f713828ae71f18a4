//! The first three levels of a reduction's tree in one pass, which is then the only one over memory.

use tn_backend::{DType, Op, Reduction};

use super::loops::{Lookup, Loop, Run};
use crate::isa::{Isa, LINE, Register, VectorKernel, prefetch};

/// Eight rows of this many bytes make a block, which is folded into one row.
const ROW_BYTES: usize = 2 * LINE;
const BLOCK_BYTES: usize = 8 * ROW_BYTES;
/// Lines are asked for this many bytes before they are read, which is about memory's latency times its rate.
/// Further ahead, they could be evicted before their turn.
const AHEAD_BYTES: usize = 8 << 10;

/// Turns packed elements that all share one result into about an eighth as many partial results.
#[derive(Clone, Copy)]
pub(super) struct BlockFold {
    code: Loop,
    /// The bytes of a real number, of an element, and of a partial result.
    sizes: [usize; 3],
}

macro_rules! folding {
    ($isa:expr, $T:ty, $leaf:expr, $join:expr) => {{
        struct Each;

        impl VectorKernel for Each {
            type Arguments<'a> = Run;

            #[inline(always)]
            unsafe fn run<R: Register>(run: &mut Run) {
                const ROW: usize = ROW_BYTES / size_of::<$T>();
                // SAFETY: `BlockFold::run` passes the count of real numbers at the input, which nothing
                // writes meanwhile.
                let values = unsafe { std::slice::from_raw_parts(run.inputs[0].cast::<$T>(), run.len) };
                let ((blocks, rest), output) = (values.as_chunks::<{ 8 * ROW }>(), run.output.cast::<$T>());
                for (number, block) in blocks.iter().enumerate() {
                    for line in 0..BLOCK_BYTES / LINE {
                        prefetch(block.as_ptr().cast::<u8>().wrapping_add(AHEAD_BYTES + line * LINE));
                    }
                    let mut row = [0.0; ROW];
                    for at in 0..ROW {
                        let [a, b, c, d] = [
                            $join($leaf(block[at]), $leaf(block[at + ROW])),
                            $join($leaf(block[at + 2 * ROW]), $leaf(block[at + 3 * ROW])),
                            $join($leaf(block[at + 4 * ROW]), $leaf(block[at + 5 * ROW])),
                            $join($leaf(block[at + 6 * ROW]), $leaf(block[at + 7 * ROW])),
                        ];
                        row[at] = $join($join(a, b), $join(c, d));
                    }
                    // SAFETY: the output has room for as many numbers as the input.
                    unsafe { output.add(number * ROW).cast::<[$T; ROW]>().write(row) };
                }
                for (at, &value) in rest.iter().enumerate() {
                    // SAFETY: the output has room for as many numbers as the input, and this index is below
                    // that of `value`.
                    unsafe { output.add(blocks.len() * ROW + at).write($leaf(value)) };
                }
            }
        }
        $isa.with(Lookup(Each))
    }};
}

impl BlockFold {
    /// For the sums, norms and extremes of floating types.
    pub(super) fn new(reduction: Reduction, dtype: DType, isa: Isa) -> Option<Self> {
        macro_rules! of {
            ($T:ty) => {{
                use std::convert::identity;
                use std::ops::{Add, Mul};
                #[inline(always)]
                fn square(x: $T) -> $T {
                    x.mul(x)
                }
                #[inline(always)]
                fn greater(x: $T, y: $T) -> $T {
                    if (x > y) | x.is_nan() { x } else { y }
                }
                #[inline(always)]
                fn lesser(x: $T, y: $T) -> $T {
                    if (x < y) | x.is_nan() { x } else { y }
                }
                match reduction.combiner() {
                    _ if reduction.is_magnitude() => folding!(isa, $T, square, <$T>::add),
                    Op::Add => folding!(isa, $T, identity, <$T>::add),
                    Op::Max => folding!(isa, $T, identity, greater),
                    Op::Min => folding!(isa, $T, identity, lesser),
                    _ => return None,
                }
            }};
        }
        let code = match dtype.real() {
            DType::F32 => of!(f32),
            DType::F64 => of!(f64),
            _ => return None,
        };
        let partial = if reduction.is_magnitude() { dtype.real() } else { dtype };
        Some(Self { code, sizes: [dtype.real(), dtype, partial].map(DType::size) })
    }

    /// Returns the number of partial results.
    ///
    /// # Safety
    /// The input must hold `len` elements, and the output, which is apart from it, have room for as many.
    pub(super) unsafe fn run(self, output: *mut u8, input: *const u8, len: usize) -> usize {
        let [real, element, partial] = self.sizes;
        let bytes = len * element;
        // SAFETY: `new` chose the loop for this real type, and `run` requires `bytes` bytes at both pointers.
        unsafe { (self.code)(&mut Run { output, inputs: [input; 3], len: bytes / real }) };
        (bytes / BLOCK_BYTES * ROW_BYTES + bytes % BLOCK_BYTES) / partial
    }
}
