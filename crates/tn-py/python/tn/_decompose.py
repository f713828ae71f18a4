"""Splitting a tensor in two, with cuTensorNet's names."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _tn
from ._arrays import Array, as_array, borrowable
from ._frameworks import handler
from ._memory import MemoryLimitExceeded
from ._network import check_stream, contract
from ._options import Settings, as_options, check_blocking, device_name, limit_text, network_settings
from ._pickles import Versioned
from ._search import Optimize, search_settings
from ._split_subscripts import plain_subscripts, terms_of

if TYPE_CHECKING:
    from ._algorithm import AlgorithmLike

# A contraction of up to this many multiply-adds is prepared once, as by `einsum`, and cannot be interrupted.
# A higher bound prepares less often, but keeps Ctrl-C waiting longer.
_BRIEF_MULTIPLY_ADDS = 2**32
# The plans of longer contractions, which a sweep would otherwise search for at every site.
_PLANS = _tn.PlanCache()
# A factorisation is taken to need so many copies of its matrix, and so many squares of the shorter side.
# They lie above the peaks that were measured on the default device; higher ones refuse calls that would fit.
_QR_COPIES = (6, 3)
_SVD_COPIES = (8, 10)
# cuSOLVER's algorithms that tn lacks, with the one that gives the same answer.
_STAND_INS = {"gesvdj": "direct", "gesvdp": "direct", "gesvdr": "randomized"}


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
    algorithm: (
        Literal["direct", "gesdd", "gesvd", "gram", "randomized", "gesvdj", "gesvdp", "gesvdr"] | None
    ) = None
    """By default "direct", or "gram" where the singular values show that it is accurate.

    "direct" is "gesdd", and then "gesvd" if that fails to converge. "gram" works on the square of the matrix,
    so values below the root of the precision, relative to the largest, are noise. "randomized" needs
    `max_extent`, and is approximate unless the values past it are negligible.
    Of cuSOLVER's names, "gesvdj" and "gesvdp" stand for "direct", and "gesvdr" for "randomized".
    """
    discarded_weight_cutoff: float | None = 0.0
    """Drops the least values while their share of the sum of squares stays below this."""
    oversampling: int | None = None
    """The random vectors that "randomized" draws beyond `max_extent`: 10 by default."""
    power_iterations: int | None = None
    """How often "randomized" multiplies its sample by the matrix and its adjoint: twice by default."""


@dataclass(frozen=True)
class SVDInfo(Versioned):
    """What a truncation did."""

    full_extent: int
    reduced_extent: int
    discarded_weight: float
    algorithm: str = field(default="auto", compare=False)
    """tn's name for the algorithm that was asked for, or "auto" if the choice was left to tn."""


@dataclass(kw_only=True, slots=True)
class DecompositionOptions(Versioned):
    """Where a decomposition runs; see `NetworkOptions`."""

    device_id: int | str | None = None
    handle: _tn.Device | None = None
    blocking: Literal[True, "auto"] = True
    memory_limit: int | float | str | None = None
    """Bounds an estimate of the memory of `decompose`, and the contraction alone in `contract_decompose`."""


