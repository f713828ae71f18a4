//! The factorisations of tn's embedded host backend. Users reach them through `tn::linalg`.
//!
//! faer supplies products, triangular solves, LU, Cholesky and the reduction to tridiagonal form. QR, the
//! reduction to bidiagonal form and the solvers for both forms are written here, because faer's go wrong
//! on matrices of low rank.
//!
//! This is a crate of its own so that faer's generic code compiles beside the kernels of `tn-simd`, and
//! is not compiled again when they change.

mod bidiagonalise;
mod condensed;
mod eigh;
mod float;
mod householder;
mod lanes;
mod memory;
mod panels;
mod planar;
mod routines;
mod svd;
mod triangular;

use std::sync::{Arc, Mutex, PoisonError};

use faer::Par;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tn_backend::linalg::Factorise;
use tn_backend::{Complex32, Complex64, DType, Error, Result};

/// The multiply-adds from which waking faer's threads pays.
const THREADED_WORK: f64 = 256.0 * 256.0 * 256.0;

/// Runs factorisations in host memory.
///
/// faer runs on rayon. Each factoriser has a pool of its own, which it makes anew after `fork`.
#[derive(Debug)]
pub struct Factoriser {
    threads: usize,
    /// With the process that started it.
    pool: Mutex<Option<(u32, Arc<ThreadPool>)>>,
}

impl Factoriser {
    /// A factoriser that uses at most `threads` threads, and at least one. They start when first needed.
    pub fn new(threads: usize) -> Self {
        Self { threads: threads.max(1), pool: Mutex::default() }
    }

    /// Does the work of [`Backend::factorise`](tn_backend::Backend::factorise).
    pub fn run(&self, factorise: Factorise<'_>) -> Result<()> {
        let run = match factorise.dtype() {
            DType::F32 => routines::run::<f32>,
            DType::F64 => routines::run::<f64>,
            DType::C64 => routines::run::<Complex32>,
            DType::C128 => routines::run::<Complex64>,
            dtype => return Err(Error::Undefined { operation: "a factorisation", dtype }),
        };
        if self.threads == 1 || factorise.multiply_adds() < THREADED_WORK {
            return run(factorise, Par::Seq);
        }
        self.pool()?.install(|| run(factorise, Par::rayon(self.threads)))
    }

    fn pool(&self) -> Result<Arc<ThreadPool>> {
        let (mut slot, process) =
            (self.pool.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
        // A parent's threads are not there to be told to end.
        std::mem::forget(slot.take_if(|(owner, _)| *owner != process));
        if let Some((_, pool)) = &*slot {
            return Ok(Arc::clone(pool));
        }
        let pool =
            ThreadPoolBuilder::new().num_threads(self.threads).thread_name(|at| format!("tn-faer-{at}"));
        let pool = Arc::new(pool.build().map_err(|error| Error::backend("tn-linalg", error))?);
        *slot = Some((process, Arc::clone(&pool)));
        Ok(pool)
    }
}
