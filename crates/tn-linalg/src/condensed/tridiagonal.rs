//! `T = Q diag(w) Qᵀ` for a symmetric tridiagonal `T`.

use std::f64::consts::SQRT_2;

use faer::reborrow::ReborrowMut;
use faer::{MatMut, Par};
use tn_backend::Result;

use super::iteration::Block;
use super::merge::{Halves, deflate};
use super::rotation::Rotation;
use super::{LEAF_ORDER, ascending, largest_size, rescale, secular};
use crate::float::power_of_two;

/// By QR iteration.
pub(crate) fn iterate(diagonal: &mut [f64], beside: &mut [f64], q: MatMut<'_, f64>) -> Result<()> {
    // Both sides get the same rotations, so one basis is enough.
    let (none, q) = q.split_at_row_mut(0);
    Block { diagonal, beside, left: q, right: none }.diagonalise(sweep, "eigh")
}

/// One sweep with Wilkinson's shift: the eigenvalue of the last two rows that is nearer to the last element.
fn sweep(Block { diagonal, beside, mut left, mut right }: Block<'_>) {
    let last = beside.len();
    let half_gap = (diagonal[last - 1] - diagonal[last]) / 2.0;
    let square = beside[last - 1] * beside[last - 1];
    let shift =
        diagonal[last] - square / (half_gap + (half_gap * half_gap + square).sqrt().copysign(half_gap));

    let mut pivot = diagonal[0] - shift;
    let mut bulge = beside[0];
    for at in 0..last {
        let (rotation, length) = Rotation::clearing(pivot, bulge);
        if at > 0 {
            beside[at - 1] = length;
        }
        let Rotation { cos, sin } = rotation;
        let change = sin * (diagonal[at + 1] - diagonal[at]) + 2.0 * cos * beside[at];
        diagonal[at] += sin * change;
        diagonal[at + 1] -= sin * change;
        pivot = cos * change - beside[at];
        if at + 1 < last {
            bulge = sin * beside[at + 1];
            beside[at + 1] *= cos;
        }
        rotation.apply_to_columns(&mut left, at, at + 1);
        rotation.apply_to_columns(&mut right, at, at + 1);
    }
    beside[last - 1] = pivot;
}

/// By divide and conquer.
pub(crate) fn divide(
    diagonal: &mut [f64],
    beside: &mut [f64],
    mut q: MatMut<'_, f64>,
    par: Par,
) -> Result<()> {
    if diagonal.len() <= LEAF_ORDER {
        return iterate(diagonal, beside, q);
    }
    // The matrix is two halves plus `strength z zᵀ`, where `z` has length 1 and only two elements.
    let split = diagonal.len() / 2;
    let link = beside[split - 1];
    let strength = 2.0 * link.abs();
    diagonal[split - 1] -= link.abs();
    diagonal[split] -= link.abs();
    divide(&mut diagonal[..split], &mut beside[..split - 1], q.rb_mut().get_mut(..split, ..split), par)?;
    divide(&mut diagonal[split..], &mut beside[split..], q.rb_mut().get_mut(split.., split..), par)?;

    let in_new_basis = |column| (q[(split - 1, column)] + link.signum() * q[(split, column)]) / SQRT_2;
    let z = (0..diagonal.len()).map(in_new_basis).collect();
    merge(diagonal, z, strength, Halves::new(q, split), par)
}

/// Solves `diag(values) + strength z zᵀ`.
fn merge(values: &mut [f64], mut z: Vec<f64>, strength: f64, mut q: Halves<'_>, par: Par) -> Result<()> {
    let scale = power_of_two::<f64>(largest_size(&*values).max(strength));
    let strength = strength / scale;
    rescale(&mut *values, 1.0 / scale);
    // Deflation measures an element of `z` by how much the matrix changes without it.
    rescale(&mut z, strength);
    let kept = deflate(ascending(values), values, &mut z, &mut [&mut q]);

    let old: Vec<_> = kept.iter().map(|&at| values[at]).collect();
    let z: Vec<_> = kept.iter().map(|&at| z[at] / strength.sqrt()).collect();
    let (roots, vectors) = secular::solve(&old, &z, |x, y| x - y, "eigh")?;
    for (&at, root) in kept.iter().zip(roots) {
        values[at] = old[root.origin] + root.offset;
    }
    rescale(values, scale);
    q.combine(&kept, &vectors, 0, par)
}
