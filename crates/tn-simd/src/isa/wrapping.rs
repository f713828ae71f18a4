//! Any register, with the arithmetic of integers that wrap. That is the same with and without a sign.

use std::marker::PhantomData;

use super::{LINE, Register, VectorKernel, WORD, methods};

/// `D` says whether it holds integers of 64 bits or of 32.
#[derive(Clone, Copy)]
pub(crate) struct Wrapping<R>(R);

/// Multiplying 64-bit integers takes spare registers, and adding them is quick, so few sums are kept. That also
/// keeps the number of kernels small.
pub(crate) const WRAPPING_REGISTERS: usize = 8;

/// Runs the kernel `K` on the wrapping form of a register.
struct OnIntegers<K>(PhantomData<K>);

impl<K: VectorKernel> VectorKernel for OnIntegers<K> {
    type Arguments<'a> = K::Arguments<'a>;

    #[inline(always)]
    unsafe fn run<R: Register>(arguments: &mut Self::Arguments<'_>) {
        // SAFETY: the wrapping form needs the same instruction set, and `run` requires all else that `K` does.
        unsafe { K::run::<Wrapping<R>>(arguments) }
    }
}

/// Applies a method of integers lane by lane, which the compiler turns back into vector instructions.
macro_rules! lanewise {
    ($method:ident, $x:expr, $y:expr) => {
        if D { lanewise!(u64, $method, $x, $y) } else { lanewise!(u32, $method, $x, $y) }
    };
    ($integer:ty, $method:ident, $x:expr, $y:expr) => {{
        let mut left = [0 as $integer; LINE / size_of::<$integer>()];
        let mut right = left;
        $x.store(left.as_mut_ptr().cast());
        $y.store(right.as_mut_ptr().cast());
        for lane in 0..R::WORDS * WORD / size_of::<$integer>() {
            left[lane] = left[lane].$method(right[lane]);
        }
        Self::load(left.as_ptr().cast())
    }};
}

impl<R: Register> Register for Wrapping<R> {
    const WORDS: usize = R::WORDS;
    const COUNT: usize = WRAPPING_REGISTERS;
    const PICKS: bool = R::PICKS;
    type Mask = R::Mask;

    unsafe fn enter<K: VectorKernel>(arguments: &mut K::Arguments<'_>) {
        // SAFETY: `enter` requires `R`'s instruction set, and all else that `K` does.
        unsafe { R::enter::<OnIntegers<K>>(arguments) }
    }

    methods! {
        fn zero() -> Self { Self(R::zero()) }
        fn mask(words: usize) -> R::Mask { R::mask(words) }
        fn mask_of_bits(bits: u16) -> R::Mask { R::mask_of_bits(bits) }
        fn load(from: *const u8) -> Self { Self(R::load(from)) }
        fn load_part(from: *const u8, mask: R::Mask) -> Self { Self(R::load_part(from, mask)) }
        fn splat<const D>(from: *const u8) -> Self { Self(R::splat::<D>(from)) }
        fn store(self, to: *mut u8) { self.0.store(to) }
        fn store_first(self, to: *mut u8, words: usize) { self.0.store_first(to, words) }
        fn store_part(self, to: *mut u8, mask: R::Mask) { self.0.store_part(to, mask) }
        fn stream(self, to: *mut u8) { self.0.stream(to) }
        fn pinned(self) -> Self { Self(self.0.pinned()) }
        fn add<const D>(self, other: Self) -> Self { lanewise!(wrapping_add, self, other) }
        fn mul<const D>(self, other: Self) -> Self { lanewise!(wrapping_mul, self, other) }
        fn mul_add<const D>(self, factor: Self, addend: Self) -> Self { self.mul::<D>(factor).add::<D>(addend) }
        fn swap<const D>(self) -> Self { Self(self.0.swap::<D>()) }
        fn interleave(self, other: Self, words: usize) -> [Self; 2] {
            let [even, odd] = self.0.interleave(other.0, words);
            [Self(even), Self(odd)]
        }
        fn pick(self, source: Self, indices: &[u32; 16], chosen: u16) -> Self {
            Self(self.0.pick(source.0, indices, chosen))
        }
    }
}
