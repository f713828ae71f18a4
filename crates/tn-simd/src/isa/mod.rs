//! Vector registers behind one trait, and the run-time choice among them.
//!
//! A kernel is written once over [`Register`]. [`Register::enter`] compiles it with the
//! instruction set's features switched on, so everything it calls must be `#[inline(always)]`,
//! and must not be a closure, which would not inherit those features.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod semirings;
#[cfg(test)]
mod simulated;
mod wrapping;

use std::io::Write;

use once_cell::race::OnceBox;
pub(crate) use portable::Portable;
pub(crate) use semirings::{Boolean, LogSumExp, Over, Tropical, tiled_registers};
pub(crate) use wrapping::{WRAPPING_REGISTERS, Wrapping};

/// The names that `TN_ISA` takes on any processor, each with its rank.
const BY_WIDTH: [(&str, usize); 4] = [("avx512", 3), ("avx2", 2), ("neon", 1), ("portable", 0)];

/// The unit in which registers are masked and shuffled, in bytes.
pub(crate) const WORD: usize = 4;
/// The bytes in a cache line, and in the widest register.
pub(crate) const LINE: usize = 64;

/// A vector register. `D` says whether it holds `f64` or `f32`.
///
/// # Safety
/// Every method needs the processor to have the instruction set. A pointer must be valid for the
/// words that are accessed, and need not be aligned, except in [`Register::stream`].
pub(crate) trait Register: Copy {
    const WORDS: usize;
    /// How many registers a kernel can keep values in.
    const COUNT: usize;
    /// How many the processor has, which is more where `COUNT` is kept low to save code.
    const PHYSICAL_COUNT: usize = Self::COUNT;
    /// Whether `add` and `mul` are those of ordinary arithmetic, on the bits that memory holds.
    const IS_SUM_PRODUCT: bool = true;
    /// Whether a fused multiply-add is one instruction.
    const HAS_FMA: bool = false;
    /// Whether [`Register::pick`] is about as fast as a load.
    const PICKS: bool = false;
    /// Selects some words of a register.
    type Mask: Copy;

    /// Runs `K` with the instruction set switched on. The arguments must be valid as `K` states.
    unsafe fn enter<K: VectorKernel>(arguments: &mut K::Arguments<'_>);

    /// The sum of no terms.
    unsafe fn zero() -> Self;
    /// The mask of the first `words` words.
    unsafe fn mask(words: usize) -> Self::Mask;
    unsafe fn load(from: *const u8) -> Self;
    /// Words outside the mask are zero, and are not read.
    unsafe fn load_part(from: *const u8, mask: Self::Mask) -> Self;
    /// [`Register::load_part`] for lanes that will be added up. Those outside the mask are [`Register::zero`].
    #[inline(always)]
    unsafe fn load_terms<const D: bool>(from: *const u8, mask: Self::Mask) -> Self {
        // SAFETY: both methods require the same.
        unsafe { Self::load_part(from, mask) }
    }
    unsafe fn splat<const D: bool>(from: *const u8) -> Self;
    unsafe fn store(self, to: *mut u8);
    unsafe fn store_part(self, to: *mut u8, mask: Self::Mask);
    /// A store that may bypass the caches, aligned to the register. [`fence`] must follow.
    #[inline(always)]
    unsafe fn stream(self, to: *mut u8) {
        // SAFETY: `stream` requires a pointer that is valid for a whole register, which is all that `store`
        // needs.
        unsafe { self.store(to) }
    }

    /// The same value, computed before any later load. Left alone, the compiler does all of a
    /// loop's loads first, and has no registers left for the sums.
    #[inline(always)]
    unsafe fn pinned(self) -> Self {
        self
    }

    unsafe fn add<const D: bool>(self, other: Self) -> Self;
    unsafe fn mul<const D: bool>(self, other: Self) -> Self;
    /// `self * factor + addend`.
    unsafe fn mul_add<const D: bool>(self, factor: Self, addend: Self) -> Self;
    /// In each lane, `self` if it is greater, and else `other`, also where either is NaN.
    #[inline(always)]
    unsafe fn greater<const D: bool>(self, other: Self) -> Self {
        // SAFETY: this needs only the instruction set, which every method of the trait requires.
        unsafe { semirings::extreme::<Self, D, true>(self, other) }
    }
    /// In each lane, `self` if it is less, and else `other`, also where either is NaN.
    #[inline(always)]
    unsafe fn lesser<const D: bool>(self, other: Self) -> Self {
        // SAFETY: this needs only the instruction set, which every method of the trait requires.
        unsafe { semirings::extreme::<Self, D, false>(self, other) }
    }
    /// Exchanges the two numbers of each pair.
    unsafe fn swap<const D: bool>(self) -> Self;
    /// The first number of each pair twice, and the second twice.
    #[inline(always)]
    unsafe fn spread<const D: bool>(self) -> [Self; 2] {
        // SAFETY: a shuffle needs only the instruction set, which every method of the trait requires.
        unsafe { self.interleave(self, if D { 2 } else { 1 }) }
    }

    /// In blocks of `words`: the even blocks of both registers in turn, and the odd ones.
    unsafe fn interleave(self, other: Self, words: usize) -> [Self; 2];

    /// Stores the first `words` words, which are fewer than the register has.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut u8, words: usize) {
        // SAFETY: the mask covers only the words for which `to` must be valid.
        unsafe { self.store_part(to, Self::mask(words)) }
    }

