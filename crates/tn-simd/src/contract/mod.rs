//! The contraction of two strided operands, with no permuted copy of either.
//!
//! `orientation`, `blocking` and `strategy` decide, once, what a vector's lanes run over and how large a tile is.
//! `tiled` walks over the tiles, `tile` repacks in cache those operands whose lanes are scattered,
//! and `micro` multiplies. A step that arithmetic bounds goes to `packed` instead.

mod blocking;
mod estimate;
mod finish;
mod micro;
mod orientation;
mod packed;
mod strategy;
#[cfg(all(test, unix))]
mod tests;
mod tile;
mod tiled;
mod tiny;

pub(crate) use finish::Scale;
use packed::Packed;
use tiled::Tiled;
use tiny::Tiny;
use tn_backend::Semiring;

use crate::isa::{Isa, Shape, WRAPPING_REGISTERS, tiled_registers};
use crate::pool::Pool;
use crate::tiling::{Address, ByteAxis, PerAxis};
use crate::transpose::Transpose;

const A: usize = 0;
const B: usize = 1;
const C: usize = 2;

/// Up to this many real multiply-adds, a scalar loop is done before a vector kernel has started.
const TINY_WORK: usize = 64;

/// The strategies that autotuning may try for a step.
pub(crate) const VARIANTS: usize = 3;

/// One of the four floating types, or an integer of 32 or 64 bits, and its arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Number {
    pub double: bool,
    pub complex: bool,
    pub integer: bool,
    /// Only real floating types have any but sum-product.
    pub semiring: Semiring,
}

impl Number {
    pub(crate) fn bytes(self) -> usize {
        4 << (usize::from(self.double) + usize::from(self.complex))
    }

    /// The address of the semiring's zero. It is never written.
    fn zero(self) -> *mut u8 {
        static SINGLE: [f32; 4] = [f32::NEG_INFINITY, f32::INFINITY, 0.0, 0.0];
        static DOUBLE: [f64; 4] = [f64::NEG_INFINITY, f64::INFINITY, 0.0, 0.0];
        let at = DOUBLE.iter().position(|&zero| zero == self.semiring.zero()).expect("every zero is listed");
        if self.double {
            DOUBLE[at..].as_ptr().cast_mut().cast()
        } else {
            SINGLE[at..].as_ptr().cast_mut().cast()
        }
    }

    /// The address of the semiring's one, which stands in for a missing `b`. It is never written.
    fn one(self) -> *mut u8 {
        if self.semiring.one() == 0.0 {
            return Self { semiring: Semiring::SumProduct, ..self }.zero();
        }
        static SINGLE: [f32; 2] = [1.0, 0.0];
        static DOUBLE: [f64; 2] = [1.0, 0.0];
        static SHORT: u32 = 1;
        static LONG: u64 = 1;
        match (self.integer, self.double) {
            (false, false) => SINGLE.as_ptr().cast_mut().cast(),
            (false, true) => DOUBLE.as_ptr().cast_mut().cast(),
            (true, false) => (&raw const SHORT).cast_mut().cast(),
            (true, true) => (&raw const LONG).cast_mut().cast(),
        }
    }

    /// What planning needs to know of the registers in which this type is multiplied.
    fn registers(self, isa: Isa) -> Shape {
        let shape = isa.shape();
        match self.semiring {
            Semiring::SumProduct if self.integer => Shape { count: WRAPPING_REGISTERS, ..shape },
            Semiring::SumProduct => shape,
            semiring => Shape { count: tiled_registers(semiring), ..shape },
        }
    }
}

/// `c = sum of a * b` over the axes where the stride of `c` is 0.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    number: Number,
    /// Strides in bytes. No extent is 1.
    axes: PerAxis<ByteAxis<3>>,
    conj: [bool; 2],
    has_b: bool,
    /// The size of the tensor that each operand is part of, which says whether it is in cache.
    pub whole_bytes: [usize; 3],
    /// Operands that are in no cache when the step starts, however small they are.
    pub cold: [bool; 3],
    /// Which strategy to take, counting from the one that is priced lowest.
    pub variant: usize,
    /// Whether it is short and runs once. It is then packed on one thread, which takes no pricing and no tables.
    pub is_for_one_run: bool,
}

impl Problem {
    /// Without `has_b`, `a` alone is summed.
    pub(crate) fn new(number: Number, mut axes: PerAxis<ByteAxis<3>>, conj: [bool; 2], has_b: bool) -> Self {
        axes.retain(|axis| axis.extent != 1);
        let size = |x: usize| {
            axes.iter()
                .filter(|axis| axis.strides[x] != 0)
                .fold(number.bytes(), |all, axis| all.saturating_mul(axis.extent))
        };
        Self {
            number,
            whole_bytes: [A, B, C].map(size),
            conj: conj.map(|conj| conj && number.complex),
            has_b,
            axes,
            cold: [false; 3],
            variant: 0,
            is_for_one_run: false,
        }
    }

    /// The multiply-adds.
    pub(crate) fn volume(&self) -> usize {
        self.axes.iter().fold(1, |all, axis| all.saturating_mul(axis.extent))
    }
}

#[derive(Debug)]
enum Method {
    /// The result has no element.
    Nothing,
    Tiny(Tiny),
    Tiled(Box<Tiled>),
    Packed(Box<Packed>),
}

/// The contraction that runs next, whose cold operands can be fetched meanwhile.
#[derive(Clone, Copy)]
pub(crate) struct NextStep<'a> {
    pub contraction: &'a Contraction,
    pub operands: [Address; 3],
}

