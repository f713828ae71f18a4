"""Matrix product states, against Qiskit's state vectors and quimb."""

import copy
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import quimb.tensor as qtn
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import SparsePauliOp, Statevector, entropy, partial_trace

import tn
from circuit_checks import assert_drawn_from, qiskit_state, state_of


def truncated(**keywords: Any) -> tuple[tn.Mps, Any]:
    """A state that has lost some weight, and the exact state vector."""
    circuit = tn.Circuit(10)
    rng = np.random.default_rng(0)
    for layer in range(12):
        for qubit in range(10):
            circuit.gate("u", qubit, rng.uniform(0, 3, 3))
        for qubit in range(layer % 2, 9, 2):
            circuit.cz(qubit, qubit + 1)
    return circuit.mps(**keywords), state_of(circuit)


@pytest.mark.parametrize("seed", range(4))
def test_without_truncation_every_answer_is_exact(seed: int) -> None:
    source = random_circuit(6, 8, max_operands=3, seed=seed)
    state, exact = tn.Circuit.from_qiskit(source).mps(), Statevector(source)
    assert (state.num_qubits, state.fidelity) == (6, 1)
    assert "approximate" not in repr(state)
    assert_allclose(state_of(state), qiskit_state(source), atol=1e-10)
    assert_allclose(state.amplitude("000011"), qiskit_state(source)[3], atol=1e-10)
    operator = SparsePauliOp(["XIIYZI", "IIZZII", "IIIIII"], [0.5, -2, 1])
    assert_allclose(state.expectation(operator), exact.expectation_value(operator).real)
    assert_drawn_from(state.sample(4000, seed=seed), abs(qiskit_state(source)) ** 2)
    cuts = [entropy(partial_trace(exact, range(count)), base=2) for count in range(1, 6)]
    assert_allclose(state.entropies(), cuts, atol=1e-8)


def test_a_state_is_advanced_compared_and_measured() -> None:
    first, second = (random_circuit(5, 5, seed=seed) for seed in (1, 2))
    state = tn.Mps(5)
    state.apply(tn.Circuit.from_qiskit(first))
    before = state.copy()
    state.apply(tn.Circuit.from_qiskit(second))
    vector = qiskit_state(first.compose(second))
    assert_allclose(before.overlap(state), np.vdot(qiskit_state(first), vector), atol=1e-12)
    assert state.overlap(state) == pytest.approx(1)
    outcome = state.measure(0, seed=1)
    vector.reshape(2, -1)[1 - outcome] = 0
    assert_allclose(state_of(state), vector / np.linalg.norm(vector), atol=1e-10)


@pytest.mark.parametrize("limit", [{"max_extent": 8}, {"discarded_weight_cutoff": 1e-3}])
def test_an_approximate_state_says_so(limit: dict[str, Any]) -> None:
    state, exact = truncated(**limit)
    assert max(state.bond_extents) <= limit.get("max_extent", 20)
    assert 0.5 < state.fidelity < 0.9999
    assert state.fidelity == pytest.approx(abs(np.vdot(exact, state_of(state))) ** 2, abs=0.02)
    assert "approximate" in repr(state)


def test_copies_and_pickles_keep_the_state_and_its_fidelity() -> None:
    state, _ = truncated(max_extent=6, dtype="complex64")
    for twin in copy.copy(state), copy.deepcopy(state), pickle.loads(pickle.dumps(state)).copy():
        assert twin.fidelity == pytest.approx(state.fidelity)
        assert state_of(twin).dtype == np.complex64
        assert_allclose(state_of(twin), state_of(state), atol=1e-5)
        twin.apply(tn.Circuit(10).cx(0, 9))
        assert max(twin.bond_extents) == 6
        assert twin.fidelity < state.fidelity


def test_a_pickle_does_not_sort_the_chain() -> None:
    """In the user's order, the middle bond of these 40 pairs would have the extent 2**40."""
    circuit = tn.Circuit(80)
    for qubit in range(40):
        circuit.ry(1 + qubit / 40, qubit).cx(qubit, qubit + 40)
    state = circuit.mps(max_extent=2)
    twin = pickle.loads(pickle.dumps(state))
    assert (twin.fidelity, twin.overlap(state)) == pytest.approx((1, 1))


