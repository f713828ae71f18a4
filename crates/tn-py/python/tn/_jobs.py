"""Quantum circuits and graphical models."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from . import _tn
from ._arrays import Array
from ._expression import Expression
from ._info import OptimizerInfo, Problem
from ._options import NetworkLike, Settings, network_settings
from ._search import Optimize, search_settings

Evidence = Mapping[int, int] | Iterable[tuple[int, int]]
File = str | os.PathLike[str]
_T = TypeVar("_T", bound="_Parsed")
_Answer = TypeVar("_Answer")
_Settings = tuple[str, Settings, Settings]


@dataclass(frozen=True)
class _Request:
    """The keyword arguments that every question takes."""

    dtype: DTypeLike
    options: NetworkLike
    optimize: Optimize

    @contextmanager
    def settings(self) -> Iterator[_Settings]:
        """The request as the native half reads it. Its progress shows while the context lasts."""
        network, progress = network_settings(self.options)
        with progress:
            yield np.dtype(self.dtype).name, network, search_settings(self.optimize)


def _circuit_request(dtype: DTypeLike | None, options: NetworkLike, optimize: Optimize) -> _Request:
    return _Request(np.complex128 if dtype is None else dtype, options, optimize)


def _model_request(dtype: DTypeLike | None, options: NetworkLike, optimize: Optimize) -> _Request:
    return _Request(np.float64 if dtype is None else dtype, options, optimize)


@dataclass(frozen=True)
class StepReport:
    """How one step of a contraction ran."""

    kernel: str
    """A few words on the kernel that the backend chose."""
    extents: tuple[int, int, int, int]
    """The step as a batched matrix product: (batch, m, n, k)."""
    seconds: float
    """The time of one execution."""
    executions: int
    """How often a whole run executes it: once, or once for each slice."""
    flops: float
    """Real operations in one execution: 2 per multiply-add, or 8 for complex data."""
    bytes: float
    """The bytes of its operands and result, but for those that a fused block keeps in cache."""
    floor_seconds: float
    """The least time that the device's nominal rates allow for those operations and bytes."""
    tasks: int
    """The parts that threads can take at once: those of the step, or the slices if each has a thread."""


class Job(Generic[_Answer]):
    """A question to a `Circuit` or a `Model`, from one of their `..._job` methods.

    Only the first of its methods to be called searches; the others find that plan in the cache.
    """

    def __init__(
        self,
        perform: Callable[[_Settings, str], Any],
        request: _Request,
        convert: Callable[[Any], _Answer],
    ) -> None:
        self._perform = perform
        self._request = request
        self._convert = convert

    def plan(self) -> OptimizerInfo:
        """The plan, which can be printed, drawn, saved, and given as `optimize`. Nothing is contracted."""
        found, output, shapes = self._call("plan")
        expression = Expression.of_labels(found.input_modes(), output)
        return Problem(expression, shapes, np.dtype(self._request.dtype).name).info(found)

    def profile(self) -> list[StepReport]:
        """Runs one slice of the network, and reports on each step in the order of execution."""
        return [StepReport(**fields) for fields in self._call("profile")]

    def run(self) -> _Answer:
        """The answer."""
        return self._convert(self._call("run"))

    def _call(self, action: str) -> Any:
        with self._request.settings() as settings:
            return self._perform(settings, action)


def _existing(path: File) -> File:
    """Raises the `OSError` that Python's users expect of a missing file."""
    os.stat(path)
    return path


class _Parsed:
    """What is made from a text, and pickles as that text."""

    def __init__(self, text: str) -> None:
        self._text = text

    @classmethod
    def read(cls: type[_T], path: File) -> _T:
        """Parses a file."""
        text = _tn.read_text(_existing(path))
        try:
            return cls(text)
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._text,)


