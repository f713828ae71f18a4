"""The derivatives of the SVD and of QR, over the arrays of PyTorch or of JAX.

Every function takes leading batch axes. A `*_tangents` function is linear in its tangent, so JAX transposes
it, in its own convention. A `*_gradient` function is its adjoint under `Re tr(Xᴴ Y)`, which is PyTorch's
convention. Both are made of differentiable operations, and so give higher orders too.

The SVD has two outputs beyond the usual three, which are zero but whose derivatives are not:

    A = U (diag(s) + mixing) Vh + rest Vh        if A is tall; a wide matrix is the transpose of this

Where values are equal or zero, some changes of `A` would turn the vectors infinitely fast. There the vectors
stand still, and these outputs take the change: `mixing` within the span of `U`, and `rest` outside it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

Tensor = Any
"""An array of the framework."""

# A value or a gap up to this many roundings of the largest value counts as zero. The computed values of exact
# zeros reach about 5, up to order 200. A higher bound hides more of the small values that are real.
_ZERO_ROUNDINGS = 8
# Two values are also equal within this many roundings of their sum. The computed values of an orthogonal
# matrix spread over about 9. A gap of `n` roundings that is taken as real costs an error of about `1 / n`.
_EQUAL_ROUNDINGS = 32


@dataclass(frozen=True)
class Namespace:
    """What the formulas need of a framework."""

    xp: ModuleType
    """`torch` or `jax.numpy`, of which only the functions that agree are used."""
    constant: Callable[[Tensor], Tensor]
    """The same array, with no derivative."""
    concatenate: Callable[[list[Tensor], int], Tensor]
    """Joins arrays along an axis."""
    divide_by_upper: Callable[[Tensor, Tensor], Tensor]
    """`B R⁻¹` of `B` and an upper triangular `R`."""
    divide_by_lower: Callable[[Tensor, Tensor], Tensor]
    """`B L⁻¹` of `B` and a lower triangular `L`."""


def unit_of(space: Namespace, values: Tensor) -> Tensor:
    """The largest of descending values as a constant, with the last axis kept. Its reciprocal is finite.

    Formulas work relative to it, so that no square and no derivative of a quotient leaves the floating range.
    """
    # The sum gives zero if there are no values.
    return _usable_unit(space, values[..., :1].sum(axis=-1, keepdims=True))


def _usable_unit(space: Namespace, size: Tensor) -> Tensor:
    xp = space.xp
    size = space.constant(size)
    return xp.where(size > 0, xp.clip(size, min=float(xp.finfo(size.dtype).tiny)), 1)


def _is_zero(xp: ModuleType, shares: Tensor) -> Tensor:
    return shares <= _ZERO_ROUNDINGS * float(xp.finfo(shares.dtype).eps)


def _reciprocal(xp: ModuleType, x: Tensor, is_dropped: Tensor) -> Tensor:
    """`1 / x`, or zero where it is dropped. The inner choice keeps NaN out of the derivative."""
    return xp.where(is_dropped, 0, 1 / xp.where(is_dropped, 1, x))


def _adjoint(matrix: Tensor) -> Tensor:
    return matrix.mT.conj()


def _identity_like(xp: ModuleType, square: Tensor) -> Tensor:
    return xp.tril(xp.triu(xp.ones_like(square)))


def _transposed(factors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """The five outputs of the SVD of the transposed matrix. Tangents and cotangents go the same way."""
    u, s, vh, mixing, rest = factors
    return vh.mT, s, u.mT, mixing.mT, rest.mT


class _Spectrum:
    """The part of the SVD's derivative that depends on the values alone.

    A change `dA` of a tall matrix has the parts `inner = Uᴴ dA V` and `outer = (1 - U Uᴴ) dA V`. The vectors
    move by `dU = U turn_u + tilt` and `dV = V turn_v`, where the turns are anti-Hermitian and `Uᴴ tilt = 0`.
    A square matrix has no `outer` and no `tilt`, which are then `None`.
    """

    def __init__(self, space: Namespace, s: Tensor) -> None:
        xp = space.xp
        per_unit = 1 / unit_of(space, s)
        shares = s * per_unit
        gaps = shares[..., None, :] - shares[..., :, None]
        sums = shares[..., None, :] + shares[..., :, None]
        tolerance = (_ZERO_ROUNDINGS + _EQUAL_ROUNDINGS * sums) * float(xp.finfo(s.dtype).eps)
        are_equal = xp.abs(gaps) <= tolerance
        self.xp = xp
        self.per_unit = per_unit[..., None]
        self.identity = _identity_like(xp, gaps)
        self.is_zero = _is_zero(xp, shares)[..., None, :]
        self.are_zero = self.is_zero & self.is_zero.mT
        self.are_mixed = are_equal & (self.identity == 0)
        self.per_gap = _reciprocal(xp, gaps, are_equal)
        self.per_sum = _reciprocal(xp, sums, self.are_zero)
        self.per_value = _reciprocal(xp, shares[..., None, :], self.is_zero)

    def motion(self, inner: Tensor, outer: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`turn_u`, `turn_v` and `tilt`. The diagonal of `apart` splits a phase between `U` and `V`."""
        half = inner * self.per_unit / 2
        together = self.per_gap * (half + _adjoint(half))
        apart = self.per_sum * (half - _adjoint(half))
        tilt = None if outer is None else outer * self.per_unit * self.per_value
        return together + apart, together - apart, tilt

    def motion_adjoint(self, turn_u: Tensor, turn_v: Tensor, tilt: Tensor) -> tuple[Tensor, Tensor]:
        together = self.per_gap * (turn_u + turn_v)
        apart = self.per_sum * (turn_u - turn_v)
        inner = (together + _adjoint(together) + apart - _adjoint(apart)) / 2 * self.per_unit
        outer = None if tilt is None else tilt * self.per_value * self.per_unit
        return inner, outer

    def unmoved(self, inner: Tensor) -> Tensor:
        """The part of `inner` that neither the vectors nor the values take. This map is its own adjoint."""
        hermitian = self.xp.where(self.are_mixed, inner + _adjoint(inner), 0)
        anti_hermitian = self.xp.where(self.are_zero, inner - _adjoint(inner), 0)
        return (hermitian + anti_hermitian) / 2


