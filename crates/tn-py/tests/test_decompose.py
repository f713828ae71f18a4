"""Decompositions, against NumPy's."""

import multiprocessing
import signal
import threading
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tn

TENSOR = np.random.default_rng(0).normal(size=(3, 4, 5, 2)).view(complex)[..., 0]


@pytest.mark.parametrize("method", [None, {}, tn.QRMethod()])
def test_qr_is_the_default(method: Any) -> None:
    q, r = tn.decompose("ijk->kxi,jx", TENSOR, method=method)
    assert (q.shape, r.shape) == ((5, 4, 3), (4, 4))
    assert_allclose(np.einsum("kxi,jx->ijk", q, r), TENSOR, atol=1e-13)
    assert_allclose(np.einsum("kxi,kyi->xy", q.conj(), q), np.eye(4), atol=1e-13)


def test_a_truncated_svd_is_numpys() -> None:
    u, s, vh = np.linalg.svd(TENSOR.reshape(12, 5), full_matrices=False)
    left, values, right, info = tn.decompose(
        "ijk->ijx,xk", TENSOR, method={"max_extent": 2}, return_info=True
    )
    assert_allclose(values, s[:2])
    assert_allclose(((left * values) @ right).reshape(12, 5), (u[:, :2] * s[:2]) @ vh[:2], atol=1e-13)
    assert (info.full_extent, info.reduced_extent) == (5, 2)
    assert_allclose(info.discarded_weight, (s[2:] ** 2).sum() / (s**2).sum())


def test_contract_decompose_absorbs_and_normalises() -> None:
    a, b = [[1, 2], [3, 4]], np.arange(6).reshape(2, 3)
    method = tn.SVDMethod(partition="UV", normalization="L2", algorithm="gesvd")
    left, values, right = tn.contract_decompose("ij,jk->ix,xk", a, b, method=method)
    assert values is None
    assert_allclose(left @ right, a @ b / np.linalg.norm(a @ b))


@pytest.mark.parametrize(
    ("subscripts", "keywords", "cause"),
    [
        ("ijk->ix,xj", {}, "'k' is in neither output"),
        ("ijk->ijk", {}, "two outputs"),
        ("ijk->ix,xjk", {"method": {"partition": "W"}}, "none of U, V, UV"),
        ("ijk->ix,xjk", {"method": {"rel_cutoff": -1}}, "rel_cutoff"),
        ("ijk->ix,xjk", {"return_info": True}, "SVDMethod"),
        ("ijk->ix,xjk", {"options": {"device_id": "abacus"}}, "abacus"),
    ],
)
def test_errors_name_their_cause(subscripts: str, keywords: dict[str, Any], cause: str) -> None:
    with pytest.raises(ValueError, match=cause):
        tn.decompose(subscripts, TENSOR, **keywords)


def largest_value(scale: float) -> float:
    return float(tn.decompose("ij->ix,xj", scale * np.eye(300), method=tn.SVDMethod())[1][0])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_factorises_after_its_parent_has() -> None:
    assert largest_value(2) == pytest.approx(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(largest_value, [3]).get(60) == pytest.approx(3)


def test_contract_decompose_takes_a_search_and_a_memory_limit(caplog: pytest.LogCaptureFixture) -> None:
    a, b, c = (np.random.default_rng(0).random(shape) for shape in [(400, 3), (3, 400), (400, 2)])
    # This path makes a matrix of 400 x 400, which only slices fit into the limit.
    wide = {"path": [(0, 1), (0, 1)]}
    with caplog.at_level("INFO", "tn"):
        q, r = tn.contract_decompose(
            "ij,jk,kl->ix,xl", a, b, c, optimize=wide, options={"memory_limit": "200 kB"}
        )
    np.testing.assert_allclose(q @ r, a @ b @ c)
    assert "samples=0" in caplog.text
    with pytest.raises(MemoryError, match="the least that would do"):
        tn.contract_decompose("ij,jk,kl->ix,xl", a, b, c, options={"memory_limit": 100})


def test_ctrl_c_stops_a_long_contract_decompose() -> None:
    # Every pair of five tensors shares a bond, which takes over 10^12 multiply-adds.
    operands = [np.broadcast_to(1.0, (40,) * 4)] * 5
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        tn.contract_decompose("abcd,aefg,behi,cfhj,dgij->x,x", *operands, options={"memory_limit": "200 MB"})


@pytest.mark.parametrize("algorithm", [None, "direct", "gram", "randomized"])
def test_every_algorithm_finds_the_leading_values(algorithm: Any) -> None:
    rng = np.random.default_rng(1)
    matrix = rng.normal(size=(60, 16)).view(complex) @ rng.normal(size=(8, 45))
    u, s, vh = np.linalg.svd(matrix)
    method = tn.SVDMethod(max_extent=5, algorithm=algorithm)
    left, values, right, info = tn.decompose("ij->ix,xj", matrix, method=method, return_info=True)
    assert_allclose(values, s[:5], rtol=1e-12)
    assert_allclose((left * values) @ right, (u[:, :5] * s[:5]) @ vh[:5], atol=1e-11)
    assert_allclose(info.discarded_weight, (s[5:] ** 2).sum() / (s**2).sum(), rtol=1e-11)


@pytest.mark.parametrize("option", [{"oversampling": 10}, {"power_iterations": 3}])
def test_a_larger_or_sharper_sample_discards_less(option: dict[str, int]) -> None:
    matrix = np.random.default_rng(2).normal(size=(50, 40))
    bare = {"max_extent": 4, "algorithm": "randomized", "oversampling": 0, "power_iterations": 0}
    worse, better = (
        tn.decompose("ij->ix,xj", matrix, method=method, return_info=True)[3]
        for method in (bare, bare | option)
    )
    assert better.discarded_weight < worse.discarded_weight
