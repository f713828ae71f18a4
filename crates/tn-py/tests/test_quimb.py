"""quimb on tn, against quimb on NumPy."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytest
import quimb
import quimb.tensor as qtn
from numpy.testing import assert_allclose

import tn

autoray = pytest.importorskip("autoray")


def circuit(kind: Any = qtn.Circuit) -> Any:
    made = kind(5)
    for layer in range(3):
        for qubit in range(5):
            made.u3(0.3 + 0.7 * qubit + layer, 0.2 * qubit, 1.1 * layer, qubit)
        for qubit in range(layer % 2, 4, 2):
            made.cx(qubit, qubit + 1)
    return made


def lattice(scale: float = 1.0) -> Any:
    network = qtn.TN2D_rand(3, 4, 2, seed=1, dist="uniform")
    return network.multiply_each(scale)


def peps() -> Any:
    return qtn.PEPS.rand(4, 4, 2, seed=2)


def mps(seed: int = 3) -> Any:
    return qtn.MPS_rand_state(6, 4, seed=seed, dtype="complex128")


def log10_of(stripped: Any) -> Any:
    mantissa, exponent = stripped
    return np.log10(mantissa + 0j) + exponent


def lone_tensor(output: str, **keywords: Any) -> Any:
    tensor = qtn.rand_tensor((2, 3), "ab", seed=4)
    return qtn.tensor_contract(tensor, output_inds=tuple(output), **keywords).data


ZZ = quimb.pauli("Z") & quimb.pauli("Z")

# These take the keywords `backend` and `optimize`.
CALLS: dict[str, Callable[..., Any]] = {
    "amplitude": lambda **keywords: circuit().amplitude("01101", **keywords),
    "dense state": lambda **keywords: circuit().to_dense(**keywords),
    "expectation": lambda **keywords: circuit().local_expectation(ZZ, (1, 2), **keywords),
    "partial trace": lambda **keywords: circuit().partial_trace((0, 3), **keywords),
    "marginal": lambda **keywords: circuit().compute_marginal(
        (1, 2), {0: "1"}, dtype="complex128", **keywords
    ),
    "samples": lambda **keywords: [int(bits, 2) for bits in circuit().sample(4, seed=5, **keywords)],
    "network": lambda **keywords: lattice().contract(all, **keywords),
    "beyond the range": lambda **keywords: log10_of(
        lattice(1e40).contract(all, strip_exponent=True, **keywords)
    ),
    "hyper indices": lambda **keywords: qtn.HTN2D_classical_ising_partition_function(3, 3, 0.4).contract(
        all, output_inds=(), **keywords
    ),
    "tensor as it is": lambda **keywords: lone_tensor("ab", **keywords),
    "transpose": lambda **keywords: lone_tensor("ba", **keywords),
    "sum": lambda **keywords: lone_tensor("b", **keywords),
}


def dmrg(kind: Any) -> Any:
    solver = kind(qtn.MPO_ham_heis(6), bond_dims=[8], cutoffs=1e-12, p0=qtn.MPS_rand_state(6, 8, seed=6))
    # This makes the local problems linear operators, as they are in a large run.
    solver.opts.update(local_eig_ham_dense=False, local_eig_tol=1e-12)
    solver.solve(tol=1e-9, max_sweeps=4)
    return solver.energy


def tebd() -> Any:
    evolution = qtn.TEBD(qtn.MPS_neel_state(6), qtn.ham_1d_heis(6), progbar=False)
    evolution.update_to(0.2, dt=0.1)
    return evolution.pt.to_dense()


def simple_update() -> Any:
    hamiltonian = qtn.ham_2d_heis(2, 3)
    evolution = qtn.SimpleUpdate(qtn.PEPS.rand(2, 3, 2, seed=7), hamiltonian, ordering="sort", progbar=False)
    evolution.evolve(2, tau=0.1)
    return evolution.state.compute_local_expectation(hamiltonian.terms, max_bond=8, normalized=True)


def linear_operator() -> Any:
    operator = qtn.MPO_rand(4, 3, seed=8)
    matrix = operator.aslinearoperator([f"k{site}" for site in range(4)], [f"b{site}" for site in range(4)])
    return matrix @ np.arange(32.0).reshape(16, 2)


# These take their backend and their search from quimb's contexts.
ALGORITHMS: dict[str, Callable[[], Any]] = {
    "boundary": lambda: peps().make_norm().contract_boundary(max_bond=8),
    "boundary by layers": lambda: log10_of(
        peps().make_norm().contract_boundary(max_bond=8, layer_tags=("KET", "BRA"), strip_exponent=True)
    ),
    "corner transfer matrices": lambda: lattice().contract_ctmrg(max_bond=4),
    "coarse graining": lambda: lattice().contract_hotrg(max_bond=4),
    "compressed contraction": lambda: lattice().contract_compressed("greedy-compressed", max_bond=4),
    "one-site dmrg": lambda: dmrg(qtn.DMRG1),
    "two-site dmrg": lambda: dmrg(qtn.DMRG2),
    "tebd": tebd,
    "simple update": simple_update,
    "overlap": lambda: mps().H @ mps(9),
    "two tensors": lambda: (
        (qtn.rand_tensor((2, 3), "ab", seed=1) @ qtn.rand_tensor((3, 4), "bc", seed=2)).data
    ),
    "operator on a state": lambda: qtn.MPO_ham_heis(6).apply(mps(), compress=True).to_dense(),
    "circuit as an mps": lambda: circuit(qtn.CircuitMPS).to_dense(),
    "linear operator": linear_operator,
}


@contextmanager
def on_tn(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Fails unless tn has contracted something by the end."""
    calls = []

    def counting(native: Any) -> Any:
        def call(*arguments: Any) -> Any:
            calls.append(native)
            return native(*arguments)

        return call

    for name in ("contract", "plain_einsum"):
        monkeypatch.setattr(tn._tn, name, counting(getattr(tn._tn, name)))
    with qtn.contract_backend("tn"), qtn.tensor_linop_backend("tn"):
        yield
    assert calls


