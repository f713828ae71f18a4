//! The backend: tn-simd's, with a library for products and factorisations.

use std::ffi::{CStr, c_char};

use tn_backend::contraction::{Prepared, Program};
use tn_backend::linalg::Factorise;
use tn_backend::{
    Backend, Buffer, Download, Gather, Gemm, Info, Map, Random, Reduce, Result, Scatter, Upload,
};
use tn_simd::Simd;

use crate::{blas, lapack};

// SAFETY: this is OpenBLAS's own declaration, and the function has no precondition.
unsafe extern "C" {
    safe fn openblas_get_corename() -> *const c_char;
}

/// The host backend on OpenBLAS and LAPACKE.
///
/// OpenBLAS has one thread count for the whole process, which this backend sets before each call.
#[derive(Debug)]
pub struct Cpu {
    info: Info,
    simd: Simd,
}

impl Cpu {
    /// A backend whose kernels and library calls use at most `threads` threads, and at least one.
    pub fn new(threads: usize) -> Self {
        let simd = Simd::new(threads).with_library(blas::multiply);
        // SAFETY: OpenBLAS returns a static string.
        let core = unsafe { CStr::from_ptr(openblas_get_corename()) }.to_string_lossy();
        let mut info = simd.info().clone();
        info.name = "tn-cpu".into();
        info.description = format!("OpenBLAS for {core}, {}", info.description);
        Self { info, simd }
    }
}

impl Backend for Cpu {
    fn info(&self) -> &Info {
        &self.info
    }

    fn alloc(&self, bytes: usize) -> Result<Buffer> {
        self.simd.alloc(bytes)
    }

    fn write(&self, upload: Upload<'_>) -> Result<()> {
        self.simd.write(upload)
    }

    fn read(&self, download: Download<'_>) -> Result<()> {
        self.simd.read(download)
    }

    fn map(&self, map: Map<'_>) -> Result<()> {
        self.simd.map(map)
    }

    fn reduce(&self, reduce: Reduce<'_>) -> Result<()> {
        self.simd.reduce(reduce)
    }

    fn gemm(&self, gemm: Gemm<'_>) -> Result<()> {
        self.simd.gemm(gemm)
    }

    fn prepare(&self, program: &Program, variants: &[usize]) -> Result<Box<dyn Prepared>> {
        self.simd.prepare(program, variants)
    }

    fn run_tasks(&self, tasks: usize, work: &(dyn Fn(usize) + Sync)) -> Result<()> {
        self.simd.run_tasks(tasks, work)
    }

    fn gather(&self, gather: Gather<'_>) -> Result<()> {
        self.simd.gather(gather)
    }

    fn scatter(&self, scatter: Scatter<'_>) -> Result<()> {
        self.simd.scatter(scatter)
    }

    fn random(&self, random: Random<'_>) -> Result<()> {
        self.simd.random(random)
    }

    fn factorise(&self, factorise: Factorise<'_>) -> Result<()> {
        lapack::factorise(factorise, self.info.threads)
    }
}
