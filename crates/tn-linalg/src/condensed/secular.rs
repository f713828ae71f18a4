//! The eigenvalues and vectors of `diag(p) + z zᵀ`, from the secular equation `1 + Σ z² / (p - x) = 0`.
//!
//! One root lies after each pole `p`. A root can be closer to a pole than the rounding error of either, so
//! it is kept as an offset from the nearer one, and only differences of poles are ever formed.

use faer::Mat;
use faer::traits::pulp::{Arch, Simd, WithSimd};
use tn_backend::{Error, Result};

use crate::memory::zeros;

/// A root is found once the equation holds to this share of the sum of its terms' sizes.
const SOLVED: f64 = 2.0 * f64::EPSILON;
/// Interpolation takes about four steps. After this many, every other step is a bisection.
const TRUSTED_STEPS: usize = 12;
/// Bisection alone needs fewer than half of these, so only input that is not finite uses them up.
const MOST_STEPS: usize = 400;
/// While nothing bounds a root away from its pole, a bisection divides the offset by this.
const LEAP: f64 = 256.0;
/// The poles are padded to a multiple of the lanes of the widest vector, with infinite poles of no weight.
const LANES: usize = 8;

/// The pole at `origin`, plus `offset`.
pub(super) struct Root {
    pub origin: usize,
    pub offset: f64,
}

/// The ascending roots, and their vectors as columns, which are orthogonal but not of length 1.
///
/// The `values` ascend strictly and each stands for a pole; `gap` gives the difference of the poles of two
/// values. No element of `z` is zero.
pub(super) fn solve(
    values: &[f64],
    z: &[f64],
    gap: impl Fn(f64, f64) -> f64,
    operation: &'static str,
) -> Result<(Vec<Root>, Mat<f64>)> {
    let count = values.len();
    let mut weights: Vec<_> = z.iter().map(|z| z * z).collect();
    weights.resize(count.next_multiple_of(LANES), 0.0);
    let mut poles = vec![f64::INFINITY; weights.len()];
    let mut roots = Vec::with_capacity(count);
    let mut vectors = zeros(count, count)?;
    // Löwner's formula gives the `z` for which the rounded roots are exact. Vectors that are made from it
    // are orthogonal, however close the roots are. These products become its squares.
    let mut products = vec![1.0; count];
    for index in 0..count {
        let distances = vectors.col_as_slice_mut(index);
        let shift = |poles: &mut [f64], origin: usize| {
            poles.iter_mut().zip(values).for_each(|(pole, &value)| *pole = gap(value, values[origin]));
        };
        let root =
            find_root(index, count, &mut poles, &weights, shift).ok_or(Error::NotConverged { operation })?;
        distances.iter_mut().zip(&poles).for_each(|(distance, pole)| *distance = pole - root.offset);
        roots.push(root);
        if index + 1 == count {
            products.iter_mut().zip(distances).for_each(|(product, distance)| *product *= -*distance);
            break;
        }
        // Each distance is paired with the gap to the pole just beyond this root, so no ratio exceeds 1.
        for (rows, beyond) in [(0..index + 1, values[index + 1]), (index + 1..count, values[index])] {
            let terms = distances[rows.clone()].iter().zip(&values[rows.clone()]);
            for (product, (distance, &value)) in products[rows].iter_mut().zip(terms) {
                *product *= distance / gap(value, beyond);
            }
        }
    }
    let exact_z: Vec<_> = products.iter().zip(z).map(|(square, &z)| square.sqrt().copysign(z)).collect();
    for index in 0..count {
        let vector = vectors.col_as_slice_mut(index);
        vector.iter_mut().zip(&exact_z).for_each(|(element, z)| *element = z / *element);
    }
    Ok((roots, vectors))
}

/// Finds the root after pole `index` of `count`. `shift` writes the poles as seen from one of them, and they are left
/// in `poles` as seen from the root's origin.
fn find_root(
    index: usize,
    count: usize,
    poles: &mut [f64],
    weights: &[f64],
    shift: impl Fn(&mut [f64], usize),
) -> Option<Root> {
    shift(poles, index);
    if count == 1 {
        return Some(Root { origin: 0, offset: weights[0] });
    }
    if index + 1 == count {
        let total: f64 = weights.iter().sum();
        let equation = Equation { poles, weights, origin: index, neighbour: index - 1 };
        return equation.refine(equation.at(total), 2.0 * total);
    }
    let middle = poles[index + 1] / 2.0;
    let equation = Equation { poles, weights, origin: index, neighbour: index + 1 };
    let point = equation.at(middle);
    if point.value() >= 0.0 {
        return equation.refine(point, middle);
    }
    shift(poles, index + 1);
    let point = Point { offset: -middle, near: point.far, far: point.near };
    Equation { poles, weights, origin: index + 1, neighbour: index }.refine(point, -middle)
}

/// The secular equation near one root, with the pole at `origin` moved to 0.
struct Equation<'a> {
    poles: &'a [f64],
    weights: &'a [f64],
    origin: usize,
    /// The pole on the other side of the root, or for the last root the one before `origin`.
    neighbour: usize,
}

/// A sum of terms of one sign, and its derivative.
#[derive(Clone, Copy)]
struct Sum {
    value: f64,
    slope: f64,
}

