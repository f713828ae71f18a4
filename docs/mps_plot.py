"""Draws docs/mps.svg: the error and the time of a matrix product state against its bond.

It needs tn and Matplotlib, and takes about twenty seconds on two cores.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import tn

NUM_QUBITS = 24
EXTENTS = [4, 8, 16, 32, 64, 128, 256]
ALL_OPEN = "*" * NUM_QUBITS
# A logarithmic axis has no place for an error of zero, or for rounding noise below it.
LEAST_ERROR = 1e-12


def ising_chain(steps: int) -> Any:
    """Trotter steps of the transverse-field Ising model, whose entanglement grows slowly."""
    circuit = tn.Circuit(NUM_QUBITS)
    for _ in range(steps):
        for qubit in range(NUM_QUBITS):
            circuit.rx(0.5, qubit)
        for qubit in range(NUM_QUBITS - 1):
            circuit.rzz(0.7, qubit, qubit + 1)
    return circuit


def random_brickwork(layers: int) -> Any:
    """Random rotations between layers of `cz` on alternate pairs, whose entanglement grows fast."""
    rng = np.random.default_rng(1)
    circuit = tn.Circuit(NUM_QUBITS)
    for layer in range(layers):
        for qubit in range(NUM_QUBITS):
            circuit.ry(rng.uniform(0, np.pi), qubit)
            circuit.rz(rng.uniform(0, 2 * np.pi), qubit)
        for qubit in range(layer % 2, NUM_QUBITS - 1, 2):
            circuit.cz(qubit, qubit + 1)
    return circuit


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """The result of a call, and its seconds."""
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def draw(circuit: Any, name: str, colour: str, error_axes: Any, time_axes: Any) -> None:
    """Measures one circuit at every bond, and adds its curves."""
    # All timings come first, since NumPy's threads stay busy for a while after a product.
    exact, exact_seconds = timed(partial(circuit.amplitude, ALL_OPEN))
    runs = [timed(partial(circuit.mps, max_extent=extent)) for extent in EXTENTS]
    errors, estimates, seconds = [], [], []
    for extent, (state, elapsed) in zip(EXTENTS, runs, strict=True):
        errors.append(max(1 - abs(np.vdot(exact, state.amplitude(ALL_OPEN))) ** 2, LEAST_ERROR))
        estimates.append(max(1 - state.fidelity, LEAST_ERROR))
        seconds.append(elapsed)
        print(f"{name}, bond {extent}: error {errors[-1]:.3g}, estimate {estimates[-1]:.3g}, {elapsed:.3f} s")
    print(f"{name}, exact: {exact_seconds:.3f} s")
    error_axes.plot(EXTENTS, errors, "-o", color=colour, markersize=4, label=f"{name}, true")
    error_axes.plot(EXTENTS, estimates, "x", color=colour, markersize=9, label=f"{name}, estimate")
    time_axes.plot(EXTENTS, seconds, "-o", color=colour, markersize=4, label=f"{name}, MPS")
    time_axes.axhline(exact_seconds, linestyle="--", color=colour, label=f"{name}, exact state")


def main() -> None:
    # Text stays text and the names of elements are fixed, so the file is small and changes little.
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tn"})
    figure, (error_axes, time_axes) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    draw(ising_chain(20), "Ising", "#0072b2", error_axes, time_axes)
    draw(random_brickwork(32), "random", "#d55e00", error_axes, time_axes)
    for axes, title in [(error_axes, "Error: 1 - fidelity"), (time_axes, "Seconds")]:
        axes.set(title=title, xlabel="max_extent", xscale="log", yscale="log")
        axes.set_xticks(EXTENTS, map(str, EXTENTS))
        axes.minorticks_off()
        axes.grid(color="#e5e5e5")
        axes.legend(fontsize="small")
    figure.savefig(Path(__file__).with_name("mps.svg"), metadata={"Date": None})


if __name__ == "__main__":
    main()