class Circuit(_Parsed):
    """A quantum circuit, from OpenQASM 2 or qsim text. Its methods compute in complex128 by default."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._native = _tn.Circuit.parse(text)

    @property
    def num_qubits(self) -> int:
        """The qubits of all registers, which follow one another in the order declared."""
        return self._native.num_qubits()

    @property
    def num_gates(self) -> int:
        """The number of gates, with the file's own gates expanded."""
        return self._native.num_gates()

    @property
    def plan_cache(self) -> _tn.PlanCache:
        """The plans that it remembers. A `cache` in a question's `optimize` is used in its place."""
        return self._native.plan_cache()

    def amplitudes(
        self,
        bit_strings: Iterable[str],
        *,
        dtype: DTypeLike | None = None,
        options: NetworkLike = None,
        optimize: Optimize = None,
    ) -> Array:
        """The amplitude of each string, from one plan. Qubit 0 is first; a `*` adds an axis of extent 2."""
        return self.amplitude_job(bit_strings, dtype=dtype, options=options, optimize=optimize).run()

    def amplitude_job(
        self,
        bit_strings: Iterable[str],
        *,
        dtype: DTypeLike | None = None,
        options: NetworkLike = None,
        optimize: Optimize = None,
    ) -> Job[Array]:
        """The job that `amplitudes` runs."""
        perform = partial(self._native.amplitudes, _strings(bit_strings))
        return Job(perform, _circuit_request(dtype, options, optimize), np.asarray)

    def amplitudes_of_each(
        self,
        bit_strings: Iterable[str],
        *,
        dtype: DTypeLike | None = None,
        options: NetworkLike = None,
        optimize: Optimize = None,
    ) -> list[Any]:
        """`amplitude` for each string. Those that leave the same qubits open are computed together."""
        with _circuit_request(dtype, options, optimize).settings() as settings:
            arrays = self._native.amplitudes_of_each(_strings(bit_strings), settings)
        return [array if array.ndim else array[()] for array in arrays]

    def amplitude(
        self,
        bits: str,
        *,
        dtype: DTypeLike | None = None,
        options: NetworkLike = None,
        optimize: Optimize = None,
    ) -> Any:
        """`amplitudes` for one string: a number, or an array if it has a `*`."""
        return self.amplitudes([bits], dtype=dtype, options=options, optimize=optimize)[0]

    def expectation(
        self,
        paulis: str,
        *,
        dtype: DTypeLike | None = None,
        options: NetworkLike = None,
        optimize: Optimize = None,
    ) -> float:
        """The expectation value of a product of Pauli operators, with one of `IXYZ` for each qubit."""
        return self.expectation_job(paulis, dtype=dtype, options=options, optimize=optimize).run()

    def expectation_job(
        self,
        paulis: str,
        *,
        dtype: DTypeLike | None = None,
        options: NetworkLike = None,
        optimize: Optimize = None,
    ) -> Job[float]:
        """The job that `expectation` runs."""
        perform = partial(self._native.expectation, paulis)
        return Job(perform, _circuit_request(dtype, options, optimize), float)


def _strings(bit_strings: Iterable[str]) -> list[str]:
    if isinstance(bit_strings, str):
        raise TypeError("this takes a list of bit strings: put the one string in a list, or use amplitude")
    return list(bit_strings)


class Inference(NamedTuple):
    """log10 Z, and the probabilities of each variable's values."""

    log10_z: float
    marginals: list[Array]


class Model(_Parsed):
    """A graphical model, from UAI text. Evidence maps variables to their values."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._native = _tn.Model.parse(text)

    def read_evidence(self, path: File) -> dict[int, int]:
        """The evidence in a UAI file, checked against this model."""
        return dict(self._native.read_evidence(_existing(path)))

    @property
    def extents(self) -> list[int]:
        """The number of values of each variable."""
        return self._native.extents()

    @property
    def plan_cache(self) -> _tn.PlanCache:
        """The plans that it remembers. A `cache` in a question's `optimize` is used in its place."""
        return self._native.plan_cache()

    def log10_z(
        self,
        evidence: Evidence = (),
        *,
        dtype: DTypeLike | None = None,
        options: NetworkLike = None,
        optimize: Optimize = None,
    ) -> float:
        """log10 Z, even past the floating range; minus infinity for evidence of probability zero."""
        return self.log10_z_job(evidence, dtype=dtype, options=options, optimize=optimize).run()

    def log10_z_job(
        self,
        evidence: Evidence = (),
        *,
        dtype: DTypeLike | None = None,
        options: NetworkLike = None,
        optimize: Optimize = None,
    ) -> Job[float]:
        """The job that `log10_z` runs."""
        perform = partial(self._native.log10_z, _pairs(evidence))
        return Job(perform, _model_request(dtype, options, optimize), float)

    def marginals(
        self,
        evidence: Evidence = (),
        *,
        dtype: DTypeLike | None = None,
        options: NetworkLike = None,
        optimize: Optimize = None,
    ) -> Inference:
        """All marginals, from one reverse pass. Evidence of probability zero is a `ValueError`."""
        return self.marginals_job(evidence, dtype=dtype, options=options, optimize=optimize).run()

    def marginals_job(
        self,
        evidence: Evidence = (),
        *,
        dtype: DTypeLike | None = None,
        options: NetworkLike = None,
        optimize: Optimize = None,
    ) -> Job[Inference]:
        """The job that `marginals` runs."""
        perform = partial(self._native.marginals, _pairs(evidence))
        return Job(perform, _model_request(dtype, options, optimize), _inference)


def _inference(answer: tuple[float, list[list[float]]]) -> Inference:
    log10_z, marginals = answer
    return Inference(log10_z, [np.array(marginal) for marginal in marginals])


def _pairs(evidence: Any) -> list[tuple[int, int]]:
    items = evidence.items() if isinstance(evidence, Mapping) else evidence
    pairs = [(variable, value) for variable, value in items]
    if any(min(pair) < 0 for pair in pairs):
        raise ValueError("evidence counts variables and values from 0, so none can be negative")
    return pairs
