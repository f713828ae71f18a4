//! One step on a backend that takes no whole programs: as a prepared pair, or else as copies, a sum
//! and a matrix product.

use tn_backend::contraction::{Pair, Place, Prepared, Program, Run, Step};
use tn_backend::{
    Backend, Buffer, DType, Gemm, Layout, Map, Reduce, Reduction, Scalar, Semiring, View, ViewMut,
};
use tn_plan::lower::{Route, lower};

use super::in_place::accumulate;
use super::lower::{Frame, offer};
use super::semiring::declined;
use crate::Result;

/// (extent, stride) pairs, counted from an operand's element with all indices 0.
#[derive(Clone, Debug, Default)]
struct Walk(Vec<(usize, isize)>);

impl Walk {
    /// The axes along which `a`, `b` or the result of a pair moves.
    fn of(pair: &Pair, operand: usize) -> Self {
        let axes = pair.axes().iter().map(|axis| (axis.extent, axis.strides[operand]));
        Self(axes.filter(|&(_, stride)| stride != 0).collect())
    }

    fn at(&self, origin: usize) -> Result<Layout> {
        let (shape, strides): (Vec<usize>, Vec<isize>) = self.0.iter().copied().unzip();
        Ok(Layout::strided(&shape, &strides, origin)?)
    }

    fn shape(&self) -> Vec<usize> {
        self.0.iter().map(|axis| axis.0).collect()
    }
}

/// A packed copy of an operand in the scratch buffer.
struct PackedCopy {
    /// With the axes of the operand's [`Walk`].
    whole: Layout,
    /// As the kernel sees it.
    reshaped: Layout,
}

/// How the backend is made to do a step.
enum Method {
    Pair(Box<dyn Prepared>),
    Gemm,
    /// Sums these trailing axes of `a`; with none, copies it.
    Sum(Vec<usize>),
}

/// A step that is handed to the backend by itself.
pub(super) struct SingleStep {
    dtype: DType,
    places: [Option<Place>; 3],
    conj: [bool; 2],
    walks: [Walk; 3],
    copies: [Option<PackedCopy>; 3],
    method: Method,
    scratch_bytes: usize,
}

impl SingleStep {
    pub(super) fn new(
        backend: &dyn Backend,
        step: &Step,
        semiring: Semiring,
        variant: usize,
    ) -> Result<Self> {
        let (pair, (a, b, result)) = (step.pair(), step.places());
        let mut single = Self {
            dtype: pair.dtype(),
            places: [Some(a), b, Some(result)],
            conj: pair.conj().map(|conj| conj && pair.dtype().is_complex()),
            walks: [0, 1, 2].map(|operand| Walk::of(pair, operand)),
            copies: [None, None, None],
            method: Method::Gemm,
            scratch_bytes: 0,
        };
        match offer(backend, &Program::of_pair(pair.clone()).over(semiring)?, &[variant])? {
            Some(prepared) => {
                single.scratch_bytes = prepared.signature().arena_bytes();
                single.method = Method::Pair(prepared);
            }
            None if semiring != Semiring::SumProduct => return Err(declined(backend, semiring)),
            None if pair.has_b() => single.lower_to_gemm(pair)?,
            None => single.lower_to_sum(pair)?,
        }
        Ok(single)
    }

    fn lower_to_gemm(&mut self, pair: &Pair) -> Result<()> {
        let lowering = lower(pair.axes());
        let (batch, m, n, k) = (lowering.batch, lowering.m, lowering.n, lowering.k);
        let shapes = [[batch, m, k], [batch, k, n], [batch, m, n]];
        for (operand, (route, shape)) in lowering.routes.into_iter().zip(shapes).enumerate() {
            match route {
                Route::InPlace(strides) => {
                    self.walks[operand] = Walk(shape.into_iter().zip(strides).collect())
                }
                Route::Copied(axes) => {
                    self.walks[operand] = Walk(axes);
                    self.add_copy(operand, &shape)?;
                }
            }
        }
        Ok(())
    }

    fn lower_to_sum(&mut self, pair: &Pair) -> Result<()> {
        // A pair's summed axes come last.
        let (axes, kept) = (pair.axes(), pair.axes().len() - pair.summed().len());
        self.walks[0] = Walk(axes.iter().map(|axis| (axis.extent, axis.strides[0])).collect());
        self.method = Method::Sum((kept..axes.len()).collect());
        // A sum can neither conjugate nor add to what an output holds.
        if kept < axes.len() && (self.conj[0] || matches!(self.places[2], Some(Place::Output(_)))) {
            self.add_copy(2, &self.walks[2].shape())?;
        }
        Ok(())
    }

    fn add_copy(&mut self, operand: usize, shape: &[usize]) -> Result<()> {
        let offset = self.scratch_bytes / self.dtype.size();
        let whole = Layout::new(&self.walks[operand].shape())?.with_offset(offset)?;
        self.scratch_bytes = self.dtype.bytes(whole.span().end)?;
        self.copies[operand] = Some(PackedCopy { reshaped: Layout::new(shape)?.with_offset(offset)?, whole });
        Ok(())
    }

