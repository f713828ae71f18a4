"""cuTensorNet's `algorithm` for contracting and splitting, which bounds the new bond by the operands."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ._arrays import as_array
from ._decompose import DecompositionOptions, OptionsLike, QRMethod, SVDInfo, SVDMethod, floating
from ._frameworks import handler
from ._info import OptimizerInfo
from ._network import contract_path
from ._options import as_options
from ._pickles import Versioned
from ._search import Optimize
from ._split_subscripts import plain_subscripts, terms_of, unused_letters


@dataclass(kw_only=True, slots=True)
class ContractDecomposeAlgorithm(Versioned):
    """How a network is split: by QR, by an SVD, or by an SVD of operands that QR has made smaller first.

    `False` turns a method off. `None` or an empty dictionary gives it its defaults.
    """

    qr_method: QRMethod | Mapping[str, Any] | Literal[False] | None = field(default_factory=QRMethod)
    svd_method: SVDMethod | Mapping[str, Any] | Literal[False] | None = False


@dataclass(frozen=True)
class ContractDecomposeInfo(Versioned):
    """What `contract_decompose` did for an `algorithm`."""

    qr_method: QRMethod | Literal[False]
    svd_method: SVDMethod | Literal[False]
    svd_info: SVDInfo | None = None
    optimizer_info: OptimizerInfo | None = None
    """The plan of the contraction, in which the operands are those that QR has left."""


AlgorithmLike = ContractDecomposeAlgorithm | Mapping[str, Any] | None


def split_by_algorithm(
    subscripts: str,
    operands: Sequence[Any],
    algorithm: AlgorithmLike,
    options: OptionsLike,
    optimize: Optimize,
    return_info: bool,
) -> tuple[Any, ...]:
    """`contract_decompose` with an `algorithm`, for the arrays of any framework."""
    qr, svd = _methods(algorithm)
    place = as_options(DecompositionOptions, options)
    network = _Halves(subscripts, operands, place)
    method: QRMethod | SVDMethod = svd or QRMethod()
    if qr:
        network.reduce()
    elif svd and (most := network.largest_rank()) and most < (svd.max_extent or math.inf):
        # A `max_extent` of 0 is a mistake, which must still be reported.
        method = svd if svd.max_extent == 0 else replace(svd, max_extent=most)
    plan = network.plan(optimize) if return_info else None
    left, *middle, right = network.split(method, plan or optimize, bool(svd) and return_info)
    svd_info = middle.pop() if svd and return_info else None
    info = [ContractDecomposeInfo(qr, svd, svd_info, plan)] if return_info else []
    return (left, *middle, right, *info)


def _methods(algorithm: AlgorithmLike) -> tuple[QRMethod | Literal[False], SVDMethod | Literal[False]]:
    given = as_options(ContractDecomposeAlgorithm, algorithm)
    if given.qr_method is False and given.svd_method is False:
        raise ValueError("the algorithm has neither a qr_method nor an svd_method")
    return (
        False if given.qr_method is False else as_options(QRMethod, given.qr_method),
        False if given.svd_method is False else as_options(SVDMethod, given.svd_method),
    )


class _Halves:
    """A network that is to be split, and the isometries that have been taken off its operands."""

    def __init__(self, subscripts: str, operands: Sequence[Any], place: DecompositionOptions) -> None:
        framework = handler(operands)
        self._library = framework or sys.modules["tn"]
        self._operands = list(operands) if framework else [floating(as_array(one)) for one in operands]
        self._place = place
        plain = plain_subscripts(subscripts, self._operands)
        self._letters = unused_letters(plain)
        self._inputs, self._outputs = terms_of(plain)
        ranks = [np.ndim(operand) for operand in self._operands]
        if len(self._outputs) != 2 or len(set(self._outputs[0]) & set(self._outputs[1])) != 1:
            raise ValueError("a decomposition has two outputs that share one label, as in 'ij,jk->ix,xk'")
        if ranks != [len(term) for term in self._inputs]:
            raise ValueError(f"the subscripts '{subscripts}' do not fit operands of the ranks {ranks}")
        # For each output, the steps that put the isometries back: an einsum string and its first operand.
        self._isometries: tuple[list[tuple[str, Any]], ...] = ([], [])

    def _own_modes(self, index: int, side: int) -> tuple[str, int, int]:
        """The modes that only this operand and this output have, their size, and that of its other modes."""
        term = self._inputs[index]
        everywhere = "".join(self._inputs)
        own = "".join(mode for mode in term if mode in self._outputs[side] and everywhere.count(mode) == 1)
        extents = dict(zip(term, np.shape(self._operands[index]), strict=True))
        rest = math.prod(extent for mode, extent in extents.items() if mode not in own)
        return own, math.prod(extents[mode] for mode in own), rest

    def largest_rank(self) -> int:
        """The most singular values that the shapes of the operands allow to be other than 0."""
        extents: dict[str, int] = {}
        for term, operand in zip(self._inputs, self._operands, strict=True):
            for mode, extent in zip(term, np.shape(operand), strict=True):
                extents[mode] = max(extent, extents.get(mode, 0))
        ranks = [math.prod(extents.get(mode, 1) for mode in output) for output in self._outputs]
        for side in range(2):
            for index in range(len(self._inputs)):
                _, size, rest = self._own_modes(index, side)
                if size > rest:
                    ranks[side] = ranks[side] // size * rest
        return min(ranks)

    def reduce(self) -> None:
        """Replaces each operand by the R of its QR, where that is smaller, and keeps the Q for later."""
        options = replace(self._place, memory_limit=None)
        for side in range(2):
            for index in range(len(self._inputs)):
                own, size, rest = self._own_modes(index, side)
                if size <= rest or rest == 0:
                    continue
                term, output, bond = self._inputs[index], self._outputs[side], next(self._letters)
                self._inputs[index] = bond + "".join(dict.fromkeys(mode for mode in term if mode not in own))
                self._outputs[side] = bond + "".join(mode for mode in output if mode not in own)
                q, self._operands[index] = self._library.decompose(
                    f"{term}->{own}{bond},{self._inputs[index]}", self._operands[index], options=options
                )
                self._isometries[side].append((f"{own}{bond},{self._outputs[side]}->{output}", q))

    def plan(self, optimize: Optimize) -> OptimizerInfo:
        """The plan of the contraction that comes before the split."""
        left, right = self._outputs
        whole = "".join(mode for mode in left + right if mode not in left or mode not in right)
        types = [str(operand.dtype).removeprefix("torch.") for operand in self._operands]
        _, info = contract_path(
            f"{','.join(self._inputs)}->{whole}",
            *map(np.shape, self._operands),
            shapes=True,
            dtype=np.result_type(*types),
            options=self._network_options(),
            optimize=optimize,
        )
        return info

    def split(self, method: QRMethod | SVDMethod, optimize: Optimize, return_info: bool) -> tuple[Any, ...]:
        """The left half, then any values and `SVDInfo`, and the right half."""
        results = list(
            self._library.contract_decompose(
                f"{','.join(self._inputs)}->{','.join(self._outputs)}",
                *self._operands,
                method=method,
                options=self._place,
                optimize=optimize,
                return_info=return_info,
            )
        )
        halves = [results.pop(0), results.pop(-2 if return_info else -1)]
        place = self._place
        is_default = place.device_id is None and place.handle is None
        options = None if is_default else self._network_options() | {"memory_limit": None}
        for side, isometries in enumerate(self._isometries):
            for subscripts, q in reversed(isometries):
                halves[side] = self._library.contract(subscripts, q, halves[side], options=options)
        return (halves[0], *results, halves[1])

    def _network_options(self) -> dict[str, Any]:
        place = self._place
        return {"device_id": place.device_id, "handle": place.handle, "memory_limit": place.memory_limit}
