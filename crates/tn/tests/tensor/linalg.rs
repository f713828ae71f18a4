//! Factorisations on every host device, against closed forms and residuals.

use tn::backend::Error::{Declined, NotFinite, NotPositiveDefinite, Singular, Undefined};
use tn::linalg::{self, Overwrite, SvdDriver, SvdOptions, Transpose, Triangle, Vectors};
use tn::{Complex64, DType, Device, Distribution, Error, Result, Tensor};

use crate::{distance, seq};

const I: Complex64 = Complex64::I;

fn devices() -> Vec<Device> {
    ["simd"]
        .into_iter()
        .chain(cfg!(feature = "cpu").then_some("cpu"))
        .map(|name| name.parse().unwrap())
        .collect()
}

fn matrix<T: tn::Element, const N: usize>(rows: &[[T; N]]) -> Tensor {
    Tensor::from_slice(rows.as_flattened(), &[rows.len(), N]).unwrap()
}

/// The matrix on each device: by rows, by columns, and with gaps.
fn forms(a: &Tensor) -> Vec<Tensor> {
    let by_columns = a.shuffle(&[1, 0]).unwrap().transpose(&[1, 0]).unwrap();
    let doubled = a.reshape(&[a.shape(), &[1]].concat()).unwrap().tile(&[a.shape(), &[2]].concat()).unwrap();
    let gapped = doubled.packed().unwrap().slice(&[(..).into(), (..).into(), 1.into()]).unwrap();
    let forms = [a.clone(), by_columns, gapped];
    devices().iter().flat_map(|device| forms.iter().map(|form| form.to_device(device).unwrap())).collect()
}

fn adjoint(a: &Tensor) -> Tensor {
    a.conj().unwrap().transpose(&[1, 0]).unwrap()
}

fn random(shape: &[usize], dtype: DType, device: &Device) -> Tensor {
    Tensor::random(shape, Distribution::Flat { min: -1., max: 1. }, shape[0] as u64, dtype, device).unwrap()
}

fn cause<T: std::fmt::Debug>(outcome: Result<T>) -> tn::backend::Error {
    match outcome {
        Err(Error::Backend(error)) => error,
        other => panic!("{other:?}"),
    }
}

fn assert_orthonormal(columns: &Tensor, tolerance: f64) {
    let identity = Tensor::eye(columns.shape()[1], columns.dtype(), columns.device()).unwrap();
    assert!(distance(&adjoint(columns).matmul(columns).unwrap(), &identity) < tolerance);
}

/// Checks the whole SVD by both drivers, and the values alone.
fn assert_svd(a: &Tensor, expected: &[f64], tolerance: f64) -> Result<()> {
    let expected = Tensor::from(expected.to_vec());
    for driver in [SvdDriver::Gesdd, SvdDriver::Gesvd] {
        for (u, vh) in
            [Vectors::None, Vectors::Thin].map(|u| [(u, Vectors::None), (u, Vectors::Thin)]).concat()
        {
            let svd = linalg::svd(a, SvdOptions::new(u, vh).driver(driver))?;
            assert!(distance(&svd.s, &expected) < tolerance, "{:?}", svd.s);
            assert_eq!((svd.u.is_some(), svd.vh.is_some()), (u == Vectors::Thin, vh == Vectors::Thin));
            if let (Some(u), Some(vh)) = (&svd.u, &svd.vh) {
                assert_orthonormal(u, tolerance);
                assert_orthonormal(&adjoint(vh), tolerance);
                let residual = distance(&(u * &svd.s)?.matmul(vh)?, a);
                assert!(residual < tolerance, "{residual:e} for {a}");
            }
        }
    }
    Ok(())
}

#[test]
fn lu_does_not_depend_on_the_storage_order() -> Result<()> {
    for mut a in forms(&matrix(&[[0., 2., 1.], [3., 1., 0.], [1., 0., 4.]])) {
        let (factors, pivots) = linalg::lu(&a)?;
        let solve = |transpose, b: Vec<i32>| linalg::lu_solve(&factors, &pivots, transpose, &Tensor::from(b));
        assert!(distance(&solve(Transpose::No, vec![7, 5, 13])?, &seq(&[3])) < 1e-14);
        assert!(distance(&solve(Transpose::Yes, vec![9, 4, 13])?, &seq(&[3])) < 1e-14);
        assert_eq!((linalg::lu_in_place(a.view_mut()?)?, pivots), (vec![1, 1, 2], vec![1, 1, 2]));
        assert_eq!(distance(&a, &factors), 0.0);
    }
    Ok(())
}

