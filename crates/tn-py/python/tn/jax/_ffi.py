"""Registers the native handlers with XLA, and calls those that factorise."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir

from .. import _tn
from ._types import varying_alike

for _name, _capsule in _tn.xla_handlers().items():
    jax.ffi.register_ffi_target(_name, _capsule, platform="cpu")


def lower_on_cpu(primitive: Primitive, rule: Callable[..., Any]) -> None:
    """Gives a primitive its lowering. A tracer has no device, so only here can another be refused."""

    def refuse(*_: Any, **__: Any) -> None:
        raise TypeError("tn takes arrays on the CPU only, but this function is compiled for another device")

    mlir.register_lowering(primitive, refuse)
    mlir.register_lowering(primitive, rule, platform="cpu")


def svd(matrix: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The thin `u`, `s` and `vh` of the matrices in the last two axes. It has no derivative."""
    left, right = _factor_types(matrix)
    values = jax.ShapeDtypeStruct(right.shape[:-1], np.finfo(matrix.dtype).dtype)
    u, s, vh = _factors("tn_svd", matrix, (left, values, right))
    return u, s, vh


def qr(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The thin `q` and `r`, likewise. The diagonal of `r` is real and not negative."""
    q, r = _factors("tn_qr", matrix, _factor_types(matrix))
    return q, r


def _factors(handler: str, matrix: jax.Array, types: Sequence[jax.ShapeDtypeStruct]) -> list[jax.Array]:
    factors = jax.ffi.ffi_call(handler, types, vmap_method="expand_dims")(matrix)
    return varying_alike([matrix, *factors])[1:]


def _factor_types(matrix: jax.Array) -> tuple[jax.ShapeDtypeStruct, jax.ShapeDtypeStruct]:
    *batch, rows, columns = matrix.shape
    side = min(rows, columns)
    left = jax.ShapeDtypeStruct((*batch, rows, side), matrix.dtype)
    right = jax.ShapeDtypeStruct((*batch, side, columns), matrix.dtype)
    return left, right
