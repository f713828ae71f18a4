//! Any register, with the sum and the product of another semiring.
//!
//! As in [`Semiring`], a term that is NaN counts as the semiring's zero. That is what the processor's own
//! maximum does with it, so it costs nothing.

use std::marker::PhantomData;

use tn_backend::Semiring;

use super::{LINE, Register, VectorKernel, WORD, methods};
use crate::elementwise::math;

/// In a log-sum-exp, a term that lies further below the greatest than this counts as if it lay this far below.
/// Even 2^64 such terms are lost in the rounding of double precision, and none is a slow subnormal number.
const WIDEST_GAP: f64 = 82.0;

/// The registers that the tiled kernels of a semiring may use. More of them make those kernels a little faster, but
/// each further shape of block is more code to compile. Log-sum-exp is bound by its exponentials in any shape.
pub(crate) const fn tiled_registers(semiring: Semiring) -> usize {
    match semiring {
        Semiring::LogSumExp => 4,
        Semiring::Boolean => 5,
        _ => 8,
    }
}

/// Computes each lane from those of some registers, which the compiler turns back into vector instructions. In the
/// body, `Float` is the type of a lane, and `functions` the module of its elementary functions.
macro_rules! lanewise {
    (|$($x:ident),*| $body:expr) => {
        if D { lanewise!(f64, double, |$($x),*| $body) } else { lanewise!(f32, single, |$($x),*| $body) }
    };
    ($float:ty, $module:ident, |$($x:ident),*| $body:expr) => {{
        #[allow(unused_imports)]
        use math::$module as functions;
        type Float = $float;
        let mut results = [0.0 as Float; LINE / size_of::<Float>()];
        $(
            let $x = {
                let mut lanes = results;
                $x.store(lanes.as_mut_ptr().cast());
                lanes
            };
        )*
        for lane in 0..R::WORDS * WORD / size_of::<Float>() {
            $(let $x = $x[lane];)*
            results[lane] = $body;
        }
        R::load(results.as_ptr().cast())
    }};
}

/// [`Register::greater`] if `MAX`, else [`Register::lesser`], for a processor that has no such instruction.
///
/// # Safety
/// The processor has `R`'s instruction set.
#[inline(always)]
pub(super) unsafe fn extreme<R: Register, const D: bool, const MAX: bool>(x: R, y: R) -> R {
    // SAFETY: the lanes are stored into and loaded from arrays of a whole line.
    unsafe { lanewise!(|x, y| if (MAX && x > y) || (!MAX && x < y) { x } else { y }) }
}

/// # Safety
/// The processor has `R`'s instruction set.
#[inline(always)]
unsafe fn constant<R: Register, const D: bool>(value: f64) -> R {
    let single = value as f32;
    // SAFETY: the pointer is that of a number of the type that is asked for.
    unsafe { R::splat::<D>(if D { (&raw const value).cast() } else { (&raw const single).cast() }) }
}

/// A semiring's arithmetic, on `f64` or on `f32`.
///
/// # Safety
/// Every method needs the processor to have `R`'s instruction set.
pub(crate) trait Arithmetic: Copy {
    const SEMIRING: Semiring;
    /// A vector of sums that are being added up.
    type Sums<R: Register>: Copy;

    /// Sums of one term each.
    unsafe fn sums<R: Register, const D: bool>(values: R) -> Self::Sums<R>;
    unsafe fn values<R: Register, const D: bool>(sums: Self::Sums<R>) -> R;
    /// Only `y` may hold NaN.
    unsafe fn add<R: Register, const D: bool>(x: Self::Sums<R>, y: Self::Sums<R>) -> Self::Sums<R>;
    unsafe fn mul<R: Register, const D: bool>(x: Self::Sums<R>, y: Self::Sums<R>) -> Self::Sums<R>;
    /// [`Register::interleave`].
    unsafe fn interleave<R: Register>(x: Self::Sums<R>, y: Self::Sums<R>, words: usize)
    -> [Self::Sums<R>; 2];
    /// [`Register::pinned`].
    unsafe fn pinned<R: Register>(sums: Self::Sums<R>) -> Self::Sums<R>;
}

