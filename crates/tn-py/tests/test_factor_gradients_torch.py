"""Decompositions in PyTorch: their results against `tn.decompose`, their derivatives against differences."""

from functools import partial
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import factor_cases as cases
import tn
from factor_cases import MATRIX, Case, product, random

torch = pytest.importorskip("torch")
tn_torch = pytest.importorskip("tn.torch")

ALL_CASES = cases.GENERIC + cases.DEGENERATE
DOUBLES = pytest.mark.parametrize("dtype", [np.float64, np.complex128])


def leaf(array: Any) -> Any:
    return torch.tensor(array, requires_grad=True)


def loss_of(case: Case) -> Any:
    return lambda matrix: case.loss(tn_torch.decompose, matrix, torch.from_numpy)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize("method", [*cases.METHODS, {"algorithm": "gesvd"}], ids=str)
def test_the_results_are_those_of_tn(method: Any, dtype: Any) -> None:
    keywords = {"method": method, "return_info": method is not None}
    calls = [
        ("ijk->kxi,jx", random((3, 4, 5), dtype)),
        ("ijk -> xi, kxj", random((3, 4, 5), dtype)),
        ("iij->ix,xj", random((3, 3, 4), dtype)),
        ("i...->ix,...x", random((3, 2, 2), dtype)),
        ("i->x,xi", random((3,), dtype)),
        (MATRIX, np.zeros((3, 2), dtype)),
        (MATRIX, np.zeros((0, 2), dtype)),
        (MATRIX, np.zeros((2, 0), dtype)),
    ]
    for subscripts, array in calls:
        found = tn_torch.decompose(subscripts, torch.from_numpy(array), **keywords)
        cases.assert_same_factors(found, tn.decompose(subscripts, array, **keywords), torch.Tensor)


def test_integers_and_lazy_conjugates() -> None:
    integers = np.arange(6).reshape(2, 3)
    found = tn_torch.decompose(MATRIX, torch.from_numpy(integers))
    cases.assert_same_factors(found, tn.decompose(MATRIX, integers), torch.Tensor)
    matrix = random((3, 4), complex)
    found = tn_torch.decompose(MATRIX, torch.from_numpy(matrix).mH)
    cases.assert_same_factors(found, tn.decompose(MATRIX, matrix.conj().T), torch.Tensor)


# The next test has every case in complex numbers. Here those are slow, and one case of each kind has them.
COMPLEX_CASES = [ALL_CASES[index] for index in (1, 5, 8, 10, 17, 18)]