def test_the_chain_is_read_and_set_in_its_own_order() -> None:
    circuit = tn.Circuit(10)
    angles = 1 + np.arange(5) / 5
    for qubit, angle in enumerate(angles):
        circuit.ry(angle, qubit).cx(qubit, qubit + 5)
    state = circuit.mps(max_extent=2)
    tensors, order = state.tensors_in_chain_order(), state.qubit_order
    assert [tensor.shape[2] for tensor in tensors] == [2, 1] * 5
    assert max(tensor.shape[2] for tensor in state.tensors()) == 32
    assert_allclose(state_of(tn.Mps.from_tensors(tensors, qubit_order=order)), state_of(circuit), atol=1e-12)
    zero = np.cos(angles[np.array(order[::2]) % 5] / 2) ** 2
    entropies = state.entropies_in_chain_order()
    assert_allclose(entropies[::2], -zero * np.log2(zero) - (1 - zero) * np.log2(1 - zero))
    assert_allclose(entropies[1::2], 0, atol=1e-12)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_a_reset_is_skipped_only_where_it_does_nothing(dtype: str) -> None:
    state = tn.Circuit(3).x(0).h(2).mps(dtype=dtype)
    state.apply(tn.Circuit(3).reset(1).x(1))
    for qubit in range(3):
        with pytest.raises(ValueError, match=f"resets qubit {qubit}, which is not 0"):
            state.apply(tn.Circuit(3).reset(qubit))
    assert_allclose(state.amplitudes(["110", "111"]), 0.5**0.5, rtol=1e-6)


def test_a_compute_type_must_be_that_of_the_state() -> None:
    single = {"compute_type": "float32"}
    circuit = tn.Circuit(2).x(0)
    assert circuit.mps(dtype="complex64", options=single).amplitude("10") == 1
    with pytest.raises(ValueError, match="in place of compute_type"):
        circuit.mps(options=single)
    with pytest.raises(ValueError, match="in place of compute_type"):
        circuit.sample_mps(1, options=single)


def test_tensors_travel_to_and_from_quimb() -> None:
    ours = tn.Circuit.from_qiskit(random_circuit(6, 6, seed=3)).mps()
    assert_allclose(np.ravel(ours.to_quimb().to_dense()), state_of(ours), atol=1e-12)
    assert_allclose(state_of(tn.Mps.from_tensors(ours.tensors())), state_of(ours), atol=1e-12)
    for length, dtype in (1, "float64"), (2, "float64"), (7, "complex128"):
        theirs = qtn.MPS_rand_state(length, 3, dtype=dtype, seed=1)
        state = tn.Mps.from_quimb(theirs)
        assert_allclose(state_of(state), np.ravel(theirs.to_dense()), atol=1e-12)
        assert_allclose(np.ravel(state.to_quimb().to_dense()), state_of(state), atol=1e-12)


def test_shots_of_a_long_chain() -> None:
    circuit = tn.Circuit(300).h(0)
    for qubit in range(299):
        circuit.cx(qubit, qubit + 1)
    shots = circuit.mps(max_extent=2).sample(50, seed=1)
    assert set(shots.sum(axis=1)) == {0, 300}
    assert_array_equal(circuit.sample_mps(50, seed=1)[0], circuit.sample_mps(50, seed=1)[0])


def test_refusals_name_their_cause() -> None:
    refused: dict[str, Callable[[], object]] = {
        "max_extent": lambda: tn.Mps(2, max_extent=0),
        "negative": lambda: tn.Mps(2, max_extent=-1),
        "cutoff": lambda: tn.Mps(2, discarded_weight_cutoff=-1),
        "3 qubits": lambda: tn.Mps(2).apply(tn.Circuit(3)),
        "qubit 2": lambda: tn.Mps(2).measure(2),
        "'a' has no value": lambda: tn.Circuit(1).rx(tn.Parameter("a"), 0).mps(),
        "tensor": lambda: tn.Mps.from_tensors([np.ones((1, 2, 3)), np.ones((2, 2, 1))]),
        "qubit_order": lambda: tn.Mps.from_tensors(tn.Mps(2).tensors(), qubit_order=[1, 1]),
        "cyclic": lambda: tn.Mps.from_quimb(qtn.MPS_rand_state(3, 2, cyclic=True)),
    }
    for cause, call in refused.items():
        with pytest.raises(ValueError, match=cause):
            call()
    with pytest.raises(TypeError, match="MatrixProductState, not list"):
        tn.Mps.from_quimb([])
    with pytest.raises(MemoryError):
        truncated(options={"memory_limit": 2000})