/// Writes the methods of an [`Arithmetic`] whose bodies are one unsafe expression each.
macro_rules! arithmetic {
    ($(fn $name:ident $(<const $d:ident>)? ($($argument:tt)*) -> $output:ty $body:block)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        unsafe fn $name <R: Register $(, const $d: bool)?> ($($argument)*) -> $output {
            // SAFETY: the trait's contract gives the instruction set.
            unsafe { $body }
        }
    )*};
}

/// Max-plus if `MAX`, else min-plus.
#[derive(Clone, Copy)]
pub(crate) struct Tropical<const MAX: bool>;

impl<const MAX: bool> Arithmetic for Tropical<MAX> {
    const SEMIRING: Semiring = if MAX { Semiring::MaxPlus } else { Semiring::MinPlus };
    type Sums<R: Register> = R;

    arithmetic! {
        fn sums<const D>(values: R) -> R { values }
        fn values<const D>(sums: R) -> R { sums }
        fn add<const D>(x: R, y: R) -> R { if MAX { y.greater::<D>(x) } else { y.lesser::<D>(x) } }
        fn mul<const D>(x: R, y: R) -> R { x.add::<D>(y) }
        fn interleave(x: R, y: R, words: usize) -> [R; 2] { x.interleave(y, words) }
        fn pinned(sums: R) -> R { sums.pinned() }
    }
}

/// A true lane has all its bits set.
#[derive(Clone, Copy)]
pub(crate) struct Boolean;

impl Arithmetic for Boolean {
    const SEMIRING: Semiring = Semiring::Boolean;
    type Sums<R: Register> = R;

    arithmetic! {
        fn sums<const D>(values: R) -> R {
            // Left alone, the compiler compares a number before it repeats it across the lanes, which is slower.
            let values = values.pinned();
            lanewise!(|values| Float::from_bits(if values == 0.0 { 0 } else { !0 })).pinned()
        }
        fn values<const D>(sums: R) -> R { lanewise!(|sums| Float::from_bits(sums.to_bits() & Float::to_bits(1.0))) }
        fn add<const D>(x: R, y: R) -> R { lanewise!(|x, y| Float::from_bits(x.to_bits() | y.to_bits())) }
        fn mul<const D>(x: R, y: R) -> R { lanewise!(|x, y| Float::from_bits(x.to_bits() & y.to_bits())) }
        fn interleave(x: R, y: R, words: usize) -> [R; 2] { x.interleave(y, words) }
        fn pinned(sums: R) -> R { sums.pinned() }
    }
}

/// A sum is kept as its greatest term and a weight, and is `greatest + ln(weight)`. The weight is between 1 and the
/// number of terms, whatever their range. Each term takes one exponential, and each sum one logarithm.
#[derive(Clone, Copy)]
pub(crate) struct LogSumExp;

impl Arithmetic for LogSumExp {
    const SEMIRING: Semiring = Semiring::LogSumExp;
    type Sums<R: Register> = [R; 2];

    arithmetic! {
        fn sums<const D>(values: R) -> [R; 2] { [values, constant::<R, D>(1.0)] }
        fn values<const D>([greatest, weight]: [R; 2]) -> R {
            greatest.add::<D>(lanewise!(|weight| match R::HAS_FMA {
                true => functions::ln::<true>(weight),
                false => functions::ln::<false>(weight),
            }))
        }
        fn add<const D>([x, x_weight]: [R; 2], [y, y_weight]: [R; 2]) -> [R; 2] {
            // A gap that is NaN becomes the widest too.
            let gap = lanewise!(|x, y| -(x - y).abs()).greater::<D>(constant::<R, D>(-WIDEST_GAP));
            let ratio = lanewise!(|gap| match R::HAS_FMA {
                true => functions::exp_within_range::<true>(gap),
                false => functions::exp_within_range::<false>(gap),
            });
            let of_greater = lanewise!(|x, y, x_weight, y_weight| if y > x { y_weight } else { x_weight });
            let of_lesser = lanewise!(|x, y, x_weight, y_weight| if y > x { x_weight } else { y_weight });
            [y.greater::<D>(x), of_lesser.mul_add::<D>(ratio, of_greater)]
        }
        fn mul<const D>(x: [R; 2], y: [R; 2]) -> [R; 2] { [x[0].add::<D>(y[0]), x[1].mul::<D>(y[1])] }
        fn interleave(x: [R; 2], y: [R; 2], words: usize) -> [[R; 2]; 2] {
            let (greatest, weight) = (x[0].interleave(y[0], words), x[1].interleave(y[1], words));
            [[greatest[0], weight[0]], [greatest[1], weight[1]]]
        }
        fn pinned(sums: [R; 2]) -> [R; 2] { [sums[0].pinned(), sums[1].pinned()] }
    }
}

