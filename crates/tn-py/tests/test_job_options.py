"""An option of a circuit's or a model's question holds, or is refused, whichever method answers it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tn
from test_long_calls import ENDLESS_RUN, RING, deep_circuit

GARDEN = tn.Model(Path(__file__).parents[3] / "samples/garden.bif")
SINGLE = {"compute_type": "float32"}
DOUBLE = {"compute_type": "float64"}


def ladder(length: int) -> tuple[tn.Model, list[tuple[list[int], Any]]]:
    """A model in which a whole assignment weighs far less than single precision can hold, and its factors."""
    rng = np.random.default_rng(0)
    scopes = [[i, j] for i in range(length) for j in (i + 1, i + 2) if j < length]
    factors = [(scope, rng.random((3, 3))) for scope in scopes]
    return tn.Model.from_factors(factors), factors


@pytest.mark.parametrize("length", [41, 47, 90])
def test_unlikely_rows_are_right_in_a_lower_compute_type(length: int) -> None:
    model, factors = ladder(length)
    rows = np.random.default_rng(1).integers(0, 3, (40, length))
    weights = np.ones((len(rows), 3))
    for value in range(3):
        rows[:, 5] = value
        for (i, j), table in factors:
            weights[:, value] *= table[rows[:, i], rows[:, j]]
    rows[:, 5] = -1
    log10_z, (found,) = model.marginals_of_rows(rows, variables=[5], options=SINGLE)
    assert_allclose(log10_z, np.log10(weights.sum(1)), atol=1e-4)
    assert_allclose(found, weights / weights.sum(1, keepdims=True), atol=1e-4)


@pytest.mark.parametrize("evidence", [{}, {"grass": "wet"}, {"grass": [0.2, 0.9]}])
@pytest.mark.parametrize("variables", [None, ["rain"]])
def test_posteriors_take_the_compute_type_for_the_dtype(evidence: Any, variables: Any) -> None:
    def posteriors(**keywords: Any) -> Any:
        return np.concatenate(GARDEN.marginals(evidence, variables=variables, **keywords)[1])

    assert_allclose(posteriors(options=SINGLE), posteriors(), atol=1e-5)
    assert_allclose(posteriors(dtype="float32", options=DOUBLE), posteriors(), atol=1e-14)


def test_assignments_stay_in_double_precision() -> None:
    factors = [(scope, np.random.default_rng(scope).random((40, 40))) for scope in ([0, 1], [1, 2], [0, 2])]
    model = tn.Model.from_factors(factors)
    weights = np.einsum("ab,bc,ac->abc", *(table for _, table in factors))
    assert_allclose(model.most_probable(options=SINGLE)[0], np.log10(weights.max()), atol=1e-13)
    summed = model.most_probable(over=[0, 1], options=SINGLE)
    assert_allclose(summed[0], np.log10(weights.sum(2).max()), atol=1e-13)


def test_a_deep_circuit_computes_in_the_compute_type() -> None:
    circuit = deep_circuit(8, 60)
    for ask in (
        lambda **more: circuit.amplitude("0" * 8, **more),
        lambda **more: circuit.expectation("Z" * 8, **more),
    ):
        assert 1e-11 < abs(ask(options=SINGLE) - ask()) < 1e-4


@pytest.mark.parametrize(
    "ask",
    [
        lambda circuit, **more: circuit.energy("ZZ", **more)(),
        lambda circuit, **more: circuit.sample(1, **more)[0, 0],
        lambda circuit, **more: circuit.probabilities(0, **more)[1],
    ],
)
def test_jobs_of_many_networks_refuse_another_compute_type(ask: Callable[..., float]) -> None:
    circuit = tn.Circuit(2).x(0).x(1)
    assert ask(circuit, dtype="complex64", options=SINGLE) == 1
    with pytest.raises(ValueError, match="in place of compute_type, give the dtype complex64"):
        ask(circuit, options=SINGLE)


def test_a_state_vector_keeps_max_width() -> None:
    circuit = deep_circuit(6, 4)
    assert circuit.energy("Z" * 6).method == "state_vector"
    narrow = {"slicing": {"max_width": 5}, "samples": 1}
    energy = circuit.energy("Z" * 6, optimize=narrow)
    assert energy.method == "light_cones"
    assert_allclose(energy(), circuit.expectation("Z" * 6), atol=1e-12)
    assert_allclose(circuit.probabilities(0, optimize=narrow), circuit.probabilities(0), atol=1e-12)
    impossible = {"slicing": {"max_width": 0, "disable_slicing": True}, "samples": 1}
    for ask in (circuit.sample, circuit.probabilities):
        with pytest.raises(ValueError, match="max_width"):
            ask(2, optimize=impossible)


def test_the_requirement_of_rows_is_a_limit_that_does() -> None:
    rows = [{"grass": "wet"}, {}, {"path": "firm"}]
    with pytest.raises(tn.MemoryLimitExceeded) as refusal:
        GARDEN.marginals_of_rows(rows, variables=["rain"], options={"memory_limit": 100})
    assert refusal.value.limit == 100
    enough = {"memory_limit": int(refusal.value.requirement)}
    assert_allclose(
        GARDEN.marginals_of_rows(rows, variables=["rain"], options=enough).log10_z[1], 0, atol=1e-12
    )


def test_a_refusal_of_draws_names_the_limit_that_was_given() -> None:
    table_bytes = 8 * len(GARDEN.variables)
    with pytest.raises(
        MemoryError, match=f"beside the job's other {table_bytes} B.*limit of {table_bytes + 1} B"
    ):
        GARDEN.sample(1, {"path": "firm"}, options={"memory_limit": table_bytes + 1})


def test_a_run_of_days_is_announced(caplog: pytest.LogCaptureFixture) -> None:
    def stop(stage: str, _: float) -> None:
        if stage == "run":
            raise InterruptedError

    network = tn.Network(*RING, options={"progress": stop})
    network.contract_path(ENDLESS_RUN)
    assert_array_equal(network.contract(slices=range(2)), 2)
    assert not caplog.records
    with pytest.raises(InterruptedError):
        network.contract()
    assert "this plan may run for" in caplog.text
