"""Matrices, methods and losses for the tests of decompositions in PyTorch and in JAX.

A loss takes `decompose` and an array of any of the three libraries. So NumPy's differences over
`tn.decompose`, which has none of the derivative's code, are the reference for both frameworks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.testing import assert_allclose

import tn

MATRIX = "ij->ix,xj"


def random(shape: Sequence[int], dtype: Any = float, seed: int = 0) -> Any:
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def with_values(shape: tuple[int, int], values: Sequence[float], dtype: Any) -> Any:
    u, _, vh = np.linalg.svd(random(shape, dtype, seed=1), full_matrices=False)
    return ((u * values) @ vh).astype(dtype)


def product(factors: Sequence[Any]) -> Any:
    left, right = factors[0], factors[-1]
    return left @ right if len(factors) == 2 or factors[1] is None else (left * factors[1]) @ right


def left_square(factors: Sequence[Any]) -> Any:
    return factors[0] @ factors[0].conj().T


def right_square(factors: Sequence[Any]) -> Any:
    return factors[-1].conj().T @ factors[-1]


def polar(factors: Sequence[Any]) -> Any:
    return factors[0] @ factors[-1]


def moduli(factors: Sequence[Any]) -> Any:
    """It is free of the phases, but tells the vectors apart."""
    return abs(factors[0]) ** 2 @ abs(factors[-1]) ** 2


def left_half(factors: Sequence[Any]) -> Any:
    return factors[0]


def right_half(factors: Sequence[Any]) -> Any:
    return factors[-1]


def discarded_weight(factors: Sequence[Any]) -> Any:
    weight = factors[3].discarded_weight
    return (np.array(weight) if isinstance(weight, float) else weight).reshape(1)


@dataclass(frozen=True)
class Case:
    """A function of the factors that is smooth in the matrix, at a matrix with these singular values."""

    shape: tuple[int, int]
    values: tuple[float, ...]
    method: dict[str, Any] | None
    observable: Callable[[Sequence[Any]], Any]

    def __str__(self) -> str:
        return f"{self.observable.__name__} {self.shape} {self.values} {self.method or 'QR'}"

    def matrix(self, dtype: Any) -> Any:
        return with_values(self.shape, self.values, dtype)

    def observe(self, decompose: Any, matrix: Any) -> Any:
        return_info = self.observable is discarded_weight
        return self.observable(decompose(MATRIX, matrix, method=self.method, return_info=return_info))

    def loss(self, decompose: Any, matrix: Any, convert: Any = np.asarray) -> Any:
        observed = self.observe(decompose, matrix)
        weights = convert(random(observed.shape, complex, seed=2))
        return (observed * weights).real.sum() + (observed * observed).real.sum()

    def differences(self, matrix: Any, direction: Any) -> tuple[float, float]:
        """The first two derivatives of the loss along a direction, by a stencil of five points."""
        step = 5e-4
        losses = [self.loss(tn.decompose, matrix + k * step * direction) for k in range(-2, 3)]
        first = np.dot([1, -8, 0, 8, -1], losses) / (12 * step)
        return first, np.dot([-1, 16, -30, 16, -1], losses) / (12 * step**2)


TALL, WIDE, SQUARE = (6, 4), (4, 6), (4, 4)
DISTINCT = (4, 3, 2, 1)

GENERIC = [
    Case(TALL, DISTINCT, {"max_extent": 2}, product),
    Case(WIDE, DISTINCT, {"max_extent": 3, "normalization": "L1"}, product),
    Case(SQUARE, DISTINCT, {"max_extent": 9, "partition": "UV"}, moduli),
    Case(WIDE, DISTINCT, {"rel_cutoff": 0.4, "partition": "U", "normalization": "LInf"}, moduli),
    Case(TALL, DISTINCT, {"max_extent": 2}, discarded_weight),
    Case(TALL, DISTINCT, None, left_half),
    Case(TALL, DISTINCT, None, right_half),
    Case(WIDE, DISTINCT, None, left_half),
    Case(WIDE, DISTINCT, None, right_half),
]
DEGENERATE = [
    # The discarded values are equal, or zero.
    Case(SQUARE, (4, 3, 1, 1), {"max_extent": 2}, product),
    Case(TALL, (4, 3, 0, 0), {"max_extent": 2}, product),
    Case(WIDE, (4, 3, 0, 0), {"max_extent": 2}, moduli),
    Case(TALL, (4, 4, 0, 0), {"max_extent": 2}, discarded_weight),
    # The kept values are equal.
    Case(TALL, (2, 2, 2, 2), {"max_extent": 4}, polar),
    Case(WIDE, (3, 3, 1, 1), {"max_extent": 2}, left_square),
    Case(TALL, (3, 3, 1, 0), {"max_extent": 2, "partition": "V", "normalization": "L2"}, product),
    Case(WIDE, (3, 3, 1, 1), {"max_extent": 2, "partition": "U", "normalization": "L1"}, product),
    Case(SQUARE, (3, 3, 3, 1), {"max_extent": 3, "partition": "UV"}, right_square),
    # Zeros are kept, and the half that does not absorb them is square.
    Case(TALL, (3, 3, 0, 0), {"partition": "U", "normalization": "L2"}, product),
    Case(WIDE, (3, 1, 0, 0), {"partition": "V"}, product),
    Case(SQUARE, (0, 0, 0, 0), {"partition": "V"}, product),
    Case(WIDE, (3, 1, 0, 0), None, product),
]

METHODS: list[Any] = [
    None,
    tn.SVDMethod(),
    tn.SVDMethod(max_extent=2, partition="U", normalization="L1"),
    {"abs_cutoff": 3.0, "partition": "v", "normalization": "l2"},
    {"rel_cutoff": 0.7, "partition": "UV", "normalization": "LInf"},
    {"discarded_weight_cutoff": 0.3, "max_extent": 3, "algorithm": "direct"},
    {"abs_cutoff": 1e9, "rel_cutoff": None, "normalization": "L2"},
]

BAD_CALLS: list[tuple[str, dict[str, Any], type[Exception], str]] = [
    ("ijk->ix,xj", {}, ValueError, "'k' is in neither output"),
    ("ijk->ijk", {}, ValueError, "two outputs"),
    ("ijx->ix,xj", {}, ValueError, "already a label"),
    ("ij->ix,xj", {}, ValueError, "operand 0"),
    ("ijk->ix,xjk", {"method": {"partition": "W"}}, ValueError, "none of U, V, UV"),
    ("ijk->ix,xjk", {"method": {"rel_cutoff": -1}}, ValueError, "rel_cutoff"),
    ("ijk->ix,xjk", {"method": {"max_extent": 0}}, ValueError, "max_extent"),
    ("ijk->ix,xjk", {"method": {"algorithm": "gram"}}, ValueError, "cannot differentiate.*gram"),
    ("ijk->ix,xjk", {"method": {"algorithm": "randomized", "max_extent": 1}}, ValueError, "randomized"),
    ("ijk->ix,xjk", {"return_info": True}, ValueError, "SVDMethod"),
    ("ijk->ix,xjk", {"options": {"memory_limit": "1 GiB"}}, TypeError, "memory_limit"),
    ("ijk->ix,xjk", {"options": {"device_id": 0}}, TypeError, "device_id"),
    ("ijk->ix,xjk", {"options": {"handle": tn.Device()}}, TypeError, "handle"),
]


def assert_same_factors(found: Sequence[Any], expected: Sequence[Any], kind: type) -> None:
    """They agree element by element, signs and phases included."""
    tolerance = 300 * np.finfo(expected[0].dtype).eps
    for ours, theirs in zip(found, expected, strict=True):
        if theirs is None:
            assert ours is None
        elif isinstance(theirs, tn.SVDInfo):
            assert (ours.full_extent, ours.reduced_extent) == (theirs.full_extent, theirs.reduced_extent)
            assert ours.algorithm == theirs.algorithm
            assert_allclose(float(ours.discarded_weight), theirs.discarded_weight, atol=tolerance)
        else:
            assert isinstance(ours, kind)
            array = np.from_dlpack(ours)  # type: ignore[arg-type]
            assert (array.shape, array.dtype) == (theirs.shape, theirs.dtype)
            assert_allclose(array, theirs, rtol=tolerance, atol=tolerance)
