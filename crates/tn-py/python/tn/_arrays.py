"""Operands as arrays that the native half can borrow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_TYPE_LETTERS = "bhilqBHILQfdFD"


def as_array(operand: Any) -> Array:
    """The operand as a NumPy array, without a copy if it is an array of any library on the CPU."""
    if not isinstance(operand, np.ndarray) and hasattr(operand, "__dlpack__"):
        if hasattr(operand, "resolve_neg"):
            # DLPack cannot say that PyTorch has put off a conjugation or a negation.
            operand = operand.resolve_conj().resolve_neg()
        return np.from_dlpack(operand)
    return np.asarray(operand)


def borrowable(array: Array, dtype: np.dtype[Any] | None = None) -> Array:
    """The array itself, or a copy if it is of another type, byte-swapped or misaligned."""
    dtype = array.dtype if dtype is None else dtype
    if dtype.char not in _TYPE_LETTERS:
        raise TypeError(
            f"tn cannot compute in {dtype}: use an integer type, float32, float64, complex64 or complex128"
        )
    dtype = np.dtype(dtype.char)
    if array.dtype == dtype and array.flags.aligned and all(s % dtype.itemsize == 0 for s in array.strides):
        return array
    return array.astype(dtype)


def operand_arrays(operands: Any) -> list[Array]:
    return [borrowable(as_array(operand)) for operand in operands]
