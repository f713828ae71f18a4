"""Operators on a `NetworkState`, and the checks of their modes and shapes."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._wiring import Operator, pauli, state_type, typed


class Space:
    """The extents of a state's modes, and the type of its tensors."""

    def __init__(self, extents: Iterable[int], dtype: DTypeLike) -> None:
        self.extents = tuple(map(operator.index, extents))
        self.dtype = state_type(dtype)
        if min(self.extents, default=0) < 1:
            raise ValueError(f"a state has at least one mode, and no extent below 1, not {self.extents}")
        # The mode of each qubit, if the state came from a circuit.
        self.qubits: Mapping[Any, int] = {}

    def modes(self, given: Iterable[Any]) -> tuple[int, ...]:
        """Distinct modes, from their numbers or from a circuit's qubits."""
        modes = tuple(self.qubits.get(mode, mode) for mode in given)
        for mode in modes:
            if not isinstance(mode, int | np.integer) or not 0 <= mode < len(self.extents):
                raise ValueError(f"{mode!r} is not one of the state's {len(self.extents)} modes")
        if len(set(modes)) < len(modes):
            raise ValueError(f"a mode is listed twice in {modes}")
        return tuple(map(int, modes))

    def dense(self, given: Iterable[Any], operand: Any, is_unitary: bool = False) -> Operator:
        """The operator of a tensor whose axes are the outputs and then the inputs."""
        modes, tensor = self.modes(given), typed(operand, self.dtype)
        shape = tuple(self.extents[mode] for mode in modes) * 2
        if not modes:
            raise ValueError("an operator acts on at least one mode")
        if tensor.shape != shape:
            raise ValueError(f"an operator on the modes {modes} has the shape {shape}, not {tensor.shape}")
        return Operator.dense(modes, tensor, is_unitary)

    def mpo(self, given: Iterable[Any], operands: Iterable[Any], is_unitary: bool = False) -> Operator:
        """The operator of tensors with the axes (previous, input, next, output), less the two outer bonds."""
        modes, tensors = self.modes(given), [typed(operand, self.dtype) for operand in operands]
        count = len(modes)
        if len(tensors) != count or not modes:
            raise ValueError(f"an MPO has one tensor for each of its {count} modes, not {len(tensors)}")
        extents = {label: self.extents[mode] for label, mode in enumerate(modes * 2)}
        labelled = []
        for place, tensor in enumerate(tensors):
            previous = [2 * count + place - 1] if place > 0 else []
            following = [2 * count + place] if place < count - 1 else []
            labels = [*previous, count + place, *following, place]
            wanted = tuple(map(extents.setdefault, labels, tensor.shape))
            if tensor.ndim != len(labels) or tensor.shape != wanted:
                raise ValueError(
                    f"tensor {place} of the MPO has the shape {tensor.shape}, which does not fit its axes:"
                    " the previous bond, the input, the next bond and the output"
                )
            labelled.append((tensor, labels))
        return Operator(modes, tuple(labelled), is_unitary)


class NetworkOperator:
    """A weighted sum of tensor products and matrix product operators. Their tensors are copied."""

    def __init__(self, state_mode_extents: Iterable[int], dtype: DTypeLike = "complex128") -> None:
        self._space = Space(state_mode_extents, dtype)
        self.state_mode_extents = self._space.extents
        self.dtype = self._space.dtype.name
        self._terms: list[tuple[Any, list[Operator]]] = []

    @classmethod
    def from_pauli_strings(
        cls, pauli_strings: str | Mapping[str, complex], *, dtype: DTypeLike = "complex128"
    ) -> "NetworkOperator":
        """The operator of one string with one of `IXYZ` for each qubit, or of the weights of several."""
        weights = {pauli_strings: 1} if isinstance(pauli_strings, str) else pauli_strings
        if not isinstance(weights, Mapping):
            raise TypeError(f"expected a Pauli string or a dictionary of their weights, not {weights!r}")
        if len(set(map(len, weights))) != 1:
            raise ValueError("give at least one Pauli string, and all of one length")
        made = cls([2] * len(next(iter(weights))), dtype)
        for letters, weight in weights.items():
            acting = ((mode, letter) for mode, letter in enumerate(letters) if letter != "I")
            made._append(weight, [pauli(letter, mode, made._space.dtype) for mode, letter in acting])
        return made

    def append_product(
        self, coefficient: complex, modes: Sequence[Sequence[int]], tensors: Sequence[Any]
    ) -> None:
        """Adds a product of tensors on distinct modes. Each has its outputs and then its inputs as axes."""
        if len(modes) != len(tensors):
            raise ValueError(f"there are {len(tensors)} tensors, but modes for {len(modes)}")
        self._space.modes(mode for group in modes for mode in group)
        self._append(coefficient, list(map(self._space.dense, modes, tensors)))

    def append_mpo(self, coefficient: complex, modes: Sequence[int], mpo_tensors: Sequence[Any]) -> None:
        """Adds a matrix product operator, whose tensors are as in `NetworkState.apply_mpo`."""
        self._append(coefficient, [self._space.mpo(modes, mpo_tensors)])

    def _append(self, coefficient: complex, factors: list[Operator]) -> None:
        self._terms.append((typed(coefficient, self._space.dtype).item(), factors))
