"""`tn.qiskit` beside Qiskit's own reference primitives."""

import doctest
import pickle
from typing import Any

import numpy as np
import pytest
from qiskit import ClassicalRegister, QiskitError, QuantumCircuit, QuantumRegister, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.library import PauliEvolutionGate, efficient_su2, real_amplitudes
from qiskit.circuit.random import random_circuit
from qiskit.primitives import BackendSamplerV2, StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparseObservable, SparsePauliOp, Statevector
from qiskit.synthesis import SuzukiTrotter
from scipy.optimize import minimize
from scipy.stats import chisquare

import tn.qiskit
from tn.qiskit import Backend, Estimator, Sampler

BOTH_METHODS = pytest.mark.parametrize("method", [{}, {"max_extent": 64}], ids=["exact", "mps"])


def random_ansatz(seed: int, qubits: int = 5) -> QuantumCircuit:
    """Random gates around three parameters, whose order by name is not the order of their use."""
    z, a, m = map(Parameter, "zam")
    circuit = random_circuit(qubits, 3, max_operands=3, seed=seed)
    circuit.ry(z, 0)
    circuit.rzz(2 * a + z, 1, 3)
    circuit.crx(a * m, 4, 2)
    return circuit.compose(random_circuit(qubits, 2, max_operands=3, seed=seed + 100))


def random_sum(rng: np.random.Generator, qubits: int = 5) -> SparsePauliOp:
    return SparsePauliOp(["".join(rng.choice(list("IXYZ"), qubits)) for _ in range(4)], rng.normal(size=4))


@BOTH_METHODS
@pytest.mark.parametrize(
    ("observables", "points"),
    [((), ()), ((3,), ()), ((), (2,)), ((3,), (3,)), ((2, 1), (3,)), ((1, 2), (2, 2, 1))],
)
def test_estimates_broadcast_as_qiskits_do(
    method: dict[str, Any], observables: tuple[int, ...], points: tuple[int, ...]
) -> None:
    seed = len(observables) + 3 * len(points)
    rng = np.random.default_rng(seed)
    sums = np.empty(observables, object)
    for index in np.ndindex(observables):
        sums[index] = random_sum(rng)
    pubs = [
        (random_ansatz(seed), sums.tolist(), rng.normal(size=(*points, 3))),
        (random_circuit(5, 4, seed=seed), sums.tolist()),
    ]
    results = Estimator(**method).run(pubs).result()
    for ours, theirs in zip(results, StatevectorEstimator().run(pubs).result(), strict=True):
        assert ours.data.shape == theirs.data.shape
        np.testing.assert_allclose(ours.data.evs, theirs.data.evs, atol=1e-9)
        np.testing.assert_array_equal(ours.data.stds, theirs.data.stds)
        assert ours.metadata.items() >= theirs.metadata.items()
        assert ours.metadata["approximate"] == bool(method)


def test_the_example_in_the_docstring_holds() -> None:
    assert doctest.testmod(tn.qiskit) == (0, 5)


def test_projectors_and_the_identity_are_observables() -> None:
    circuit = random_circuit(3, 4, seed=1)
    observables = [SparseObservable("0I1"), SparseObservable("III")]
    values = Estimator().run([(circuit, observables)]).result()[0].data.evs
    np.testing.assert_allclose(values, [Statevector(circuit).probabilities([0, 2])[0b01], 1], atol=1e-12)


def test_a_circuit_that_changes_in_place_is_planned_again() -> None:
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("a"), 0)
    estimator = Estimator()
    assert estimator.run([(circuit, "Z", [0.3])]).result()[0].data.evs == pytest.approx(np.cos(0.3))
    circuit.ry(0.4, 0)
    for same in (estimator, pickle.loads(pickle.dumps(estimator))):
        assert same.run([(circuit, "Z", [0.3])]).result()[0].data.evs == pytest.approx(np.cos(0.7))


