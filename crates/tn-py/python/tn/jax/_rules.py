"""How JAX differentiates, transposes and batches the primitives of a contraction.

`grad` turns a forward pass into one that keeps a tape and a `tangent_p`, and transposes that into a reverse
pass. A tape only saves work: it follows from the operands, which always travel beside it. So the rules of
`tangent_p` and `backward_p` start again from the operands, and a tape needs neither a tangent nor a batch.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from . import _steps
from ._passes import Passes
from ._primitives import backward_p, contracted, forward_p, tangent_p
from ._types import replicated

_Results = tuple[Sequence[Any], Sequence[Any]]


def _split(passes: Passes, arguments: Sequence[Any]) -> tuple[Sequence[Any], Any, Sequence[Any]]:
    """The operands, the tape and the linear arguments of `tangent_p` or `backward_p`."""
    count = len(passes.shapes)
    return arguments[:count], arguments[count], arguments[count + 1 :]


def _nonzero(tangents: Sequence[Any]) -> dict[int, Any]:
    return {index: tangent for index, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)}


def _zero(value: Any) -> Any:
    return ad.Zero(jax.typeof(value).to_tangent_aval())


def _tangent_by_steps(*arguments: Any, passes: Passes) -> list[Any]:
    operands, _, tangents = _split(passes, arguments)
    return [_steps.tangent(passes, operands, tangents)]


def _backward_by_steps(*arguments: Any, passes: Passes) -> list[Any]:
    operands, _, [cotangent] = _split(passes, arguments)
    return _steps.cotangents(passes, operands, cotangent)


def _forward_jvp(operands: Sequence[Any], tangents: Sequence[Any], *, passes: Passes) -> _Results:
    moved = _nonzero(tangents)
    if not moved:
        results = forward_p.bind(*operands, passes=passes)
        return results, [*map(_zero, results)]
    taped = passes if passes.wanted == tuple(moved) else Passes.of(passes.contraction, operands, moved)
    result, tape = forward_p.bind(*operands, passes=taped)
    [tangent] = tangent_p.bind(*operands, tape, *moved.values(), passes=taped)
    if taped is not passes:
        tape = forward_p.bind(*operands, passes=passes)[1] if passes.tape_size else _blank_tape(passes, tape)
    return [result, tape], [tangent, _zero(tape)]


def _jvp_by_steps(
    primitive: Primitive, by_steps: Callable[..., Any], arguments: Any, tangents: Any, *, passes: Passes
) -> _Results:
    results = primitive.bind(*arguments, passes=passes)
    if not (moved := _nonzero(tangents)):
        return results, [*map(_zero, results)]
    return results, _steps.partial_jvp(lambda values: by_steps(*values, passes=passes), arguments, moved)


def _forward_transpose(cotangents: Sequence[Any], *operands: Any, passes: Passes) -> list[Any]:
    """A contraction is linear in each operand alone."""
    linear = [index for index, operand in enumerate(operands) if ad.is_undefined_primal(operand)]
    if len(linear) != 1:
        raise ValueError(f"a contraction can be transposed in one operand, but not in {linear} together")
    [index] = linear
    found = [None] * len(operands)
    if not isinstance(cotangents[0], ad.Zero):
        known = _steps.replaced(operands, {index: operands[index].aval})
        found[index] = _steps.transposed(passes.contraction, known, index, cotangents[0])
    return found


def _tangent_transpose(cotangents: Sequence[Any], *arguments: Any, passes: Passes) -> list[Any]:
    operands, tape, tangents = _split(passes, arguments)
    if isinstance(cotangents[0], ad.Zero):
        return [None] * len(arguments)
    pairs = zip(tangents, backward_p.bind(*operands, tape, *cotangents, passes=passes), strict=True)
    found = [cotangent if ad.is_undefined_primal(tangent) else None for tangent, cotangent in pairs]
    return [None] * (len(operands) + 1) + found


def _backward_transpose(cotangents: Sequence[Any], *arguments: Any, passes: Passes) -> list[Any]:
    operands, tape, _ = _split(passes, arguments)
    tangents = map(ad.instantiate_zeros, cotangents)
    return [None] * (len(operands) + 1) + list(tangent_p.bind(*operands, tape, *tangents, passes=passes))


def _blank_tape(passes: Passes, like: jax.Array) -> jax.Array:
    """A tape of zeros. A reverse pass that is given one, outside the `vmap` that made it, records its own."""
    return jnp.zeros_like(like, like.dtype, (passes.tape_size,))


def _forward_batch(operands: Sequence[Any], axes: Sequence[int | None], *, passes: Passes) -> _Results:
    contraction = passes.contraction.batched([axis is not None for axis in axes])
    pairs = zip(operands, axes, strict=True)
    result = contracted(contraction, [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs])
    return [result, _blank_tape(passes, result)], [0, None]


def _tangent_batch(arguments: Sequence[Any], axes: Sequence[int | None], *, passes: Passes) -> _Results:
    return jax.vmap(partial(_tangent_by_steps, passes=passes), tuple(axes))(*arguments), [0]


def _backward_batch(arguments: Sequence[Any], axes: Sequence[int | None], *, passes: Passes) -> _Results:
    """Each item of the batch has its own cotangents, so every wanted operand gets the batch's mode."""
    size = next(x.shape[axis] for x, axis in zip(arguments, axes, strict=True) if axis is not None)
    is_batched = [axes[index] is not None or index in passes.wanted for index in range(len(passes.shapes))]
    operands = [
        batching.bdim_at_front(arguments[index], axes[index], size) if has_batch else arguments[index]
        for index, has_batch in enumerate(is_batched)
    ]
    operands = [replicated(operand) for operand in operands]
    cotangent = replicated(batching.bdim_at_front(arguments[-1], axes[-1], size))
    batched = Passes.of(passes.contraction.batched(is_batched), operands, passes.wanted)
    _, tape = forward_p.bind(*operands, passes=batched)
    return backward_p.bind(*operands, tape, cotangent, passes=batched), [0] * len(passes.wanted)


mlir.register_lowering(tangent_p, mlir.lower_fun(_tangent_by_steps, multiple_results=True))

ad.primitive_jvps[forward_p] = _forward_jvp
ad.primitive_jvps[tangent_p] = partial(_jvp_by_steps, tangent_p, _tangent_by_steps)
ad.primitive_jvps[backward_p] = partial(_jvp_by_steps, backward_p, _backward_by_steps)

ad.primitive_transposes[forward_p] = _forward_transpose
ad.primitive_transposes[tangent_p] = _tangent_transpose
ad.primitive_transposes[backward_p] = _backward_transpose

batching.primitive_batchers[forward_p] = _forward_batch
batching.primitive_batchers[tangent_p] = _tangent_batch
batching.primitive_batchers[backward_p] = _backward_batch
