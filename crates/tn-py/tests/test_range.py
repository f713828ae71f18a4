"""Results beyond the floating range."""

import warnings
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tn

HUGE = 2.0**600
MARKS = [{"requires_gradient": True}, {}, {"requires_gradient": True}]


def test_scaled_gradients_pass_the_floating_range() -> None:
    a, b, c = np.random.default_rng(0).standard_normal((3, 5, 5))
    cotangent = np.arange(25.0).reshape(5, 5)
    network = tn.Network("ij,jk,kl->il", a * HUGE, b * HUGE, c * HUGE, qualifiers=MARKS)
    first, second, third = network.gradients_scaled(cotangent)
    assert first is not None and second is None and third is not None
    assert_allclose(np.ldexp(first[0], first[1] - 1200), cotangent @ (b @ c).T)
    assert_allclose(np.ldexp(third[0], third[1] - 1200), (a @ b).T @ cotangent)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("side", [2, 100])
def test_an_overflow_is_a_warning_at_the_callers_line(dtype: Any, side: int) -> None:
    operands = [np.full((side, side), np.finfo(dtype).max ** 0.6, dtype)] * 3
    network = tn.Network("ij,jk,kl->il", *operands, qualifiers=MARKS)
    with pytest.warns(RuntimeWarning, match="overflow") as caught:
        network.contract()
        network.gradients(np.ones((side, side), dtype))
        tn.contract("ij,jk,kl->il", *operands)
        tn.contract("ij,jk,kl->il", *operands, options={})
    assert [warning.filename for warning in caught] == [__file__] * 4


def test_no_overflow_is_no_warning() -> None:
    large = np.full(10_000, 1e308)
    network = tn.Network("i,i->i", large, np.ones(10_000))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert network.contract()[0] == 1e308
        network.reset_operand(1, np.full(10_000, np.inf))
        assert network.contract()[0] == np.inf


def test_a_modulus_counts_past_every_integer_type() -> None:
    matrix = np.array([[2**40, -3], [5, 2**41]])
    network = tn.Network("ab,bc,cd,da->", *[matrix] * 4)
    exact = np.trace(np.linalg.matrix_power(matrix.astype(object), 4))
    assert network.contract_modulo(2**61 - 1) == exact % (2**61 - 1)
    for modulus in (0, -1, 2**64):
        with pytest.raises(ValueError, match="modulus"):
            network.contract_modulo(modulus)
