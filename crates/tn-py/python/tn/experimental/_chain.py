"""A matrix product state with modes of any extent, on which operators need not be unitary.

`tn.Mps` cannot serve here, since it holds only normalised states of qubits.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import Array
from .._decompose import DecompositionOptions, SVDMethod, decompose
from .._einsum import einsum
from .._wiring import Ket, Operator, basis_vector

_Piece = tuple[Array, list[int]]


class Chain:
    """Tensors with the axes (left, physical, right). All but the one at the centre are isometries."""

    def __init__(
        self, extents: Sequence[int], dtype: np.dtype[Any], method: SVDMethod, place: DecompositionOptions
    ) -> None:
        self.sites = [basis_vector(extent, 0, dtype).reshape(1, -1, 1) for extent in extents]
        self._centre = 0
        self._method = method
        self._place = place

    def ket(self) -> Ket:
        count = len(self.sites)
        terms = [[count + site, site, count + site + 1] for site in range(count)]
        extents = [site.shape[1] for site in self.sites]
        return Ket(extents, self.sites[0].dtype, terms, list(self.sites), list(range(count)), 2 * count + 1)

    def apply(self, operator: Operator) -> None:
        """Applies the operator exactly, and then truncates the bonds that it spans."""
        first, last = min(operator.modes), max(operator.modes)
        if first < last or not operator.is_unitary:
            self.move_centre(first)
        count = len(operator.modes)
        pieces = self._pieces(operator)
        # The two sites that each bond of the operator joins, and its extent.
        spans: dict[int, list[int]] = defaultdict(list)
        extents = {}
        for site, (tensor, labels) in sorted(pieces.items()):
            for label, extent in zip(labels, tensor.shape, strict=True):
                if label >= 2 * count:
                    spans[label].append(site)
                    extents[label] = extent
        for site in range(first, last + 1):
            left = [bond for bond, (start, end) in spans.items() if start < site <= end]
            right = [bond for bond, (start, end) in spans.items() if start <= site < end]
            self._absorb(site, pieces.get(site), count, (left, right), extents)
        if first < last:
            self.move_centre(last)
            self.move_centre(first, self._method)

    def _pieces(self, operator: Operator) -> dict[int, _Piece]:
        """The operator as one tensor for each of its modes."""
        modes, count = operator.modes, len(operator.modes)
        if len(operator.tensors) == count:
            pairs = zip(modes, operator.tensors, strict=True)
            return {mode: (tensor, list(labels)) for mode, (tensor, labels) in pairs}
        [(rest, given)] = operator.tensors
        labels = list(given)
        pieces = {}
        *places, final = sorted(range(count), key=modes.__getitem__)
        for place in places:
            own = [label for label in labels if label in (place, count + place) or label >= 2 * count]
            others = [label for label in labels if label not in own]
            ordered = einsum(rest, labels, own + others)
            matrix = ordered.reshape(np.prod(ordered.shape[: len(own)]), -1)
            # Dropping the values that are rounding keeps the bond of a controlled gate at 2.
            exact = SVDMethod(rel_cutoff=4 * float(np.finfo(rest.dtype).eps), partition="V")
            u, _, vh = decompose("ij->ix,xj", matrix, method=exact, options=self._place)
            bond = 2 * count + place
            pieces[modes[place]] = u.reshape(*ordered.shape[: len(own)], -1), [*own, bond]
            rest, labels = vh.reshape(-1, *ordered.shape[len(own) :]), [bond, *others]
        return {**pieces, modes[final]: (rest, labels)}

    def _absorb(
        self,
        site: int,
        piece: _Piece | None,
        count: int,
        bonds: tuple[list[int], list[int]],
        extents: dict[int, int],
    ) -> None:
        """Multiplies a site by its piece of an operator, and merges the operator's bonds into its own."""
        left, right = ([f"{side} {bond}" for bond in bonds[side]] for side in range(2))
        arguments: list[Any] = [self.sites[site], ["left", "in", "right"]]
        physical = "in"
        if piece is not None:
            tensor, labels = piece
            names = {bond: f"{side} {bond}" for side in range(2) for bond in bonds[side]}
            term = [names.get(label, "out" if label < count else "in") for label in labels]
            arguments += [tensor, term]
            physical = "out" if "out" in term else "in"
        for bond in bonds[0]:
            if bond in bonds[1]:
                arguments += [np.eye(extents[bond], dtype=self.sites[site].dtype), [f"0 {bond}", f"1 {bond}"]]
        merged = einsum(*arguments, ["left", *left, physical, "right", *right])
        self.sites[site] = merged.reshape(
            np.prod(merged.shape[: len(left) + 1]), self.sites[site].shape[1], -1
        )

    def move_centre(self, target: int, method: SVDMethod | None = None) -> None:
        """Moves the centre by QR. On the way to the left, a `method` truncates each bond instead."""
        sites, place = self.sites, self._place
        for site in range(self._centre, target):
            sites[site], rest = decompose("lpr->lpx,xr", sites[site], options=place)
            sites[site + 1] = einsum("xl,lpr->xpr", rest, sites[site + 1])
        for site in range(self._centre, target, -1):
            if method is None:
                sites[site], rest = decompose("lpr->xpr,lx", sites[site], options=place)
            else:
                rest, _, sites[site] = decompose("lpr->lx,xpr", sites[site], method=method, options=place)
            sites[site - 1] = einsum("lpr,rx->lpx", sites[site - 1], rest)
        self._centre = target
