"""cotengra's trees, and its and opt_einsum's optimisers, as `optimize=`. Neither library is imported."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Protocol, runtime_checkable

from ._options import Settings

Axes = list[list[int | None]]
"""The mode of each axis of each operand, or `None` where the axis is broadcast."""
Found = tuple[Sequence[Sequence[int]], list[int]]
"""A path, and the modes that are sliced to extent 1."""
Finder = Callable[[Axes, list[int], list[int]], Found]
"""What the native half calls with a network's axes, its output's modes and the extent of each mode."""

# Both libraries want one character for a label. From here on there are a million, and none is a surrogate.
_FIRST_SYMBOL = 0x10000


@runtime_checkable
class Tree(Protocol):
    """What tn reads of a `cotengra.ContractionTree`."""

    inputs: Any
    sliced_inds: Any

    def get_path(self) -> Any: ...


def tree_settings(tree: Tree) -> Settings:
    """A bare path needs no network, and `einsum` can cache it."""
    if not tree.sliced_inds:
        return {"path": tree.get_path()}
    return {"finder": lambda axes, _output, _extents: _follow(tree, axes)}


def optimizer_finder(optimizer: Any) -> Finder:
    return partial(_ask, optimizer)


def _follow(tree: Tree, axes: Axes) -> Found:
    """The tree's labels need not be the network's, so they are matched by where they stand."""
    mismatch = ValueError("the contraction tree was made for another network, or another order of operands")
    if [len(term) for term in tree.inputs] != [len(term) for term in axes]:
        raise mismatch
    modes: dict[Hashable, int] = {}
    for labels, term in zip(tree.inputs, axes, strict=True):
        for label, mode in zip(labels, term, strict=True):
            if mode is not None and modes.setdefault(label, mode) != mode:
                raise mismatch
    if any(info.project is not None for info in tree.sliced_inds.values()):
        raise ValueError("the contraction tree projects a mode onto one value: index the operands instead")
    return tree.get_path(), [modes[label] for label in tree.sliced_inds]


def _ask(optimizer: Any, axes: Axes, output: list[int], extents: list[int]) -> Found:
    if len(axes) == 1:
        return [], []
    # A diagonal counts once, and a broadcast axis not at all.
    held: Axes = [list(dict.fromkeys(mode for mode in term if mode is not None)) for term in axes]
    inputs = [_symbols(term) for term in held]
    sizes = dict(zip(_symbols(range(len(extents))), extents, strict=True))
    if hasattr(optimizer, "search"):
        return _follow(optimizer.search(inputs, _symbols(output), sizes), held)
    return optimizer([frozenset(term) for term in inputs], frozenset(_symbols(output)), sizes), []


def _symbols(modes: Any) -> tuple[str, ...]:
    return tuple(chr(_FIRST_SYMBOL + mode) for mode in modes)
