"""Tensor-network contraction: cheap paths, slicing to a memory limit, and fast kernels.

`einsum` stands in for NumPy's, `Optimizer` gives tn's paths to opt_einsum, cotengra and quimb, and
`Network`, `contract`, `contract_path` and `decompose` follow cuTensorNet.

>>> import tn
>>> tn.einsum("ij,j", [[1, 2], [3, 4]], [1, 1])
array([3, 7])
"""

from ._angles import Angle, Parameter
from ._circuit import Circuit
from ._decompose import DecompositionOptions, QRMethod, SVDInfo, SVDMethod, contract_decompose, decompose
from ._einsum import einsum, einsum_path, stack, tensordot, transpose
from ._energy import Energy
from ._info import OptimizerInfo
from ._memory import BaseCUDAMemoryManager, MemoryPointer
from ._model import Assignment, Inference, Model, RowMarginals
from ._mps import Mps
from ._network import Network, contract, contract_path, tensor_qualifiers_dtype
from ._optimizer import Optimizer
from ._options import (
    ComputeType,
    GraphAlgo,
    MemoryModel,
    NetworkOptions,
    OptimizerCost,
    OptimizerOptions,
    PathFinderOptions,
    ReconfigOptions,
    SlicerOptions,
    SmartOption,
)
from ._request import Job, StepReport
from ._tn import VERSION, Device, PlanCache

__version__ = VERSION

__all__ = [
    "Angle",
    "Assignment",
    "BaseCUDAMemoryManager",
    "Circuit",
    "ComputeType",
    "DecompositionOptions",
    "Device",
    "Energy",
    "GraphAlgo",
    "Inference",
    "Job",
    "MemoryModel",
    "MemoryPointer",
    "Model",
    "Mps",
    "Network",
    "NetworkOptions",
    "Optimizer",
    "OptimizerCost",
    "OptimizerInfo",
    "OptimizerOptions",
    "Parameter",
    "PathFinderOptions",
    "PlanCache",
    "QRMethod",
    "ReconfigOptions",
    "RowMarginals",
    "SVDInfo",
    "SVDMethod",
    "SlicerOptions",
    "SmartOption",
    "StepReport",
    "contract",
    "contract_decompose",
    "contract_path",
    "decompose",
    "einsum",
    "einsum_path",
    "stack",
    "tensor_qualifiers_dtype",
    "tensordot",
    "transpose",
]