#[test]
fn cholesky_takes_the_triangle_that_the_user_sees() -> Result<()> {
    let one = Complex64::ONE;
    let lower = matrix(&[[2. * one, 0. * one], [-I, 2. * one]]);
    let inverse = matrix(&[[0.3125 * one, -0.125 * I], [0.125 * I, 0.25 * one]]);
    for a in forms(&matrix(&[[4. * one, 2. * I], [-2. * I, 5. * one]])) {
        for (triangle, expected) in [(Triangle::Lower, lower.clone()), (Triangle::Upper, adjoint(&lower))] {
            let factor = linalg::cholesky(&a, triangle)?;
            assert!(distance(&factor, &expected) < 1e-15);
            let solve = |b: Tensor| linalg::cholesky_solve(&factor, triangle, &b);
            assert!(distance(&solve(Tensor::eye(2, DType::F64, a.device())?)?, &inverse) < 1e-15);
            assert!(distance(&solve(vec![2. * one, 3. * I].into())?, &vec![one, I].into()) < 1e-15);
        }
    }
    Ok(())
}

#[test]
fn empty_matrices_have_empty_factors() -> Result<()> {
    for device in devices() {
        let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::C128, &device).unwrap();
        let factor = linalg::cholesky(&zeros(&[0, 0]), Triangle::Lower)?;
        assert_eq!(linalg::cholesky_solve(&factor, Triangle::Lower, &zeros(&[0]))?.shape(), [0]);
        assert_eq!(linalg::qr(&zeros(&[3, 0]))?.0.shape(), [3, 0]);
        assert_eq!(linalg::svd(&zeros(&[0, 3]), SvdOptions::default())?.vh.unwrap().shape(), [0, 3]);
        assert_eq!(linalg::eigvalsh(&zeros(&[0, 0]), Triangle::Upper)?.shape(), [0]);
    }
    Ok(())
}

#[test]
fn failures_are_the_same_typed_errors_everywhere() -> Result<()> {
    let one = Complex64::ONE;
    for a in forms(&matrix(&[[one, 3. * I], [-3. * I, 2. * one]])) {
        assert_eq!(cause(linalg::cholesky(&a, Triangle::Lower)), NotPositiveDefinite { minor: 2 });
    }
    for a in forms(&matrix(&[[9., 3.], [3., f64::NAN]])) {
        assert_eq!(
            cause(linalg::cholesky(&a, Triangle::Lower)),
            NotFinite { operation: "cholesky", row: 1, column: 1 }
        );
    }
    for a in forms(&matrix(&[[5., 1.], [f64::NAN, 2.]])) {
        assert_eq!(cause(linalg::lu(&a)), NotFinite { operation: "lu", row: 1, column: 0 });
    }
    let mut infinite = seq(&[4, 4]);
    infinite.as_mut_slice()?[9] = f64::NEG_INFINITY;
    for a in forms(&infinite) {
        assert_eq!(
            cause(linalg::svd(&a, SvdOptions::default())),
            NotFinite { operation: "svd", row: 2, column: 1 }
        );
    }
    for a in forms(&matrix(&[[1., 2.], [2., 4.]])) {
        assert_eq!(cause(linalg::lu(&a)), Singular { pivot: 1 });
    }
    for factors in forms(&matrix(&[[1., 2.], [0., 0.]])) {
        assert_eq!(
            cause(linalg::lu_solve(&factors, &[0, 1], Transpose::No, &seq(&[2]))),
            Singular { pivot: 1 }
        );
    }
    assert_eq!(cause(linalg::qr(&matrix(&[[1]]))), Undefined { operation: "qr", dtype: DType::I32 });
    assert!(matches!(cause(linalg::qr(&seq(&[2, 2]).to_device(&Device::naive())?)), Declined { .. }));
    assert!(cause(linalg::eigh(&seq(&[2, 3]), Triangle::Lower)).to_string().contains("[2, 3]"));
    Ok(())
}

#[test]
fn svds_that_other_libraries_got_wrong() -> Result<()> {
    let tall = matrix(&[[3., 0.], [0., -2.], [4., 0.]]);
    let rank_one = matrix(&[[1.], [2.], [2.]]).matmul(&matrix(&[[1., -1., 1., -1.]]))?;
    let tiny = matrix(&[[3., 2e-22, 2e-22], [2e-22, 2., 2e-22], [2e-22, 2e-22, 1f32]]);
    let graded = [1., 1., 1., 1e-8, 1e-8, 1e-16, 0., 0.];
    let q = (&Tensor::eye(8, DType::F64, &Device::default())? - 0.25)?;
    let cases: [(Tensor, &[f64], f64); 7] = [
        (adjoint(&tall), &[5., 2.], 1e-14),
        (tall, &[5., 2.], 1e-14),
        (matrix(&[[0., -3.], [2., 0.]]), &[3., 2.], 1e-14),
        (matrix(&[[-7.]]), &[7.], 1e-14),
        (rank_one, &[6., 0., 0.], 1e-14),
        (tiny, &[3., 2., 1.], 30. * f64::from(f32::EPSILON)),
        ((&q * &Tensor::from(graded.to_vec()))?.matmul(&q)?, &graded, 1e-14),
    ];
    cases
        .iter()
        .try_for_each(|(a, s, tolerance)| forms(a).iter().try_for_each(|a| assert_svd(a, s, *tolerance)))
}

