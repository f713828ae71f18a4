"""The programs in `examples/` run, and find what theory predicts."""

import runpy
from pathlib import Path
from typing import Any

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name: str) -> Any:
    return runpy.run_path(str(EXAMPLES / name))["main"]()


def test_qaoa() -> None:
    first_cut, expected_cut, cuts = run("qaoa.py")
    # One layer cuts 69.2% of the edges of a cubic graph without triangles, and two layers must do better.
    assert first_cut < 0.693 * 60 < expected_cut
    assert abs(np.mean(cuts) - expected_cut) < 5 * np.std(cuts) / np.sqrt(len(cuts))


def test_spin_glass() -> None:
    example = runpy.run_path(str(EXAMPLES / "spin_glass.py"))
    small, brute_force_energy, large = example["main"]()
    assert abs(small.energy - brute_force_energy) < 1e-9
    # Large Gaussian glasses on a square grid have about -1.31 for each spin. Open edges raise that a little.
    assert -1.4 < large.energy / len(large.spins) < -1.1
    assert abs(example["energy"](large.bonds, large.spins) - large.energy) < 1e-9


def test_cross_entropy() -> None:
    scores = run("cross_entropy.py")
    for name, fidelity in {"exact": 1, "noise": 0, "device": 0.3}.items():
        assert abs(scores[name].mean - fidelity) < 5 * scores[name].error
    assert scores["noise"].mean < scores["mps"].mean < scores["exact"].mean


def test_tensor_train() -> None:
    pytest.importorskip("torch")
    first_error, last_error = run("tensor_train.py")
    assert last_error < 0.05 < 1 < first_error


def test_ground_state() -> None:
    with pytest.importorskip("jax").enable_x64():
        variational_energy, exact_energy = run("ground_state.py")
    # The critical Ising chain of n sites with open ends has the energy 1 - 1 / sin(pi / (4n + 2)).
    assert abs(exact_energy - (1 - 1 / np.sin(np.pi / 42))) < 1e-9
    assert exact_energy - 1e-9 < variational_energy < exact_energy + 1e-4
