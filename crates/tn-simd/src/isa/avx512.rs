//! AVX-512: thirty-two registers of 64 bytes, with masks.

use std::arch::x86_64::*;

use super::{Register, VectorKernel, methods};

#[derive(Clone, Copy)]
pub(super) struct Avx512(__m512);

/// Applies the `f64` or the `f32` form of an instruction.
macro_rules! either {
    ($double:ident, $single:ident, $($x:expr),*) => {
        Self(if D { _mm512_castpd_ps($double($(_mm512_castps_pd($x.0)),*)) } else { $single($($x.0),*) })
    };
}

/// The word indices of `interleave`, by log2 of the block's words and by result.
const INTERLEAVED: [[[u32; 16]; 2]; 4] = {
    let mut table = [[[0; 16]; 2]; 4];
    let mut at = 0;
    while at < 4 * 16 {
        let (level, word) = (at / 16, at as u32 % 16);
        let block = 1 << level;
        let even = if word & block == 0 { word } else { 16 + word - block };
        table[level][0][word as usize] = even;
        table[level][1][word as usize] = even + block;
        at += 1;
    }
    table
};

#[target_feature(enable = "avx512f")]
#[inline]
fn pin(mut value: __m512) -> __m512 {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("/* {0} */", inout(zmm_reg) value, options(nostack, preserves_flags)) };
    value
}

impl Register for Avx512 {
    const WORDS: usize = 16;
    const COUNT: usize = 32;
    const HAS_FMA: bool = true;
    const PICKS: bool = true;
    type Mask = __mmask16;

    #[target_feature(enable = "avx512f")]
    unsafe fn enter<K: VectorKernel>(arguments: &mut K::Arguments<'_>) {
        // SAFETY: `Isa::available` detected this instruction set, and `enter` requires all else that `K`
        // does.
        unsafe { K::run::<Self>(arguments) }
    }

    methods! {
        fn zero() -> Self { Self(_mm512_setzero_ps()) }
        fn mask(words: usize) -> __mmask16 { ((1u32 << words) - 1) as u16 }
        fn mask_of_bits(bits: u16) -> __mmask16 { bits }
        fn load(from: *const u8) -> Self { Self(_mm512_loadu_ps(from.cast())) }
        fn load_part(from: *const u8, mask: __mmask16) -> Self { Self(_mm512_maskz_loadu_ps(mask, from.cast())) }
        fn splat<const D>(from: *const u8) -> Self {
            Self(if D { _mm512_castpd_ps(_mm512_set1_pd(*from.cast())) } else { _mm512_set1_ps(*from.cast()) })
        }
        fn store(self, to: *mut u8) { _mm512_storeu_ps(to.cast(), self.0) }
        fn store_part(self, to: *mut u8, mask: __mmask16) { _mm512_mask_storeu_ps(to.cast(), mask, self.0) }
        fn stream(self, to: *mut u8) { _mm512_stream_ps(to.cast(), self.0) }
        fn pinned(self) -> Self { Self(pin(self.0)) }
        fn add<const D>(self, other: Self) -> Self { either!(_mm512_add_pd, _mm512_add_ps, self, other) }
        fn mul<const D>(self, other: Self) -> Self { either!(_mm512_mul_pd, _mm512_mul_ps, self, other) }
        fn greater<const D>(self, other: Self) -> Self { either!(_mm512_max_pd, _mm512_max_ps, self, other) }
        fn lesser<const D>(self, other: Self) -> Self { either!(_mm512_min_pd, _mm512_min_ps, self, other) }
        fn mul_add<const D>(self, factor: Self, addend: Self) -> Self {
            either!(_mm512_fmadd_pd, _mm512_fmadd_ps, self, factor, addend)
        }
        fn swap<const D>(self) -> Self {
            Self(if D { _mm512_permute_ps::<0x4e>(self.0) } else { _mm512_permute_ps::<0xb1>(self.0) })
        }
        fn interleave(self, other: Self, words: usize) -> [Self; 2] {
            let [even, odd] = &INTERLEAVED[words.trailing_zeros() as usize];
            [
                Self(_mm512_permutex2var_ps(self.0, _mm512_loadu_si512(even.as_ptr().cast()), other.0)),
                Self(_mm512_permutex2var_ps(self.0, _mm512_loadu_si512(odd.as_ptr().cast()), other.0)),
            ]
        }
        fn pick(self, source: Self, indices: &[u32; 16], chosen: u16) -> Self {
            Self(_mm512_mask_permutexvar_ps(self.0, chosen, _mm512_loadu_si512(indices.as_ptr().cast()), source.0))
        }
    }
}
