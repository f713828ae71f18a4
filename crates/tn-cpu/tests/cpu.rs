//! The backend conforms, and its work really reaches the libraries.

use tn_backend::{Backend, Complex64, Gemm, Layout, Result, View, ViewMut};
use tn_cpu::Cpu;

#[test]
fn it_passes_the_conformance_kit_and_declines_no_factorisation() {
    let report = tn_backend::conformance::check(&Cpu::new(2));
    assert!(report.passed() && report.section("factorise").unwrap().declined.is_empty(), "{report}");
}

/// The conformance kit's infinities are in products too small for BLAS.
#[test]
fn a_real_factor_adds_no_nan_to_a_large_product() -> Result<()> {
    const N: usize = 128;
    let (square, infinity) = (Layout::new(&[N, N])?, Complex64::new(f64::INFINITY, 0.0));
    let corner = |value: Complex64| [vec![value], vec![Complex64::ZERO; N * N - 1]].concat();
    // An overflow in the product, and an infinity in the destination.
    for (factor, old) in [(1e200, Complex64::ZERO), (1.0, infinity)] {
        for [alpha, beta] in [[1.0, 0.0], [1.0, 1.0], [2.0, 0.5]] {
            let (a, mut c) = (corner(factor.into()), corner(old));
            let a = View::from_slice(&a, &square)?;
            let gemm = Gemm::new(ViewMut::from_slice(&mut c, &square)?, a.clone(), a)?;
            Cpu::new(2).gemm(gemm.scaled(alpha, beta)?)?;
            let expected = if factor == 1.0 && beta == 0.0 { alpha.into() } else { infinity };
            assert!(c == corner(expected), "alpha {alpha} and beta {beta} give {}", c[0]);
        }
    }
    Ok(())
}

/// This binary defines the libraries' own symbols, notes each call, and passes it on.
#[cfg(target_os = "linux")]
mod spied {
    use std::cell::RefCell;
    use std::ffi::c_char;

    use tn_backend::linalg::{self, SvdDriver, SvdOptions, Transpose, Triangle};
    use tn_backend::{Backend, Gemm, Layout, Result, View, ViewMut};

    thread_local!(static CALLS: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) });

    type Out = *mut f64;

    macro_rules! spy {
        ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                CALLS.with_borrow_mut(|calls| calls.push(stringify!($name)));
                // SAFETY: the next definition of the symbol is the library's, which has this signature.
                unsafe {
                    let next = libc::dlsym(libc::RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast());
                    std::mem::transmute::<*mut libc::c_void, unsafe extern "C" fn($($type),*) -> $result>(next)($($argument),*)
                }
            }
        )*};
    }

    spy! {
        cblas_dgemm(order: i32, ta: i32, tb: i32, m: i32, n: i32, k: i32, alpha: f64, a: Out, lda: i32,
            b: Out, ldb: i32, beta: f64, c: Out, ldc: i32) -> ();
        LAPACKE_dpotrf_work(order: i32, uplo: c_char, n: i32, a: Out, lda: i32) -> i32;
        LAPACKE_dpotrs_work(order: i32, uplo: c_char, n: i32, k: i32, a: Out, lda: i32, b: Out, ldb: i32) -> i32;
        LAPACKE_dgetrf_work(order: i32, m: i32, n: i32, a: Out, lda: i32, pivots: *mut i32) -> i32;
        LAPACKE_dgetrs_work(order: i32, trans: c_char, n: i32, k: i32, a: Out, lda: i32, pivots: *mut i32,
            b: Out, ldb: i32) -> i32;
        LAPACKE_dgesvd_work(order: i32, ju: c_char, jv: c_char, m: i32, n: i32, a: Out, lda: i32, s: Out,
            u: Out, ldu: i32, vh: Out, ldvh: i32, work: Out, len: i32) -> i32;
    }

    #[test]
    fn products_and_factorisations_reach_the_libraries() -> Result<()> {
        const N: usize = 128;
        let (cpu, square, column) = (super::Cpu::new(1), Layout::new(&[N, N])?, Layout::new(&[N])?);
        let four: Vec<f64> = (0..N * N).map(|at| if at % (N + 1) == 0 { 4.0 } else { 0.0 }).collect();
        let (a, mut product, mut x) = (View::from_slice(&four, &square)?, vec![0.0; N * N], [32.0; N]);

        cpu.gemm(Gemm::new(ViewMut::from_slice(&mut product, &square)?, a.clone(), a.clone())?)?;
        let factor = linalg::cholesky(&cpu, a.clone(), Triangle::Lower)?;
        linalg::cholesky_solve_in_place(
            &cpu,
            factor.view(),
            Triangle::Lower,
            ViewMut::from_slice(&mut x, &column)?,
        )?;
        let (factors, pivots) = linalg::lu(&cpu, a.clone())?;
        linalg::lu_solve_in_place(
            &cpu,
            factors.view(),
            &pivots,
            Transpose::No,
            ViewMut::from_slice(&mut x, &column)?,
        )?;
        let svd = linalg::svd(&cpu, a, SvdOptions::default().driver(SvdDriver::Gesvd))?;

        assert_eq!((product[0], x, svd.s.view().as_slice::<f64>()?), (16.0, [2.0; N], &[4.0; N][..]));
        let mut calls = CALLS.take();
        calls.dedup();
        let routines =
            ["dpotrf", "dpotrs", "dgetrf", "dgetrs", "dgesvd"].map(|name| format!("LAPACKE_{name}_work"));
        assert_eq!(calls[0], "cblas_dgemm");
        assert_eq!(calls[1..], routines);
        Ok(())
    }
}