    /// The mask of the words whose bits are set, which need not be the first ones.
    #[inline(always)]
    unsafe fn mask_of_bits(_bits: u16) -> Self::Mask {
        unreachable!("only called where PICKS is set")
    }

    /// Replaces each word `i` whose bit is set in `chosen` by word `indices[i]` of `source`.
    #[inline(always)]
    unsafe fn pick(self, _source: Self, _indices: &[u32; 16], _chosen: u16) -> Self {
        unreachable!("only called where PICKS is set")
    }
}

/// Code that is generic over the register.
pub(crate) trait VectorKernel {
    type Arguments<'a>;

    /// # Safety
    /// The processor must have `R`'s instruction set; the kernel states the rest.
    unsafe fn run<R: Register>(arguments: &mut Self::Arguments<'_>);
}

/// Something computed from the register type alone, such as the address of a kernel.
pub(crate) trait ForRegister {
    type Output;

    fn call<R: Register>(self) -> Self::Output;
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Isa(Set);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Set {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
    #[cfg(test)]
    Simulated,
}

/// What planning needs to know of a register.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub bytes: usize,
    pub count: usize,
    pub picks: bool,
}

impl Shape {
    pub(crate) fn of<R: Register>() -> Self {
        Self { bytes: R::WORDS * WORD, count: R::COUNT, picks: R::PICKS }
    }
}

impl Isa {
    /// The shape of AVX-512, on any processor.
    #[cfg(test)]
    pub(crate) const SIMULATED: Isa = Isa(Set::Simulated);

    /// Every instruction set of this processor, fastest first. Miri interprets only the portable one.
    pub(crate) fn available() -> impl Iterator<Item = Isa> {
        let sets = [
            #[cfg(target_arch = "x86_64")]
            (Set::Avx512, is_x86_feature_detected!("avx512f")),
            #[cfg(target_arch = "x86_64")]
            (Set::Avx2, is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")),
            #[cfg(target_arch = "aarch64")]
            (Set::Neon, std::arch::is_aarch64_feature_detected!("neon")),
            (Set::Portable, true),
        ];
        let runs = |&(set, is_detected): &(Set, bool)| is_detected && (!cfg!(miri) || set == Set::Portable);
        sets.into_iter().filter(runs).map(|set| Isa(set.0))
    }

    /// The fastest one that the variable `TN_ISA` allows, which is read once.
    pub(crate) fn best() -> Isa {
        static BEST: OnceBox<Isa> = OnceBox::new();
        *BEST.get_or_init(|| {
            let cap = std::env::var_os("TN_ISA").unwrap_or_default();
            let cap = cap.to_string_lossy();
            let best = Self::within(&cap).unwrap_or_else(|| {
                // The choice changes only the speed, and a backend cannot fail to open, so this is a warning.
                let names = BY_WIDTH.map(|(name, _)| name).join(", ");
                _ = writeln!(
                    std::io::stderr(),
                    "warning: tn ignores TN_ISA={cap:?}, which is none of {names}"
                );
                Self::available().next().unwrap_or(Isa(Set::Portable))
            });
            Box::new(best)
        })
    }

    /// The fastest one that is no wider than the one of this name. An empty name sets no bound.
    fn within(cap: &str) -> Option<Isa> {
        let rank = |name: &str| {
            BY_WIDTH.iter().find(|known| known.0.eq_ignore_ascii_case(name)).map(|known| known.1)
        };
        let most = if cap.trim().is_empty() { usize::MAX } else { rank(cap.trim())? };
        Self::available().find(|isa| rank(isa.name()).is_some_and(|rank| rank <= most))
    }

    pub(crate) fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512 => "avx512",
            #[cfg(target_arch = "x86_64")]
            Set::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Set::Neon => "neon",
            Set::Portable => "portable",
            #[cfg(test)]
            Set::Simulated => "simulated",
        }
    }

    pub(crate) fn with<F: ForRegister>(self, f: F) -> F::Output {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512 => f.call::<avx512::Avx512>(),
            #[cfg(target_arch = "x86_64")]
            Set::Avx2 => f.call::<avx2::Avx2>(),
            #[cfg(target_arch = "aarch64")]
            Set::Neon => f.call::<neon::Neon>(),
            Set::Portable => f.call::<Portable>(),
            #[cfg(test)]
            Set::Simulated => f.call::<simulated::Simulated>(),
        }
    }

    pub(crate) fn shape(self) -> Shape {
        struct Ask;
        impl ForRegister for Ask {
            type Output = Shape;
            fn call<R: Register>(self) -> Shape {
                Shape::of::<R>()
            }
        }
        self.with(Ask)
    }
}

/// Asks for the line at `address`, which need not be valid, in the second-level cache.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T1);
    }
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    // SAFETY: a prefetch never faults and changes no state.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Orders this thread's streamed stores before its later ones.
pub(crate) fn fence() {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// Writes the methods of a [`Register`] whose bodies are one unsafe expression each.
macro_rules! methods {
    ($(fn $name:ident $(<const $d:ident>)? ($($argument:tt)*) $(-> $output:ty)? $body:block)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        unsafe fn $name $(<const $d: bool>)? ($($argument)*) $(-> $output)? {
            // SAFETY: the trait's contract gives the instruction set and the pointers' validity.
            unsafe { $body }
        }
    )*};
}
pub(crate) use methods;
