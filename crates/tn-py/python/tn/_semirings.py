"""The semirings by name, and how their operands and results are held in NumPy."""

from typing import Any, Literal

import numpy as np

from ._arrays import Array, as_array, borrowable

Semiring = Literal["sum-product", "max-plus", "min-plus", "log-sum-exp", "boolean"]

SUMS: dict[Semiring, np.ufunc] = {
    "sum-product": np.add,
    "max-plus": np.maximum,
    "min-plus": np.minimum,
    "log-sum-exp": np.logaddexp,
    "boolean": np.maximum,
}
"""How each joins two results of the native half."""


def lend(operand: Any, semiring: Semiring) -> tuple[Array, Array]:
    """The operand as an array, and as one that the native half can borrow, with booleans as bytes."""
    given = as_array(operand)
    if semiring == "boolean" and given.dtype == np.bool_:
        given = given.view(np.uint8)
    return given, borrowable(given)


def handed_back(result: Array, semiring: Semiring) -> Array:
    """A result of the native half, in the type that the caller gets."""
    return result.astype(np.bool_) if semiring == "boolean" else result
