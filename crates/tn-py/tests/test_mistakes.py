"""What newcomers try with einsums, circuits and models either works, or is refused with the way forward."""

import pickle
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

import tn
import tn.experimental

SAMPLES = Path(__file__).parents[3] / "samples"
GARDEN = tn.Model(SAMPLES / "garden.bif")
BELL = tn.Circuit(2).h(0).cx(0, 1)
MATRIX = np.arange(4.0).reshape(2, 2)


def test_the_pair_from_a_search_serves_as_optimize() -> None:
    call = ("ij,jk,kl->il", MATRIX, MATRIX, MATRIX)
    found = tn.contract_path(*call, optimize={"slicing": {"min_slices": 2}})
    for pair in (found, np.einsum_path(*call)):
        np.testing.assert_array_equal(tn.einsum(*call, optimize=pair), MATRIX @ MATRIX @ MATRIX)
    assert tn.contract_path(*call, optimize=found)[1].num_slices == found[1].num_slices > 1


def test_an_array_of_integers_still_serves_as_labels() -> None:
    np.testing.assert_array_equal(tn.einsum(MATRIX, np.array([1, 0]), 2.0, np.array([])), 2 * MATRIX.T)


def test_a_circuit_takes_a_path() -> None:
    circuit = tn.Circuit(SAMPLES / "teleport.qasm", num_bits=2)
    assert (circuit.num_qubits, circuit.num_bits) == (3, 5)


def test_read_gives_a_subclass_the_text() -> None:
    class Stripped(tn.Circuit):
        def __init__(self, text: str) -> None:
            super().__init__(text.strip())

    assert Stripped.read(SAMPLES / "teleport.qasm").num_qubits == 3


def test_a_circuit_takes_those_of_qiskit_and_cirq() -> None:
    qiskit, cirq = pytest.importorskip("qiskit"), pytest.importorskip("cirq")
    theirs = qiskit.QuantumCircuit(2)
    theirs.x(1)
    assert tn.Circuit(theirs).amplitude("01") == 1
    first, second = cirq.NamedQubit.range(2, prefix="q")
    assert tn.Circuit(cirq.Circuit(cirq.I(first), cirq.X(second))).expectation(cirq.Z(second)) == -1


def test_shots_serve_as_bit_strings() -> None:
    np.testing.assert_allclose(BELL.amplitudes(BELL.sample(5, seed=0)), [0.5**0.5] * 5)
    assert BELL.mps().amplitude([False, True]) == pytest.approx(0)


def test_one_qubit_needs_no_list() -> None:
    np.testing.assert_allclose(BELL.probabilities(1), [0.5, 0.5])
    np.testing.assert_allclose(BELL.reduced_density_matrix(0), np.eye(2) / 2, atol=1e-15)


def test_an_observable_may_be_a_text_or_a_file(tmp_path: Path) -> None:
    text = "0.5 Z0 Z1\n2 YY"
    file = tmp_path / "observable.txt"
    file.write_text(text)
    for observable in (text, file):
        assert BELL.expectation(observable) == pytest.approx(-1.5)
        assert BELL.mps().expectation(observable) == pytest.approx(-1.5)
    stored = pickle.dumps(BELL.energy(file))
    file.unlink()
    assert pickle.loads(stored)() == pytest.approx(-1.5)


