"""Qiskit's conditions, against their truth tables."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit.classical import expr

import tn

C = ClassicalRegister(3, "c")
PARITY = expr.bit_xor(expr.bit_xor(C[0], C[1]), C[2])
CONDITIONS: dict[str, tuple[Any, Callable[..., Any]]] = {
    "a parity": (PARITY, lambda a, b, c: a ^ b ^ c),
    "an even parity": (expr.equal(PARITY, False), lambda a, b, c: 1 ^ a ^ b ^ c),
    "equal bits": (expr.equal(C[0], C[2]), lambda a, b, c: a == c),
    "unequal bits": (expr.not_equal(C[1], expr.bit_not(C[2])), lambda a, b, c: b == c),
    "and, or": (expr.bit_or(expr.bit_and(C[0], C[1]), C[2]), lambda a, b, c: a & b | c),
    "a parity in a test": (expr.logic_and(PARITY, C[1]), lambda a, b, c: (a ^ b ^ c) & b),
    "a test in a parity": (expr.bit_xor(expr.equal(C, 5), C[0]), lambda a, b, c: (a & (1 - b) & c) ^ a),
    "an index": (expr.index(C, 1), lambda a, b, c: b),
    "a constant": (expr.logic_or(C[0], expr.lift(False)), lambda a, b, c: a),
}


def with_random_bits(register: Any) -> Any:
    """A circuit that has measured a random number into the register, and has two more qubits and bits."""
    size = len(register)
    circuit = QuantumCircuit(QuantumRegister(size + 2), register, ClassicalRegister(2, "out"))
    circuit.h(range(size))
    circuit.measure(range(size), register)
    return circuit


def shots_of(circuit: Any) -> Any:
    """The columns of the samples, after a measurement of the two last qubits."""
    circuit.measure([-2, -1], [-2, -1])
    return tn.Circuit.from_qiskit(circuit).sample(200, seed=1).T


@pytest.mark.parametrize("name", CONDITIONS)
@pytest.mark.parametrize("is_pauli", [True, False])
def test_each_shot_takes_its_own_branch(name: str, is_pauli: bool) -> None:
    condition, holds = CONDITIONS[name]
    circuit = with_random_bits(C)
    with circuit.if_test(condition) as otherwise:
        circuit.y(3) if is_pauli else circuit.ry(np.pi, 3)
    with otherwise:
        circuit.x(4)
    *bits, then_ran, otherwise_ran = shots_of(circuit)
    assert_array_equal(then_ran, holds(*bits))
    assert_array_equal(otherwise_ran, 1 - then_ran)


def test_a_long_parity_corrects_a_qubit() -> None:
    register = ClassicalRegister(200, "c")
    circuit = with_random_bits(register)
    with circuit.if_test(reduce(expr.bit_xor, register)):
        circuit.x(-1)
    columns = shots_of(circuit)
    assert_array_equal(columns[-1], columns[:200].sum(axis=0) % 2)


def test_a_switch_takes_one_case() -> None:
    circuit = with_random_bits(C)
    with circuit.switch(C) as case:
        with case(1, 6):
            circuit.x(3)
        with case(3):
            circuit.x([3, 4])
        with case(case.DEFAULT):
            circuit.x(4)
    a, b, c, first, second = shots_of(circuit)
    number = a + 2 * b + 4 * c
    assert_array_equal(first, np.isin(number, [1, 3, 6]))
    assert_array_equal(second, ~np.isin(number, [1, 6]))


@pytest.mark.parametrize("condition", [expr.less(C, 3), expr.equal(expr.bit_and(C, 3), 1), expr.equal(C, C)])
def test_arithmetic_on_registers_is_refused(condition: Any) -> None:
    circuit = with_random_bits(C)
    with circuit.if_test(condition):
        circuit.x(3)
    with pytest.raises(ValueError, match="compares a bit or a register with a number"):
        tn.Circuit.from_qiskit(circuit)
