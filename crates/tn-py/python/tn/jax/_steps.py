"""A contraction's derivatives, written as other contractions, which JAX can transform again.

They follow the plan pair by pair, so their cost is a small multiple of the contraction's, however many
operands it has. A sliced plan stays one step, because its intermediates need not fit in memory.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._differentiable import Contraction
from ._passes import Passes, unplanned
from ._primitives import contracted

# Up to this many tangents each get a whole contraction. Going pair by pair costs as much as three.
_FEW_TANGENTS = 2


class _Step(NamedTuple):
    sources: tuple[int, ...]
    """What it contracts. The operands are numbered first, and then the results of the steps."""
    contraction: Contraction


def tangent(passes: Passes, operands: Sequence[jax.Array], tangents: Sequence[jax.Array]) -> jax.Array:
    """The tangent of the result, from one for each wanted operand."""
    moved = dict(zip(passes.wanted, tangents, strict=True))
    if len(moved) <= _FEW_TANGENTS or passes.is_sliced:
        terms = [contracted(passes.contraction, replaced(operands, {index: moved[index]})) for index in moved]
        return sum(terms[1:], terms[0])
    steps = _steps(passes)
    return partial_jvp(lambda values: _with_results(steps, values)[-1], operands, moved)


def cotangents(passes: Passes, operands: Sequence[jax.Array], cotangent: jax.Array) -> list[jax.Array]:
    """The cotangent of each wanted operand, from that of the result."""
    steps = _steps(passes)
    values = _with_results(steps[:-1], operands)
    is_needed = [index in passes.wanted for index in range(len(operands))]
    for step in steps:
        is_needed.append(any(is_needed[source] for source in step.sources))
    found = {len(values): cotangent}
    for number, step in reversed(list(enumerate(steps, start=len(operands)))):
        sources = [values[source] for source in step.sources]
        for place, source in enumerate(step.sources):
            if is_needed[source]:
                found[source] = transposed(step.contraction, sources, place, found[number])
    return [found[index] for index in passes.wanted]


def transposed(contraction: Contraction, operands: Sequence[Any], index: int, cotangent: Any) -> jax.Array:
    """The cotangent of one operand, of which only the shape is read."""
    modes, shape = contraction.inputs[index], np.shape(operands[index])
    inputs = replaced(contraction.inputs, {index: contraction.output})
    others = replaced(operands, {index: cotangent})
    # An axis of extent 1 may have been broadcast, so its mode is summed. Along a mode that only this operand
    # has, the cotangent is constant.
    offered = {
        axis
        for other_modes, other in zip(inputs, others, strict=True)
        for axis in zip(other_modes, np.shape(other), strict=True)
    }
    first_axes = [modes.index(mode) for mode in modes]
    kept = [axis for axis in sorted(set(first_axes)) if shape[axis] != 1]
    kept = [axis for axis in kept if (modes[axis], shape[axis]) in offered]
    result = contracted(unplanned(contraction, inputs, [modes[axis] for axis in kept]), others)
    result = jax.lax.broadcast_in_dim(result, shape, kept)
    for axis, first in enumerate(first_axes):
        if axis != first:
            along = [jax.lax.broadcasted_iota(jnp.int32, shape, side) for side in (axis, first)]
            result = jnp.where(along[0] == along[1], result, 0)
    return result


def partial_jvp(function: Callable[[list[Any]], Any], values: Sequence[Any], moved: Mapping[int, Any]) -> Any:
    """The tangent of a function of a list, in which only the items with an index in `moved` change."""

    def of_moved(*items: jax.Array) -> Any:
        return function(replaced(values, dict(zip(moved, items, strict=True))))

    return jax.jvp(of_moved, [values[index] for index in moved], list(moved.values()))[1]


def replaced(items: Sequence[Any], changes: Mapping[int, Any]) -> list[Any]:
    return [changes.get(index, item) for index, item in enumerate(items)]


def _with_results(steps: Sequence[_Step], operands: Sequence[jax.Array]) -> list[jax.Array]:
    """The operands, and then the result of each step."""
    values = list(operands)
    for step in steps:
        values.append(contracted(step.contraction, [values[source] for source in step.sources]))
    return values


def _steps(passes: Passes) -> list[_Step]:
    whole = passes.contraction
    modes = list(whole.inputs)
    remaining = list(range(len(modes)))
    if len(modes) <= 2 or passes.is_sliced:
        return [_Step(tuple(remaining), whole)]
    steps = []
    for places in passes.path:
        sources = tuple(remaining[place] for place in places)
        remaining = [value for value in remaining if value not in sources]
        inputs = [modes[source] for source in sources]
        later = set(whole.output).union(*(modes[value] for value in remaining))
        kept = tuple(dict.fromkeys(mode for term in inputs for mode in term if mode in later))
        output = kept if remaining else whole.output
        steps.append(_Step(sources, unplanned(whole, inputs, output)))
        remaining.append(len(modes))
        modes.append(output)
    return steps
