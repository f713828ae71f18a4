"""tn inside JAX: contractions, decompositions and energies under `jit`, `grad`, `jvp` and `vmap`."""

from . import _rules  # noqa: F401  (It registers the rules of the primitives.)
from ._decompose import contract_decompose, decompose
from ._einsum import einsum, tensordot
from ._energy import energy
from ._network import Network, contract

__all__ = ["Network", "contract", "contract_decompose", "decompose", "einsum", "energy", "tensordot"]
