//! Factorisations through `tn::linalg`, each beside the bare call to the library under it.

use std::hint::black_box;

use anyhow::{Result, anyhow};
use faer::{MatRef, Side};
use tn::linalg::{self, SvdOptions, Triangle};
use tn::{DType, Distribution, Tensor};

use super::Group;
use crate::report::{Outcome, Row};
use crate::session::Session;

const ORDERS: [usize; 4] = [8, 32, 256, 1024];

type Factorisation = fn(&Tensor) -> tn::Result<()>;

const CASES: [(&str, Factorisation); 5] = [
    ("cholesky", |a| linalg::cholesky(a, Triangle::Lower).map(keep)),
    ("lu", |a| linalg::lu(a).map(keep)),
    ("qr", |a| linalg::qr(a).map(keep)),
    ("svd", |a| linalg::svd(a, SvdOptions::default()).map(keep)),
    ("eigh", |a| linalg::eigh(a, Triangle::Lower).map(keep)),
];

fn keep<T>(result: T) {
    black_box(result);
}

/// Like tn's calls, each leaves the column-major matrix intact and returns fresh results.
fn by_faer(routine: &str, values: &[f64], order: usize) -> Result<()> {
    let a = MatRef::from_column_major_slice(values, order, order);
    match routine {
        "cholesky" => keep(a.llt(Side::Lower)?),
        "lu" => keep(a.partial_piv_lu()),
        "qr" => keep(a.qr().compute_thin_Q()),
        "svd" => keep(a.thin_svd().map_err(|error| anyhow!("{error:?}"))?),
        _ => keep(a.self_adjoint_eigen(Side::Lower).map_err(|error| anyhow!("{error:?}"))?),
    }
    Ok(())
}

#[cfg(feature = "cpu")]
fn by_lapack(routine: &str, values: &[f64], order: usize) -> Result<()> {
    use lapacke_sys::*;
    // SAFETY: this is LAPACKE's own declaration.
    unsafe extern "C" {
        fn LAPACKE_set_nancheck(flag: i32);
    }
    const COLUMNS: i32 = 102;
    let (mut copy, mut vector, n) = (values.to_vec(), vec![0.0; order], order as i32);
    let (a, w, square) =
        (copy.as_mut_ptr(), vector.as_mut_ptr(), || Vec::<f64>::with_capacity(order * order));
    // SAFETY: each matrix has `n` by `n` elements, and each vector `n`.
    let status = unsafe {
        LAPACKE_set_nancheck(0);
        match routine {
            "cholesky" => LAPACKE_dpotrf(COLUMNS, b'L' as _, n, a, n),
            "lu" => LAPACKE_dgetrf(COLUMNS, n, n, a, n, vec![0; order].as_mut_ptr()),
            "qr" => LAPACKE_dgeqrf(COLUMNS, n, n, a, n, w) | LAPACKE_dorgqr(COLUMNS, n, n, n, a, n, w),
            "svd" => LAPACKE_dgesdd(
                COLUMNS,
                b'S' as _,
                n,
                n,
                a,
                n,
                w,
                square().as_mut_ptr(),
                n,
                square().as_mut_ptr(),
                n,
            ),
            _ => LAPACKE_dsyevd(COLUMNS, b'V' as _, b'L' as _, n, a, n, w),
        }
    };
    anyhow::ensure!(status == 0, "LAPACK returned {status}");
    Ok(())
}

pub(super) fn run(session: &mut Session) -> Result<Vec<Row>> {
    type Bare = fn(&str, &[f64], usize) -> Result<()>;
    let (library, bare): (_, Bare) = match session.device.name() {
        #[cfg(feature = "cpu")]
        "cpu" => ("lapack", by_lapack),
        _ => ("faer", by_faer),
    };
    let mut rows = Vec::new();
    for order in ORDERS {
        let flat = Distribution::Flat { min: -1.0, max: 1.0 };
        let root = Tensor::random(&[order, order], flat, 0, DType::F64, &session.device)?;
        let by_rows = root.matmul(&root.transpose(&[1, 0])?)?;
        let a = by_rows.transpose(&[1, 0])?;
        for (routine, factorise) in CASES {
            let name = format!("{routine}_{order}");
            if session.wants(&name) {
                let mut row = session.time(Group::Factorisations, &name, || factorise(&a))?;
                let call = || bare(routine, by_rows.as_slice()?, order);
                let alone = session.time(Group::Factorisations, &format!("{name}_{library}"), call)?;
                row.peers.push((library, Outcome::Seconds(alone.seconds)));
                rows.push(row);
            }
        }
    }
    Ok(rows)
}
