//! Plain arrays of 16 bytes, for any other processor; the compiler vectorises what it can.

use bytemuck::cast;

use super::{Register, VectorKernel, methods};

#[derive(Clone, Copy)]
pub(crate) struct Portable([u32; 4]);

/// Applies an operator to each pair of `f64` or `f32`.
macro_rules! each {
    ($x:expr, $operator:tt, $y:expr) => {
        if D {
            let (x, y): ([f64; 2], [f64; 2]) = (cast($x.0), cast($y.0));
            Self(cast([x[0] $operator y[0], x[1] $operator y[1]]))
        } else {
            let (x, y): ([f32; 4], [f32; 4]) = (cast($x.0), cast($y.0));
            Self(cast([x[0] $operator y[0], x[1] $operator y[1], x[2] $operator y[2], x[3] $operator y[3]]))
        }
    };
}

/// # Safety
/// `from` must be valid for `words` words.
#[inline(always)]
pub(super) unsafe fn read_words(from: *const u8, words: usize) -> [u32; 4] {
    // SAFETY: only called for words below `words`.
    let read = |at| unsafe { from.cast::<u32>().add(at).read_unaligned() };
    std::array::from_fn(|at| if at < words { read(at) } else { 0 })
}

/// # Safety
/// `to` must be valid for `words` words.
#[inline(always)]
pub(super) unsafe fn write_words(values: [u32; 4], to: *mut u8, words: usize) {
    for (at, value) in values.into_iter().enumerate() {
        if at < words {
            // SAFETY: only words below `words` are written.
            unsafe { to.cast::<u32>().add(at).write_unaligned(value) }
        }
    }
}

impl Register for Portable {
    const WORDS: usize = 4;
    /// Low, so that few kernels are compiled for a case that few machines meet.
    const COUNT: usize = 8;
    type Mask = usize;

    unsafe fn enter<K: VectorKernel>(arguments: &mut K::Arguments<'_>) {
        // SAFETY: this register needs no instruction set, and `enter` requires all else that `K` does.
        unsafe { K::run::<Self>(arguments) }
    }

    methods! {
        fn zero() -> Self { Self([0; 4]) }
        fn mask(words: usize) -> usize { words }
        fn load(from: *const u8) -> Self { Self(from.cast::<[u32; 4]>().read_unaligned()) }
        fn load_part(from: *const u8, words: usize) -> Self { Self(read_words(from, words)) }
        fn splat<const D>(from: *const u8) -> Self {
            Self(if D { cast([*from.cast::<f64>(); 2]) } else { [*from.cast::<u32>(); 4] })
        }
        fn store(self, to: *mut u8) { to.cast::<[u32; 4]>().write_unaligned(self.0) }
        fn store_part(self, to: *mut u8, words: usize) { write_words(self.0, to, words) }
        fn add<const D>(self, other: Self) -> Self { each!(self, +, other) }
        fn mul<const D>(self, other: Self) -> Self { each!(self, *, other) }
        fn mul_add<const D>(self, factor: Self, addend: Self) -> Self { self.mul::<D>(factor).add::<D>(addend) }
        fn swap<const D>(self) -> Self {
            let [p, q, r, s] = self.0;
            Self(if D { [r, s, p, q] } else { [q, p, s, r] })
        }
        fn interleave(self, other: Self, words: usize) -> [Self; 2] {
            let (x, y) = (self.0, other.0);
            if words == 1 {
                [Self([x[0], y[0], x[2], y[2]]), Self([x[1], y[1], x[3], y[3]])]
            } else {
                [Self([x[0], x[1], y[0], y[1]]), Self([x[2], x[3], y[2], y[3]])]
            }
        }
    }
}
