//! NEON: thirty-two registers of 16 bytes.

use std::arch::aarch64::*;

use super::portable::{read_words, write_words};
use super::{Register, VectorKernel, methods};

#[derive(Clone, Copy)]
pub(super) struct Neon(float32x4_t);

/// Applies the `f64` or the `f32` form of an instruction.
macro_rules! either {
    ($d:expr, $double:ident, $single:ident, $($x:expr),*) => {
        Self(if $d { vreinterpretq_f32_f64($double($(vreinterpretq_f64_f32($x.0)),*)) } else { $single($($x.0),*) })
    };
}

impl Register for Neon {
    const WORDS: usize = 4;
    const COUNT: usize = 32;
    const HAS_FMA: bool = true;
    type Mask = usize;

    #[target_feature(enable = "neon")]
    unsafe fn enter<K: VectorKernel>(arguments: &mut K::Arguments<'_>) {
        // SAFETY: `Isa::available` detected this instruction set, and `enter` requires all else that `K`
        // does.
        unsafe { K::run::<Self>(arguments) }
    }

    methods! {
        fn zero() -> Self { Self(vdupq_n_f32(0.0)) }
        fn mask(words: usize) -> usize { words }
        fn load(from: *const u8) -> Self { Self(vld1q_f32(from.cast())) }
        fn load_part(from: *const u8, words: usize) -> Self { Self(vreinterpretq_f32_u32(vld1q_u32(read_words(from, words).as_ptr()))) }
        fn splat<const D>(from: *const u8) -> Self {
            Self(if D { vreinterpretq_f32_f64(vld1q_dup_f64(from.cast())) } else { vld1q_dup_f32(from.cast()) })
        }
        fn store(self, to: *mut u8) { vst1q_f32(to.cast(), self.0) }
        fn store_part(self, to: *mut u8, words: usize) { write_words(std::mem::transmute::<float32x4_t, [u32; 4]>(self.0), to, words) }
        fn add<const D>(self, other: Self) -> Self { either!(D, vaddq_f64, vaddq_f32, self, other) }
        fn mul<const D>(self, other: Self) -> Self { either!(D, vmulq_f64, vmulq_f32, self, other) }
        fn mul_add<const D>(self, factor: Self, addend: Self) -> Self {
            either!(D, vfmaq_f64, vfmaq_f32, addend, self, factor)
        }
        fn swap<const D>(self) -> Self { Self(if D { vextq_f32::<2>(self.0, self.0) } else { vrev64q_f32(self.0) }) }
        fn interleave(self, other: Self, words: usize) -> [Self; 2] {
            [
                either!(words == 2, vtrn1q_f64, vtrn1q_f32, self, other),
                either!(words == 2, vtrn2q_f64, vtrn2q_f32, self, other),
            ]
        }
    }
}
