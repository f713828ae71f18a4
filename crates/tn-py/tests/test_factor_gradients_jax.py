"""Decompositions in JAX: their results against `tn.decompose`, their derivatives against differences."""

from functools import partial
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import factor_cases as cases
import tn
from factor_cases import MATRIX, Case, product, random

jax = pytest.importorskip("jax")
jnp = pytest.importorskip("jax.numpy")
check_grads = pytest.importorskip("jax.test_util").check_grads
tn_jax = pytest.importorskip("tn.jax")

from test_jax import x64  # noqa: E402, F401


def loss_of(case: Case) -> Any:
    return partial(case.loss, tn_jax.decompose)


@pytest.mark.parametrize("method", cases.METHODS[:5], ids=str)
def test_the_results_are_those_of_tn(method: Any) -> None:
    keywords = {"method": method, "return_info": method is not None}
    calls = [
        ("ijk->kxi,jx", random((3, 4, 5), np.complex128)),
        ("ijk->xi,kxj", random((3, 4, 5), np.float32)),
    ]
    for subscripts, array in calls:
        found = tn_jax.decompose(subscripts, jnp.asarray(array), **keywords)
        cases.assert_same_factors(found, tn.decompose(subscripts, array, **keywords), jax.Array)


@pytest.mark.parametrize("array", [np.zeros((0, 2)), np.zeros((3, 2)), np.arange(6).reshape(2, 3)])
@pytest.mark.parametrize("method", [None, {"partition": "UV", "normalization": "L2"}])
def test_empty_zero_and_integer_matrices(method: Any, array: Any) -> None:
    found = jax.jit(partial(tn_jax.decompose, MATRIX, method=method))(array)
    cases.assert_same_factors(found, tn.decompose(MATRIX, array, method=method), jax.Array)


# Each case compiles a program, so PyTorch's tests try the rest of them on the same formulas.
@pytest.mark.parametrize(
    ("case", "dtype"),
    [(cases.GENERIC[5], complex), (cases.DEGENERATE[2], complex), (cases.DEGENERATE[9], float)],
    ids=str,
)
def test_two_derivatives_agree_with_differences(case: Case, dtype: Any) -> None:
    matrix, direction = case.matrix(dtype), random(case.shape, dtype, seed=3)

    def slope(x: Any) -> Any:
        # JAX's gradient is the conjugate of PyTorch's.
        return (jax.grad(loss_of(case))(x) * direction).real.sum()

    found = jax.jit(lambda x: jax.jvp(slope, (x,), (direction,)))(matrix)
    first, second = case.differences(matrix, direction)
    assert_allclose(found[0], first, rtol=1e-8, atol=1e-8)
    assert_allclose(found[1], second, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize(
    ("case", "dtype"), [(cases.DEGENERATE[0], complex), (cases.GENERIC[8], float)], ids=str
)
def test_check_grads(case: Case, dtype: Any) -> None:
    observe = jax.jit(partial(case.observe, tn_jax.decompose))
    arguments = (jnp.asarray(case.matrix(dtype)),)
    check_grads(observe, arguments, order=1, modes=["fwd"])
    check_grads(observe, arguments, order=2, modes=["rev"])


def test_contract_decompose_at_low_rank() -> None:
    method = {"partition": "V"}
    operands = random((6, 2), complex), random((2, 4), complex, seed=1)

    def halves(a: Any, b: Any) -> Any:
        return product(tn_jax.contract_decompose("ij,jk->ix,xk", a, b, method=method, optimize="greedy"))

    assert_allclose(jax.jit(halves)(*operands), operands[0] @ operands[1], atol=1e-12)
    check_grads(jax.jit(halves), operands, order=1, modes=["rev"])


def test_the_scale_does_not_matter() -> None:
    method = {"max_extent": 3, "partition": "UV"}
    matrix = cases.with_values(cases.TALL, (3, 2, 2, 1), np.complex64)

    def loss(x: Any, scale: Any) -> Any:
        return jnp.sin((product(tn_jax.decompose(MATRIX, x * scale, method=method)) * (1 / scale)).real).sum()

    def derivatives(x: Any, scale: Any) -> Any:
        return jax.jvp(lambda y: jax.grad(loss)(y, scale), (x,), (jnp.ones_like(x),))

    compiled = jax.jit(derivatives)
    expected = compiled(matrix, np.float32(1))
    for scale in (1e-20, 1e20):
        assert_allclose(compiled(matrix, np.float32(scale)), expected, atol=1e-4, equal_nan=False)


@pytest.mark.parametrize("case", [cases.GENERIC[0], cases.GENERIC[5]], ids=str)
def test_vmap_of_a_gradient(case: Case) -> None:
    stack, direction = random((6, 3, 4)), random(case.shape, seed=3)
    gradients = jax.jit(jax.vmap(jax.grad(loss_of(case)), 1))(stack)
    expected = [case.differences(stack[:, index], direction)[0] for index in range(3)]
    assert_allclose((np.asarray(gradients) * direction).sum(axis=(1, 2)), expected, rtol=1e-6)


def test_an_info_leaves_jit() -> None:
    keywords: dict[str, Any] = {"method": {"max_extent": 2}, "return_info": True}
    found = jax.jit(partial(tn_jax.decompose, MATRIX, **keywords))(random(cases.TALL))
    cases.assert_same_factors(found, tn.decompose(MATRIX, random(cases.TALL), **keywords), jax.Array)


def test_a_cutoff_has_an_eager_gradient_and_points_to_max_extent_when_traced() -> None:
    case = Case(cases.TALL, cases.DISTINCT, {"rel_cutoff": 0.4}, product)
    matrix, direction = case.matrix(float), random(case.shape, seed=3)
    gradient = jax.grad(loss_of(case))(matrix)
    assert_allclose(np.vdot(gradient, direction), case.differences(matrix, direction)[0], rtol=1e-8)
    with pytest.raises(ValueError, match="max_extent"):
        jax.jit(loss_of(case))(matrix)
    with pytest.raises(ValueError, match="max_extent"):
        jax.vmap(loss_of(case))(matrix[None])


@pytest.mark.parametrize(("subscripts", "keywords", "error", "cause"), cases.BAD_CALLS)
def test_errors_name_their_cause(subscripts: str, keywords: Any, error: type[Exception], cause: str) -> None:
    with pytest.raises(error, match=cause):
        tn_jax.decompose(subscripts, jnp.ones((2, 3, 4)), **keywords)


def test_a_type_that_tn_lacks() -> None:
    with pytest.raises(TypeError, match=r"operand 0 .*bfloat16"):
        tn_jax.decompose(MATRIX, jnp.ones((2, 2), jnp.bfloat16))