def svd_tangents(space: Namespace, factors: Sequence[Tensor], tangent: Tensor) -> tuple[Tensor, ...]:
    """The tangents of `(u, s, vh, mixing, rest)`, a thin SVD with all its values."""
    if tangent.shape[-2] < tangent.shape[-1]:
        return _transposed(svd_tangents(space, _transposed(factors), tangent.mT))
    xp = space.xp
    u, s, vh, mixing, rest = factors
    is_tall = u.shape[-2] > u.shape[-1]
    spectrum = _Spectrum(space, s)
    turned = tangent @ _adjoint(vh)
    inner = _adjoint(u) @ turned
    outer = turned - u @ inner if is_tall else None

    # The moving vectors carry `mixing` and `rest` along, and that part of the change is accounted for. These
    # terms are zero, but a second derivative needs them where values are equal or zero, even discarded ones.
    turn_u, turn_v, tilt = spectrum.motion(inner, outer)
    inner = inner - turn_u @ mixing + mixing @ turn_v
    if is_tall:
        leak = _adjoint(tilt) @ rest
        inner = inner + leak
        outer = outer - tilt @ mixing + rest @ turn_v

    turn_u, turn_v, tilt = spectrum.motion(inner, outer)
    d_u = u @ turn_u + tilt if is_tall else u @ turn_u
    d_rest = xp.where(spectrum.is_zero, outer, 0) - u @ leak if is_tall else xp.zeros_like(rest)
    return d_u, xp.linalg.diagonal(inner).real, -turn_v @ vh, spectrum.unmoved(inner), d_rest


