"""The ground state of an Ising chain in a transverse field, as a matrix product state found by gradients.

The energy is the ratio of two networks, each of them one `tn.jax.einsum`. JAX differentiates and compiles it,
and SciPy minimises it. The chain is short enough to be checked by exact diagonalisation.
Run it as `python ground_state.py`. It needs JAX and SciPy.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import eigsh

import tn.jax

IDENTITY = np.eye(2)
X = np.array([[0.0, 1.0], [1.0, 0.0]])
Z = np.diag([1.0, -1.0])


class Outcome(NamedTuple):
    """The energy of the state that was found, and the lowest eigenvalue."""

    variational_energy: float
    exact_energy: float


def ising_operator(num_sites: int, field: float) -> list[np.ndarray]:
    """H = -sum ZZ - field * sum X as one tensor a site, with the axes left, right, bra and ket."""
    site = np.zeros((3, 3, 2, 2))
    site[0, 0] = site[2, 2] = IDENTITY
    site[0, 1] = -Z
    site[1, 2] = Z
    site[0, 2] = -field * X
    return [site[:1], *[site] * (num_sites - 2), site[:, 2:]]


def random_state(num_sites: int, bond: int) -> list[np.ndarray]:
    """One tensor a site, with the axes left, spin and right. It is near the state of all spins along X."""
    rng = np.random.default_rng(0)
    bonds = [1, *[bond] * (num_sites - 1), 1]
    state = [0.1 * rng.normal(size=(bonds[site], 2, bonds[site + 1])) for site in range(num_sites)]
    for tensor in state:
        tensor[0, :, 0] += np.sqrt(0.5)
    return state


def energy(state: list[jax.Array], operator: list[np.ndarray]) -> jax.Array:
    """<state|H|state> / <state|state>. A label is a row of the network and a position along it."""
    expectation: list[Any] = []
    norm: list[Any] = []
    for site, (tensor, term) in enumerate(zip(state, operator, strict=True)):
        up, down = ("up", site), ("down", site)
        ket = [tensor, [("ket", site), down, ("ket", site + 1)]]
        expectation += [*ket, term, [("term", site), ("term", site + 1), up, down]]
        expectation += [tensor, [("bra", site), up, ("bra", site + 1)]]
        norm += [*ket, tensor, [("bra", site), down, ("bra", site + 1)]]
    return tn.jax.einsum(*expectation, []) / tn.jax.einsum(*norm, [])


def exact_energy(num_sites: int, field: float) -> float:
    def on_sites(matrix: np.ndarray, first: int) -> Any:
        before = sparse.identity(2**first)
        after = sparse.identity(2 ** (num_sites - first) // len(matrix))
        return sparse.kron(sparse.kron(before, matrix), after, format="csr")

    hamiltonian = -sum(on_sites(np.kron(Z, Z), site) for site in range(num_sites - 1))
    hamiltonian -= field * sum(on_sites(X, site) for site in range(num_sites))
    [lowest], _ = eigsh(hamiltonian, k=1, which="SA", v0=np.ones(2**num_sites))
    return float(lowest)


def main(num_sites: int = 10, bond: int = 5, field: float = 1.0) -> Outcome:
    operator = ising_operator(num_sites, field)
    start, as_state = ravel_pytree(random_state(num_sites, bond))
    value_and_gradient = jax.jit(jax.value_and_grad(lambda vector: energy(as_state(vector), operator)))

    def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = value_and_gradient(vector)
        return float(value), np.asarray(gradient, dtype=float)

    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 300, "ftol": 1e-12})
    outcome = Outcome(found.fun, exact_energy(num_sites, field))
    print(f"{num_sites} sites, bonds of extent {bond}, {start.size} parameters, {found.nfev} evaluations")
    print(f"variational energy: {outcome.variational_energy:.8f}")
    print(f"exact energy:       {outcome.exact_energy:.8f}")
    if not np.isclose(*outcome, rtol=1e-5):
        raise RuntimeError("the minimisation has not found the ground state")
    return outcome


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    main()
