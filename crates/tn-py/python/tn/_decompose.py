"""Splitting a tensor in two, with cuTensorNet's names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from . import _tn
from ._arrays import as_array, borrowable
from ._network import check_stream
from ._options import as_options, check_blocking, device_name, settings_of
from ._pickles import Versioned


@dataclass(kw_only=True, slots=True)
class QRMethod(Versioned):
    """A reduced QR, which has no options."""


@dataclass(kw_only=True, slots=True)
class SVDMethod(Versioned):
    """An SVD. Of the four limits the strictest wins, and one singular value always stays."""

    max_extent: int | None = None
    abs_cutoff: float | None = 0.0
    """Drops the values below this."""
    rel_cutoff: float | None = 0.0
    """Drops the values below this share of the largest."""
    partition: Literal["U", "V", "UV"] | None = None
    """The half that absorbs the values, which are then returned as `None`."""
    normalization: Literal["L1", "L2", "LInf"] | None = None
    """The norm in which the kept values are scaled to 1."""
    algorithm: Literal["gesdd", "gesvd"] | None = None
    """By default the faster, and then "gesvd" if that fails to converge."""
    discarded_weight_cutoff: float | None = 0.0
    """Drops the least values while their share of the sum of squares stays below this."""


@dataclass(frozen=True)
class SVDInfo(Versioned):
    """What a truncation did."""

    full_extent: int
    reduced_extent: int
    discarded_weight: float


@dataclass(kw_only=True, slots=True)
class DecompositionOptions(Versioned):
    """Where a decomposition runs; see `NetworkOptions`."""

    device_id: int | str | None = None
    handle: _tn.Device | None = None
    blocking: Literal[True, "auto"] = True


MethodLike = QRMethod | SVDMethod | Mapping[str, Any] | None
OptionsLike = DecompositionOptions | Mapping[str, Any] | None


def decompose(
    subscripts: str,
    operand: Any,
    *,
    method: MethodLike = None,
    options: OptionsLike = None,
    stream: None = None,
    return_info: bool = False,
) -> tuple[Any, ...]:
    """Splits a tensor as subscripts such as "ijk->ix,xjk" say, where x is the new bond.

    Gives `(q, r)` by default, and `(u, s, vh)` for an `SVDMethod` or a dictionary with any of its fields.
    `return_info` appends an `SVDInfo`. Integers are computed in float64.
    """
    check_stream(stream)
    return _split(subscripts, [operand], False, method, options, return_info)


def contract_decompose(
    subscripts: str,
    *operands: Any,
    method: MethodLike = None,
    options: OptionsLike = None,
    stream: None = None,
    return_info: bool = False,
) -> tuple[Any, ...]:
    """Contracts operands and then does as `decompose`, with subscripts such as "ai,ijk->ax,xjk"."""
    check_stream(stream)
    return _split(subscripts, operands, True, method, options, return_info)


def _split(
    subscripts: str,
    operands: Sequence[Any],
    contracts: bool,
    method: MethodLike,
    options: OptionsLike,
    return_info: bool,
) -> tuple[Any, ...]:
    is_qr = isinstance(method, QRMethod | None) or method == {}
    if is_qr and return_info:
        raise ValueError("return_info needs an SVDMethod: QR truncates nothing")
    svd = None if is_qr else settings_of(SVDMethod, method)
    place = as_options(DecompositionOptions, options)
    check_blocking(place.blocking)
    name = device_name(place.device_id, place.handle)
    device = place.handle or _tn.Device(name or "simd")
    arrays = [as_array(operand) for operand in operands]
    arrays = [borrowable(a, np.dtype(float) if a.dtype.kind in "biu" else None) for a in arrays]
    left, values, right, info = _tn.decompose(subscripts, arrays, contracts, svd, device)
    if info is None:
        return left, right
    return (left, values, right, SVDInfo(*info)) if return_info else (left, values, right)
