"""Linear cross-entropy benchmarking: score measured bit strings by their exact probabilities.

Shots from a deep random circuit score about 1, and uniform noise about 0. A noisy device, or a truncated
matrix product state, scores roughly its fidelity. Run it as `python cross_entropy.py`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import tn


class Score(NamedTuple):
    """A linear cross entropy, and its standard error."""

    mean: float
    error: float


def random_circuit(rows: int, columns: int, num_cycles: int, rng: np.random.Generator) -> tn.Circuit:
    """Each cycle has a random gate on every qubit of a grid, and then one of four layers of fSim gates."""
    grid = np.arange(rows * columns).reshape(rows, columns)
    layers = []
    for parity in (0, 1):
        for lines in (grid, grid.T):
            layers.append([line[i : i + 2] for line in lines for i in range(parity, len(line) - 1, 2)])
    circuit = tn.Circuit(grid.size)
    for cycle in range(num_cycles):
        for qubit in range(grid.size):
            circuit.gate("r", qubit, [np.pi / 2, rng.uniform(0, 2 * np.pi)])
        for pair in layers[cycle % 4]:
            circuit.gate("fsim", pair, [np.pi / 2, np.pi / 6])
    return circuit


def linear_cross_entropy(circuit: tn.Circuit, shots: NDArray[np.uint8]) -> Score:
    """All the strings go into one call, so that they share their work."""
    strings = ["".join(map(str, shot)) for shot in shots]
    probabilities = abs(circuit.amplitudes(strings, dtype="complex64")) ** 2
    scores = 2.0**circuit.num_qubits * probabilities - 1
    return Score(float(scores.mean()), float(scores.std() / np.sqrt(len(scores))))


def main(num_shots: int = 4000) -> dict[str, Score]:
    rng = np.random.default_rng(0)
    circuit = random_circuit(4, 4, 16, rng)

    exact = circuit.sample(num_shots, seed=1)
    noise = rng.integers(2, size=exact.shape, dtype=np.uint8)
    # This device runs the circuit without an error in 30% of its shots, and gives noise in the others.
    device = np.where(rng.random((num_shots, 1)) < 0.3, exact, noise)
    state = circuit.mps(max_extent=128)
    sources = {"exact": exact, "noise": noise, "device": device, "mps": state.sample(num_shots, seed=1)}

    scores = {name: linear_cross_entropy(circuit, shots) for name, shots in sources.items()}
    for name, score in scores.items():
        print(f"{name:8}{score.mean:6.3f} +- {score.error:.3f}")
    print("the matrix product state:", state)
    return scores


if __name__ == "__main__":
    main()
