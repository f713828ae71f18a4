"""A quantum state as a tensor network, and the einsums that ask questions of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ._arrays import Array, as_array
from ._frameworks import INEXACT_TYPES, handler

_PAULIS = {"I": [[1, 0], [0, 1]], "X": [[0, 1], [1, 0]], "Y": [[0, -1j], [1j, 0]], "Z": [[1, 0], [0, -1]]}
# An imaginary part below this share of the largest entry is rounding, which a real type may drop.
_IMAGINARY_NOISE = 1e-14


@dataclass(frozen=True)
class Operator:
    """Tensors that act on some modes of a state.

    With `k` modes, the labels below `k` are the outputs, the next `k` the inputs, and any others bonds.
    A diagonal operator has only inputs, which then serve as its outputs too.
    """

    modes: tuple[int, ...]
    tensors: tuple[tuple[Array, Sequence[int]], ...]
    is_unitary: bool = False
    is_diagonal: bool = False

    @classmethod
    def dense(cls, modes: Sequence[int], tensor: Array, is_unitary: bool = False) -> "Operator":
        """One tensor, whose axes are the outputs and then the inputs, or else only its diagonal."""
        count = len(modes)
        is_diagonal = tensor.ndim == count
        labels = range(count if is_diagonal else 0, 2 * count)
        return cls(tuple(modes), ((tensor, labels),), is_unitary, is_diagonal)


class Einsum(NamedTuple):
    terms: list[list[int]]
    operands: list[Array]
    output: list[int]

    def arguments(self) -> list[Any]:
        """The einsum as operands that alternate with their labels."""
        return [*(item for pair in zip(self.operands, self.terms, strict=True) for item in pair), self.output]


@dataclass
class Ket:
    """The tensors of a state with their labels. `ends` has the open label of each mode."""

    extents: Sequence[int]
    dtype: np.dtype[Any]
    terms: list[list[int]]
    operands: list[Array]
    ends: list[int]
    num_labels: int

    @classmethod
    def zeros(cls, extents: Sequence[int], dtype: np.dtype[Any]) -> "Ket":
        modes = list(range(len(extents)))
        vectors = [basis_vector(extent, 0, dtype) for extent in extents]
        return cls(extents, dtype, [[mode] for mode in modes], vectors, modes, len(modes))

    def after(self, operators: Iterable[Operator]) -> "Ket":
        """The state that these operators make of this one."""
        ket = replace(self, terms=[*self.terms], operands=[*self.operands], ends=[*self.ends])
        for operator in operators:
            count = len(operator.modes)
            names = {count + place: ket.ends[mode] for place, mode in enumerate(operator.modes)}
            for tensor, labels in operator.tensors:
                for label in labels:
                    if label not in names:
                        names[label] = ket.num_labels
                        ket.num_labels += 1
                ket.terms.append([names[label] for label in labels])
                ket.operands.append(tensor)
            if not operator.is_diagonal:
                for place, mode in enumerate(operator.modes):
                    ket.ends[mode] = names[place]
        return ket

    def amplitudes(self, fixed: Mapping[int, int]) -> Einsum:
        """The amplitudes in which these modes have these values, with an axis for each other mode."""
        terms = [[self.ends[mode]] for mode in fixed]
        vectors = [basis_vector(self.extents[mode], value, self.dtype) for mode, value in fixed.items()]
        output = [end for mode, end in enumerate(self.ends) if mode not in fixed]
        return Einsum(self.terms + terms, self.operands + vectors, output)

    def density_matrix(self, where: Sequence[int], fixed: Mapping[int, int]) -> Einsum:
        """The axes are those of the ket and then those of the bra. It is not normalised."""
        if both := set(where) & set(fixed):
            raise ValueError(f"mode {min(both)} cannot be both open and fixed")
        half = self.amplitudes(fixed)
        traced = {end: end for mode, end in enumerate(self.ends) if mode not in where and mode not in fixed}
        kets = [self.ends[mode] for mode in where]
        return _joined(half, half, traced, self.num_labels, kets + [end + self.num_labels for end in kets])

    def probabilities(self, where: Sequence[int], fixed: Mapping[int, int]) -> Einsum:
        """The diagonal of the `density_matrix`."""
        half = self.amplitudes(fixed)
        shared = {end: end for end in half.output}
        return _joined(half, half, shared, self.num_labels, [self.ends[mode] for mode in where])

    def expectation(self, operators: Iterable[Operator]) -> Einsum:
        """The expectation value of a product of operators. It is not normalised."""
        ket = self.after(operators)
        shared = dict(zip(self.ends, ket.ends, strict=True))
        return _joined(ket.amplitudes({}), self.amplitudes({}), shared, ket.num_labels, [])


def _joined(ket: Einsum, bra: Einsum, shared: Mapping[int, int], offset: int, output: list[int]) -> Einsum:
    """The ket with the conjugate of the bra, whose labels are `shared` ones or else moved by `offset`."""
    terms = [[shared.get(label, label + offset) for label in term] for term in bra.terms]
    return Einsum(ket.terms + terms, ket.operands + [tensor.conj() for tensor in bra.operands], output)


def light_cone(operators: Sequence[Operator], modes: Iterable[int]) -> list[Operator]:
    """The operators without the unitary ones that cancel their adjoints when only `modes` are observed."""
    reached = set(modes)
    kept = []
    for operator in reversed(operators):
        if not operator.is_unitary or not reached.isdisjoint(operator.modes):
            reached.update(operator.modes)
            kept.append(operator)
    return kept[::-1]


def basis_vector(extent: int, value: int, dtype: np.dtype[Any]) -> Array:
    vector = np.zeros(extent, dtype)
    vector[value] = 1
    return vector


def pauli(letter: str, mode: int, dtype: np.dtype[Any]) -> Operator:
    """A Pauli operator. It is a whole matrix even where it is diagonal, so all strings have one structure."""
    if letter not in _PAULIS:
        raise ValueError(f"a Pauli string has the letters I, X, Y and Z, not {letter!r}")
    return Operator.dense([mode], typed(_PAULIS[letter], dtype))


def state_type(dtype: DTypeLike) -> np.dtype[Any]:
    """The type of a state's tensors, from NumPy's or PyTorch's way to write it."""
    found = np.dtype(str(dtype).removeprefix("torch.") if str(dtype).startswith("torch.") else dtype)
    if found.name not in INEXACT_TYPES:
        raise TypeError(f"a state has one of the types {', '.join(INEXACT_TYPES)}, not {found}")
    return found


def typed(tensor: Any, dtype: np.dtype[Any]) -> Array:
    """A copy of an operator's tensor in the type of the state."""
    if handler([tensor]):
        raise TypeError("an operator must be an array on the CPU that is not being differentiated")
    array = as_array(tensor)
    if array.dtype.kind == "c" and dtype.kind != "c":
        if np.abs(array.imag).max(initial=0) > _IMAGINARY_NOISE * np.abs(array).max(initial=0):
            raise ValueError(f"an operator has complex entries, which {dtype} cannot hold")
        array = array.real
    return array.astype(dtype, order="C")


def digit(value: Any, extent: int) -> int:
    """The value of a mode, which may be written as a character."""
    text = str(value)
    if not text.isdecimal() or int(text) >= extent:
        raise ValueError(f"a mode of extent {extent} cannot have the value {value!r}")
    return int(text)
