"""What `einsum` promises beyond NumPy's own tests."""

import gc
import tracemalloc
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tn

A = np.arange(16.0).reshape(4, 4)


def test_strided_operands_are_not_copied_by_numpy_and_results_own_tn_memory() -> None:
    large = np.ones((400, 600))[::-2, ::3]
    tracemalloc.start()
    results = [tn.einsum("ij,ij->ij", large, large), tn.einsum(large, [0, 1], large, [0, 1], [0, 1])]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 4
    del large
    gc.collect()
    for result in results:
        assert type(result.base).__name__ == "Storage"
        result += 1
        assert_array_equal(result, 2)


def test_results_of_a_repeated_call_share_nothing() -> None:
    first, second = tn.einsum("ij,jk", A, A), tn.einsum("ij,jk", A.T, A)
    assert_array_equal(first, A @ A)
    assert_array_equal(second, A.T @ A)


@pytest.mark.parametrize("part", [np.s_[:4], np.s_[2:6], np.s_[3::-1], np.s_[3:7], np.s_[4:]])
def test_out_may_overlap_an_operand(part: slice) -> None:
    memory = np.vstack([A, A])
    assert_array_equal(tn.einsum("ij,kj->ik", memory[:4], memory[:4], out=memory[part]), A @ A.T)


@pytest.mark.parametrize("terms", [256, 65536])
def test_boolean_sums_do_not_wrap(terms: int) -> None:
    assert tn.einsum("i,i", np.ones(terms, bool), np.ones(terms, bool)) is np.True_


def test_boolean_counts_may_pass_the_floating_range() -> None:
    dense = np.ones((4, 4), bool)
    dense[:, 3] = dense[3, :] = False
    chain = [item for i in range(700) for item in (dense, [i, i + 1])]
    assert_array_equal(tn.einsum(*chain, optimize="greedy"), dense, strict=True)


def test_arrays_of_other_libraries_come_in_through_dlpack() -> None:
    class Foreign:
        __dlpack__ = A.__dlpack__
        __dlpack_device__ = A.__dlpack_device__

    assert_array_equal(tn.einsum("ij,jk", Foreign(), Foreign()), A @ A)
    assert np.shares_memory(tn.transpose(Foreign()), A)


@pytest.mark.parametrize(
    "labels",
    [(-5, 0, 900), ("a", "bb", "c"), ((0, 1), (0, 2), (1, 0)), ("...", "...0", "z"), (0, 1.5, 2**70)],
)
def test_any_hashable_is_a_label(labels: tuple[Any, ...]) -> None:
    i, j, k = labels
    assert_array_equal(tn.einsum(A, [k, j], A, [j, i]), (A @ A).T)
    assert_array_equal(tn.einsum(A, [k, j], A, [j, i], [k, i]), A @ A)


def test_labels_that_do_not_sort_need_an_output() -> None:
    assert_array_equal(tn.einsum(A, [1, "1"], A, ["1", None], [1, None]), A @ A)
    with pytest.raises(TypeError, match="cannot be sorted"):
        tn.einsum(A, [1, "1"])


def test_a_given_path_is_followed_and_not_confused_with_a_cached_one() -> None:
    huge, tiny = np.full((1, 1), 1e300), np.full((1, 1), 1e-300)
    for _ in range(2):
        assert tn.einsum("ij,jk,kl->", huge, huge, tiny, optimize=[(0, 1), (0, 1)]) == np.inf
        assert tn.einsum("ij,jk,kl->", huge, huge, tiny, optimize=["einsum_path", (1, 2), (0, 1)]) < np.inf


def test_einsum_path_serves_both_einsums() -> None:
    operands = np.ones((9, 2)), np.ones((2, 9)), np.ones((9, 2))
    path, description = tn.einsum_path("ij,jk,kl", *operands)
    assert path == ["einsum_path", (1, 2), (0, 1)]
    assert "multiply-adds" in description
    assert_allclose(
        tn.einsum("ij,jk,kl", *operands, optimize=path), np.einsum("ij,jk,kl", *operands, optimize=path)
    )
    assert_array_equal(tn.einsum("ij,jk,kl", *operands, optimize=("greedy", 2)), 18)


