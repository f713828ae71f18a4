"""Other semirings, against NumPy's reductions."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

import tn

SUMS: dict[Any, Any] = {"max-plus": np.maximum, "min-plus": np.minimum, "log-sum-exp": np.logaddexp}


def product(a: Any, b: Any, semiring: str) -> Any:
    return SUMS[semiring].reduce(a[:, :, None] + b[None, :, :], axis=1)


@pytest.mark.parametrize("semiring", SUMS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(2, 3, 2), (1, 1003, 1), (33, 17, 9), (131, 140, 150)])
def test_products_match_numpy(semiring: Any, dtype: Any, shape: tuple[int, int, int]) -> None:
    rng = np.random.default_rng(1)
    a, b = (rng.normal(-1000, 3, size).astype(dtype) for size in (shape[:2], shape[1:]))
    a[rng.random(a.shape) < 0.2] = np.inf if semiring == "min-plus" else -np.inf
    expected = product(a.astype(float), b.astype(float), semiring)
    for contract in (tn.einsum, tn.contract):
        found = contract("ij,jk->ik", a, b, semiring=semiring)
        assert found.dtype == dtype
        np.testing.assert_allclose(found, expected, rtol=8 * np.finfo(dtype).eps)
    np.testing.assert_allclose(tn.einsum("ij,jk->ik", np.ones_like(a), b)[0], b.sum(axis=0), rtol=1e-4)


@pytest.mark.parametrize("semiring", SUMS)
def test_slices_and_checkpoints_join_with_the_semirings_sum(semiring: Any, tmp_path: Path) -> None:
    a = np.random.default_rng(2).normal(size=(8, 8))
    expected = product(a, a, semiring)
    with tn.Network("ij,jk->ik", a, a, semiring=semiring) as network:
        network.contract_path({"slicing": ["j"]})
        np.testing.assert_allclose(network.contract(slices=[5, 6, 7, 0, 2, 1, 4, 3]), expected)
        for _ in range(2):
            np.testing.assert_allclose(network.contract(checkpoint=tmp_path / "run"), expected)
    with pytest.raises(Exception, match=f"made in the {semiring} semiring"):
        tn.contract("ij,jk->ik", a, a, checkpoint=tmp_path / "run")


def test_booleans_come_back_as_booleans_and_stay_borrowed() -> None:
    edges = np.random.default_rng(3).random((150, 150)) < 0.05
    for operand in (edges, edges * 1e-300, edges * 256):
        for contract in (tn.einsum, tn.contract):
            found = contract("ij,jk->ik", operand, operand, semiring="boolean")
            assert found.dtype == np.bool_
            assert np.array_equal(found, edges @ edges)
    with tn.Network("ij,ji->", edges, edges, semiring="boolean") as network:
        assert network.contract()
        edges[:] = False
        assert not network.contract()


def test_a_boolean_chain_may_have_more_true_terms_than_any_float_counts() -> None:
    step = np.ones((9, 9), bool)
    step[:, 0] = False
    chain = [part for site in range(400) for part in (step, [site, site + 1])]
    assert tn.einsum(*chain, [400]).tolist() == [False] + [True] * 8


def test_what_does_not_apply_is_refused_by_name() -> None:
    x = np.ones(3)
    unknown: Any = "tropical"
    for contract in (tn.einsum, tn.contract, tn.Network):
        with pytest.raises(ValueError, match="not one of sum-product, max-plus"):
            contract("i->", x, semiring=unknown)
        with pytest.raises(ValueError, match="max-plus semiring needs floating"):
            contract("i->", x.astype(int), semiring="max-plus")
    with pytest.raises(ValueError, match="max-plus semiring needs floating operands, not bool"):
        tn.einsum("i->", x.astype(bool), semiring="max-plus")
    with pytest.raises(ValueError, match="operand 0 holds NaN"):
        tn.einsum("i->", x * np.nan, semiring="log-sum-exp")
    with pytest.raises(ValueError, match="min-plus semiring has no scaled runs"):
        tn.Network("i->", x, semiring="min-plus").contract_scaled()
