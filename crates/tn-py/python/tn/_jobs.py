"""Graphical models. Released pickles also look here for `Circuit` and `StepReport`."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from . import _tn
from ._arrays import Array
from ._circuit import Circuit as Circuit
from ._options import NetworkLike
from ._request import File, Job, Parsed, Request, existing
from ._request import StepReport as StepReport
from ._search import Optimize

Evidence = Mapping[int, int] | Iterable[tuple[int, int]]


def _model_request(dtype: DTypeLike | None, options: NetworkLike, optimize: Optimize) -> Request:
    return Request(np.float64 if dtype is None else dtype, options, optimize)


class Inference(NamedTuple):
    """log10 Z, and the probabilities of each variable's values."""

    log10_z: float
    marginals: list[Array]


class Model(Parsed):
    """A graphical model, from UAI text. Evidence maps variables to their values."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._native = _tn.Model.parse(text)

    def read_evidence(self, path: File) -> dict[int, int]:
        """The evidence in a UAI file, checked against this model."""
        return dict(self._native.read_evidence(existing(path)))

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