def test_rows_may_be_dictionaries() -> None:
    rows = [{"grass": "wet"}, {}, {"season": 2, "path": "firm"}]
    found = GARDEN.marginals_of_rows(rows)
    np.testing.assert_allclose(found.log10_z, [GARDEN.log10_z(row) for row in rows], atol=1e-12)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: tn.einsum(MATRIX, MATRIX), "give subscripts"),
        (lambda: tn.einsum(MATRIX, np.ones(2)), "give subscripts"),
        (lambda: tn.contract("ii", MATRIX, options={"device": "simd"}), "tn calls it 'device_id'"),
        (lambda: tn.contract("ii", MATRIX, optimize={"max_time": 1}), "tn calls it 'time'"),
        (lambda: tn.contract("ii", MATRIX, optimize={"effort": 1}), "its options are samples"),
        (lambda: tn.Device(0), "such as 'simd' or 'cuda:0', not 0"),
        (lambda: tn.Circuit.read(SAMPLES), "is a folder"),
        (lambda: tn.Circuit(2).h([0, 1]), "one call for each gate"),
        (lambda: tn.Circuit(2).rx(0, 0.5), "angles before qubits"),
        (lambda: BELL.bind({"theta": 1}), "circuit.parameters lists"),
        (lambda: tn.Circuit("my circuits/bell.qasm"), r"the name of a file: use read\(\)"),
        (lambda: tn.Model("asia.bif"), r"the name of a file: use read\(\)"),
        (lambda: tn.Model([(["a"], [1, 2])]), "use Model.from_factors"),
        (lambda: tn.Model.from_factors([np.ones(2)]), "factor 0 must be a scope and a table"),
        (lambda: tn.Circuit.read(BELL), "expected the path of a file"),
        (lambda: tn.Mps(BELL), r"call circuit.mps\(\)"),
        (lambda: BELL.amplitude(3), "a bit string is a text"),
        (lambda: BELL.amplitude([0, 2]), "a row of zeros and ones"),
        (lambda: BELL.amplitude(["00", "11"]), "amplitudes a list"),
        (lambda: BELL.expectation(str(SAMPLES / "ansatz.txt")), "give it as a pathlib.Path"),
        (lambda: BELL.energy("ZZ", method=1), "'light_cones', 'state_vector' or None"),
        (lambda: BELL.sample(1, seed=0.5), "a seed is an integer"),
        (lambda: BELL.mps(discarded_weight_cutoff="1e-8"), "discarded_weight_cutoff must be a number"),
        (lambda: tn.Circuit(2).h(0).cx(0, 1).reset(0).sample(1), "add measurements"),
        (lambda: tn.Circuit(2).h(0).cx(0, 1).reset(0).sample_mps(1), "add measurements"),
        (lambda: tn.Circuit(1).otherwise().sample(1), "'when' in Python"),
        (lambda: GARDEN.marginals({"rain": None}), "leave an unobserved variable out"),
        (lambda: GARDEN.marginals({"Rain": "yes"}), "did you mean 'rain'"),
        (lambda: GARDEN.marginals([("rain", "yes", "no")]), "evidence is a mapping"),
        (lambda: GARDEN.sample(10, 1), "evidence is a mapping"),
        (lambda: GARDEN.marginals_of_rows([{"rain": 0, 1: 1}]), "two values"),
        (lambda: GARDEN.marginals_of_rows([{"rain": [0.5, 1]}]), "rows take only observed values"),
    ],
)
def test_a_refusal_points_onward(mistake: Callable[[], object], advice: str) -> None:
    with pytest.raises((TypeError, ValueError), match=advice):
        mistake()


def test_an_angle_does_not_lose_its_gradient_unnoticed() -> None:
    torch = pytest.importorskip("torch")
    with pytest.raises(TypeError, match=r"tn\.torch\.energy"):
        tn.Circuit(1).ry(torch.tensor(0.3, requires_grad=True), 0)
    assert tn.Circuit(1).ry(torch.tensor(0.5), 0).expectation("Z") == pytest.approx(np.cos(0.5))


def test_a_network_states_chain_keeps_the_memory_limit() -> None:
    config = tn.experimental.MPSConfig(max_extent=2)
    state = tn.experimental.NetworkState([2, 2], config=config, options={"memory_limit": 10})
    state.apply_tensor_operator([0, 1], np.eye(4).reshape(2, 2, 2, 2))
    with pytest.raises(MemoryError):
        state.compute_output_state()
