//! Element-wise updates of a view, on any backend.

use tn_backend::{Backend, Map, Op, Operand, Scalar, View, ViewMut};

use crate::Result;

/// `dst = alpha * src + beta * dst`, with `src` conjugated if asked.
pub(super) fn accumulate(
    backend: &dyn Backend,
    mut dst: ViewMut<'_>,
    src: View<'_>,
    conj: bool,
    factors: [Scalar; 2],
) -> Result<()> {
    // No operation adds a conjugate, but the sum is the conjugate of one that has `src` as it is.
    let [alpha, beta] = factors.map(|factor| match factor {
        Scalar::Complex(factor) if conj => Scalar::Complex(factor.conj()),
        _ => factor,
    });
    let src = Operand::scaled(src, alpha);
    if conj {
        backend.info().check_op(Op::Conj)?;
    }
    if beta.is_zero() {
        return Ok(backend.map(Map::new(if conj { Op::Conj } else { Op::Identity }, dst, [src])?)?);
    }
    let flip = |dst: ViewMut<'_>| if conj { conjugate(backend, dst) } else { Ok(()) };
    flip(dst.reborrow())?;
    backend.map(Map::new(Op::Add, dst.reborrow(), [src, Operand::destination(beta)])?)?;
    flip(dst)
}

/// Replaces each element by its complex conjugate.
pub(super) fn conjugate(backend: &dyn Backend, dst: ViewMut<'_>) -> Result<()> {
    backend.info().check_op(Op::Conj)?;
    Ok(backend.map(Map::new(Op::Conj, dst, [Operand::destination(Scalar::ONE)])?)?)
}

/// `dst *= factor`; a factor of 0 clears it without reading it.
pub(super) fn multiply(backend: &dyn Backend, dst: ViewMut<'_>, factor: Scalar) -> Result<()> {
    if factor.is_one() || dst.layout().is_empty() {
        return Ok(());
    }
    Ok(backend.map(Map::assign(dst, Operand::destination(factor))?)?)
}
