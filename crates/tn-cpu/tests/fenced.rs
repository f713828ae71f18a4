//! LAPACK stays inside the memory that tn gives it.
//!
//! Every buffer here ends at a page that cannot be read, so a read past one kills the test.
#![cfg(unix)]

use std::ptr::{NonNull, null_mut};

use tn_backend::linalg::{self, Factorise, SvdDriver, SvdOptions, Transpose, Triangle};
use tn_backend::{Backend, Buffer, DType, Download, Gemm, Info, Layout, Map, Reduce, Result, Scalar, Upload};
use tn_cpu::Cpu;

/// A multiple of every page size, and longer than any column here.
const FENCE_BYTES: usize = 64 << 10;

/// An address and a length, which are unmapped on drop.
struct Mapping(usize, usize);

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `alloc` mapped this range, and the buffer that used it is gone.
        unsafe { libc::munmap(self.0 as *mut _, self.1) };
    }
}

struct Fenced(Cpu);

impl Backend for Fenced {
    fn info(&self) -> &Info {
        self.0.info()
    }

    fn alloc(&self, bytes: usize) -> Result<Buffer> {
        let open = bytes.next_multiple_of(FENCE_BYTES);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the mapping is new and zeroed. The buffer is the end of its open part, and owns it.
        unsafe {
            let start = libc::mmap(null_mut(), open + FENCE_BYTES, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(start, libc::MAP_FAILED);
            assert_eq!(libc::mprotect(start, open, libc::PROT_READ | libc::PROT_WRITE), 0);
            let first = NonNull::new_unchecked(start.add(open - bytes).cast());
            Ok(Buffer::from_raw_parts(first, bytes, Mapping(start as usize, open + FENCE_BYTES)))
        }
    }

    fn write(&self, upload: Upload<'_>) -> Result<()> {
        upload.run_on_host()
    }

    fn read(&self, download: Download<'_>) -> Result<()> {
        download.run_on_host()
    }

    fn map(&self, map: Map<'_>) -> Result<()> {
        self.0.map(map)
    }

    fn reduce(&self, reduce: Reduce<'_>) -> Result<()> {
        self.0.reduce(reduce)
    }

    fn gemm(&self, gemm: Gemm<'_>) -> Result<()> {
        self.0.gemm(gemm)
    }

    fn factorise(&self, factorise: Factorise<'_>) -> Result<()> {
        self.0.factorise(factorise)
    }
}

#[test]
fn no_routine_reads_past_its_buffers() -> Result<()> {
    let backend = &Fenced(Cpu::new(1));
    for (dtype, order) in
        DType::FLOATING.iter().flat_map(|&dtype| [6, 35, 64, 150].map(|order| (dtype, order)))
    {
        let layout = Layout::column_major(&[order, order])?;
        // Its values are between 1 and 3, since the diagonal is 2 and the rest of a row sums to less than 1.
        let matrix = || -> Result<Buffer> {
            let mut buffer = backend.alloc(dtype.bytes(layout.len())?)?;
            let element = |i, j| if i == j { 2.0 } else { ((i * j) as f64).cos() / order as f64 };
            let mut elements = (0..layout.len()).map(|at| Scalar::Real(element(at / order, at % order)));
            buffer.view_mut(dtype, &layout)?.update(|_| elements.next().unwrap())?;
            Ok(buffer)
        };
        let mut spectra = Vec::new();
        for driver in [SvdDriver::Gesdd, SvdDriver::Gesvd] {
            let options = SvdOptions::default().driver(driver);
            spectra.push(linalg::svd(backend, matrix()?.view(dtype, &layout)?, options)?.s);
            spectra.push(linalg::svd_in_place(backend, matrix()?.view_mut(dtype, &layout)?, options)?.s);
        }
        for triangle in [Triangle::Lower, Triangle::Upper] {
            let (mut a, mut b) = (matrix()?, matrix()?);
            spectra.push(linalg::eigh(backend, a.view(dtype, &layout)?, triangle, true)?.0);
            linalg::cholesky_in_place(backend, a.view_mut(dtype, &layout)?, triangle)?;
            let b = b.view_mut(dtype, &layout)?;
            linalg::cholesky_solve_in_place(backend, a.view(dtype, &layout)?, triangle, b)?;
        }
        let (mut a, mut b) = (matrix()?, matrix()?);
        linalg::qr(backend, a.view(dtype, &layout)?)?;
        let pivots = linalg::lu_in_place(backend, a.view_mut(dtype, &layout)?)?;
        let b = b.view_mut(dtype, &layout)?;
        linalg::lu_solve_in_place(backend, a.view(dtype, &layout)?, &pivots, Transpose::No, b)?;
        for values in spectra {
            assert!(values.view().scalars()?.all(|value| (1.0..3.0).contains(&value.to_complex().re)));
        }
    }
    Ok(())
}
