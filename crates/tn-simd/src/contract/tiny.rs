//! Steps of a few multiply-adds: two offset tables and a scalar loop, with nothing to set up.

use num_complex::Complex;
use num_traits::{AsPrimitive, Float};
use tn_backend::{Element, Semiring};

use super::finish::Scale;
use super::{C, Problem};
use crate::tiling::{ByteAxis, offsets};

type Code = unsafe fn(&Tiny, [*mut u8; 3], &Scale);

#[derive(Debug)]
pub(super) struct Tiny {
    code: Code,
    results: Vec<[isize; 3]>,
    sums: Vec<[isize; 2]>,
    conj: [bool; 2],
    has_b: bool,
    semiring: Semiring,
}

impl Tiny {
    pub(super) fn new(problem: &Problem) -> Self {
        let kept = problem.axes.iter().filter(|axis| axis.strides[C] != 0).copied();
        let summed = problem.axes.iter().filter(|axis| axis.strides[C] == 0);
        let semiring = problem.number.semiring;
        let code: Code = match (problem.number.double, problem.number.complex) {
            (false, _) if semiring != Semiring::SumProduct => run_over::<f32>,
            (true, _) if semiring != Semiring::SumProduct => run_over::<f64>,
            (false, _) if problem.number.integer => run_wrapping::<u32>,
            (true, _) if problem.number.integer => run_wrapping::<u64>,
            (false, false) => run::<f32, false>,
            (false, true) => run::<f32, true>,
            (true, false) => run::<f64, false>,
            (true, true) => run::<f64, true>,
        };
        let sums = offsets(
            summed.map(|axis| ByteAxis { extent: axis.extent, strides: [axis.strides[0], axis.strides[1]] }),
        );
        Self { code, results: offsets(kept), sums, conj: problem.conj, has_b: problem.has_b, semiring }
    }

    /// # Safety
    /// The pointers are valid and aligned at every offset of the problem.
    #[inline]
    pub(super) unsafe fn run(&self, operands: [*mut u8; 3], scale: &Scale) {
        // SAFETY: `new` chose the code for the problem's type and made the tables from its axes, at whose
        // offsets this function requires valid pointers.
        unsafe { (self.code)(self, operands, scale) }
    }
}

/// # Safety
/// As for [`Tiny::run`], and the elements are of type `F`, or pairs of it if `X`.
unsafe fn run<F: Float + 'static, const X: bool>(tiny: &Tiny, [a, b, c]: [*mut u8; 3], scale: &Scale)
where
    f64: AsPrimitive<F>,
{
    let read = |from: *mut u8, offset: isize| {
        let from = from.wrapping_offset(offset).cast::<F>();
        // SAFETY: the tables hold the problem's offsets; a second number is read only if complex.
        unsafe { Complex::new(*from, if X { *from.add(1) } else { F::zero() }) }
    };
    let times = |z: Complex<F>, by: Complex<f64>| {
        if by.im == 0.0 { z.scale(by.re.as_()) } else { z * Complex::new(by.re.as_(), by.im.as_()) }
    };
    let plain = *scale == Scale::SET;
    let [sign_a, sign_b] = tiny.conj.map(|conj| if conj { -F::one() } else { F::one() });
    for result in &tiny.results {
        let [mut by_real, mut by_imaginary] = [Complex::new(F::zero(), F::zero()); 2];
        for term in &tiny.sums {
            let (x, y) = (read(a, result[0] + term[0]), read(b, result[1] + term[1]));
            by_real = by_real + x.scale(y.re);
            by_imaginary = by_imaginary + x.scale(y.im);
        }
        if !tiny.has_b {
            // `b` is the constant 1, whose imaginary part would turn an infinity into NaN.
            by_imaginary = Complex::new(F::zero(), F::zero());
        }
        let mut sum = by_real;
        if X {
            sum = Complex::new(
                by_real.re - sign_a * sign_b * by_imaginary.im,
                sign_a * by_real.im + sign_b * by_imaginary.re,
            );
        }
        if !plain {
            sum = times(sum, scale.alpha);
            if scale.reads() {
                sum = sum + times(read(c, result[C]), scale.beta);
            }
        }
        let to = c.wrapping_offset(result[C]).cast::<F>();
        // SAFETY: `Tiny::new` listed only offsets of the result's elements, which have a second number if
        // complex.
        unsafe {
            *to = sum.re;
            if X {
                *to.add(1) = sum.im;
            }
        }
    }
}

/// # Safety
/// As for [`Tiny::run`], and the elements are integers of the size of `T`.
unsafe fn run_wrapping<T: Element>(tiny: &Tiny, [a, b, c]: [*mut u8; 3], scale: &Scale)
where
    u64: AsPrimitive<T>,
{
    // SAFETY: the tables hold the problem's offsets.
    let read = |from: *mut u8, offset: isize| unsafe { *from.wrapping_offset(offset).cast::<T>() };
    let [alpha, beta]: [T; 2] = scale.whole.map(AsPrimitive::as_);
    for result in &tiny.results {
        let products =
            tiny.sums.iter().map(|term| read(a, result[0] + term[0]).times(read(b, result[1] + term[1])));
        let mut sum = products.fold(T::ZERO, T::plus).times(alpha);
        if scale.reads() {
            sum = sum.plus(read(c, result[C]).times(beta));
        }
        // SAFETY: `Tiny::new` listed only offsets of the result's elements.
        unsafe { *c.wrapping_offset(result[C]).cast::<T>() = sum };
    }
}

/// # Safety
/// As for [`Tiny::run`], and the elements are of type `F`.
unsafe fn run_over<F: Float + 'static>(tiny: &Tiny, [a, b, c]: [*mut u8; 3], scale: &Scale)
where
    f64: AsPrimitive<F>,
{
    // SAFETY: the tables hold the problem's offsets.
    let read = |from: *mut u8, offset: isize| unsafe { *from.wrapping_offset(offset).cast::<F>() };
    let zero: F = tiny.semiring.zero().as_();
    // A term that is NaN fails each comparison, and so counts as zero.
    let greater = |sum: F, term: F| if term > sum { term } else { sum };
    let lesser = |sum: F, term: F| if term < sum { term } else { sum };
    let adds = scale.reads();
    for result in &tiny.results {
        let old = if adds { read(c, result[C]) } else { zero };
        let mut factors =
            tiny.sums.iter().map(|term| (read(a, result[0] + term[0]), read(b, result[1] + term[1])));
        let terms = factors.clone().map(|(x, y)| x + y);
        let sum = match tiny.semiring {
            Semiring::MaxPlus => terms.fold(greater(zero, old), greater),
            Semiring::MinPlus => terms.fold(lesser(zero, old), lesser),
            Semiring::LogSumExp => {
                let greatest = terms.clone().fold(greater(zero, old), greater);
                let counting = terms.chain([old]).filter(|&term| term > zero);
                let weight = || counting.fold(F::zero(), |weight, term| weight + (term - greatest).exp());
                if greatest.is_finite() { greatest + weight().ln() } else { greatest }
            }
            Semiring::Boolean => {
                let is_true = old != zero || factors.any(|(x, y)| x != zero && y != zero);
                if is_true { F::one() } else { zero }
            }
            other => unreachable!("there is no loop for {other}"),
        };
        // SAFETY: `Tiny::new` listed only offsets of the result's elements.
        unsafe { *c.wrapping_offset(result[C]).cast::<F>() = sum };
    }
}
