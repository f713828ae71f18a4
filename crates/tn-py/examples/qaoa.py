"""Max-cut by QAOA: optimise the angles with exact gradients, then sample cuts.

The graph has 40 vertices, so a state vector would take 16 TiB. Each edge's term needs only its light cone.
Run it as `python qaoa.py`. It needs SciPy.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

import tn

Edge = tuple[int, int]


class Outcome(NamedTuple):
    """The expected cut before and after the optimisation, and the cut of each shot."""

    first_cut: float
    expected_cut: float
    sampled_cuts: list[int]


def petersen_graph(ring_size: int) -> list[Edge]:
    """A generalised Petersen graph: two rings that are joined by spokes. Each vertex has three edges."""
    outer = [(i, (i + 1) % ring_size) for i in range(ring_size)]
    spokes = [(i, ring_size + i) for i in range(ring_size)]
    inner = [(ring_size + i, ring_size + (i + 2) % ring_size) for i in range(ring_size)]
    return outer + spokes + inner


def qaoa_circuit(num_vertices: int, edges: list[Edge], num_layers: int) -> tn.Circuit:
    """Its parameters are gamma0, beta0, gamma1, beta1 and so on."""
    circuit = tn.Circuit(num_vertices)
    for vertex in range(num_vertices):
        circuit.h(vertex)
    for layer in range(num_layers):
        gamma = tn.Parameter(f"gamma{layer}")
        beta = tn.Parameter(f"beta{layer}")
        for edge in edges:
            circuit.rzz(gamma, *edge)
        for vertex in range(num_vertices):
            circuit.rx(-2 * beta, vertex)
    return circuit


def main(num_vertices: int = 40, num_layers: int = 2, shots: int = 200) -> Outcome:
    edges = petersen_graph(num_vertices // 2)
    circuit = qaoa_circuit(num_vertices, edges, num_layers)

    # An edge is cut with the probability (1 - ZZ)/2. The energy is minus the expected number of cut edges.
    terms = [("ZZ", list(edge), 0.5) for edge in edges] + [("", [], -len(edges) / 2)]
    energy = circuit.energy(terms)
    print(f"{num_vertices} vertices, {len(edges)} edges, {num_layers} layers, by {energy.method}")

    start = np.full(len(circuit.parameters), 0.2)
    found = minimize(energy.value_and_gradient, start, jac=True, method="L-BFGS-B")
    print(f"expected cut: {-energy(start):.2f} at first, {-found.fun:.2f} after {found.nfev} evaluations")

    sides = circuit.bind(found.x).sample(shots, seed=1)
    first_ends, second_ends = np.transpose(edges)
    cuts = (sides[:, first_ends] != sides[:, second_ends]).sum(axis=1)
    print(f"{shots} shots: mean cut {cuts.mean():.2f}, best cut {cuts.max()}")
    print("best sides:", "".join(map(str, sides[cuts.argmax()])))
    return Outcome(-energy(start), -found.fun, cuts.tolist())


if __name__ == "__main__":
    main()
