"""The names of `cuquantum.tensornet.tensor`. Each is also in `tn` itself."""

from ._decompose import DecompositionOptions, QRMethod, SVDInfo, SVDMethod, decompose

__all__ = ["DecompositionOptions", "QRMethod", "SVDInfo", "SVDMethod", "decompose"]
