"""A contraction's text as a constant of a compiled graph. Importing this imports PyTorch's compiler."""

import operator
from collections.abc import Sequence
from typing import Any

import torch

from .._differentiable import _LIVE_SEARCH_OPTIONS, Contraction
from .._expression import Expression
from .._search import search_settings


def constant_text(expression: Expression, shapes: Sequence[Any], optimize: Any, options: Any) -> str:
    """The text, for which the compiler specialises on the ranks, and on the extents only if it must."""
    source, names = fixed(expression.source), fixed(expression.names)
    optimize, options = fixed(optimize), fixed(options)
    if _needs_extents(optimize):
        extents = [fixed(list(shape)) for shape in shapes]
    else:
        extents = [[1] * len(shape) for shape in shapes]
    text: str = _text(source, names, extents, optimize, options)
    return text


def fixed(value: Any) -> Any:
    """The value with plain integers in place of those that the compiler has made symbolic."""
    if isinstance(value, list):
        return [fixed(item) for item in value]
    if isinstance(value, tuple):
        return tuple(fixed(item) for item in value)
    if isinstance(value, dict):
        return {key: fixed(item) for key, item in value.items()}
    is_integer = isinstance(value, (int, torch.SymInt)) and not isinstance(value, bool)
    return operator.index(value) if is_integer else value


@torch.compiler.assume_constant_result
def _needs_extents(optimize: Any) -> bool:
    """Whether the plan is fetched while the text is made, which then holds for those extents alone."""
    search = search_settings(optimize)
    return any(search.get(name) is not None for name in _LIVE_SEARCH_OPTIONS)


@torch.compiler.assume_constant_result
def _text(source: Any, names: Any, shapes: Any, optimize: Any, options: Any) -> str:
    return Contraction.of(Expression(source, names), shapes, optimize, options).text()
