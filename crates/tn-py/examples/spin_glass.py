"""The exact ground state of a spin glass on a square grid.

The energy is -sum(J s s') over the bonds, with Gaussian couplings J and spins of +1 or -1. If a bond has the
weight 10**(J s s'), the ground state is the most probable assignment. The cost grows as 2**side, whereas
trying every state costs 2**(side * side). Run it as `python spin_glass.py`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import tn

Bonds = dict[tuple[int, int], float]
"""The coupling of each pair of neighbouring sites."""

SPINS = np.array([1, -1])


class GroundState(NamedTuple):
    """A glass, the spins that have its least energy, and that energy."""

    bonds: Bonds
    spins: NDArray[np.int64]
    energy: float


def random_glass(side: int, seed: int) -> Bonds:
    """Gaussian couplings on a grid with open edges."""
    sites = range(side * side)
    across = [(site, site + 1) for site in sites if site % side < side - 1]
    down = [(site, site + side) for site in sites[:-side]]
    rng = np.random.default_rng(seed)
    return {pair: rng.normal() for pair in across + down}


def energy(bonds: Bonds, spins: NDArray[np.int64]) -> NDArray[np.float64]:
    """The energy of a state, or of each row of states."""
    terms = [-coupling * spins[..., a] * spins[..., b] for (a, b), coupling in bonds.items()]
    return np.asarray(np.sum(terms, axis=0))


def ground_state(bonds: Bonds) -> GroundState:
    """Contracts the glass's network in max-plus, and walks back for the spins."""
    factors = [(pair, coupling * np.outer(SPINS, SPINS)) for pair, coupling in bonds.items()]
    model = tn.Model.from_factors(factors, log10=True)
    # Turning all spins over keeps the energy, so the first one may as well point up.
    log10_weight, values = model.most_probable({0: 0})
    return GroundState(bonds, SPINS[values], -log10_weight)


def least_energy_by_brute_force(bonds: Bonds, num_spins: int) -> float:
    """Tries every state."""
    bits = np.arange(2**num_spins)[:, None] >> np.arange(num_spins) & 1
    return float(energy(bonds, SPINS[bits]).min())


def main(side: int = 14) -> tuple[GroundState, float, GroundState]:
    """Checks the method on a 4 x 4 glass, and then solves a large one."""
    small = ground_state(random_glass(4, seed=1))
    checked = least_energy_by_brute_force(small.bonds, len(small.spins))
    print(f"4 x 4: energy {small.energy:.6f}, and {checked:.6f} by brute force")

    large = ground_state(random_glass(side, seed=2))
    print(f"{side} x {side}: energy {large.energy:.6f}, or {large.energy / side**2:.4f} for each spin")
    for row in large.spins.reshape(side, side):
        print(" ".join("+" if spin > 0 else "-" for spin in row))
    return small, checked, large


if __name__ == "__main__":
    main()
