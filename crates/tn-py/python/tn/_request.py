"""What the questions to circuits and to models share."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from . import _tn
from ._expression import Expression
from ._info import OptimizerInfo, Problem
from ._options import NetworkLike, Settings, network_settings
from ._search import Optimize, search_settings

File = str | os.PathLike[str]
_T = TypeVar("_T", bound="Parsed")
_Answer = TypeVar("_Answer")
_Settings = tuple[str, Settings, Settings]


@dataclass(frozen=True)
class Request:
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


def circuit_request(dtype: DTypeLike | None, options: NetworkLike, optimize: Optimize) -> Request:
    return Request(np.complex128 if dtype is None else dtype, options, optimize)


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
        request: Request,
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


def existing(path: File) -> File:
    """Raises the `OSError` that Python's users expect of a missing file."""
    os.stat(path)
    return path


class Parsed:
    """What is made from a text, and pickles as that text."""

    def __init__(self, text: str) -> None:
        self._text = text

    @classmethod
    def read(cls: type[_T], path: File) -> _T:
        """Parses a file."""
        text = _tn.read_text(existing(path))
        try:
            return cls(text)
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._text,)
