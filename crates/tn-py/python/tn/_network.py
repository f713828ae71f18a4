"""cuTensorNet's interface: networks that are planned once and run often."""

import functools
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from . import _tn
from ._arrays import Array, operand_arrays
from ._expression import operands_of, split_arguments
from ._frameworks import handler
from ._info import OptimizerInfo, Path, Problem
from ._memory import MemoryLimitExceeded
from ._options import NetworkLike, NetworkOptions, Settings, as_options, network_settings
from ._overflow import warn_of_overflow
from ._search import Optimize, search_settings
from ._semirings import SUMS, Semiring, handed_back, lend
from ._turns import Turns

_MARKS = ("is_conjugate", "is_constant", "requires_gradient")
OPERANDS_RELEASED = "the operands were reset to None: give new ones to reset_operands first"

tensor_qualifiers_dtype = np.dtype([(mark, np.int32) for mark in _MARKS])
"""The type of an array of `qualifiers`, which has one element for each operand."""

Qualifiers = Array | Sequence[Mapping[str, Any]] | None
File = str | os.PathLike[str]
_T = TypeVar("_T")


class Network:
    """Operands and the expression that contracts them, with a plan and its workspace.

    The arguments are those of `einsum`. Arrays are borrowed, so each run sees what was written to them,
    except to constant ones.
    `qualifiers` has, for each operand, any of `is_conjugate`, `is_constant` and `requires_gradient`: as
    an array of `tensor_qualifiers_dtype`, or as dictionaries. Threads that share a network take turns.
    `semiring` says what a sum and a product are, as in `einsum`.
    Operands that PyTorch or JAX is differentiating make it a `Network` of `tn.torch` or `tn.jax`.
    """

    def __init__(
        self,
        *arguments: Any,
        qualifiers: Qualifiers = None,
        options: NetworkLike = None,
        stream: None = None,
        semiring: Semiring = "sum-product",
    ) -> None:
        check_stream(stream)
        expression, operands = split_arguments(arguments)
        arrays, self._copied = _lend(operands, semiring)
        settings, self._progress = network_settings(options)
        marks = marks_of(qualifiers, len(arrays))
        self._marks = marks
        self._settings = settings | {"semiring": semiring}
        native = _tn.Network(expression.source, arrays, marks, self._settings)
        self._device_id = None if options is None else as_options(NetworkOptions, options).device_id
        self._semiring = semiring
        self._operands = arrays
        # The indices of the operands that `reset_operands(None)` let go of.
        self._released: set[int] = set()
        # How a run with a new checkpoint gets its plan.
        self._search: Settings = {}
        self._native: _tn.Network | None = native
        self._problem = Problem(expression, [array.shape for array in arrays], native.dtype())
        self._turns = Turns("the network")

    if not TYPE_CHECKING:
        # It shows the signature of `__init__`, but must also take the arguments of any subclass.
        @functools.wraps(__init__, assigned=())
        def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
            if cls is Network and (module := handler(operands_of(arguments))):
                return module.Network(*arguments, **keywords)
            return super().__new__(cls)

    def __enter__(self) -> "Network":
        return self

    def __exit__(self, *_: object) -> None:
        self.free()

    def free(self) -> None:
        """Lets go of the operands and the workspace. The network cannot be used afterwards."""
        with self._turns:
            self._native = None
            self._operands = []
            self._copied = {}
            self._settings = {}

    @contextmanager
    def _turn(
        self, stream: None = None, release_workspace: bool = False, *, needs_data: bool = True
    ) -> Iterator[_tn.Network]:
        check_stream(stream)
        with self._turns, self._progress:
            if (native := self._native) is None:
                raise RuntimeError("the network has been freed")
            if needs_data and self._released:
                raise RuntimeError(OPERANDS_RELEASED)
            for given, lent in self._copied.values():
                np.copyto(lent, given)
            try:
                yield native
            except MemoryLimitExceeded as error:
                error.device_id = self._device_id
                raise
            if release_workspace:
                native.release_workspace()

    def contract_path(
        self, optimize: Optimize = None, *, create_plan: bool = True
    ) -> tuple[Path, OptimizerInfo]:
        """Finds the plan that later runs follow, or checks a ready one. Without this, the first run plans.

        With `create_plan=False` the plan is only reported, and the network stays as it was.
        """
        expression = self._problem.expression
        with self._turn(needs_data=False) as native:
            planner = native
            if not create_plan:
                planner = _tn.Network(expression.source, self._operands, self._marks, self._settings)
            found = planner.contract_path(search_settings(optimize, expression))
            info = self._problem.info(found)
            if create_plan:
                self._search = {"path": info.path, "slices": found.slices() or None}
        return info.path, info

    def autotune(self, *, iterations: int = 3, stream: None = None, release_workspace: bool = False) -> None:
        """Times the candidate kernels and layouts of each step, and keeps the fastest."""
        with self._turn(stream, release_workspace) as native:
            native.autotune(max(iterations, 0))

    def reset_operands(self, *operands: Any, stream: None = None) -> None:
        """Replaces all operands with others of the same shapes and types, and keeps the plan.

        A single `None` lets go of the operands, so that their memory can be freed until new ones are given.
        """
        _check_not_differentiated(operands)
        releases = len(operands) == 1 and operands[0] is None
        with self._turn(stream, needs_data=False) as native:
            if releases:
                operands = tuple(map(_placeholder, self._operands))
            arrays, copied = _lend(operands, self._semiring)
            native.reset_operands(arrays)
            self._operands = arrays
            self._copied = copied
            self._released = set(range(len(arrays))) if releases else set()

    def reset_operand(self, index: int, operand: Any) -> None:
        """Replaces one operand. Unless it is constant, the work on constant operands is kept too."""
        _check_not_differentiated([operand], index)
        with self._turn(needs_data=False) as native:
            [array], copied = _lend([operand], self._semiring)
            native.reset_operand(index, array)
            self._operands[index] = array
            self._released.discard(index)
            self._copied.pop(index, None)
            if copied:
                self._copied[index] = copied[0]

    def contract(
        self,
        *,
        slices: Iterable[int] | None = None,
        stream: None = None,
        release_workspace: bool = False,
        checkpoint: File | None = None,
    ) -> Array:
        """The result, or the sum of the slices with these numbers.

        With a `checkpoint`, finished slices are saved in that file, and a later call resumes from them. The
        network then adopts the file's plan. For a new file, a plan that has no slices is cut into some.
        """
        _check_slices_or_checkpoint(slices, checkpoint)
        with self._turn(stream, release_workspace) as native:
            if checkpoint is not None:
                [(total, _)] = self._run(native, checkpoint=checkpoint)
            else:
                first, *others = [None] if slices is None else _runs(slices)
                total = native.contract(first)
                for run in others:
                    SUMS[self._semiring](total, native.contract(run), out=total)
        if self._semiring == "sum-product":
            warn_of_overflow([total], self._operands, "contract_scaled")
        return handed_back(total, self._semiring)

    def contract_scaled(self, *, checkpoint: File | None = None) -> tuple[Array, int]:
        """`(mantissa, exponent)` of a result `mantissa * 2**exponent` that may pass the floating range."""
        with self._turn() as native:
            if checkpoint is None:
                return native.contract_scaled()
            return self._run(native, scaled=True, checkpoint=checkpoint)[0]

    def contract_modulo(self, modulus: int) -> Array:
        """The result of integer operands modulo `modulus`, as `uint64`. It never wraps around."""
        if not 1 <= operator.index(modulus) < 2**64:
            raise ValueError(f"the modulus must be from 1 to 2**64 - 1, not {modulus}")
        with self._turn() as native:
            return native.contract_modulo(operator.index(modulus))

    def gradients(
        self,
        output_gradient: Any,
        *,
        slices: Iterable[int] | None = None,
        stream: None = None,
        release_workspace: bool = False,
        checkpoint: File | None = None,
    ) -> tuple[Array | None, ...]:
        """A real loss's gradient for each operand that requires one, else `None`, from that for the result.

        For complex data it is `dL/dx + i dL/dy`, as in PyTorch. With `slices`, the result is that of
        `contract(slices=slices)`, so the gradients of all slices add up to the whole.
        """
        _check_slices_or_checkpoint(slices, checkpoint)
        [cotangent] = operand_arrays([output_gradient])
        with self._turn(stream, release_workspace) as native:
            if slices is not None:
                first, *others = _runs(slices)
                totals = native.gradients_of_slices(cotangent, first)
                for run in others:
                    for total, part in zip(totals, native.gradients_of_slices(cotangent, run), strict=True):
                        total += part
                gradients = self._by_operand(totals)
            elif checkpoint is None:
                gradients = tuple(native.gradients(cotangent))
            else:
                outputs = self._run(native, cotangent, checkpoint=checkpoint)
                gradients = self._by_operand(mantissa for mantissa, _ in outputs)
        warn_of_overflow(gradients, [cotangent, *self._operands], "gradients_scaled")
        return gradients

    def gradients_scaled(
        self, output_gradient: Any, *, checkpoint: File | None = None
    ) -> tuple[tuple[Array, int] | None, ...]:
        """`gradients`, each as `(mantissa, exponent)` like the result of `contract_scaled`."""
        [cotangent] = operand_arrays([output_gradient])
        with self._turn() as native:
            return self._by_operand(self._run(native, cotangent, scaled=True, checkpoint=checkpoint))

    def _run(
        self,
        native: _tn.Network,
        cotangent: Array | None = None,
        *,
        scaled: bool = False,
        checkpoint: File | None,
    ) -> list[tuple[Array, int]]:
        """The result, or with a cotangent the gradients, as mantissas and exponents."""
        return native.run_request(
            {"cotangent": cotangent, "scaled": scaled, "checkpoint": checkpoint, "optimizer": self._search}
        )

    def _by_operand(self, gradients: Iterable[_T]) -> tuple[_T | None, ...]:
        """The gradients of the marked operands, with `None` in the places of the others."""
        remaining = iter(gradients)
        return tuple(next(remaining) if is_marked else None for _, _, is_marked in self._marks)