@pytest.mark.parametrize(("order", "operand", "fortran"), [("F", A, True), ("A", A.T, True), ("A", A, False)])
def test_order(order: Any, operand: Any, fortran: bool) -> None:
    result = tn.einsum("ij,jk", operand, operand, order=order)
    assert result.flags.f_contiguous == fortran
    assert_array_equal(result, operand @ operand)


@pytest.mark.parametrize(
    ("arguments", "keywords", "error", "message"),
    [
        (
            ("ij,jk", A, A[:3]),
            {},
            ValueError,
            "label 'j' has extent 4 in operand 0 but extent 3 in operand 1",
        ),
        ((A, ["in", "bond"], A[:3], ["bond", "out"]), {}, ValueError, "label 'bond' has extent 4"),
        (("ij,jk", A, A.astype(object)), {}, TypeError, "cannot compute in object"),
        (("i,i", ["a"], ["b"]), {}, TypeError, "cannot compute in"),
        (("ij,jk", A, A), {"dtype": "f4"}, TypeError, "cannot cast float64 to float32"),
        (("ij,jk", A, A), {"out": np.empty((4, 4), "f4")}, TypeError, "cannot cast float64 to float32"),
        (("ij,jk", A, A), {"out": np.empty((2, 4, 4))}, ValueError, "shape"),
        (("ij,jk", A, A), {"out": np.broadcast_to(0.0, (4, 4))}, ValueError, "read-only"),
        (("ij,jk", A, A), {"optimize": [(0, 2)]}, ValueError, "step 0 takes operand 2"),
        (("ij,jk", A, A), {"optimize": [(0, -1)]}, ValueError, "invalid path"),
        (("ij,jk", A, A), {"optimize": "best"}, ValueError, "'best' is not one of"),
        (("ij,jk", A, A), {"optimize": 3}, TypeError, "optimize must be"),
        (("i,j,k", *[np.broadcast_to(1.0, 10**5)] * 3), {}, MemoryError, "memory"),
        ((np.ones([1] * 32), range(32), np.ones([1] * 33), range(32, 65)), {}, ValueError, "dimensions"),
    ],
)
def test_errors_name_their_cause(arguments: Any, keywords: Any, error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        tn.einsum(*arguments, **keywords)


@pytest.mark.parametrize("axes", [1, ([0], [0, 1]), ([2], [0]), ([0, 0], [1, 1])])
def test_tensordot_neither_broadcasts_nor_repeats_axes(axes: Any) -> None:
    with pytest.raises(ValueError, match="axes"):
        tn.tensordot(A, A[:1], axes)


def test_a_diagonal_of_the_same_type_is_a_view() -> None:
    matrix = np.zeros((3, 3))
    tn.einsum("ii->i", matrix, dtype="f8", order="F")[:] = 1
    assert matrix.trace() == 3


@pytest.mark.parametrize(
    ("expression", "shapes"),
    [
        ("p...->p", [(2, 3, 2)]),
        ("...p->p", [(1, 3)]),
        ("...,...->", [(2, 3), (3,)]),
        ("a...b, ...bc -> ca", [(2, 4, 1, 3), (5, 3, 2)]),
        ("i...i->", [(3, 2, 3)]),
    ],
)
def test_an_ellipsis_is_summed_where_numpy_sums_it(expression: str, shapes: list[tuple[int, ...]]) -> None:
    arrays = [np.random.default_rng(1).normal(size=shape) for shape in shapes]
    wanted = np.einsum(expression, *arrays, optimize=True)
    for optimize in (True, "greedy", tn.einsum_path(expression, *arrays)[0]):
        np.testing.assert_allclose(tn.einsum(expression, *arrays, optimize=optimize), wanted)
    np.testing.assert_allclose(tn.contract(expression, *arrays), wanted)
    for order in ("K", "C"):
        with pytest.raises(ValueError, match="the output has no"):
            tn.einsum(expression, *arrays, order=order)


def test_an_ellipsis_among_labels_is_summed_too() -> None:
    a = np.arange(12).reshape(2, 3, 2)
    assert tn.einsum(a, [0, ...], [0], optimize=True).tolist() == [15, 51]
    assert tn.einsum(a[0, 0], [0, ...], [0]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="the output has no"):
        tn.einsum(a, [0, ...], [0])
