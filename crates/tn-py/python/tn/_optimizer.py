"""tn's search, for other libraries' contractions."""

import math
from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from ._expression import Expression
from ._info import OptimizerInfo, Problem
from ._options import OptimizerOptions, network_settings, optimizer_settings
from ._progress import Callback
from ._search import plan_for_others
from ._tn import PlanCache

try:
    # opt_einsum knows an optimiser only by this class.
    from opt_einsum.paths import PathOptimizer
except ImportError:
    PathOptimizer = object

Term = Iterable[Hashable]


@dataclass(kw_only=True)
class Optimizer(OptimizerOptions, PathOptimizer):  # type: ignore[misc]
    """tn's search, as `optimize=` in opt_einsum, cotengra and quimb. It takes `OptimizerOptions`' fields.

    It minimises FLOPs unless told otherwise, and slices only as `slicing` asks; cotengra and quimb slice
    the same modes, but always down to extent 1. `progress` is as in `NetworkOptions`.
    It remembers its plans in a `cache` of its own, unless given another, a folder, or `None`.
    """

    cache: PlanCache | str | PathLike[str] | None = field(default_factory=PlanCache)
    progress: bool | Callback | None = None

    # By identity, for the libraries that cache by their arguments.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def plan(self, inputs: Iterable[Term], output: Term, size_dict: Mapping[Any, int]) -> OptimizerInfo:
        """The plan of the network with these labels and extents."""
        terms = [_ordered(term) for term in inputs]
        expression = Expression.of_labels(terms, _ordered(output))
        problem = Problem(expression, [[size_dict[label] for label in term] for term in terms], "float64")
        settings, progress = network_settings({"progress": self.progress})
        with progress:
            return problem.info(plan_for_others(problem, settings, optimizer_settings(self, expression)))

    def __call__(
        self,
        inputs: Iterable[Term],
        output: Term,
        size_dict: Mapping[Any, int],
        memory_limit: int | None = None,
    ) -> list[tuple[int, ...]]:
        """The path alone. It cannot slice, so an intermediate past `memory_limit` elements is an error."""
        info = self.plan(inputs, output, size_dict)
        if memory_limit is not None:
            sizes = [math.prod(size_dict[mode] for mode in step) for step in info.intermediate_modes[:-1]]
            if max(sizes, default=0) > memory_limit:
                raise MemoryError(
                    f"an intermediate has {max(sizes)} elements, past the limit of {memory_limit}:"
                    " tn.contract can slice it"
                )
        return [*info.path] or [(0,)]

    def search(self, inputs: Iterable[Term], output: Term, size_dict: Mapping[Any, int]) -> Any:
        """A `cotengra.ContractionTree`. It has no partial slices, so each sliced mode is cut to extent 1."""
        from cotengra import ContractionTree

        info = self.plan(inputs, output, size_dict)
        tree = ContractionTree.from_path(inputs, output, size_dict, path=info.path)
        for mode, _ in info.slices:
            tree.remove_ind_(mode)
        return tree


def _ordered(term: Term) -> list[Hashable]:
    """A set's order changes from run to run, and the plan would change with it."""
    return sorted(term, key=repr) if isinstance(term, Set) else list(term)