#[test]
fn an_svd_finds_both_values_of_two_blocks_of_ones() -> Result<()> {
    let elements = (0..128 * 128).map(|at| Complex64::from(f64::from(at / 128 / 64 == at % 128 / 64)));
    let a = Tensor::from_vec(elements.collect(), &[128, 128])?;
    let expected: Vec<_> = (0..128).map(|at| if at < 2 { 64.0 } else { 0.0 }).collect();
    for device in devices() {
        let s = linalg::svd(&a.to_device(&device)?, SvdOptions::default())?.s;
        assert!(distance(&s, &expected.clone().into()) < 1e-12, "{s}");
    }
    Ok(())
}

#[test]
fn an_svd_that_is_shared_among_threads_has_small_residuals() -> Result<()> {
    let device = Device::with_threads("simd", 3)?;
    let a = random(&[340, 200], DType::C128, &device);
    let svd = linalg::svd(&a, SvdOptions::default())?;
    let (u, vh) = (svd.u.unwrap(), svd.vh.unwrap());
    assert_orthonormal(&u, 1e-12);
    assert_orthonormal(&adjoint(&vh), 1e-12);
    assert!(distance(&(&u * &svd.s)?.matmul(&vh)?, &a) < 1e-12);
    Ok(())
}

#[test]
fn one_side_of_an_svd_may_overwrite_the_matrix() -> Result<()> {
    for a in [seq(&[5, 2]), seq(&[2, 5])].iter().flat_map(forms) {
        let (mut left, mut right) = (a.clone(), a.clone());
        let with_u = linalg::svd_in_place(left.view_mut()?, SvdOptions::default(), Overwrite::U)?;
        let with_vh = linalg::svd_in_place(right.view_mut()?, SvdOptions::default(), Overwrite::Vh)?;
        assert!(with_u.u.is_none() && with_vh.vh.is_none());
        assert!(distance(&(&left.narrow(1, 0..2)? * &with_u.s)?.matmul(&with_u.vh.unwrap())?, &a) < 1e-13);
        assert!(distance(&(&with_vh.u.unwrap() * &with_vh.s)?.matmul(&right.narrow(0, 0..2)?)?, &a) < 1e-13);
        let full = SvdOptions::new(Vectors::Full, Vectors::Full);
        assert!(linalg::svd_in_place(left.view_mut()?, full, Overwrite::U).is_err());
    }
    Ok(())
}

/// A QR that guesses the rank from the number of rows takes these columns for equal.
#[test]
fn nearly_parallel_columns_of_a_tall_matrix_stay_apart() -> Result<()> {
    const ROWS: usize = 1 << 14;
    let step = 1.0 / 256.0;
    let rows: Vec<[f32; 2]> =
        (0..ROWS).map(|row| [1.0, if row % 2 == 0 { 1.0 + step } else { 1.0 - step }]).collect();
    for device in devices() {
        let a = matrix(&rows).to_device(&device)?;
        assert!(distance(&linalg::qr(&a)?.1, &matrix(&[[128., 128.], [0., 0.5]])) < 0.02);
        let least: f32 = linalg::svd(&a, SvdOptions::default())?.s.get(&[1])?;
        assert!((least - 0.125f32.sqrt()).abs() < 0.01, "{least}");
    }
    Ok(())
}

#[test]
fn results_scale_with_the_matrix_across_the_floating_range() -> Result<()> {
    for (device, dtype) in
        devices().iter().flat_map(|device| DType::FLOATING.iter().map(move |&dtype| (device, dtype)))
    {
        let (reach, tolerance) = if dtype.real() == DType::F32 { (1e30, 1e-4) } else { (1e250, 1e-12) };
        let a = random(&[9, 9], dtype, device);
        let spectra = |a: &Tensor| -> Result<[Tensor; 4]> {
            let (s, r) = (linalg::svd(a, SvdOptions::default())?.s, linalg::qr(a)?.1);
            Ok([s, r, linalg::eigh(a, Triangle::Lower)?.0, linalg::eigvalsh(a, Triangle::Upper)?])
        };
        for scale in [reach, 1.0 / reach] {
            for (found, expected) in spectra(&(&a * scale)?)?.iter().zip(spectra(&a)?) {
                assert!(
                    distance(&(found * (1.0 / scale))?, &expected) < tolerance,
                    "{device} {dtype} {scale}"
                );
            }
        }
    }
    Ok(())
}

