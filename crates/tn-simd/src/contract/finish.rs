//! How a finished sum reaches the result: conjugation, `alpha` and `beta`.

use num_complex::Complex64;
use tn_backend::Scalar;

use super::{Number, Problem};
use crate::isa::{LINE, Register};

/// What to do with a vector of sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Store {
    Set,
    /// `Set`, bypassing the caches. Whole vectors must be aligned.
    Stream,
    Add,
    /// `alpha * sum + beta * c`.
    Scale,
    /// `alpha * sum + c`, for the later parts of a long sum.
    ScaleAndAdd,
}

/// A vector that repeats one pair of numbers.
#[derive(Clone, Copy, Debug)]
struct Pattern([u64; LINE / 8]);

impl Pattern {
    fn new(pair: [f64; 2], double: bool) -> Self {
        let words = if double { pair.map(f64::to_bits) } else { [bytemuck::cast(pair.map(|x| x as f32)); 2] };
        Self(std::array::from_fn(|at| words[at % 2]))
    }

    /// # Safety
    /// The processor has `R`'s instruction set.
    #[inline(always)]
    unsafe fn get<R: Register>(&self) -> R {
        // SAFETY: no register is wider than a line.
        unsafe { R::load(self.0.as_ptr().cast()) }
    }
}

/// A scale factor. A real one touches no imaginary part, so that infinities stay infinite.
#[derive(Clone, Copy, Debug)]
struct Factor {
    real: Pattern,
    imaginary: Option<Pattern>,
}

impl Factor {
    /// `whole` is the same factor as an integer, in which it has all its digits.
    fn new(z: Complex64, whole: u64, number: Number) -> Self {
        let double = number.double;
        if number.integer {
            let word = if double { whole } else { bytemuck::cast([whole as u32; 2]) };
            return Self { real: Pattern([word; LINE / 8]), imaginary: None };
        }
        Self {
            real: Pattern::new([z.re; 2], double),
            imaginary: (z.im != 0.0).then(|| Pattern::new([-z.im, z.im], double)),
        }
    }

    /// # Safety
    /// The processor has `R`'s instruction set.
    #[inline(always)]
    unsafe fn times<R: Register, const D: bool>(&self, value: R) -> R {
        // SAFETY: this needs only `R`'s instruction set, which `Isa` detected before it chose the kernel.
        unsafe {
            let product = value.mul::<D>(self.real.get());
            match &self.imaginary {
                Some(imaginary) => value.swap::<D>().mul_add::<D>(imaginary.get(), product),
                None => product,
            }
        }
    }
}

/// `c = alpha * sum + beta * c`; a `beta` of 0 never reads `c`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Scale {
    pub alpha: Complex64,
    pub beta: Complex64,
    /// The same two as integers, if they are.
    pub whole: [u64; 2],
}

impl Scale {
    pub(crate) const SET: Self = Self { alpha: Complex64::ONE, beta: Complex64::ZERO, whole: [1, 0] };

    pub(crate) fn new(factors: [Scalar; 2]) -> Self {
        let [alpha, beta] = factors.map(Scalar::to_complex);
        Self { alpha, beta, whole: factors.map(|factor| factor.to()) }
    }

    pub(super) fn reads(&self) -> bool {
        self.beta != Complex64::ZERO
    }

    /// The stores for the first part of a sum, and for the later ones.
    pub(super) fn stores(&self) -> [Store; 2] {
        match (self.alpha == Complex64::ONE, self.reads()) {
            (true, false) => [Store::Set, Store::Add],
            (true, true) if self.beta == Complex64::ONE => [Store::Add; 2],
            _ => [Store::Scale, Store::ScaleAndAdd],
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Finish {
    /// Whether `b` is the constant 1. The sum `a * im(b)` is then dropped, since an infinity in `a`
    /// would have made it NaN.
    pub b_is_one: bool,
    signs: [Pattern; 2],
    alpha: Factor,
    beta: Option<Factor>,
}

impl Finish {
    pub(super) fn new(problem: &Problem, scale: Scale) -> Self {
        let number = problem.number;
        let [a, b] = problem.conj.map(|conj| if conj { -1.0 } else { 1.0 });
        Self {
            b_is_one: !problem.has_b,
            signs: [[1.0, a], [-a * b, b]].map(|pair| Pattern::new(pair, number.double)),
            alpha: Factor::new(scale.alpha, scale.whole[0], number),
            beta: scale.reads().then(|| Factor::new(scale.beta, scale.whole[1], number)),
        }
    }

    /// Whether [`put`](Self::put) reads what the result held.
    pub(super) fn reads(&self, store: Store) -> bool {
        matches!(store, Store::Add | Store::ScaleAndAdd) || store == Store::Scale && self.beta.is_some()
    }

    /// The factors of `a * re(b)`, and of `a * im(b)` with its halves swapped, in a complex product.
    ///
    /// # Safety
    /// The processor has `R`'s instruction set.
    #[inline(always)]
    pub(super) unsafe fn signs<R: Register>(&self) -> [R; 2] {
        // SAFETY: this needs only `R`'s instruction set, which `Isa` detected before it chose the kernel.
        unsafe { [self.signs[0].get(), self.signs[1].get()] }
    }

    /// # Safety
    /// The processor has `R`'s instruction set, and `to` is valid for `words` words.
    #[inline(always)]
    pub(super) unsafe fn put<R: Register, const D: bool>(
        &self,
        store: Store,
        mut value: R,
        to: *mut u8,
        words: usize,
    ) {
        // SAFETY: a short vector is masked to `words`.
        unsafe {
            // No other semiring has factors.
            let beta = if R::IS_SUM_PRODUCT && store == Store::Scale { self.beta.as_ref() } else { None };
            if R::IS_SUM_PRODUCT && matches!(store, Store::Scale | Store::ScaleAndAdd) {
                value = self.alpha.times::<R, D>(value);
            }
            if beta.is_some() || matches!(store, Store::Add | Store::ScaleAndAdd) {
                let mut old = if words == R::WORDS { R::load(to) } else { R::load_part(to, R::mask(words)) };
                if let Some(beta) = beta {
                    old = beta.times::<R, D>(old);
                }
                value = value.add::<D>(old);
            }
            if words == R::WORDS { value.store(to) } else { value.store_first(to, words) }
        }
    }
}