_SVD_FIELDS = tuple(field.name for field in fields(SVDMethod))
_DEFAULT_OPTIONS = DecompositionOptions()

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
    One of the outputs may take the operand's "...".
    """
    check_stream(stream)
    if module := handler([operand]):
        keywords = {"method": method, "options": options, "return_info": return_info}
        return tuple(module.decompose(subscripts, operand, **keywords))
    return split_arrays(subscripts, [operand], False, method, options, return_info)


def contract_decompose(
    subscripts: str,
    *operands: Any,
    method: MethodLike = None,
    options: OptionsLike = None,
    stream: None = None,
    return_info: bool = False,
    optimize: Optimize = None,
    algorithm: "AlgorithmLike" = None,
) -> tuple[Any, ...]:
    """Contracts operands and then does as `decompose`, with subscripts such as "ai,ijk->ax,xjk".

    `optimize` is as in `contract`. The new bond may have the name of a bond between the operands.
    With an `algorithm` in place of a `method`, this is `tn.experimental.contract_decompose`.
    """
    check_stream(stream)
    if module := handler(operands):
        keywords = {"method": method, "options": options, "return_info": return_info, "optimize": optimize}
        return tuple(module.contract_decompose(subscripts, *operands, algorithm=algorithm, **keywords))
    if algorithm is None:
        return split_arrays(subscripts, operands, True, method, options, return_info, optimize)
    # That module is built on this one.
    from ._algorithm import Library, split_by_algorithm

    arrays = [_floating(as_array(operand)) for operand in operands]
    dtype = np.result_type(*{array.dtype for array in arrays}) if arrays else None
    arrays = [borrowable(array, dtype) for array in arrays]
    library = Library(contract, split_arrays, has_gradients=False)
    return split_by_algorithm(library, subscripts, arrays, method, algorithm, options, return_info, optimize)


def split_arrays(
    subscripts: str,
    operands: Sequence[Any],
    contracts: bool,
    method: MethodLike,
    options: OptionsLike,
    return_info: bool,
    optimize: Optimize = None,
) -> tuple[Any, ...]:
    """`contract_decompose` if it `contracts`, and otherwise `decompose`, with NumPy's arrays as results."""
    svd = svd_settings(method)
    if svd is None and return_info:
        raise ValueError("return_info needs an SVDMethod: QR truncates nothing")
    place = _DEFAULT_OPTIONS if options is None else as_options(DecompositionOptions, options)
    check_blocking(place.blocking)
    name = device_name(place.device_id, place.handle)
    device = place.handle or _tn.Device(name or "simd")
    arrays = [_floating(as_array(operand)) for operand in operands]
    subscripts = plain_subscripts(subscripts, arrays)
    if place.memory_limit is not None and not contracts:
        limit = _tn.limit_bytes(limit_text(place.memory_limit) or "", device)
        if (needed := _estimated_bytes(subscripts, arrays[0], svd is not None)) > limit:
            raise MemoryLimitExceeded(limit, needed, place.device_id)
    contraction = None
    if contracts and (optimize is not None or place.memory_limit is not None or _may_be_long(arrays)):
        network, _ = network_settings({"memory_limit": place.memory_limit})
        contraction = network, search_settings(optimize) or {"cache": _PLANS}
    try:
        left, values, right, info = _tn.decompose(subscripts, arrays, contracts, svd, device, contraction)
    except MemoryLimitExceeded as error:
        error.device_id = place.device_id
        raise
    if svd is None or info is None:
        return left, right
    if return_info:
        return left, values, right, SVDInfo(*info, svd["algorithm"] or "auto")
    return left, values, right


def svd_settings(method: MethodLike) -> Settings | None:
    """The fields of an SVD's method, or `None` for QR."""
    if not isinstance(method, SVDMethod):
        if method is None or isinstance(method, QRMethod) or method == {}:
            return None
        method = as_options(SVDMethod, method)
    settings = {name: getattr(method, name) for name in _SVD_FIELDS}
    if isinstance(method.algorithm, str) and method.algorithm in _STAND_INS:
        # With no `max_extent`, the sample of "gesvdr" spans the whole range.
        settings["algorithm"] = _STAND_INS[method.algorithm] if method.max_extent else "direct"
    return settings


def _estimated_bytes(subscripts: str, array: Array, is_svd: bool) -> int:
    """The memory that a factorisation takes beside its operand, with its results."""
    inputs, outputs = terms_of(subscripts)
    extents = dict(zip(inputs[0], array.shape, strict=False))
    sides = [math.prod(extents.get(label, 1) for label in output) for output in outputs]
    matrices, squares = _SVD_COPIES if is_svd else _QR_COPIES
    return array.itemsize * (matrices * math.prod(sides) + squares * min(sides) ** 2)


def _floating(array: Array) -> Array:
    return borrowable(array, np.dtype(float) if array.dtype.kind in "biu" else None)


def _may_be_long(arrays: list[Array]) -> bool:
    """No step takes more multiply-adds than the product of the operands' sizes."""
    return math.prod(array.size for array in arrays) > _BRIEF_MULTIPLY_ADDS