/// Past the sizes at which the libraries work by blocks, divide and conquer, and use threads.
#[test]
fn large_matrices_have_small_residuals() -> Result<()> {
    for (device, dtype) in devices().iter().flat_map(|device| [(device, DType::F64), (device, DType::C64)]) {
        let tolerance = if dtype == DType::C64 { 1e-4 } else { 1e-12 };
        let a = random(&[300, 135], dtype, device);
        let (q, r) = linalg::qr(&a)?;
        assert_orthonormal(&q, tolerance);
        assert!(distance(&q.matmul(&r)?, &a) < tolerance);
        let svd = linalg::svd(&a, SvdOptions::default())?;
        assert!(distance(&(&svd.u.unwrap() * &svd.s)?.matmul(&svd.vh.unwrap())?, &a) < tolerance);

        let gram = (&adjoint(&a).matmul(&a)? / 100)?;
        let (values, vectors) = linalg::eigh(&gram, Triangle::Upper)?;
        assert!(distance(&(&vectors * &values)?.matmul(&adjoint(&vectors))?, &gram) < tolerance);
        let (b, (factors, pivots)) = (random(&[135, 3], dtype, device), linalg::lu(&gram)?);
        let factor = linalg::cholesky(&gram, Triangle::Lower)?;
        for x in [
            linalg::lu_solve(&factors, &pivots, Transpose::No, &b)?,
            linalg::cholesky_solve(&factor, Triangle::Lower, &b)?,
        ] {
            assert!(distance(&gram.matmul(&x)?, &b) < tolerance);
        }
    }
    Ok(())
}

#[test]
#[cfg(feature = "conformance")]
fn the_default_device_conforms_and_declines_no_factorisation() {
    let report = tn::backend::conformance::check(Device::default().backend());
    assert!(report.passed() && report.section("factorise").unwrap().declined.is_empty(), "{report}");
}

#[test]
fn extreme_matrices_give_finite_factors_or_an_error() -> Result<()> {
    for a in forms(&matrix(&[[1e-30f32, 0.0, 1e30], [0.0, 1.0, 0.0], [1e30, 0.0, 1.0]])) {
        assert!(matches!(cause(linalg::cholesky(&a, Triangle::Lower)), NotPositiveDefinite { minor: 3 }));
    }
    for a in forms(&matrix(&[[1e308, 1e308], [-1e308, 1e308]])) {
        assert!(cause(linalg::lu(&a)).to_string().contains("overflow"));
    }
    for a in forms(&matrix(&[[1.5e308], [1.5e308]])) {
        assert!(cause(linalg::qr(&a)).to_string().contains("overflow"));
    }
    for a in forms(&matrix(&[[3e-39f32], [4e-39]])) {
        let (q, r) = linalg::qr(&a)?;
        assert!(distance(&q, &matrix(&[[0.6f32], [0.8]])) < 1e-5);
        assert!((r.to_vec::<f32>()?[0] / 5e-39 - 1.0).abs() < 1e-5);
    }
    Ok(())
}

#[test]
fn lu_takes_subnormal_columns_and_names_a_pivot_that_is_too_small() -> Result<()> {
    let tiny = f64::MIN_POSITIVE / 1024.0;
    let regular = matrix(&[[tiny, 3.0], [2.0 * tiny, 2.0]]);
    for a in forms(&regular) {
        let (factors, pivots) = linalg::lu(&a)?;
        assert_eq!(factors.to_vec::<f64>()?, [2.0 * tiny, 2.0, 0.5, 2.0]);
        assert_eq!(pivots, [1, 1]);
    }
    // Some builds of LAPACK do divide by such a pivot, so only `simd` is sure to refuse it.
    let singular = matrix(&[[1.0, 1.0, 0.0], [0.0, tiny, 1.0], [0.0, tiny, 2.0]]);
    assert_eq!(cause(linalg::lu(&singular)), Singular { pivot: 1 });

    let mut declined = regular.to_device(&Device::naive())?;
    assert!(matches!(cause(linalg::lu_in_place(declined.view_mut()?)), Declined { .. }));
    assert_eq!(declined.to_vec::<f64>()?, [tiny, 3.0, 2.0 * tiny, 2.0]);
    Ok(())
}

#[test]
fn cholesky_takes_the_diagonal_to_be_real() -> Result<()> {
    for a in forms(&matrix(&[[4.0 + 3.0 * I]])) {
        assert_eq!(linalg::cholesky(&a, Triangle::Lower)?.to_vec::<Complex64>()?, [2.0.into()]);
    }
    Ok(())
}