@pytest.mark.parametrize(
    ("case", "dtype"),
    [(case, float) for case in ALL_CASES] + [(case, complex) for case in COMPLEX_CASES],
    ids=str,
)
def test_gradcheck_and_gradgradcheck(case: Case, dtype: Any) -> None:
    torch.manual_seed(0)
    observe = partial(case.observe, tn_torch.decompose)
    matrix = leaf(case.matrix(dtype))
    assert torch.autograd.gradcheck(
        observe, matrix, check_forward_ad=True, check_batched_grad=True, fast_mode=True
    )
    # The step is wide, because beside equal values a gradient has the error of the rounding over their gap.
    assert torch.autograd.gradgradcheck(observe, matrix, eps=1e-4, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("case", ALL_CASES, ids=str)
def test_every_nesting_of_torch_func_agrees_with_differences(case: Case) -> None:
    matrix, direction = case.matrix(complex), random(case.shape, complex, seed=3)
    first, second = case.differences(matrix, direction)
    point, tangent = torch.from_numpy(matrix), torch.from_numpy(direction)

    def forward(function: Any) -> Any:
        return lambda x: torch.func.jvp(function, (x,), (tangent,))[1]

    def reverse(function: Any) -> Any:
        return lambda x: (torch.func.grad(function)(x).conj() * tangent).real.sum()

    for inner in (forward, reverse):
        assert_allclose(inner(loss_of(case))(point), first, rtol=1e-8, atol=1e-8)
        for outer in (forward, reverse):
            assert_allclose(outer(inner(loss_of(case)))(point), second, rtol=1e-6, atol=1e-5)


@DOUBLES
@pytest.mark.parametrize("method", [None, *({"partition": name} for name in (None, "U", "V", "UV"))], ids=str)
def test_a_product_of_low_rank_has_its_gradient(method: Any, dtype: Any) -> None:
    """The zero values are kept, and no change of the operands raises the rank."""
    operands = leaf(random((6, 2), dtype)), leaf(random((2, 4), dtype, seed=1))

    def halves(a: Any, b: Any) -> Any:
        return product(tn_torch.contract_decompose("ij,jk->ix,xk", a, b, method=method))

    assert torch.autograd.gradcheck(halves, operands, fast_mode=True)


@pytest.mark.parametrize(
    ("algorithm", "shapes", "deficient"),
    [
        ({"svd_method": {"max_extent": 1, "partition": "V"}}, [(5, 3), (3, 4)], 0),
        ({}, [(5, 2), (2, 4)], 1),
        ({}, [(2, 3), (3, 5)], 1),
    ],
)
def test_an_algorithm_has_exact_gradients_at_an_operand_of_low_rank(
    algorithm: Any, shapes: Any, deficient: int
) -> None:
    arrays = [random(shape, seed=seed) for seed, shape in enumerate(shapes)]
    # A bond that is padded with zeros, as in a state that has yet to grow.
    np.moveaxis(arrays[deficient], 1 - deficient, 0)[-1] = 0

    def halves(library: Any, *operands: Any) -> Any:
        return library.contract_decompose("ij,jk->ij,jk", *operands, algorithm=algorithm)

    found, expected = halves(tn_torch, *map(torch.from_numpy, arrays)), halves(tn, *arrays)
    assert found[0].shape == expected[0].shape
    assert_allclose(product(found), product(expected), atol=1e-12)
    assert torch.autograd.gradcheck(lambda *given: product(halves(tn, *given)), list(map(leaf, arrays)))


def test_an_algorithm_narrows_the_bond_from_the_right_and_compiles() -> None:
    def halves(a: Any, b: Any, c: Any) -> Any:
        return tn_torch.contract_decompose("ia,ja,ak->ijx,xk", a, b, c, algorithm={})

    def values(a: Any, b: Any) -> Any:
        return tn_torch.contract_decompose("ia,ak->ix,xk", a, b, algorithm={"svd_method": {"max_extent": 3}})[
            1
        ]

    operands = [leaf(random(shape, seed=seed)) for seed, shape in enumerate([(3, 2), (3, 2), (2, 5)])]
    q, r = torch.compile(halves, fullgraph=True, backend="eager")(*operands)
    torch.testing.assert_close(q @ r, torch.einsum("ia,ja,ak->ijk", *operands))
    torch.testing.assert_close(torch.einsum("ijx,ijy->xy", q, q), torch.eye(2, dtype=q.dtype))
    found = torch.compile(values, fullgraph=True, backend="eager")(*operands[1:])
    torch.testing.assert_close(found, torch.linalg.svdvals(operands[1] @ operands[2])[:2])
    with pytest.raises(TypeError, match="operand 2 is a NumPy array"):
        halves(*operands[:2], np.ones((2, 5)))


@pytest.mark.parametrize("matrix", [np.eye(4), np.zeros((5, 3)), np.ones((3, 5)), np.eye(5, 3, 1) * 1j])
@pytest.mark.parametrize("method", [None, {"max_extent": 2}, {"partition": "UV", "normalization": "L2"}])
def test_any_loss_has_moderate_derivatives_where_there_are_none(method: Any, matrix: Any) -> None:
    matrix = leaf(matrix)
    factors = tn_torch.decompose(MATRIX, matrix, method=method)
    loss = sum(factor.real.exp().sum() for factor in factors if factor is not None)
    (gradient,) = torch.autograd.grad(loss, matrix, create_graph=True)
    (second,) = torch.autograd.grad(gradient.real.sum(), matrix)
    assert gradient.abs().max() < 100 and second.abs().max() < 1000


@pytest.mark.parametrize("scale", [1e-20, 1e20])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize(
    "method",
    [
        None,
        {"max_extent": 1},
        {"max_extent": 3, "partition": "UV"},
        {"partition": "U", "normalization": "L2"},
    ],
)
def test_the_scale_does_not_matter(method: Any, dtype: Any, scale: float) -> None:
    def derivatives(scale: float) -> Any:
        matrix = leaf(cases.with_values(cases.TALL, (3, 2, 2, 1), dtype))
        unit = 1 if method and "normalization" in method else scale
        observed = product(tn_torch.decompose(MATRIX, matrix * scale, method=method)) * (1 / unit)
        (gradient,) = torch.autograd.grad(observed.real.sin().sum(), matrix, create_graph=True)
        return torch.stack([gradient, *torch.autograd.grad(gradient.real.sum(), matrix)]).detach()

    assert_allclose(derivatives(scale), derivatives(1.0), atol=1e-4, equal_nan=False)


def test_small_values_that_are_distinct_are_not_smoothed() -> None:
    values = np.array([1, 1e-9, 0.999e-9])
    matrix, tangent = torch.diag(torch.from_numpy(values)), torch.zeros(3, 3, dtype=torch.float64)
    tangent[1, 2] = 1
    projector = Case((3, 3), (), {"max_extent": 2}, cases.left_square)
    _, change = torch.func.jvp(partial(projector.observe, tn_torch.decompose), (matrix,), (tangent,))
    assert_allclose(change[1, 2], values[2] / (values[1] ** 2 - values[2] ** 2), rtol=1e-9)


@pytest.mark.parametrize(("shape", "dtype"), [((4, 3), float), ((2, 3, 4), complex)])
def test_opcheck(shape: tuple[int, ...], dtype: Any) -> None:
    matrix = leaf(random(shape, dtype))
    for operator, inputs in [(torch.ops.tn.svd, (matrix, "direct")), (torch.ops.tn.qr, (matrix,))]:
        assert set(torch.library.opcheck(operator.default, inputs).values()) == {"SUCCESS"}


@pytest.mark.parametrize("case", [cases.GENERIC[index] for index in (1, 2, 4, 5, 8)], ids=str)
def test_vmap_inside_and_outside_a_gradient(case: Case) -> None:
    stack, loss = torch.from_numpy(random((case.shape[0], 3, case.shape[1]), complex)), loss_of(case)
    expected = torch.stack([torch.func.grad(loss)(stack[:, index]) for index in range(3)], 1)
    assert_allclose(torch.vmap(torch.func.grad(loss), 1, 1)(stack), expected, atol=1e-12)
    assert_allclose(torch.func.grad(lambda x: torch.vmap(loss, 1)(x).sum())(stack), expected, atol=1e-12)
    _, slopes = torch.func.jvp(torch.vmap(loss, 1), (stack,), (stack,))
    assert_allclose(slopes, (expected.conj() * stack).real.sum((0, 2)), atol=1e-10)


def test_a_cutoff_under_vmap_points_to_max_extent() -> None:
    with pytest.raises(ValueError, match="max_extent"):
        torch.vmap(torch.func.grad(loss_of(cases.GENERIC[3])))(torch.from_numpy(random((2, 4, 6))))


def test_compile_takes_the_whole_graph_as_shapes_and_extents_change() -> None:
    def loss(a: Any, b: Any, extent: int) -> Any:
        q, r = tn_torch.decompose("ijk->ijx,xk", a)
        method = tn.SVDMethod(max_extent=extent, partition="V", normalization="L2")
        u, _, vh, info = tn_torch.contract_decompose("ij,jk->ix,xk", r, b, method=method, return_info=True)
        return (q @ u @ vh).sin().sum() + info.discarded_weight

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    for side, extent in [(4, 2), (5, 3)]:
        operands = leaf(random((2, 3, side))), leaf(random((side, 6)))
        found, expected = (torch.autograd.grad(f(*operands, extent), operands) for f in (compiled, loss))
        torch.testing.assert_close(found, expected)


@pytest.mark.filterwarnings("error::UserWarning")
def test_compile_breaks_its_graph_at_a_cutoff() -> None:
    def values(matrix: Any, cutoff: float) -> Any:
        return tn_torch.decompose(MATRIX, matrix, method={"abs_cutoff": cutoff})[1]

    compiled = torch.compile(values, backend="eager")
    matrix = torch.from_numpy(cases.with_values(cases.TALL, cases.DISTINCT, float))
    assert_allclose(compiled(matrix, 2.5), [4, 3])
    assert_allclose(compiled(1.5 * matrix, 2.5), [6, 4.5, 3])
    assert_allclose(compiled(matrix, 3.5), [4])


def test_the_matrix_is_borrowed_on_pytorchs_threads(monkeypatch: pytest.MonkeyPatch) -> None:
    native, calls = tn._tn.decompose, []

    def record(*arguments: Any) -> Any:
        results = native(*arguments)
        calls.append((arguments[1][0].ctypes.data, arguments[4].threads, results[0].ctypes.data))
        return results

    monkeypatch.setattr(tn._tn, "decompose", record)
    matrix, threads = leaf(random((5, 3))), torch.get_num_threads()
    try:
        for count in (1, 2):
            torch.set_num_threads(count)
            q, _ = tn_torch.decompose("ij->jx,xi", matrix)
            assert calls[-1] == (matrix.data_ptr(), count, q.data_ptr())
    finally:
        torch.set_num_threads(threads)


def test_tn_hands_on_a_tensor_that_requires_a_gradient() -> None:
    matrix = leaf(random((4, 3)))
    _, values, _ = tn.decompose(MATRIX, matrix, method=tn.SVDMethod())
    (values**2).sum().backward()
    assert_allclose(matrix.grad, 2 * matrix.detach())


def test_a_factor_changed_in_place_is_caught() -> None:
    q, r = tn_torch.decompose(MATRIX, leaf(random((3, 3))))
    q.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        r.sum().backward()


@pytest.mark.parametrize(("subscripts", "keywords", "error", "cause"), cases.BAD_CALLS)
def test_errors_name_their_cause(subscripts: str, keywords: Any, error: type[Exception], cause: str) -> None:
    with pytest.raises(error, match=cause):
        tn_torch.decompose(subscripts, torch.ones(2, 3, 4), **keywords)


def test_bad_operands() -> None:
    for operand in (torch.ones(2, 2, dtype=torch.bfloat16), np.ones((2, 2))):
        with pytest.raises(TypeError, match="operand 0"):
            tn_torch.decompose(MATRIX, operand)
    with pytest.raises(ValueError, match=r"finite|NaN"):
        tn_torch.decompose(MATRIX, torch.full((2, 2), torch.nan))
