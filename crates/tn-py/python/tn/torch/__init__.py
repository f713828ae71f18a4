"""tn's functions on PyTorch's tensors, as differentiable operations. They need the package `torch`.

>>> import torch, tn.torch
>>> a = torch.ones(2, 3, requires_grad=True)
>>> tn.torch.einsum("ij,ij", a, a).backward()
>>> a.grad[0]
tensor([2., 2., 2.])
"""

from ._decompose import contract_decompose, decompose
from ._einsum import einsum, tensordot
from ._energy import energy
from ._network import Network, contract

__all__ = ["Network", "contract", "contract_decompose", "decompose", "einsum", "energy", "tensordot"]
