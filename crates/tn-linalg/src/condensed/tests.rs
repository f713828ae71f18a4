//! Both solvers of both forms, on matrices that are hard for them, against residuals and closed forms.

use std::f64::consts::PI;

use faer::{Mat, Par};
use fastrand::Rng;

use super::{LEAF_ORDER, ascending, bidiagonal, identity, largest_size, tridiagonal};

const ORDERS: [usize; 7] = [1, 2, 3, LEAF_ORDER, LEAF_ORDER + 1, 2 * LEAF_ORDER + 3, 4 * LEAF_ORDER + 7];

/// Gives the element on the diagonal and the one beside it, for a row and an order.
type Family = fn(&mut Rng, f64, f64) -> [f64; 2];

const FAMILIES: [(&str, Family); 10] = [
    ("random", |rng, _, _| [rng.f64() - 0.5, rng.f64() - 0.5]),
    ("zero", |_, _, _| [0.0, 0.0]),
    ("empty diagonal", |_, _, _| [0.0, 1.0]),
    ("zeros and ones", |rng, _, _| [rng.u8(..2).into(), rng.u8(..2).into()]),
    ("cluster", |rng, _, _| [1.0, rng.f64() * 1e-14]),
    ("close pairs", |_, row, order| [(row - (order / 2.0).floor()).abs(), 1.0]),
    ("glued copies", |_, row, _| [(row % 5.0 - 2.0).abs(), if row % 5.0 == 4.0 { 1e-9 } else { 1.0 }]),
    ("falling", |_, row, order| [10f64.powf(-320.0 * row / order); 2]),
    ("rising", |_, row, order| [10f64.powf(-320.0 * (1.0 - row / order)); 2]),
    ("scattered sizes", |rng, _, _| [(); 2].map(|()| 10f64.powf(-320.0 * rng.f64().powi(4)))),
];

/// Solves in one of the two ways, and returns the values with the left and the right basis.
type Solver = fn(Vec<f64>, Vec<f64>, bool) -> (Vec<f64>, [Mat<f64>; 2]);

const SVD: Solver = |mut diagonal, mut above, divides| {
    let [mut u, mut v] = [(); 2].map(|()| identity(diagonal.len(), true).unwrap());
    match divides {
        true => {
            bidiagonal::divide(&mut diagonal, &mut above, u.as_mut(), v.as_mut(), &|_| 0.0, Par::Seq).unwrap()
        }
        false => bidiagonal::iterate(&mut diagonal, &mut above, u.as_mut(), v.as_mut()).unwrap(),
    }
    assert!(diagonal.iter().all(|value| value.is_sign_positive()));
    (diagonal, [u, v])
};

const EIGH: Solver = |mut diagonal, mut beside, divides| {
    let mut q = identity(diagonal.len(), true).unwrap();
    match divides {
        true => tridiagonal::divide(&mut diagonal, &mut beside, q.as_mut(), Par::Seq).unwrap(),
        false => tridiagonal::iterate(&mut diagonal, &mut beside, q.as_mut()).unwrap(),
    }
    (diagonal, [q.clone(), q])
};

fn check_families(solve: Solver, is_symmetric: bool) {
    let mut rng = Rng::with_seed(1);
    for (name, family) in FAMILIES {
        for (order, divides) in ORDERS.into_iter().flat_map(|order| [(order, false), (order, true)]) {
            let rows = (0..order).map(|row| family(&mut rng, row as f64, order as f64).into());
            let (diagonal, mut beside): (Vec<f64>, Vec<f64>) = rows.unzip();
            beside.pop();
            let matrix = Mat::from_fn(order, order, |row, column| match row.abs_diff(column) {
                0 => diagonal[row],
                1 if is_symmetric || row < column => beside[row.min(column)],
                _ => 0.0,
            });
            let size = largest_size(diagonal.iter().chain(&beside)).max(f64::MIN_POSITIVE);
            let allowed = 8.0 * order as f64 * f64::EPSILON;
            let (values, [left, right]) = solve(diagonal, beside, divides);
            let scaled = Mat::from_fn(order, order, |row, column| left[(row, column)] * values[column]);
            let residual = (scaled * right.transpose() - matrix).norm_l2() / size;
            assert!(residual <= allowed, "{name}, {order}, {divides}: the residual is {residual:e}");
            for basis in [left, right] {
                let skew = (basis.transpose() * &basis - Mat::<f64>::identity(order, order)).norm_l2();
                assert!(skew <= allowed, "{name}, {order}, {divides}: the basis is off by {skew:e}");
            }
        }
    }
}

#[test]
fn hard_bidiagonal_matrices_are_solved() {
    check_families(SVD, false);
}

#[test]
fn hard_tridiagonal_matrices_are_solved() {
    check_families(EIGH, true);
}

#[test]
fn matrices_of_ones_have_cosines_as_values() {
    const ORDER: usize = 50;
    let singular: fn(f64) -> f64 = |k| 2.0 * (k * PI / (2 * ORDER + 1) as f64).cos();
    let eigen: fn(f64) -> f64 = |k| 1.0 + 2.0 * (k * PI / (ORDER + 1) as f64).cos();
    for (solve, exact) in [(SVD, singular), (EIGH, eigen)] {
        for divides in [false, true] {
            let (values, _) = solve(vec![1.0; ORDER], vec![1.0; ORDER - 1], divides);
            for (rank, at) in ascending(&values).into_iter().enumerate() {
                assert!((values[at] - exact((ORDER - rank) as f64)).abs() < 1e-14);
            }
        }
    }
}
