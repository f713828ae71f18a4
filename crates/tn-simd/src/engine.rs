//! From the seam's descriptors to this crate's contraction kernels, or to a library's products.

use std::sync::Arc;

use tn_backend::contraction::{Axis, Hints, Pair, Prepared, Program};
use tn_backend::{Buffer, DType, Error, Gemm, Result, Semiring};

use crate::caches;
use crate::contract::{Contraction, NextStep, Number, Problem, Scale};
use crate::isa::Isa;
use crate::library::{Library, LibraryProduct};
use crate::pool::Pool;
use crate::program::Compiled;
use crate::tiling::ByteAxis;

/// The threads and the instruction set of one backend.
#[derive(Clone, Debug)]
pub(crate) struct Engine {
    pub pool: Arc<Pool>,
    pub isa: Isa,
    pub library: Option<Library>,
}

/// The circumstances in which a pair runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Setting {
    /// The sizes of the tensors, where the pair works on parts of them.
    pub whole_bytes: Option<[usize; 3]>,
    /// The operands that are in no cache.
    pub cold: [bool; 3],
    pub threads: usize,
    pub variant: usize,
    /// Whether to take the kernel that is quickest to prepare.
    pub is_for_one_run: bool,
    pub semiring: Semiring,
}

/// One pair, ready to run.
#[derive(Debug)]
pub(crate) enum PreparedPair {
    Own(Contraction),
    Library(Box<LibraryProduct>),
}

impl Engine {
    pub(crate) fn new(threads: usize) -> Self {
        Self { pool: Arc::new(Pool::new(threads)), isa: Isa::best(), library: None }
    }

    pub(crate) fn hints(&self) -> Hints {
        let mut hints = Hints::default();
        (hints.vector_bytes, hints.cache_bytes) = (self.isa.shape().bytes, caches::second_level());
        hints
    }

    pub(crate) fn prepare(&self, program: &Program, variants: &[usize]) -> Result<Box<dyn Prepared>> {
        number(program.dtype(), program.semiring())?;
        Ok(Box::new(Compiled::new(self, program, variants)?))
    }

    pub(crate) fn kernel(&self, pair: &Pair, setting: Setting) -> Result<PreparedPair> {
        let Setting { whole_bytes, cold, threads, variant, is_for_one_run, semiring } = setting;
        let library = self.library.as_ref().filter(|_| semiring == Semiring::SumProduct);
        if let Some(product) =
            library.filter(|_| variant == 0).and_then(|library| LibraryProduct::new(library, pair))
        {
            return Ok(PreparedPair::Library(Box::new(product)));
        }
        let number = number(pair.dtype(), semiring)?;
        let in_bytes = |axis: &Axis| ByteAxis {
            extent: axis.extent,
            strides: axis.strides.map(|stride| stride.wrapping_mul(number.bytes() as isize)),
        };
        let mut problem =
            Problem::new(number, pair.axes().iter().map(in_bytes).collect(), pair.conj(), pair.has_b());
        problem.whole_bytes = whole_bytes.unwrap_or(problem.whole_bytes);
        problem.cold = cold;
        problem.is_for_one_run = is_for_one_run;
        problem.variant = variant.saturating_sub(usize::from(library.is_some()));
        Ok(PreparedPair::Own(Contraction::new(problem, self.isa, threads)))
    }

    /// A product of a floating type.
    pub(crate) fn gemm(&self, gemm: &mut Gemm<'_>) -> Result<()> {
        let ([batch, m, n, k], dtype, conj) = (gemm.extents(), gemm.dtype(), gemm.conjugated());
        let scale = Scale::new([gemm.alpha(), gemm.beta()]);
        let (mut c, a, b) = gemm.parts();
        if c.layout().is_empty() {
            return Ok(());
        }
        let (sa, sb, sc) = (a.layout().strides(), b.layout().strides(), c.layout().strides());
        let axes = [
            (batch, [sa[0], sb[0], sc[0]]),
            (m, [sa[1], 0, sc[1]]),
            (n, [0, sb[2], sc[2]]),
            (k, [sa[2], sb[1], 0]),
        ];
        let pair = Pair::new(dtype, &axes.map(|(extent, strides)| Axis { extent, strides }), conj)?;
        let kernel = self.kernel(&pair, Setting { threads: self.pool.threads(), ..Setting::default() })?;
        let bytes = kernel.workspace(self.pool.threads());
        let mut workspace = Buffer::host(bytes)?;
        let workspace = workspace.view_mut(DType::U8, tn_backend::Layout::new(&[bytes])?)?.host_ptr()?;
        // SAFETY: the pair's axes are those of three checked views, of which `c` is exclusive.
        unsafe {
            kernel.run(
                Some(&self.pool),
                [a.host_ptr()?.cast_mut(), b.host_ptr()?.cast_mut(), c.host_ptr()?],
                workspace,
                &scale,
                None,
            )
        }
    }
}

impl PreparedPair {
    pub(crate) fn workspace(&self, threads: usize) -> usize {
        match self {
            PreparedPair::Own(contraction) => contraction.workspace(threads),
            PreparedPair::Library(_) => 0,
        }
    }

    /// The contraction, if it can prefetch and be prefetched for.
    pub(crate) fn prefetching(&self) -> Option<&Contraction> {
        if let PreparedPair::Own(contraction) = self {
            Some(contraction).filter(|own| own.prefetches())
        } else {
            None
        }
    }

    /// The parts into which a run on a pool of `threads` is split.
    pub(crate) fn tasks(&self, threads: usize) -> usize {
        match self {
            PreparedPair::Own(contraction) => contraction.tasks(threads),
            PreparedPair::Library(product) => product.tasks(threads),
        }
    }

    pub(crate) fn name(&self) -> String {
        match self {
            PreparedPair::Own(contraction) => contraction.name(),
            PreparedPair::Library(_) => "blas".into(),
        }
    }

    /// # Safety
    /// As for [`Contraction::run`].
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        pool: Option<&Pool>,
        operands: [*mut u8; 3],
        workspace: *mut u8,
        scale: &Scale,
        next_step: Option<NextStep<'_>>,
    ) -> Result<()> {
        // SAFETY: `Engine::kernel` made either variant from one pair's axes. This function requires operands
        // that are valid along those, and a result that nothing else touches.
        unsafe {
            match self {
                PreparedPair::Own(contraction) => {
                    contraction.run(pool, operands, workspace, scale, next_step)
                }
                PreparedPair::Library(product) => product.run(pool, operands, scale)?,
            }
        }
        Ok(())
    }
}

fn number(dtype: DType, semiring: Semiring) -> Result<Number> {
    let complex = dtype.is_complex();
    match dtype.size() >> usize::from(complex) {
        bytes @ (4 | 8) => Ok(Number { double: bytes == 8, complex, integer: dtype.is_integer(), semiring }),
        _ => Err(Error::Declined { method: "contraction of integers of 8 or 16 bits" }),
    }
}
