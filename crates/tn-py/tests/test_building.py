"""Circuits that are built gate by gate, and their copies and pickles."""

import copy
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal
from qiskit import QuantumCircuit
from qiskit.circuit.library import RZZGate, UnitaryGate
from qiskit.quantum_info import random_unitary

import tn
from circuit_checks import qiskit_state, state_of

A, B = tn.Parameter("a"), tn.Parameter("b")
BELL = 'OPENQASM 2.0; include "qelib1.inc"; qreg q[2]; h q[0]; cx q[0], q[1];'
COPIES = [copy.copy, copy.deepcopy, lambda given: pickle.loads(pickle.dumps(given))]


def test_the_gate_methods_are_those_of_qiskit() -> None:
    ours, theirs = tn.Circuit(3), QuantumCircuit(3)
    rng = np.random.default_rng(0)
    names = "u u u h x y z s sdg t tdg sx rx ry rz p cx cz cp swap rxx ryy rzz ccx"
    for name in names.split() * 2:
        num_angles = {"u": 3, "p": 1, "cp": 1}.get(name, int(name.startswith("r")))
        num_qubits = (
            3 if name == "ccx" else 2 if name[0] == "c" or name in ("swap", "rxx", "ryy", "rzz") else 1
        )
        arguments = [*rng.uniform(0, 3, num_angles), *rng.permutation(3)[:num_qubits]]
        assert getattr(ours, name)(*arguments) is ours
        getattr(theirs, name)(*arguments)
    assert_allclose(state_of(ours), qiskit_state(theirs), atol=1e-12)


def test_names_matrices_controls_and_inverses() -> None:
    matrix = random_unitary(4, seed=1).data
    ours = tn.Circuit(4).global_phase(0.2)
    theirs = QuantumCircuit(4, global_phase=0.2)
    for qubit in range(4):
        ours.gate("ry", qubit, qubit + 0.5)
        theirs.ry(qubit + 0.5, qubit)
    ours.unitary(np.asfortranarray(matrix), [3, 1], controls=0)
    theirs.append(UnitaryGate(matrix).control(1), [0, 1, 3])
    ours.gate("rzz", [0, 2], [0.7], controls={3: 0, 1: 1}, inverse=True)
    theirs.append(RZZGate(-0.7).control(2, ctrl_state=2, annotated=True), [3, 1, 0, 2])
    assert_allclose(state_of(ours), qiskit_state(theirs), atol=1e-10)


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: 1 + 2 * a - b / 3 - (1 - a) * (+b) + np.float32(0.5) * -a,
        lambda a, b: 2 / a + a**b + 2**b + b**2 + abs(a - b),
        lambda a, b: np.sin(a) * np.cos(b) / np.tan(a) + np.exp(a) * np.log(b) + np.sqrt(a),
        lambda a, b: np.arcsin(a) + 2 * np.arccos(b) + 4 * np.arctan(a),
    ],
)
def test_formulas_in_parameters(formula: Callable[[Any, Any], Any]) -> None:
    circuit = tn.Circuit(1).x(0).p(formula(A, B), 0)
    assert_allclose(circuit.bind({A: 0.3, "b": 0.8}).amplitude("1"), np.exp(1j * formula(0.3, 0.8)))


def test_parameters_are_in_the_order_of_their_first_use() -> None:
    circuit = tn.Circuit(1).rx(B, 0).ry(A * tn.Parameter("b"), 0)
    assert circuit.parameters == ["b", "a"]
    assert circuit.bind([1, 2]).parameters == []
    assert repr((2 * A + B).sin()) == "<tn.Angle: sin(((2.0 * a) + b))>"


def test_measurements_resets_and_branches() -> None:
    circuit = tn.Circuit(3, num_bits=1).h(0).measure(0, 0)
    with circuit.when({0: 1}):
        circuit.x(1).measure(1)
        circuit.otherwise()
        circuit.x(2)
    circuit.reset(0).measure(0).measure(2)
    assert (circuit.num_bits, circuit.is_unitary) == (4, False)
    assert {tuple(shot) for shot in circuit.sample(100, seed=1)} == {(1, 1, 0, 0), (0, 0, 0, 1)}