def test_a_precision_adds_seeded_noise_of_that_size() -> None:
    pub = (QuantumCircuit(1), ["Z"] * 400)
    first, second = (Estimator(seed=3).run([pub], precision=0.1).result()[0].data.evs for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert (first.mean(), first.std()) == pytest.approx((1, 0.1), abs=0.02)


def test_a_vqe_runs_unchanged_to_the_same_energy() -> None:
    bonds = [(pair, [q, q + 1], 1.0) for q in range(2) for pair in ("XX", "ZZ")]
    hamiltonian = SparsePauliOp.from_sparse_list([*bonds, ("Z", [0], 0.3)], 3)
    ansatz = real_amplitudes(3, reps=2)

    def lowest(estimator: Any) -> float:
        def energy(values: np.ndarray) -> float:
            return float(estimator.run([(ansatz, [hamiltonian], [values])]).result()[0].data.evs[0])

        return float(minimize(energy, np.linspace(0.1, 2, ansatz.num_parameters), method="BFGS").fun)

    assert lowest(Estimator()) == pytest.approx(lowest(StatevectorEstimator()), abs=1e-7)


def test_a_truncated_state_says_how_faithful_it_is() -> None:
    ansatz = efficient_su2(8, reps=4)
    points = np.random.default_rng(0).normal(size=(2, ansatz.num_parameters))
    estimated = Estimator(max_extent=2).run([(ansatz, "Z" * 8, points)]).result()[0].metadata
    measured = ansatz.measure_all(inplace=False)
    sampled = Sampler(max_extent=2).run([(measured, points)], shots=5).result()[0].metadata
    run = (
        Backend(max_extent=2).run(measured.assign_parameters(points[0]), shots=5).result().results[0].metadata
    )
    for metadata, shape in ((estimated, (2,)), (sampled, (2,)), (run, ())):
        assert metadata["approximate"]
        assert np.shape(metadata["fidelity"]) == shape
        assert np.all(metadata["fidelity"] < 0.99)


def with_registers(gates: QuantumCircuit) -> QuantumCircuit:
    """The gates, measured out of order into two registers. One qubit and one bit are left out."""
    low, high = ClassicalRegister(2, "low"), ClassicalRegister(3, "high")
    circuit = QuantumCircuit(QuantumRegister(5), low, high).compose(gates)
    circuit.measure([3, 0, 4, 1], [low[0], low[1], high[2], high[0]])
    return circuit


def assert_drawn_from(counts: dict[str, int], probabilities: dict[str, float]) -> None:
    likely = [key for key, probability in probabilities.items() if probability > 1e-12]
    assert counts.keys() <= set(likely)
    expected = np.array([probabilities[key] for key in likely]) * sum(counts.values())
    assert len(likely) == 1 or chisquare([counts.get(key, 0) for key in likely], expected).pvalue > 1e-5


def register_probabilities(gates: QuantumCircuit, gap: str) -> dict[str, float]:
    """The distribution of `with_registers`, with `gap` between the registers."""
    exact = Statevector(gates).probabilities_dict([3, 0, 1, 4])
    return {f"{key[0]}0{key[1]}{gap}{key[2:]}": probability for key, probability in exact.items()}


@BOTH_METHODS
@pytest.mark.parametrize("seed", range(3))
def test_shots_fill_registers_as_qiskits_do(method: dict[str, Any], seed: int) -> None:
    gates = random_ansatz(seed)
    points = np.random.default_rng(seed).normal(size=(2, 1, 3))
    pub = (with_registers(gates), points, 4000)
    ours = Sampler(seed=seed, **method).run([pub]).result()[0]
    theirs = StatevectorSampler(seed=seed).run([pub]).result()[0]
    assert ours.metadata.items() >= theirs.metadata.items()
    assert list(ours.data) == list(theirs.data)
    for name, bits in theirs.data.items():
        assert (ours.data[name].array.shape, ours.data[name].num_bits) == (bits.array.shape, bits.num_bits)
    for place in np.ndindex(2, 1):
        exact = register_probabilities(gates.assign_parameters(points[place]), "")
        assert_drawn_from(ours.join_data().get_counts(place), exact)
        assert_drawn_from(theirs.join_data().get_counts(place), exact)


@BOTH_METHODS
def test_wide_registers_keep_their_bit_order(method: dict[str, Any]) -> None:
    circuit = QuantumCircuit(70)
    circuit.x([0, 9, 68])
    circuit.measure_all()
    expected = {f"{1 << 68 | 1 << 9 | 1:070b}": 3}
    assert Sampler(**method).run([circuit], shots=3).result()[0].data.meas.get_counts() == expected
    backend = Backend(**method)
    assert backend.run(transpile(circuit, backend), shots=3).result().get_counts() == expected


@BOTH_METHODS
def test_teleportation_branches_on_its_measurements(method: dict[str, Any]) -> None:
    sent, received = ClassicalRegister(2, "sent"), ClassicalRegister(1, "received")
    circuit = QuantumCircuit(QuantumRegister(3), sent, received)
    circuit.ry(1.0, 0)
    circuit.h(1)
    circuit.cx([1, 0], [2, 1])
    circuit.h(0)
    circuit.measure([0, 1], sent)
    with circuit.if_test((sent[1], 1)):
        circuit.x(2)
    with circuit.if_test((sent[0], 1)):
        circuit.z(2)
    circuit.ry(-1.0, 2)
    circuit.measure(2, received)
    data = Sampler(seed=0, **method).run([circuit], shots=400).result()[0].data
    assert data.received.get_counts() == {"0": 400}
    assert_drawn_from(data.sent.get_counts(), dict.fromkeys(["00", "01", "10", "11"], 0.25))


def test_a_seed_repeats_a_run_but_not_a_pub() -> None:
    circuit = QuantumCircuit(8)
    circuit.h(range(8))
    circuit.measure_all()
    sampler = Sampler(default_shots=20, seed=5)
    first, second = ([pub.data.meas for pub in sampler.run([circuit, circuit]).result()] for _ in range(2))
    assert first == second
    assert first[0] != first[1]


def test_a_circuit_with_no_register_warns() -> None:
    with pytest.warns(UserWarning, match="no classical register"):
        assert not list(Sampler().run([QuantumCircuit(1)]).result()[0].data)


@BOTH_METHODS
def test_the_backend_runs_transpiled_circuits(method: dict[str, Any]) -> None:
    backend = Backend(seed_simulator=1, **method)
    gates = [random_circuit(5, 5, max_operands=4, seed=seed) for seed in range(3)]
    circuits = transpile([with_registers(each) for each in gates], backend)
    result = backend.run(circuits, shots=4000, memory=True).result()
    for each, circuit in zip(gates, circuits, strict=True):
        assert_drawn_from(result.get_counts(circuit), register_probabilities(each, " "))
        assert set(result.get_memory(circuit)) == set(result.get_counts(circuit))
    through = BackendSamplerV2(backend=backend).run(circuits[:1], shots=4000).result()[0]
    assert_drawn_from(through.join_data().get_counts(), register_probabilities(gates[0], ""))


def test_the_backend_names_what_it_cannot_run() -> None:
    circuit = with_registers(random_ansatz(0))
    with pytest.raises(TypeError, match="no option 'noise_model'"):
        Backend().run(circuit, noise_model=None)
    with pytest.raises(ValueError, match="parameter 'a'"):
        Backend().run(circuit)
    with pytest.raises(TypeError, match="runs QuantumCircuits, not tuple"):
        Backend().run([(circuit,)])


@BOTH_METHODS
def test_a_circuit_with_no_bits_has_no_counts(method: dict[str, Any]) -> None:
    circuit = QuantumCircuit(1)
    circuit.x(0)
    with pytest.warns(UserWarning, match="no classical bits"):
        result = Backend(**method).run(circuit).result()
    with pytest.raises(QiskitError, match="No counts"):
        result.get_counts()


def test_no_number_of_shots_means_that_of_the_backend() -> None:
    assert Backend(shots=7).run(QuantumCircuit(1, 1), shots=None).result().get_counts() == {"0": 7}


@pytest.mark.parametrize("primitive", [Estimator, Sampler])
def test_bad_settings_are_refused_at_once(primitive: Any) -> None:
    with pytest.raises(ValueError, match="max_extent"):
        primitive(max_extent=0)
    with pytest.raises(TypeError, match=r"are keywords.*default_shots"):
        primitive(options={"default_shots": 10})


@BOTH_METHODS
def test_a_long_projector_is_refused_before_it_is_expanded(method: dict[str, Any]) -> None:
    with pytest.raises(ValueError, match="40 projectors"):
        Estimator(**method).run([(QuantumCircuit(40), SparseObservable("0" * 40))])


def test_an_evolution_runs_as_its_product_formula() -> None:
    def value(**keywords: Any) -> Any:
        circuit = QuantumCircuit(1)
        circuit.append(PauliEvolutionGate(SparsePauliOp(["X", "Z"]), 0.7, **keywords), [0])
        return Estimator().run([(circuit, "Z")]).result()[0].data.evs

    assert value() == pytest.approx(np.cos(1.4))
    exact = np.cos(0.7 * np.sqrt(2)) ** 2
    assert value(synthesis=SuzukiTrotter(reps=50)) == pytest.approx(exact, abs=1e-3)


@BOTH_METHODS
def test_a_switch_passes_the_transpiler(method: dict[str, Any]) -> None:
    circuit = QuantumCircuit(2, 2)
    circuit.x(0)
    circuit.measure(0, 0)
    with circuit.switch(circuit.cregs[0]) as case, case(1):
        circuit.x(1)
    circuit.measure(1, 1)
    backend = Backend(**method)
    assert backend.run(transpile(circuit, backend), shots=5).result().get_counts() == {"11": 5}
