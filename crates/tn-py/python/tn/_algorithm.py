"""cuTensorNet's `algorithm` for contracting and splitting, which bounds the new bond by the operands."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Literal

from ._decompose import DecompositionOptions, MethodLike, OptionsLike, QRMethod, SVDInfo, SVDMethod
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

    qr_method: QRMethod | Mapping[str, Any] | Literal[False] | None = field(default_factory=dict)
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


@dataclass(frozen=True)
class Library:
    """What an algorithm needs of `tn`, `tn.torch` or `tn.jax`."""

    contract: Callable[..., Any]
    split: Callable[..., tuple[Any, ...]]
    """It takes the arguments of `split_arrays`."""
    has_gradients: bool


def split_by_algorithm(
    library: Library,
    subscripts: str,
    operands: Sequence[Any],
    method: MethodLike,
    algorithm: AlgorithmLike,
    options: OptionsLike,
    return_info: bool,
    optimize: Optimize,
) -> tuple[Any, ...]:
    """`contract_decompose` with an `algorithm`, for the library's arrays of one floating type."""
    if method is not None:
        raise ValueError("give method or algorithm, not both")
    qr, svd = _methods(algorithm)
    network = _Halves(library, subscripts, operands, as_options(DecompositionOptions, options))
    method = svd or QRMethod()
    # The QR of an operand of low rank has no derivative, even where the whole split has one. So a library
    # with gradients takes such a QR only if nothing else can keep the bond narrow.
    if qr and not library.has_gradients:
        network.reduce(sides=[0, 1])
    elif svd:
        method = _bounded(svd, min(network.rank_bounds()))
    elif min(bounds := network.rank_bounds()) < min(network.sizes()):
        network.reduce(sides=[0 if bounds[0] <= bounds[1] else 1])
    plan = network.plan(optimize) if return_info else None
    left, *middle, right = network.split(method, plan or optimize, bool(svd) and return_info)
    svd_info = middle.pop() if svd and return_info else None
    info = [ContractDecomposeInfo(qr, svd, svd_info, plan)] if return_info else []
    return (left, *middle, right, *info)


def _bounded(svd: SVDMethod, rank: int) -> SVDMethod:
    """The method, keeping at most `rank` values. A wrong `max_extent` stays, for the split to report."""
    is_looser = svd.max_extent is None or (isinstance(svd.max_extent, Integral) and svd.max_extent > rank)
    return replace(svd, max_extent=rank) if is_looser and rank > 0 else svd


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

    def __init__(
        self, library: Library, subscripts: str, operands: Sequence[Any], place: DecompositionOptions
    ) -> None:
        self._library = library
        self._operands = list(operands)
        self._place = place
        plain = plain_subscripts(subscripts, self._operands)
        self._letters = unused_letters(plain)
        # PyTorch's compiler cannot write to the list that splitting a string gives, but can to a copy.
        self._inputs, self._outputs = ([*terms] for terms in terms_of(plain))
        ranks = [operand.ndim for operand in self._operands]
        if len(self._outputs) != 2 or len(set(self._outputs[0]) & set(self._outputs[1])) != 1:
            raise ValueError("a decomposition has two outputs that share one label, as in 'ij,jk->ix,xk'")
        [bond] = set(self._outputs[0]) & set(self._outputs[1])
        if bond in "".join(self._inputs):
            raise ValueError(f"the new bond '{bond}' is already a label of an operand")
        if ranks != [len(term) for term in self._inputs]:
            raise ValueError(f"the subscripts '{subscripts}' do not fit operands of the ranks {ranks}")
        # For each output, the steps that put the isometries back: an einsum string and its first operand.
        self._isometries: tuple[list[tuple[str, Any]], ...] = ([], [])

    def _own_modes(self, index: int, side: int) -> tuple[str, int, int]:
        """The modes that only this operand and this output have, their size, and that of its other modes."""
        term = self._inputs[index]
        everywhere = "".join(self._inputs)
        own = "".join(mode for mode in term if mode in self._outputs[side] and everywhere.count(mode) == 1)
        extents = dict(zip(term, self._operands[index].shape, strict=True))
        # PyTorch's compiler takes the product of a list, but not of a generator.
        rest = math.prod([extent for mode, extent in extents.items() if mode not in own])
        return own, math.prod([extents[mode] for mode in own]), rest

    def sizes(self) -> list[int]:
        """The rows and the columns of the matrix that is split."""
        extents: dict[str, int] = {}
        for term, operand in zip(self._inputs, self._operands, strict=True):
            for mode, extent in zip(term, operand.shape, strict=True):
                extents[mode] = max(extent, extents.get(mode, 0))
        return [math.prod([extents.get(mode, 1) for mode in output]) for output in self._outputs]

    def rank_bounds(self) -> list[int]:
        """The rows and the columns that `reduce` would leave. The rank is at most the lesser."""
        ranks = self.sizes()
        for side in range(2):
            for index in range(len(self._inputs)):
                _, size, rest = self._own_modes(index, side)
                if size > rest:
                    ranks[side] = ranks[side] // size * rest
        return ranks

    def reduce(self, sides: Iterable[int]) -> None:
        """Replaces each operand by the R of its QR, where that is smaller, and keeps the Q for later."""
        options = replace(self._place, memory_limit=None)
        for side in sides:
            for index in range(len(self._inputs)):
                own, size, rest = self._own_modes(index, side)
                if size <= rest or rest == 0:
                    continue
                term, output, bond = self._inputs[index], self._outputs[side], next(self._letters)
                self._inputs[index] = bond + "".join(dict.fromkeys(mode for mode in term if mode not in own))
                self._outputs[side] = bond + "".join(mode for mode in output if mode not in own)
                subscripts = f"{term}->{own}{bond},{self._inputs[index]}"
                operand = self._operands[index]
                q, self._operands[index] = self._library.split(
                    subscripts, [operand], False, None, options, False
                )
                self._isometries[side].append((f"{own}{bond},{self._outputs[side]}->{output}", q))

    def plan(self, optimize: Optimize) -> OptimizerInfo:
        """The plan of the contraction that comes before the split."""
        left, right = self._outputs
        whole = "".join(mode for mode in left + right if mode not in left or mode not in right)
        _, info = contract_path(
            f"{','.join(self._inputs)}->{whole}",
            *(operand.shape for operand in self._operands),
            shapes=True,
            dtype=str(self._operands[0].dtype).removeprefix("torch."),
            options=self._network_options(),
            optimize=optimize,
        )
        return info

    def split(self, method: QRMethod | SVDMethod, optimize: Optimize, return_info: bool) -> tuple[Any, ...]:
        """The left half, then any values and `SVDInfo`, and the right half."""
        subscripts = f"{','.join(self._inputs)}->{','.join(self._outputs)}"
        results = list(
            self._library.split(subscripts, self._operands, True, method, self._place, return_info, optimize)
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