def test_a_finished_circuit_goes_on() -> None:
    parsed = tn.Circuit(BELL)
    assert parsed.expectation("ZZ") == pytest.approx(1)
    assert parsed.rx(A, 0).bind([np.pi]).x(1).expectation("ZZ") == pytest.approx(1)
    assert not tn.Circuit(BELL + "creg c[1]; measure q[0] -> c[0];").h(0).is_unitary
    assert not tn.Circuit(BELL).reset(1).is_unitary


@pytest.mark.parametrize("duplicate", COPIES)
def test_copies_are_whole_and_independent(duplicate: Callable[[Any], Any]) -> None:
    circuit = tn.Circuit(BELL).ry(A, 0).bind([0.4]).unitary(np.diag([1j, -1]), 1).rx(duplicate(2 * B), 1)
    twin = duplicate(circuit)
    assert_array_equal(state_of(twin.bind([0.1])), state_of(circuit.bind({duplicate(B): 0.1})))
    assert (twin.x(0).num_gates, circuit.num_gates) == (6, 5)


@pytest.mark.parametrize(
    ("step", "error", "cause"),
    [
        (lambda c: c.rx(B, 2), ValueError, "rx: the circuit has no qubit 2"),
        (lambda c: c.h(-1), ValueError, "qubit: -1 is negative"),
        (lambda c: c.h(0.5), TypeError, "0.5 is not one integer"),
        (lambda c: c.cx(1, 1), ValueError, "twice"),
        (lambda c: c.gate("nothing", 0), ValueError, "no gate named 'nothing'"),
        (lambda c: c.gate("rx", 0), ValueError, "1 parameter, not 0"),
        (lambda c: c.gate("x", 0, controls={0: 0}), ValueError, "twice"),
        (lambda c: c.gate("x", 0, controls={1: 2}), ValueError, "0 or 1"),
        (lambda c: c.rx(np.nan, 0), ValueError, "not finite"),
        (lambda c: c.rx(1j, 0), ValueError, "real"),
        (lambda c: c.rx("a", 0), TypeError, "Parameter"),
        (lambda c: c.rx(sympy.Symbol("s"), 0), TypeError, "write the angle in tn.Parameter"),
        (lambda c: c.h(range(2)), TypeError, r"qubit: range\(0, 2\) is not one integer"),
        (lambda c: c.unitary(np.ones((2, 2)), 0), ValueError, "not unitary"),
        (lambda c: c.unitary(np.eye(2), [0, 1]), ValueError, r"\(4, 4\)"),
        (lambda c: c.unitary([[2]], []), ValueError, "not unitary"),
        (lambda c: c.measure(5), ValueError, "no qubit 5"),
        (lambda c: c.measure(0, 0), ValueError, "no classical bit 0"),
        (lambda c: c.otherwise(), ValueError, "'if'"),
        (lambda c: c.bind([]), ValueError, "1 parameter, but is given 0"),
        (lambda c: c.bind({}), ValueError, "'a' has no value"),
        (lambda c: c.bind({"a": 1, "c": 2}), ValueError, "no parameter 'c'"),
        (lambda c: c.bind([[1]]), ValueError, "shape"),
        (lambda c: c.bind([1j]), TypeError, "real"),
        (lambda c: c.bind([np.inf]), ValueError, "a = inf"),
        (lambda c: c.amplitude("00"), ValueError, "'a' has no value"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(
    step: Callable[[tn.Circuit], object], error: type[Exception], cause: str
) -> None:
    circuit = tn.Circuit(2).rx(A, 0)
    with pytest.raises(error, match=cause):
        step(circuit)
    assert repr(circuit.h(0)) == "<tn.Circuit: qubits=2, gates=2, bits=0, parameters=1>"


def test_sizes_are_bounded() -> None:
    for count in 0, -1, 10**12:
        with pytest.raises(ValueError, match="qubits"):
            tn.Circuit(count)
    angle: tn.Angle = A
    with pytest.raises(ValueError, match="limit"):
        for _ in range(100):
            angle += angle