/// The terms of the equation at one offset.
struct Point {
    offset: f64,
    /// Those of the origin and the poles behind it.
    near: Sum,
    /// Those of the neighbour and the poles behind it.
    far: Sum,
}

impl Point {
    fn value(&self) -> f64 {
        1.0 + self.near.value + self.far.value
    }
}

impl Equation<'_> {
    fn at(&self, offset: f64) -> Point {
        let split = self.origin.max(self.neighbour);
        let [before, after] =
            Arch::new().dispatch(Sums { poles: self.poles, weights: self.weights, split, x: offset });
        let (near, far) = if self.origin < split { (before, after) } else { (after, before) };
        Point { offset, near, far }
    }

    /// Improves on `point` until it is the root, which lies between 0 and `outer`.
    fn refine(&self, mut point: Point, mut outer: f64) -> Option<Root> {
        let mut inner = 0.0;
        let mut pools_near_terms = false;
        for step in 0..MOST_STEPS {
            let value = point.value();
            let found = Some(Root { origin: self.origin, offset: point.offset });
            if value.abs() <= SOLVED * (1.0 + point.near.value.abs() + point.far.value.abs()) {
                return found;
            }
            // The function rises, so it has the sign of the offset once that is past the root.
            if (value > 0.0) == (point.offset > 0.0) {
                outer = point.offset;
            } else {
                inner = point.offset;
            }
            let mut next = self.interpolate(&point, pools_near_terms);
            let resolution = SOLVED * point.offset.abs();
            if (next - point.offset).abs() <= resolution || (outer - inner).abs() <= resolution {
                return found;
            }
            let is_inside = (next > inner && next < outer) || (next < inner && next > outer);
            if !is_inside || (step >= TRUSTED_STEPS && step % 2 == 0) {
                next = if inner == 0.0 { outer / LEAP } else { inner * (outer / inner).sqrt() };
            }
            point = self.at(next);
            // If one model creeps up on the root from one side, the other usually suits better.
            pools_near_terms ^= point.value() / value > 0.1;
        }
        None
    }

    /// The root of a model that has only the two nearest poles, and the value and slope of `point`.
    ///
    /// The origin has either its own weight, or one that accounts for the slope of all the near terms.
    fn interpolate(&self, point: &Point, pools_near_terms: bool) -> f64 {
        let Point { offset, near, far } = *point;
        let gap = self.poles[self.neighbour];
        let square = offset * offset;
        let near_weight = if pools_near_terms { near.slope * square } else { self.weights[self.origin] };
        let far_slope = far.slope + (near.slope - near_weight / square).max(0.0);
        let far_weight = far_slope * (gap - offset) * (gap - offset);
        let constant = point.value() + near_weight / offset - far_slope * (gap - offset);

        // `constant - near_weight / x + far_weight / (gap - x) = 0` is a quadratic equation. Of the two
        // formulas for the root that is wanted, the one without cancellation is taken.
        let linear = constant * gap + near_weight + far_weight;
        let skew = constant * gap - near_weight + far_weight;
        let radical = (skew * skew + 4.0 * near_weight * far_weight).sqrt();
        let is_between = (gap > 0.0) == (offset > 0.0);
        let radical = if is_between { radical } else { -radical };
        if (linear > 0.0) == is_between {
            2.0 * near_weight * gap / (linear + radical)
        } else {
            (linear - radical) / (2.0 * constant)
        }
    }
}

/// `Σ weight / (pole - x)`, over the poles before `split` and over the others.
struct Sums<'a> {
    poles: &'a [f64],
    weights: &'a [f64],
    split: usize,
    x: f64,
}

impl WithSimd for Sums<'_> {
    type Output = [Sum; 2];

    /// One loop serves both sums. Its length is the same for all roots, so that its end is predicted.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> [Sum; 2] {
        let (poles, _) = S::as_simd_f64s(self.poles);
        let (weights, _) = S::as_simd_f64s(self.weights);
        let [zero, one, x] = [0.0, 1.0, self.x].map(
            #[inline(always)]
            |value| simd.splat_f64s(value),
        );
        let first_after = simd.splat_f64s(self.poles[self.split]);
        let [mut before, mut before_slope, mut after, mut after_slope] = [zero; 4];
        for (&pole, &weight) in poles.iter().zip(weights) {
            let reciprocal = simd.div_f64s(one, simd.sub_f64s(pole, x));
            let term = simd.mul_f64s(weight, reciprocal);
            let is_before = simd.less_than_f64s(pole, first_after);
            let term_before = simd.select_f64s(is_before, term, zero);
            let term_after = simd.select_f64s(is_before, zero, term);
            before = simd.add_f64s(before, term_before);
            after = simd.add_f64s(after, term_after);
            before_slope = simd.mul_add_e_f64s(term_before, reciprocal, before_slope);
            after_slope = simd.mul_add_e_f64s(term_after, reciprocal, after_slope);
        }
        [
            Sum { value: simd.reduce_sum_f64s(before), slope: simd.reduce_sum_f64s(before_slope) },
            Sum { value: simd.reduce_sum_f64s(after), slope: simd.reduce_sum_f64s(after_slope) },
        ]
    }
}
