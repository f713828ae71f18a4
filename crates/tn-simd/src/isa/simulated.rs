//! A register with the shape of AVX-512's, in plain code, so that tests on any processor reach the wide kernels.

use bytemuck::cast;

use super::{Register, VectorKernel, methods};

#[derive(Clone, Copy)]
pub(super) struct Simulated([u32; 16]);

impl Simulated {
    fn combine<const D: bool>(self, other: Self, operation: fn(f64, f64) -> f64) -> Self {
        if D {
            let [x, y]: [[f64; 8]; 2] = [cast(self.0), cast(other.0)];
            Self(cast::<[f64; 8], _>(std::array::from_fn(|at| operation(x[at], y[at]))))
        } else {
            let [x, y]: [[f32; 16]; 2] = [cast(self.0), cast(other.0)];
            Self(cast::<[f32; 16], _>(std::array::from_fn(|at| operation(x[at].into(), y[at].into()) as f32)))
        }
    }
}

fn has(mask: u16, word: usize) -> bool {
    mask >> word & 1 == 1
}

impl Register for Simulated {
    const WORDS: usize = 16;
    const COUNT: usize = 32;
    const PICKS: bool = true;
    type Mask = u16;

    unsafe fn enter<K: VectorKernel>(arguments: &mut K::Arguments<'_>) {
        // SAFETY: this register needs no instruction set, and `enter` requires all else that `K` does.
        unsafe { K::run::<Self>(arguments) }
    }

    methods! {
        fn zero() -> Self { Self([0; 16]) }
        fn mask(words: usize) -> u16 { ((1_u32 << words) - 1) as u16 }
        fn mask_of_bits(bits: u16) -> u16 { bits }
        fn load(from: *const u8) -> Self { Self(from.cast::<[u32; 16]>().read_unaligned()) }
        fn load_part(from: *const u8, mask: u16) -> Self {
            Self(std::array::from_fn(|at| if has(mask, at) { from.cast::<u32>().add(at).read_unaligned() } else { 0 }))
        }
        fn splat<const D>(from: *const u8) -> Self {
            Self(if D { cast([*from.cast::<u64>(); 8]) } else { [*from.cast::<u32>(); 16] })
        }
        fn store(self, to: *mut u8) { to.cast::<[u32; 16]>().write_unaligned(self.0) }
        fn store_part(self, to: *mut u8, mask: u16) {
            (0..16).filter(|&at| has(mask, at)).for_each(|at| to.cast::<u32>().add(at).write_unaligned(self.0[at]))
        }
        fn add<const D>(self, other: Self) -> Self { self.combine::<D>(other, |x, y| x + y) }
        fn mul<const D>(self, other: Self) -> Self { self.combine::<D>(other, |x, y| x * y) }
        fn mul_add<const D>(self, factor: Self, addend: Self) -> Self { self.mul::<D>(factor).add::<D>(addend) }
        fn swap<const D>(self) -> Self { Self(std::array::from_fn(|at| self.0[at ^ if D { 2 } else { 1 }])) }
        fn interleave(self, other: Self, words: usize) -> [Self; 2] {
            let word = |at: usize, odd: usize| if at & words == 0 { self.0[at + odd] } else { other.0[at - words + odd] };
            [0, words].map(|odd| Self(std::array::from_fn(|at| word(at, odd))))
        }
        fn pick(self, source: Self, indices: &[u32; 16], chosen: u16) -> Self {
            Self(std::array::from_fn(|at| if has(chosen, at) { source.0[indices[at] as usize] } else { self.0[at] }))
        }
    }
}
