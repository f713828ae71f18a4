//! AVX2 with fused multiply-add: sixteen registers of 32 bytes.

use std::arch::x86_64::*;

use super::{Register, VectorKernel, methods};

#[derive(Clone, Copy)]
pub(super) struct Avx2(__m256);

/// Applies the `f64` or the `f32` form of an instruction.
macro_rules! either {
    ($double:ident, $single:ident, $($x:expr),*) => {
        Self(if D { _mm256_castpd_ps($double($(_mm256_castps_pd($x.0)),*)) } else { $single($($x.0),*) })
    };
}

/// Any eight neighbours are a mask.
static MASKS: [i32; 16] = [-1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0];

#[target_feature(enable = "avx")]
#[inline]
fn pin(mut value: __m256) -> __m256 {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("/* {0} */", inout(ymm_reg) value, options(nostack, preserves_flags)) };
    value
}

impl Register for Avx2 {
    const WORDS: usize = 8;
    const COUNT: usize = 16;
    const HAS_FMA: bool = true;
    type Mask = __m256i;

    #[target_feature(enable = "avx2,fma")]
    unsafe fn enter<K: VectorKernel>(arguments: &mut K::Arguments<'_>) {
        // SAFETY: `Isa::available` detected this instruction set, and `enter` requires all else that `K`
        // does.
        unsafe { K::run::<Self>(arguments) }
    }

    methods! {
        fn zero() -> Self { Self(_mm256_setzero_ps()) }
        fn mask(words: usize) -> __m256i { _mm256_loadu_si256(MASKS.as_ptr().add(8 - words).cast()) }
        fn load(from: *const u8) -> Self { Self(_mm256_loadu_ps(from.cast())) }
        fn load_part(from: *const u8, mask: __m256i) -> Self { Self(_mm256_maskload_ps(from.cast(), mask)) }
        fn splat<const D>(from: *const u8) -> Self {
            Self(if D { _mm256_castpd_ps(_mm256_set1_pd(*from.cast())) } else { _mm256_set1_ps(*from.cast()) })
        }
        fn store(self, to: *mut u8) { _mm256_storeu_ps(to.cast(), self.0) }
        fn store_part(self, to: *mut u8, mask: __m256i) { _mm256_maskstore_ps(to.cast(), mask, self.0) }
        // A masked store takes AMD's Zen 2 and 3 about 20 cycles, so this goes by halves, quarters and eighths.
        fn store_first(self, to: *mut u8, words: usize) {
            debug_assert!(words < Self::WORDS);
            let mut to = to.cast::<f32>();
            let mut rest = _mm256_castps256_ps128(self.0);
            if words & 4 != 0 {
                _mm_storeu_ps(to, rest);
                (to, rest) = (to.add(4), _mm256_extractf128_ps::<1>(self.0));
            }
            if words & 2 != 0 {
                _mm_storeu_si64(to.cast(), _mm_castps_si128(rest));
                (to, rest) = (to.add(2), _mm_movehl_ps(rest, rest));
            }
            if words & 1 != 0 {
                _mm_storeu_si32(to.cast(), _mm_castps_si128(rest));
            }
        }
        fn stream(self, to: *mut u8) { _mm256_stream_ps(to.cast(), self.0) }
        fn pinned(self) -> Self { Self(pin(self.0)) }
        fn add<const D>(self, other: Self) -> Self { either!(_mm256_add_pd, _mm256_add_ps, self, other) }
        fn mul<const D>(self, other: Self) -> Self { either!(_mm256_mul_pd, _mm256_mul_ps, self, other) }
        fn greater<const D>(self, other: Self) -> Self { either!(_mm256_max_pd, _mm256_max_ps, self, other) }
        fn lesser<const D>(self, other: Self) -> Self { either!(_mm256_min_pd, _mm256_min_ps, self, other) }
        fn mul_add<const D>(self, factor: Self, addend: Self) -> Self {
            either!(_mm256_fmadd_pd, _mm256_fmadd_ps, self, factor, addend)
        }
        fn swap<const D>(self) -> Self {
            Self(if D { _mm256_permute_ps::<0x4e>(self.0) } else { _mm256_permute_ps::<0xb1>(self.0) })
        }
        fn interleave(self, other: Self, words: usize) -> [Self; 2] {
            let (x, y) = (self.0, other.0);
            match words {
                1 => [
                    Self(_mm256_blend_ps::<0xaa>(x, _mm256_moveldup_ps(y))),
                    Self(_mm256_blend_ps::<0xaa>(_mm256_movehdup_ps(x), y)),
                ],
                2 => [Self(_mm256_shuffle_ps::<0x44>(x, y)), Self(_mm256_shuffle_ps::<0xee>(x, y))],
                _ => [Self(_mm256_permute2f128_ps::<0x20>(x, y)), Self(_mm256_permute2f128_ps::<0x31>(x, y))],
            }
        }
    }
}
