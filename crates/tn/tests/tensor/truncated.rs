//! Truncated SVDs, by every algorithm, of matrices that are built from their singular values.

use std::f64::consts::PI;

use tn::{
    Complex64, DType, Device, Partition, Reduction, Result, SvdAlgorithm, SvdInfo, SvdMethod, Tensor,
    decompose,
};

const TYPES: [DType; 4] = [DType::F32, DType::F64, DType::C64, DType::C128];

/// A name, and the singular value at each place.
type Spectrum = (&'static str, fn(usize) -> f64);

const SPECTRA: [Spectrum; 6] = [
    ("graded", |at| 0.4f64.powi(at as i32)),
    ("slow", |at| 1.0 / (1.0 + at as f64)),
    ("multiplets", |at| 0.1f64.powi(at as i32 / 4)),
    ("flat", |_| 1.0),
    ("projector", |at| f64::from(at < 9)),
    ("rank three", |at| 3f64.powi(-(at as i32)) * f64::from(at < 3)),
];

fn precision(dtype: DType) -> f64 {
    if dtype.real() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

/// Orthonormal columns in closed form: a cosine transform, whose rows have random signs or phases.
fn basis(rows: usize, columns: usize, is_complex: bool) -> Result<Tensor> {
    let mut random = fastrand::Rng::with_seed(rows as u64 + columns as u64);
    let mut elements = vec![];
    for row in 0..rows {
        let turns = if is_complex { 2.0 * random.f64() } else { f64::from(random.bool()) };
        for column in 0..columns {
            let angle = PI * ((2 * row + 1) * (2 * column + 1) % (8 * rows)) as f64 / (4 * rows) as f64;
            elements.push(Complex64::from_polar((2.0 / rows as f64).sqrt() * angle.cos(), PI * turns));
        }
    }
    let basis = Tensor::from_vec(elements, &[rows, columns])?;
    if is_complex { Ok(basis) } else { basis.real() }
}

/// A matrix, and its singular values.
fn matrix(
    [rows, columns]: [usize; 2],
    value: impl Fn(usize) -> f64,
    dtype: DType,
) -> Result<(Tensor, Vec<f64>)> {
    let side = rows.min(columns);
    let values: Vec<_> = (0..side).map(value).collect();
    let left = (&basis(rows, side, dtype.is_complex())? * &Tensor::from(values.clone()))?;
    let right = basis(columns, side, dtype.is_complex())?.transpose(&[1, 0])?;
    Ok((left.matmul(&right)?.cast(dtype)?, values))
}

fn norm(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum::<f64>().sqrt()
}

fn distance(a: &Tensor, b: &Tensor) -> Result<f64> {
    (a - b)?.norm()?.item()
}

/// How far the columns are from orthonormal.
fn skew(columns: &Tensor) -> Result<f64> {
    let identity = Tensor::eye(columns.shape()[1], DType::F64, &Device::default())?;
    distance(&columns.conj()?.transpose(&[1, 0])?.matmul(columns)?, &identity)
}

/// A split, measured in double precision.
struct Found {
    values: Vec<f64>,
    /// The distance of the factors' product from the matrix.
    error: f64,
    info: SvdInfo,
}

/// Splits a matrix, and asserts that both factors are orthonormal.
fn split(a: &Tensor, method: &SvdMethod) -> Result<Found> {
    let halves = decompose("ij->ix,xj", a, method)?;
    let s = halves.s.unwrap().cast(DType::F64)?;
    let (u, vh) = (halves.left.cast(DType::C128)?, halves.right.cast(DType::C128)?);
    let skew = skew(&u)?.max(skew(&vh.transpose(&[1, 0])?)?);
    assert!(skew <= allowed(a), "{method:?} of {:?} in {}: the skew is {skew:e}", a.shape(), a.dtype());
    let error = distance(&(&u * &s)?.matmul(&vh)?, a)?;
    Ok(Found { values: s.to_vec()?, error, info: halves.info.unwrap() })
}

/// The rounding error of a stable algorithm, for a matrix whose largest value is 1.
fn allowed(a: &Tensor) -> f64 {
    2.0 * a.shape()[0].max(a.shape()[1]) as f64 * precision(a.dtype())
}

/// Asserts that a split is the best of its extent, to within `allowed`.
fn assert_best(found: &Found, exact: &[f64], allowed: f64, case: &str) {
    let worst = found.values.iter().zip(exact).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    assert!(worst <= allowed, "{case}: a value is off by {worst:e}");
    let least_error = norm(&exact[found.values.len()..]);
    assert!((found.error - least_error).abs() <= allowed, "{case}: {:e} for {least_error:e}", found.error);
    let reported = found.info.discarded_weight.sqrt() * norm(exact);
    assert!((reported - least_error).abs() <= allowed, "{case}: reports {reported:e} for {least_error:e}");
    assert_eq!((found.info.full_extent, found.info.reduced_extent), (exact.len(), found.values.len()));
}

/// Calls `check` with a name, a matrix and its values, for each spectrum in each type.
fn for_each_matrix(shapes: &[[usize; 2]], check: impl Fn(&str, &Tensor, &[f64]) -> Result<()>) -> Result<()> {
    for (name, value) in SPECTRA {
        for (&shape, dtype) in shapes.iter().flat_map(|shape| TYPES.map(|dtype| (shape, dtype))) {
            let (a, exact) = matrix(shape, value, dtype)?;
            check(&format!("{name} {shape:?} {dtype}"), &a, &exact)?;
        }
    }
    Ok(())
}

#[test]
fn the_default_keeps_every_digit_wherever_the_cut_falls() -> Result<()> {
    for_each_matrix(&[[41, 41], [27, 38], [61, 14]], |case, a, exact| {
        // These extents cut through repeated values, and reach past a low rank.
        for extent in [1, 6, 13, 35] {
            let found = split(a, &SvdMethod::new().max_extent(extent))?;
            assert_eq!(found.values.len(), extent.min(exact.len()), "{case}");
            assert_best(&found, exact, allowed(a), case);
        }
        let cutoff = 0.7 * precision(a.dtype()).sqrt();
        let found = split(a, &SvdMethod::new().rel_cutoff(cutoff))?;
        assert_eq!(found.values.len(), exact.partition_point(|&value| value >= cutoff), "{case}");
        assert_best(&found, exact, allowed(a), case);
        Ok(())
    })
}

#[test]
fn a_cutoff_equal_to_a_returned_value_keeps_its_vectors() -> Result<()> {
    // The backend and its caller must agree on the count, though one has the values before they are rounded.
    let (a, exact) = matrix([30, 30], |at| 0.8f64.powi(at as i32), DType::F32)?;
    for (at, value) in split(&a, &SvdMethod::new())?.values.into_iter().enumerate() {
        let found = split(&a, &SvdMethod::new().abs_cutoff(value))?;
        assert_eq!(found.values.len(), at + 1);
        assert_best(&found, &exact, allowed(&a), "at a value");
    }
    Ok(())
}

#[test]
fn gram_loses_only_the_digits_that_it_documents() -> Result<()> {
    for_each_matrix(&[[40, 18], [15, 33]], |case, a, exact| {
        for extent in [2, 14] {
            let found = split(a, &SvdMethod::new().max_extent(extent).algorithm(SvdAlgorithm::Gram))?;
            assert_eq!(found.values.len(), extent, "{case}");
            for (value, exact) in found.values.iter().zip(exact) {
                assert!((value * value - exact * exact).abs() <= allowed(a), "{case}: {value} for {exact}");
            }
            let weight = norm(&exact[extent..]).powi(2);
            assert!((found.error.powi(2) - weight).abs() <= 4.0 * allowed(a), "{case}: {}", found.error);
            assert!(
                (found.info.discarded_weight - weight / norm(exact).powi(2)).abs() <= allowed(a),
                "{case}"
            );
        }
        Ok(())
    })
}

#[test]
fn gram_is_chosen_unasked_only_where_it_is_accurate() -> Result<()> {
    let coarse = SvdMethod::new().rel_cutoff(0.06);
    let weighed = SvdMethod::new().discarded_weight_cutoff(0.01);
    let cases: [(Spectrum, &SvdMethod, SvdAlgorithm); 6] = [
        (SPECTRA[0], &coarse, SvdAlgorithm::Direct),
        (SPECTRA[1], &coarse, SvdAlgorithm::Gram),
        (SPECTRA[1], &weighed, SvdAlgorithm::Gram),
        (SPECTRA[1], &SvdMethod::new().rel_cutoff(1e-7), SvdAlgorithm::Direct),
        (SPECTRA[4], &coarse, SvdAlgorithm::Direct),
        (("a gap", |at| if at < 3 { 1.0 } else { 1e-9 }), &weighed, SvdAlgorithm::Direct),
    ];
    for ((name, value), method, expected) in cases {
        for (shape, dtype, partition) in
            [([520, 20], DType::F64, Partition::U), ([20, 520], DType::C64, Partition::V)]
        {
            let (a, exact) = matrix(shape, value, dtype)?;
            let method = method.clone().partition(partition);
            let halves = decompose("ij->ix,xj", &a, &method)?;
            let info = halves.info.unwrap();
            let absorber = if partition == Partition::U {
                halves.left.clone()
            } else {
                halves.right.transpose(&[1, 0])?
            };
            let values = absorber.cast(DType::C128)?.reduce(Reduction::Magnitude, &[0])?.to_vec()?;
            let error = distance(&halves.left.cast(DType::C128)?.matmul(&halves.right)?, &a)?;
            assert_best(&Found { values, error, info }, &exact, allowed(&a), name);
            // Rounding tells the algorithms apart.
            let named = decompose("ij->ix,xj", &a, method.algorithm(expected))?;
            assert_eq!((&halves.left - &named.left)?.norm()?.cast(DType::F64)?.item::<f64>()?, 0.0, "{name}");
        }
    }
    Ok(())
}

#[test]
fn a_random_sample_reports_its_true_error_and_is_exact_at_low_rank() -> Result<()> {
    for_each_matrix(&[[44, 30], [28, 37]], |case, a, exact| {
        let found = split(a, &SvdMethod::new().max_extent(6).algorithm(SvdAlgorithm::Randomized))?;
        let reported = found.info.discarded_weight.sqrt() * norm(exact);
        assert!((reported - found.error).abs() <= allowed(a), "{case}: {reported} for {}", found.error);
        assert!(found.error <= 1.01 * norm(&exact[6..]) + allowed(a), "{case}: {}", found.error);
        if exact[16] == 0.0 {
            assert_best(&found, exact, allowed(a), case);
        }
        Ok(())
    })
}

#[test]
fn more_samples_and_more_iterations_each_help() -> Result<()> {
    let (a, _) = matrix([50, 40], SPECTRA[1].1, DType::F64)?;
    let method = SvdMethod::new().max_extent(5).algorithm(SvdAlgorithm::Randomized);
    let error = |extra, iterations| {
        split(&a, &method.clone().oversampling(extra).power_iterations(iterations)).map(|found| found.error)
    };
    assert!(error(10, 0)? < 0.9 * error(0, 0)?);
    assert!(error(0, 3)? < 0.9 * error(0, 0)?);
    Ok(())
}

#[test]
fn every_algorithm_absorbs_and_normalises_alike_at_any_scale() -> Result<()> {
    let algorithms = [SvdAlgorithm::Direct, SvdAlgorithm::Gram, SvdAlgorithm::Randomized];
    for (shape, scale) in
        [([30, 20], 7.0), ([20, 30], 0.1), ([20, 20], 3.0), ([20, 30], 1e-200), ([30, 20], 1e200)]
    {
        let (a, _) = matrix(shape, |at| scale * SPECTRA[5].1(at), DType::C128)?;
        let (expected, _) = matrix(shape, |at| SPECTRA[5].1(at) * f64::from(at < 2), DType::C128)?;
        for (algorithm, partition) in
            algorithms.into_iter().flat_map(|a| [(a, Partition::U), (a, Partition::V)])
        {
            let method = SvdMethod::new().max_extent(2).normalization(tn::Normalization::LInf);
            let halves = decompose("ij->ix,jx", &a, method.algorithm(algorithm).partition(partition))?;
            let product = halves.left.matmul(&halves.right.transpose(&[1, 0])?)?;
            assert!(distance(&product, &expected)? < 1e-13, "{algorithm:?} {partition:?} {scale}");
            assert!(skew(if partition == Partition::U { &halves.right } else { &halves.left })? < 1e-13);
        }
    }
    Ok(())
}

#[test]
fn every_algorithm_takes_zeros_and_names_what_is_not_finite() -> Result<()> {
    for algorithm in [SvdAlgorithm::Direct, SvdAlgorithm::Gram, SvdAlgorithm::Randomized] {
        let method = SvdMethod::new().max_extent(2).algorithm(algorithm);
        for (shape, values) in [([20, 16], &[0.0, 0.0][..]), ([0, 16], &[])] {
            let zeros = Tensor::zeros(&shape, DType::F64, &Device::default())?;
            assert_eq!(split(&zeros, &method)?.values, values);
        }
        let mut a = Tensor::ones(&[20, 16], DType::F64, &Device::default())?;
        a.as_mut_slice()?[3 * 16 + 5] = f64::NAN;
        let error = decompose("ij->ix,xj", &a, &method).unwrap_err();
        assert!(matches!(error, tn::Error::Backend(tn::backend::Error::NotFinite { row: 3, column: 5, .. })));
    }
    Ok(())
}
