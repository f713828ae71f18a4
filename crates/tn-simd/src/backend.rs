//! The backend: what it declares, and which kernel takes each call.

use tn_backend::contraction::{Prepared, Program};
use tn_backend::linalg::Factorise;
use tn_backend::{
    Backend, Buffer, Download, Gather, Gemm, Info, Map, Random, Rates, Reduce, Result, Scatter, Semiring,
    Upload,
};

use crate::engine::Engine;
use crate::isa::Isa;
use crate::{Library, elementwise, indexed, integer_gemm};

// The rates were fitted to the profiles of whole networks: on two Zen 4 cores with AVX-512, and on two Zen 3
// cores with AVX2 and with the portable kernels. NEON has not been measured.

/// The real `f64` operations that one thread does in a second of a large product.
fn flops_per_thread(isa: Isa) -> f64 {
    match isa.name() {
        "portable" => 1.5e10,
        "avx2" => 4.4e10,
        _ => 5e10,
    }
}

/// The bytes that one thread reads and writes in a second. This is above the rate of memory, since fused
/// steps keep most intermediates in cache.
const BYTES_PER_THREAD: f64 = 2.5e10;
/// The time of the smallest step.
const SECONDS_PER_STEP: f64 = 1e-7;
/// This many threads are assumed to fill the memory bus, so that more of them move no more bytes.
const THREADS_TO_FILL_BUS: usize = 8;

fn rates(isa: Isa, threads: usize) -> Rates {
    let flops_per_second = flops_per_thread(isa) * threads as f64;
    let bytes_per_second = BYTES_PER_THREAD * threads.min(THREADS_TO_FILL_BUS) as f64;
    Rates::new(flops_per_second, bytes_per_second, SECONDS_PER_STEP)
}

/// The embedded host backend.
#[derive(Debug)]
pub struct Simd {
    info: Info,
    engine: Engine,
    #[cfg(feature = "linalg")]
    factoriser: tn_linalg::Factoriser,
}

impl Simd {
    /// A backend that computes on `threads` threads, the caller's among them, and on at least one.
    pub fn new(threads: usize) -> Self {
        let mut info = Info::new("tn-simd");
        info.threads = threads.max(1);
        info.semirings = Semiring::ALL.to_vec();
        let engine = Engine::new(info.threads);
        info.rates = rates(engine.isa, info.threads);
        (info.description, info.hints) = (engine.isa.name().into(), engine.hints());
        Self {
            info,
            engine,
            #[cfg(feature = "linalg")]
            factoriser: tn_linalg::Factoriser::new(threads),
        }
    }

    /// Hands large, plain matrix products to `library`, in one part for each of this backend's threads.
    pub fn with_library(mut self, library: Library) -> Self {
        self.engine.library = Some(library);
        self
    }
}

impl Backend for Simd {
    fn info(&self) -> &Info {
        &self.info
    }

    fn alloc(&self, bytes: usize) -> Result<Buffer> {
        Buffer::host(bytes)
    }

    fn write(&self, upload: Upload<'_>) -> Result<()> {
        upload.run_on_host()
    }

    fn read(&self, download: Download<'_>) -> Result<()> {
        download.run_on_host()
    }

    fn map(&self, map: Map<'_>) -> Result<()> {
        elementwise::map(map, &self.engine.pool, self.engine.isa)
    }

    fn reduce(&self, reduce: Reduce<'_>) -> Result<()> {
        elementwise::reduce(reduce, &self.engine.pool, self.engine.isa)
    }

    fn gemm(&self, mut gemm: Gemm<'_>) -> Result<()> {
        if gemm.dtype().is_integer() {
            integer_gemm::gemm(&mut gemm, &self.engine.pool, self.engine.isa)
        } else {
            self.engine.gemm(&mut gemm)
        }
    }

    fn prepare(&self, program: &Program, variants: &[usize]) -> Result<Box<dyn Prepared>> {
        self.engine.prepare(program, variants)
    }

    fn run_tasks(&self, tasks: usize, work: &(dyn Fn(usize) + Sync)) -> Result<()> {
        self.engine.pool.run(tasks, &|task, _| work(task));
        Ok(())
    }

    fn gather(&self, gather: Gather<'_>) -> Result<()> {
        indexed::gather(gather, &self.engine.pool)
    }

    fn scatter(&self, scatter: Scatter<'_>) -> Result<()> {
        indexed::scatter(scatter)
    }

    fn random(&self, random: Random<'_>) -> Result<()> {
        elementwise::random(random, &self.engine.pool, self.engine.isa)
    }

    #[cfg(feature = "linalg")]
    fn factorise(&self, factorise: Factorise<'_>) -> Result<()> {
        self.factoriser.run(factorise)
    }

    #[cfg(not(feature = "linalg"))]
    fn factorise(&self, _: Factorise<'_>) -> Result<()> {
        Err(tn_backend::Error::Declined { method: "factorisations without the feature `linalg`" })
    }
}
