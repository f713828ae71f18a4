"""What the tests of circuits share: states in tn's order of qubits, and a test of samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.quantum_info import Statevector
from scipy.stats import chi2

import tn

Array = NDArray[Any]


def state_of(circuit: tn.Circuit | Any) -> Array:
    return np.ravel(circuit.amplitudes(["*" * circuit.num_qubits]))


def qiskit_state(circuit: Any) -> Array:
    """Qiskit's own state vector, with qubit 0 as the high bit."""
    return np.ravel(Statevector(circuit).data.reshape([2] * circuit.num_qubits).T)


def assert_drawn_from(shots: Array, probabilities: Array) -> None:
    """A chi-squared test, in which the rare outcomes are pooled."""
    assert shots.dtype == np.uint8
    probabilities = np.ravel(probabilities)
    assert probabilities.size == 2 ** shots.shape[1]
    counts = np.bincount(shots @ (1 << np.arange(shots.shape[1])[::-1]), minlength=probabilities.size)
    assert not counts[probabilities < 1e-12].any()
    expected = len(shots) * probabilities
    rare = expected < 5
    statistic = ((counts - expected)[~rare] ** 2 / expected[~rare]).sum()
    statistic += (counts - expected)[rare].sum() ** 2 / max(expected[rare].sum(), 5)
    assert chi2.sf(statistic, (~rare).sum()) > 1e-5