@pytest.mark.parametrize("name", CALLS)
def test_calls_with_keywords(name: str) -> None:
    expected = CALLS[name]()
    assert_allclose(CALLS[name](backend="tn"), expected, atol=1e-12)
    assert_allclose(CALLS[name](backend="tn", optimize=tn.Optimizer()), expected, atol=1e-12)
    with qtn.contract_backend("tn"):
        assert_allclose(CALLS[name](), expected, atol=1e-12)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_algorithms_in_contexts(name: str, monkeypatch: pytest.MonkeyPatch) -> None:
    expected = ALGORITHMS[name]()
    with on_tn(monkeypatch):
        assert_allclose(ALGORITHMS[name](), expected, rtol=1e-8, atol=1e-12)
        with qtn.contract_strategy(tn.Optimizer()):
            assert_allclose(ALGORITHMS[name](), expected, rtol=1e-8, atol=1e-12)


def test_slices_beyond_the_range() -> None:
    optimizer = tn.Optimizer(slicing={"min_slices": 4})
    found = lattice(1e40).contract(all, strip_exponent=True, backend="tn", optimize=optimizer)
    assert_allclose(log10_of(found), np.log10(lattice().contract(all)) + 12 * 40)


def test_autoray_finds_numpy_s_functions_with_its_own_conventions() -> None:
    matrix = np.arange(6.0).reshape(3, 2)
    assert autoray.do("linalg.svd", matrix, like="tn")[0].shape == (3, 2)
    assert autoray.get_lib_fn("tn", "tensordot") is tn.tensordot
    assert not any(hasattr(tn, name) for name in ("abs", "max", "array", "linalg"))
    with pytest.raises(ImportError, match="no_such_function"):
        autoray.do("no_such_function", matrix, like="tn")


@pytest.mark.parametrize("imports", ["import autoray", "import tn, sys; assert 'autoray' not in sys.modules"])
def test_either_may_be_imported_first(imports: str) -> None:
    script = f"{imports}; import autoray; assert autoray.do('abs', -2, like='tn') == 2"
    subprocess.run([sys.executable, "-c", script], check=True)
