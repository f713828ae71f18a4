"""The names of `cuquantum.tensornet.experimental`. Despite the module's name, later releases keep them."""

from typing import Any

from .._algorithm import AlgorithmLike as _AlgorithmLike
from .._algorithm import ContractDecomposeAlgorithm, ContractDecomposeInfo
from .._decompose import OptionsLike as _OptionsLike
from .._decompose import contract_decompose as _contract_decompose
from .._search import Optimize as _Optimize
from ._config import MPSConfig, TNConfig
from ._operator import NetworkOperator
from ._state import NetworkState

__all__ = [
    "ContractDecomposeAlgorithm",
    "ContractDecomposeInfo",
    "MPSConfig",
    "NetworkOperator",
    "NetworkState",
    "TNConfig",
    "contract_decompose",
]


def contract_decompose(
    subscripts: str,
    *operands: Any,
    algorithm: _AlgorithmLike = None,
    options: _OptionsLike = None,
    optimize: _Optimize = None,
    stream: None = None,
    return_info: bool = False,
) -> tuple[Any, ...]:
    """Contracts operands and splits the result, as subscripts such as "ijk,klm->ijk,klm" say.

    Gives `(q, r)` by default, and `(u, s, vh)` if the `algorithm` has an `svd_method`. `return_info` appends
    a `ContractDecomposeInfo`. The new bond is no larger than the shapes of the operands make necessary.
    """
    return _contract_decompose(
        subscripts,
        *operands,
        algorithm={} if algorithm is None else algorithm,
        options=options,
        optimize=optimize,
        stream=stream,
        return_info=return_info,
    )