/// A prepared contraction.
#[derive(Debug)]
pub(crate) struct Contraction {
    method: Method,
    /// A faster way to run a plain permutation, when nothing scales it.
    transpose: Option<Box<Transpose>>,
    /// Constants that replace `a` and `b`.
    constants: [Option<Address>; 2],
}

impl Contraction {
    pub(crate) fn new(mut problem: Problem, isa: Isa, threads: usize) -> Self {
        let mut constants = [None, (!problem.has_b).then(|| Address(problem.number.one()))];
        if problem.axes.iter().any(|axis| axis.extent == 0 && axis.strides[C] != 0) {
            return Self { method: Method::Nothing, transpose: None, constants };
        }
        if problem.volume() == 0 {
            // An empty sum is zero times zero, at every element of the result.
            problem.axes.retain(|axis| axis.strides[C] != 0);
            problem.axes.iter_mut().for_each(|axis| axis.strides[..C].fill(0));
            constants = [Some(Address(problem.number.zero())); 2];
        }
        // In another semiring even a copy has work to do, since it must give no NaN, or only 0 and 1.
        let permutes = !problem.has_b
            && problem.number.semiring == Semiring::SumProduct
            && !problem.conj[A]
            && constants[A].is_none()
            && problem.axes.iter().all(|axis| axis.strides[C] != 0);
        let transpose = permutes.then(|| {
            let axes: PerAxis<ByteAxis<2>> = problem
                .axes
                .iter()
                .map(|axis| ByteAxis { extent: axis.extent, strides: [axis.strides[A], axis.strides[C]] })
                .collect();
            Box::new(Transpose::new(&axes, problem.number.bytes(), problem.whole_bytes[C], isa))
        });
        let method = if problem.volume() <= TINY_WORK >> usize::from(problem.number.complex) {
            Method::Tiny(Tiny::new(&problem))
        } else if let Some(packed) = Self::packed(&mut problem, isa, threads) {
            Method::Packed(Box::new(packed))
        } else {
            Method::Tiled(Box::new(Tiled::new(&problem, isa, threads)))
        };
        Self { method, transpose, constants }
    }

    /// Where packing is expected to be faster, it is variant 0, and the tiled strategies follow it.
    fn packed(problem: &mut Problem, isa: Isa, threads: usize) -> Option<Packed> {
        // Multiplying integers takes so long that packing saves little, and so do exponentials.
        if problem.number.integer || problem.number.semiring == Semiring::LogSumExp {
            return None;
        }
        if problem.is_for_one_run && problem.has_b {
            return Some(Packed::new(problem, isa, 1));
        }
        let packed = Packed::if_faster(problem, isa, threads)?;
        if problem.variant == 0 {
            return Some(packed);
        }
        problem.variant -= 1;
        None
    }

    /// The bytes of workspace for a run on a pool of `threads`; a multiple of the cache line.
    pub(crate) fn workspace(&self, threads: usize) -> usize {
        match &self.method {
            Method::Nothing | Method::Tiny(_) => 0,
            Method::Tiled(tiled) => tiled.workspace(threads),
            Method::Packed(packed) => packed.workspace(threads),
        }
    }

    fn tiled(&self) -> Option<&Tiled> {
        if let Method::Tiled(tiled) = &self.method { Some(tiled) } else { None }
    }

    /// Whether it lasts long enough to prefetch for another, or to be worth prefetching for.
    pub(crate) fn prefetches(&self) -> bool {
        self.tiled().is_some() && self.transpose.is_none()
    }

    /// The parts into which a run on a pool of `threads` is split.
    pub(crate) fn tasks(&self, threads: usize) -> usize {
        match (&self.transpose, &self.method) {
            (Some(transpose), _) => transpose.tasks(threads),
            (_, Method::Nothing | Method::Tiny(_)) => 1,
            (_, Method::Tiled(tiled)) => tiled.tasks(),
            (_, Method::Packed(packed)) => packed.tasks(),
        }
    }

    /// The kernel, for profiles.
    pub(crate) fn name(&self) -> String {
        match &self.method {
            _ if self.transpose.is_some() => "transpose".into(),
            Method::Nothing | Method::Tiny(_) => "tiny".into(),
            Method::Tiled(tiled) => tiled.name(),
            Method::Packed(_) => "packed".into(),
        }
    }

    /// Without a pool, the calling thread does it all.
    ///
    /// # Safety
    /// Each operand's offsets lie within one allocation, aligned for its type. The result overlaps
    /// neither itself nor anything else in use. `workspace` is valid for [`Self::workspace`] bytes.
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        pool: Option<&Pool>,
        mut operands: [*mut u8; 3],
        workspace: *mut u8,
        scale: &Scale,
        next_step: Option<NextStep<'_>>,
    ) {
        for (operand, constant) in operands.iter_mut().zip(self.constants) {
            *operand = constant.map_or(*operand, |constant| constant.0);
        }
        // SAFETY: this function requires valid operands and workspace for the problem, from which `new` made
        // each method. A constant in an operand's place is a static, and all of its strides are 0.
        unsafe {
            match (&self.transpose, &self.method) {
                (Some(transpose), _) if *scale == Scale::SET => transpose.run(pool, operands[A], operands[C]),
                (_, Method::Nothing) => {}
                (_, Method::Tiny(tiny)) => tiny.run(operands, scale),
                (_, Method::Tiled(tiled)) => tiled.run(pool, operands, workspace, scale, next_step),
                (_, Method::Packed(packed)) => packed.run(pool, operands, workspace, scale),
            }
        }
    }
}
