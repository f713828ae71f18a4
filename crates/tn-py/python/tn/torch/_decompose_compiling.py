"""The steps of a decomposition that stay out of a graph. Importing this imports PyTorch's compiler."""

from collections.abc import Callable
from typing import Any

import torch

from .._factor_steps import CUTOFF_NEEDS_VALUES, checked_subscripts
from ._compiling import fixed


def constant_subscripts(*arguments: Any) -> Any:
    """`checked_subscripts`, for which the compiler specialises on the arguments."""
    return _checked(*fixed(arguments))


@torch.compiler.assume_constant_result
def _checked(*arguments: Any) -> Any:
    # A cutoff that changes between calls is no constant. The graph then breaks, and this runs eagerly.
    return outside_graph(checked_subscripts, *arguments)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


# With `fullgraph=True` the break is an error, which gives this reason.
outside_graph = torch.compiler.disable(_call, reason=CUTOFF_NEEDS_VALUES)