def _lend(operands: Sequence[Any], semiring: Semiring) -> tuple[list[Array], dict[int, tuple[Array, Array]]]:
    """Arrays that the native half can borrow, and by index those that are copies, each after its original."""
    pairs = [lend(operand, semiring) for operand in operands]
    copied = {index: pair for index, pair in enumerate(pairs) if pair[0] is not pair[1]}
    return [lent for _, lent in pairs], copied


def _placeholder(array: Array) -> Array:
    """An array of the same shape and type that holds only one element."""
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def _check_not_differentiated(operands: Sequence[Any], first_index: int = 0) -> None:
    if module := handler(operands, first_index):
        raise TypeError(f"this network gives NumPy arrays, so such operands need a {module.__name__}.Network")


def _check_slices_or_checkpoint(slices: object, checkpoint: object) -> None:
    if slices is not None and checkpoint is not None:
        raise ValueError("a checkpoint is for a run of all slices: give slices or checkpoint, not both")


def check_stream(stream: object) -> None:
    if stream is not None:
        raise ValueError("stream must be None: the operands are on the host, so every call blocks")


def marks_of(qualifiers: Qualifiers, count: int) -> list[tuple[bool, ...]]:
    """For each operand, whether it is conjugated, is constant, and requires a gradient."""
    rows: Any = [{}] * count if qualifiers is None else qualifiers
    if isinstance(rows, np.ndarray) and rows.dtype.names:
        rows = [dict(zip(rows.dtype.names, row, strict=True)) for row in rows.tolist()]
    if len(rows) != count:
        raise ValueError(f"there are {count} operands, but {len(rows)} qualifiers")
    for row in rows:
        if not isinstance(row, Mapping) or not set(row) <= set(_MARKS):
            raise TypeError(f"a qualifier has the fields {', '.join(_MARKS)}, not {row!r}")
    return [tuple(bool(row.get(mark)) for mark in _MARKS) for row in rows]