/// The register `R` with the arithmetic `A`, on `f64` if `DOUBLE`, else `f32`. A load turns numbers into
/// sums, and a store turns them back.
#[derive(Clone, Copy)]
pub(crate) struct Over<R: Register, A: Arithmetic, const DOUBLE: bool>(A::Sums<R>);

/// Runs the kernel `K` on that form of a register.
struct WithArithmetic<K, A, const DOUBLE: bool>(PhantomData<(K, A)>);

impl<K: VectorKernel, A: Arithmetic, const DOUBLE: bool> VectorKernel for WithArithmetic<K, A, DOUBLE> {
    type Arguments<'a> = K::Arguments<'a>;

    #[inline(always)]
    unsafe fn run<R: Register>(arguments: &mut Self::Arguments<'_>) {
        // SAFETY: that form needs the same instruction set, and `run` requires all else that `K` does.
        unsafe { K::run::<Over<R, A, DOUBLE>>(arguments) }
    }
}

impl<R: Register, A: Arithmetic, const DOUBLE: bool> Over<R, A, DOUBLE> {
    methods! {
        fn new(values: R) -> Self { Self(A::sums::<R, DOUBLE>(values)) }
        fn values(self) -> R { A::values::<R, DOUBLE>(self.0) }
    }
}

impl<R: Register, A: Arithmetic, const DOUBLE: bool> Register for Over<R, A, DOUBLE> {
    const WORDS: usize = R::WORDS;
    const COUNT: usize = tiled_registers(A::SEMIRING);
    const PHYSICAL_COUNT: usize = R::PHYSICAL_COUNT;
    const PICKS: bool = R::PICKS;
    const IS_SUM_PRODUCT: bool = false;
    type Mask = R::Mask;

    unsafe fn enter<K: VectorKernel>(arguments: &mut K::Arguments<'_>) {
        // SAFETY: `enter` requires `R`'s instruction set, and all else that `K` does.
        unsafe { R::enter::<WithArithmetic<K, A, DOUBLE>>(arguments) }
    }

    methods! {
        fn zero() -> Self { Self::new(constant::<R, DOUBLE>(const { A::SEMIRING.zero() })) }
        fn mask(words: usize) -> R::Mask { R::mask(words) }
        fn load(from: *const u8) -> Self { Self::new(R::load(from)) }
        fn load_part(from: *const u8, mask: R::Mask) -> Self { Self::new(R::load_part(from, mask)) }
        fn load_terms<const D>(from: *const u8, mask: R::Mask) -> Self {
            static SET_BITS: [u8; LINE] = [u8::MAX; LINE];
            let (values, inside) = (R::load_part(from, mask), R::load_part(SET_BITS.as_ptr(), mask));
            let zero = constant::<R, D>(const { A::SEMIRING.zero() });
            Self::new(lanewise!(|values, inside, zero| {
                Float::from_bits(values.to_bits() | (zero.to_bits() & !inside.to_bits()))
            }))
        }
        fn splat<const D>(from: *const u8) -> Self { Self::new(R::splat::<D>(from)) }
        fn store(self, to: *mut u8) { self.values().store(to) }
        fn store_first(self, to: *mut u8, words: usize) { self.values().store_first(to, words) }
        fn store_part(self, to: *mut u8, mask: R::Mask) { self.values().store_part(to, mask) }
        fn stream(self, to: *mut u8) { self.values().stream(to) }
        fn pinned(self) -> Self { Self(A::pinned::<R>(self.0)) }
        fn add<const D>(self, other: Self) -> Self { Self(A::add::<R, D>(self.0, other.0)) }
        fn mul<const D>(self, other: Self) -> Self { Self(A::mul::<R, D>(self.0, other.0)) }
        fn mul_add<const D>(self, factor: Self, addend: Self) -> Self { addend.add::<D>(self.mul::<D>(factor)) }
        fn swap<const D>(self) -> Self { Self::new(self.values().swap::<D>()) }
        fn interleave(self, other: Self, words: usize) -> [Self; 2] {
            let [even, odd] = A::interleave::<R>(self.0, other.0, words);
            [Self(even), Self(odd)]
        }
    }
}