    pub(super) fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    pub(super) fn variants(&self) -> usize {
        if let Method::Pair(prepared) = &self.method { prepared.variants() } else { 1 }
    }

    pub(super) fn kernel_name(&self) -> String {
        match (&self.method, self.copies.iter().flatten().count()) {
            (Method::Pair(_), _) => "pair".into(),
            (Method::Gemm, 0) => "gemm".into(),
            (Method::Gemm, copies) => format!("gemm, {copies} copied"),
            (Method::Sum(axes), _) => if axes.is_empty() { "copy" } else { "sum" }.into(),
        }
    }

    pub(super) fn run(&self, backend: &dyn Backend, frame: &mut Frame<'_, '_>) -> Result<()> {
        let Frame { inputs, arena, scratch, outputs, factors } = frame;
        let origin = |place| match place {
            Some(Place::Input(number)) => inputs[number].layout().offset(),
            Some(Place::Output(number)) => outputs[number].layout().offset(),
            Some(Place::Arena(offset) | Place::Scratch(offset)) => offset,
            None => 0,
        };
        let [a, b, result] = [0, 1, 2].map(|x| self.walks[x].at(origin(self.places[x])));
        let (layouts, nothing) = ([a?, b?, result?], Layout::new(&[0])?);
        let in_arena = |x: usize| match self.places[x] {
            Some(Place::Arena(_)) => (self.dtype, &layouts[x]),
            _ => (self.dtype, &nothing),
        };
        let (written, [a, b]) = arena.split(in_arena(2), [in_arena(0), in_arena(1)])?;
        let read = |x: usize, from_arena| match self.places[x] {
            Some(Place::Input(number)) => inputs[number].reborrow().with_layout(&layouts[x]),
            _ => Ok(from_arena),
        };
        let reads = [read(0, a)?, read(1, b)?];
        let (result, factors) = match self.places[2] {
            Some(Place::Output(number)) => (outputs[number].reborrow().with_layout(&layouts[2])?, *factors),
            _ => (written, [Scalar::ONE, Scalar::ZERO]),
        };
        match &self.method {
            Method::Pair(prepared) => {
                let mut result = [result];
                let run = Run::new(prepared.signature(), &reads, scratch, &mut result)?;
                Ok(prepared.run(run.scaled(factors[0], factors[1])?)?)
            }
            Method::Gemm => self.multiply(backend, result, reads, scratch, factors),
            Method::Sum(axes) => self.sum(backend, result, reads[0].reborrow(), axes, scratch, factors),
        }
    }

    fn multiply(
        &self,
        backend: &dyn Backend,
        result: ViewMut<'_>,
        reads: [View<'_>; 2],
        scratch: &mut Buffer,
        [alpha, beta]: [Scalar; 2],
    ) -> Result<()> {
        let product = |c: ViewMut<'_>, [a, b]: [View<'_>; 2], alpha, beta| {
            backend.gemm(Gemm::new(c, a, b)?.scaled(alpha, beta)?.with_conjugated(self.conj))
        };
        if self.scratch_bytes == 0 {
            return Ok(product(result, reads, alpha, beta)?);
        }
        for (copy, read) in self.copies.iter().zip(&reads) {
            if let Some(copy) = copy {
                backend.map(Map::assign(scratch.view_mut(self.dtype, &copy.whole)?, read.reborrow())?)?;
            }
        }
        let nothing = Layout::new(&[0])?;
        let copied = |x: usize| (self.dtype, self.copies[x].as_ref().map_or(&nothing, |copy| &copy.reshaped));
        let (c, copies) = scratch.split(copied(2), [copied(0), copied(1)])?;
        let factors =
            [0, 1].map(|x| if self.copies[x].is_some() { &copies[x] } else { &reads[x] }.reborrow());
        let Some(copy) = &self.copies[2] else { return Ok(product(result, factors, alpha, beta)?) };
        product(c, factors, Scalar::ONE, Scalar::ZERO)?;
        accumulate(backend, result, scratch.view(self.dtype, &copy.whole)?, false, [alpha, beta])
    }

    fn sum(
        &self,
        backend: &dyn Backend,
        result: ViewMut<'_>,
        a: View<'_>,
        axes: &[usize],
        scratch: &mut Buffer,
        factors: [Scalar; 2],
    ) -> Result<()> {
        match &self.copies[2] {
            None if axes.is_empty() => accumulate(backend, result, a, self.conj[0], factors),
            None => Ok(backend.reduce(Reduce::new(Reduction::Sum, result, a, axes)?)?),
            Some(copy) => {
                backend.reduce(Reduce::new(
                    Reduction::Sum,
                    scratch.view_mut(self.dtype, &copy.whole)?,
                    a,
                    axes,
                )?)?;
                accumulate(backend, result, scratch.view(self.dtype, &copy.whole)?, self.conj[0], factors)
            }
        }
    }
}
