"""How a `NetworkState` is simulated."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from .._decompose import SVDMethod
from .._options import as_options
from .._pickles import Versioned


@dataclass(kw_only=True, slots=True)
class TNConfig(Versioned):
    """Exact answers, each from a contraction of the whole network."""

    num_hyper_samples: int | None = None
    """The `samples` of the search for a plan."""


@dataclass(kw_only=True, slots=True)
class MPSConfig(Versioned):
    """Answers from a matrix product state, whose bonds are truncated as by these fields of `SVDMethod`."""

    max_extent: int | None = None
    abs_cutoff: float | None = None
    rel_cutoff: float | None = None
    discarded_weight_cutoff: float | None = None
    normalization: Literal["L1", "L2", "LInf"] | None = None
    algorithm: str | None = None
    canonical_center: int | None = None
    """The one tensor of `compute_output_state` that is no isometry."""


ConfigLike = TNConfig | MPSConfig | Mapping[str, Any] | None


def as_config(given: ConfigLike) -> TNConfig | MPSConfig:
    """A dictionary is an `MPSConfig` if it has any field that a `TNConfig` lacks."""
    if isinstance(given, MPSConfig) or (isinstance(given, Mapping) and set(given) - {"num_hyper_samples"}):
        return as_options(MPSConfig, given)
    return as_options(TNConfig, given)


def truncation(config: MPSConfig) -> SVDMethod:
    """The SVD that truncates a bond, and leaves the values on its left."""
    limits = asdict(config)
    del limits["canonical_center"]
    return SVDMethod(**limits, partition="U")