def _runs(slices: Iterable[int]) -> list[tuple[int, int]]:
    """The numbers as ranges of consecutive ones; at least one range, which may be empty."""
    runs: list[tuple[int, int]] = []
    if isinstance(slices, range) and slices.step == 1 and slices:
        runs = [(slices.start, slices.stop)]
    else:
        for number in map(operator.index, slices):
            start = runs.pop()[0] if runs and runs[-1][1] == number else number
            runs.append((start, number + 1))
    if any(start < 0 for start, _ in runs):
        raise ValueError("the number of a slice cannot be negative")
    return runs or [(0, 0)]


def contract(
    *arguments: Any,
    qualifiers: Qualifiers = None,
    options: NetworkLike = None,
    optimize: Optimize = None,
    stream: None = None,
    return_info: bool = False,
    checkpoint: File | None = None,
    semiring: Semiring = "sum-product",
) -> Any:
    """Plans and contracts a `Network` once. With `return_info`, gives `(result, (path, info))`.

    A run that resumes from a `checkpoint` follows the plan saved there, and does not search.
    """
    if module := handler(operands_of(arguments)):
        return module.contract(
            *arguments,
            qualifiers=qualifiers,
            options=options,
            optimize=optimize,
            stream=stream,
            return_info=return_info,
            checkpoint=checkpoint,
            semiring=semiring,
        )
    if qualifiers is None and options is None and stream is None and not return_info and checkpoint is None:
        expression, operands = split_arguments(arguments)
        search = search_settings(optimize, expression)
        arrays, _ = _lend(operands, semiring)
        result = _tn.contract(expression.source, arrays, search, None, semiring)
        if semiring == "sum-product":
            warn_of_overflow([result], arrays, "contract_scaled")
        return handed_back(result, semiring)
    if checkpoint is not None and return_info:
        raise ValueError("give return_info or checkpoint, not both: a checkpoint holds its own plan")
    with Network(
        *arguments, qualifiers=qualifiers, options=options, stream=stream, semiring=semiring
    ) as network:
        if checkpoint is not None:
            network._search = search_settings(optimize, network._problem.expression)
            return network.contract(checkpoint=checkpoint)
        plan = network.contract_path(optimize)
        result = network.contract()
    return (result, plan) if return_info else result


def contract_path(
    *arguments: Any,
    qualifiers: Qualifiers = None,
    options: NetworkLike = None,
    optimize: Optimize = None,
    shapes: bool = False,
    dtype: DTypeLike | None = None,
) -> tuple[Path, OptimizerInfo]:
    """Finds a plan that fits the memory limit.

    With `shapes`, each operand is given as its shape, and the elements are of `dtype`, or else float64.
    """
    if not shapes:
        if dtype is not None:
            raise ValueError("dtype goes with shapes=True; operands have their own")
        with Network(*arguments, qualifiers=qualifiers, options=options) as network:
            return network.contract_path(optimize)
    if qualifiers is not None:
        raise ValueError("qualifiers need operands, not shapes")
    expression, given = split_arguments(arguments)
    problem = Problem(expression, [tuple(shape) for shape in given], np.dtype(dtype).name)
    (settings, progress), search = network_settings(options), search_settings(optimize, expression)
    with progress:
        found = _tn.plan_for_device(expression.source, problem.shapes, problem.dtype, settings, search)
    info = problem.info(found)
    return info.path, info
