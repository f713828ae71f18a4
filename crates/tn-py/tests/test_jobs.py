"""Circuits and graphical models, against closed forms."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tn

# cos(1/2) |000> + sin(1/2) |110>
CIRCUIT = 'OPENQASM 2.0;\ninclude "qelib1.inc";\nqreg q[3];\nry(1) q[0];\ncx q[0], q[1];\n'
# One table over a variable of 2 values and one of 3.
MODEL = "MARKOV\n2\n2 3\n1\n2 0 1\n6\n1 2 0 3 4 0\n"
SAMPLES = Path(__file__).parents[3] / "samples"


def test_amplitudes_and_expectation_values(tmp_path: Path) -> None:
    (tmp_path / "pair.qasm").write_text(CIRCUIT)
    circuit, cos, sin = tn.Circuit.read(tmp_path / "pair.qasm"), np.cos(0.5), np.sin(0.5)
    assert (circuit.num_qubits, circuit.num_gates) == (3, 2)
    assert_allclose(circuit.amplitudes(["000", "110", "011"]), [cos, sin, 0], atol=1e-15)
    assert_allclose(circuit.amplitude("**0"), [[cos, 0], [0, sin]], atol=1e-15)
    assert type(circuit.amplitude("110", dtype="complex64", optimize={"samples": 1})) is np.complex64
    assert_allclose([circuit.expectation("ZII"), circuit.expectation("XXI")], [np.cos(1), np.sin(1)])


def test_inference(tmp_path: Path) -> None:
    (tmp_path / "table.uai").write_text(MODEL)
    (tmp_path / "table.evid").write_text("1 1 1\n")
    model = tn.Model.read(tmp_path / "table.uai")
    evidence = model.read_evidence(tmp_path / "table.evid")
    assert (model.extents, evidence) == ([2, 3], {1: 1})
    assert_allclose([model.log10_z(), model.log10_z([(1, 2)])], [1, -np.inf])
    log10_z, marginals = model.marginals(evidence)
    assert_allclose([10**log10_z, *marginals[0], *marginals[1]], [6, 1 / 3, 2 / 3, 0, 1, 0])


def test_errors_name_their_cause(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match=r"line 6.*nothing"):
        tn.Circuit(CIRCUIT + "nothing q[0];")
    with pytest.raises(ValueError, match="3"):
        tn.Circuit(CIRCUIT).amplitude("01")
    with pytest.raises(TypeError, match="list of bit strings"):
        tn.Circuit(CIRCUIT).amplitudes("011")
    with pytest.raises(FileNotFoundError):
        tn.Model.read(tmp_path / "missing.uai")
    with pytest.raises(ValueError, match="probability zero"):
        tn.Model(MODEL).marginals({1: 2})
    with pytest.raises(ValueError, match="negative"):
        tn.Model(MODEL).log10_z({0: -1})


def test_circuits_and_models_pickle() -> None:
    circuit = pickle.loads(pickle.dumps(tn.Circuit("1\n0 x 0")))
    model = pickle.loads(pickle.dumps(tn.Model("MARKOV 1 2 1 1 0 2 4 6")))
    assert circuit.amplitude("1") == 1
    assert model.log10_z() == pytest.approx(1)


def test_strings_may_leave_different_qubits_open() -> None:
    strings = ["110", "**0", "000", "1*0", "**1"]
    circuit = tn.Circuit(CIRCUIT)
    state = np.zeros((2, 2, 2))
    state[0, 0, 0], state[1, 1, 0] = np.cos(0.5), np.sin(0.5)
    for bits, found in zip(strings, circuit.amplitudes_of_each(strings), strict=True):
        wanted = state[tuple(slice(None) if bit == "*" else int(bit) for bit in bits)]
        assert np.shape(found) == wanted.shape
        assert_allclose(found, wanted, atol=1e-15)


def test_circuits_and_models_remember_their_plans() -> None:
    circuit, model = tn.Circuit.read(SAMPLES / "grid.qsim"), tn.Model.read(SAMPLES / "ising.uai")
    # So few qubits would take a state vector, which has no plan, unless a search is named.
    for bit in (0, 1, 0):
        circuit.amplitude(str(bit) * 12, optimize={"method": "greedy"})
        model.marginals({0: bit}, optimize={"samples": 1})
        assert (circuit.plan_cache.num_plans, model.plan_cache.num_plans) == (1, 1)
    cache = tn.PlanCache()
    circuit.amplitude("0" * 11 + "*", optimize={"method": "greedy", "cache": cache})
    assert (circuit.plan_cache.num_plans, cache.num_plans) == (1, 1)


@pytest.mark.parametrize(
    "make",
    [
        lambda **given: tn.Circuit.read(SAMPLES / "grid.qsim").amplitude_job(["0" * 12], **given),
        lambda **given: tn.Circuit.read(SAMPLES / "grid.qsim").amplitude_job(["*" + "0" * 11] * 2, **given),
        lambda **given: tn.Circuit.read(SAMPLES / "grid.qsim").expectation_job("Z" + "I" * 11, **given),
        lambda **given: tn.Model.read(SAMPLES / "ising.uai").log10_z_job({3: 1}, **given),
        lambda **given: tn.Model.read(SAMPLES / "ising.uai").marginals_job(**given),
    ],
)
def test_every_job_gives_its_plan_and_its_profile(make: Callable[..., tn.Job[Any]], tmp_path: Path) -> None:
    job = make(optimize={"method": "greedy", "slicing": {"min_slices": 2}})
    info = job.plan()
    assert info.num_slices >= 2
    assert "<svg" in pickle.loads(pickle.dumps(info)).to_svg()
    assert max(step.executions for step in job.profile()) == info.num_slices

    info.save(tmp_path / "plan.json")
    for ready in (info, tmp_path / "plan.json"):
        again = make(optimize=ready)
        assert (again.plan().path, again.plan().slices) == (info.path, info.slices)
        np.testing.assert_equal(again.run(), job.run())


def test_a_job_with_nothing_to_sum_has_a_plan_too() -> None:
    for job in (tn.Model(MODEL).marginals_job({0: 0, 1: 0}), tn.Circuit("1\n0 x 0").expectation_job("I")):
        assert job.plan().path == []
        assert "<svg" in job.plan().to_svg()
        assert all(step.executions == 1 for step in job.profile())