def svd_gradient(
    space: Namespace, factors: Sequence[Tensor], cotangents: Sequence[Tensor], is_differentiated: bool
) -> Tensor:
    """The adjoint of `svd_tangents`. Unless it `is_differentiated` in turn, the zero terms are left out."""
    u, s, vh, mixing, rest = factors
    if u.shape[-2] < vh.shape[-1]:
        return svd_gradient(space, _transposed(factors), _transposed(cotangents), is_differentiated).mT
    of_u, of_s, of_vh, of_mixing, of_rest = cotangents
    is_tall = u.shape[-2] > u.shape[-1]
    spectrum = _Spectrum(space, s)
    inner, outer = spectrum.motion_adjoint(
        _adjoint(u) @ of_u, -of_vh @ _adjoint(vh), of_u if is_tall else None
    )
    inner = inner + spectrum.identity * of_s[..., None, :] + spectrum.unmoved(of_mixing)
    if is_tall:
        outer = outer + space.xp.where(spectrum.is_zero, of_rest, 0)

    if is_differentiated:
        turn_u = -inner @ _adjoint(mixing)
        turn_v = _adjoint(mixing) @ inner
        tilt = None
        if is_tall:
            turn_v = turn_v + _adjoint(rest) @ outer
            tilt = rest @ _adjoint(inner - _adjoint(u) @ of_rest) - outer @ _adjoint(mixing)
        more_inner, more_outer = spectrum.motion_adjoint(turn_u, turn_v, tilt)
        inner = inner + more_inner
        outer = outer + more_outer if is_tall else None

    return (outer + u @ (inner - _adjoint(u) @ outer) if is_tall else u @ inner) @ vh


def diagonal_matrix(space: Namespace, values: Tensor, mixing: Tensor) -> Tensor:
    """`diag(values) + mixing`."""
    return _identity_like(space.xp, mixing) * values[..., None, :] + mixing


def square_root(space: Namespace, values: Tensor, mixing: Tensor) -> Tensor:
    """The root of `diag(values) + mixing`, to second order in `mixing`. A zero's root has no derivative."""
    xp = space.xp
    unit = unit_of(space, values)
    shares = values * (1 / unit)
    is_zero = _is_zero(xp, shares)
    roots = xp.where(is_zero, xp.sqrt(space.constant(shares)), xp.sqrt(xp.where(is_zero, 1, shares)))
    are_zero = is_zero[..., None, :] & is_zero[..., :, None]
    per_sum = _reciprocal(xp, roots[..., None, :] + roots[..., :, None], are_zero)
    first = mixing * (1 / unit[..., None]) * per_sum
    second = -(first @ first) * per_sum
    return diagonal_matrix(space, roots, first + second) * xp.sqrt(unit[..., None])


def _pivots(space: Namespace, r: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The leading square of `R` with each column scaled, the scales, and the weights of a lower half.

    A pivot that is zero becomes 1. The column of `Q` that it leaves open then moves at a finite speed.
    """
    xp = space.xp
    square = r[..., : r.shape[-2]]
    per_unit = 1 / _usable_unit(space, xp.abs(space.constant(square)).sum(axis=-2, keepdims=True))
    scaled = square * per_unit
    identity = _identity_like(xp, scaled.real)
    lower_half = xp.tril(xp.ones_like(identity)) - identity / 2
    return scaled + xp.where(_is_zero(xp, scaled.real), identity, 0), per_unit, lower_half


def qr_tangents(space: Namespace, factors: Sequence[Tensor], tangent: Tensor) -> tuple[Tensor, ...]:
    """The tangents of `(q, r)`, a reduced QR whose `R` has a real diagonal."""
    q, r = factors
    rows, side = q.shape[-2:]
    triangle, per_unit, lower_half = _pivots(space, r)
    quotient = space.divide_by_upper(tangent[..., :side] * per_unit, triangle)
    inner = _adjoint(q) @ quotient
    # This turn of `Q` is the one that keeps `R` triangular and its diagonal real.
    turn = lower_half * inner - _adjoint(lower_half * inner)
    d_q = quotient + q @ (turn - inner) if rows > side else q @ turn
    return d_q, _adjoint(q) @ tangent - turn @ r


def qr_gradient(space: Namespace, factors: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Tensor:
    """The adjoint of `qr_tangents`."""
    q, r = factors
    of_q, of_r = cotangents
    rows, side = q.shape[-2:]
    triangle, per_unit, lower_half = _pivots(space, r)
    along_q = _adjoint(q) @ of_q
    turn = along_q - of_r @ _adjoint(r)
    inner = lower_half * (turn - _adjoint(turn))
    quotient = of_q + q @ (inner - along_q) if rows > side else q @ inner
    leading = space.divide_by_lower(quotient, _adjoint(triangle)) * per_unit
    direct = q @ of_r
    if r.shape[-1] == side:
        return direct + leading
    return space.concatenate([direct[..., :side] + leading, direct[..., side:]], -1)
