"""A circuit of Qiskit or Cirq as einsum strings and operands, as cuTensorNet gives them."""

import importlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._arrays import Array
from ._gate_matrices import gate_matrices
from ._options import as_options
from ._split_subscripts import unused_letters
from ._wiring import Einsum, Ket, Operator, digit, light_cone, pauli, state_type, typed


@dataclass(kw_only=True)
class ParserOptions:
    decompose_gates: bool = True
    check_diagonal: bool = True


class CircuitToEinsum:
    """Gives the einsum string and the operands of each question to a circuit of Qiskit or Cirq.

    The circuit must be unitary but for final measurements, and its parameters must have values. `backend` is
    "numpy" or "torch", or that module. `options` may turn off `decompose_gates`, which replaces wide gates
    by their definitions, and `check_diagonal`, which gives a diagonal gate one axis for each qubit.
    `Circuit` answers the same questions directly, and simplifies the network first.
    """

    def __init__(
        self,
        circuit: Any,
        *,
        dtype: DTypeLike = "complex128",
        backend: str | ModuleType = "auto",
        options: Mapping[str, bool] | None = None,
    ) -> None:
        parser = as_options(ParserOptions, options)
        self.circuit = circuit
        self.backend = backend_module(backend)
        self._dtype = state_type(dtype)
        self.dtype = getattr(self.backend, self._dtype.name)
        self._qubits, matrices = gate_matrices(circuit, parser.decompose_gates)
        self._modes = {qubit: mode for mode, qubit in enumerate(self._qubits)}
        self.n_qubits = len(self._qubits)
        self._gates = [(typed(matrix, self._dtype), tuple(qubits)) for matrix, qubits in matrices]
        self._operators = []
        for matrix, qubits in self._gates:
            diagonal = matrix.diagonal()
            is_diagonal = parser.check_diagonal and np.count_nonzero(matrix) == np.count_nonzero(diagonal)
            tensor = _on_qubits(diagonal.copy() if is_diagonal else matrix)
            self._operators.append(Operator.dense(self._modes_of(qubits), tensor, is_unitary=True))

    @property
    def qubits(self) -> list[Any]:
        """The qubits in the order of all axes and strings: Qiskit's own, or Cirq's sorted."""
        return list(self._qubits)

    @property
    def gates(self) -> list[tuple[Any, tuple[Any, ...]]]:
        """Each gate's tensor, whose axes are its outputs and then its inputs, with its qubits."""
        return [(self.backend.asarray(_on_qubits(matrix.copy())), qubits) for matrix, qubits in self._gates]

    def state_vector(self) -> tuple[str, list[Any]]:
        """The final state, with an axis for each qubit."""
        return self.batched_amplitudes({})

    def amplitude(self, bitstring: Sequence[int | str]) -> tuple[str, list[Any]]:
        """The amplitude of one value for each qubit. All strings give the same expression."""
        return self.batched_amplitudes(self._by_qubit(bitstring))

    def batched_amplitudes(self, fixed: Mapping[Any, int | str]) -> tuple[str, list[Any]]:
        """The amplitudes in which the `fixed` qubits have those values, with an axis for each other one."""
        return self._written(self._ket(None).amplitudes(self._values(fixed)))

    def reduced_density_matrix(
        self, where: Iterable[Any], fixed: Mapping[Any, int | str] | None = None, lightcone: bool = True
    ) -> tuple[str, list[Any]]:
        """The density matrix of the qubits `where`, with the axes of the ket and then those of the bra.

        The `fixed` qubits are projected on their values, and the result is not normalised again.
        `lightcone` leaves out the gates that cannot affect these qubits.
        """
        modes, values = self._modes_of(where), self._values({} if fixed is None else fixed)
        ket = self._ket([*modes, *values] if lightcone else None)
        return self._written(ket.density_matrix(modes, values))

    def expectation(
        self, pauli_string: Sequence[str] | Mapping[Any, str], lightcone: bool = True
    ) -> tuple[str, list[Any]]:
        """The expectation value of one of `IXYZ` for each qubit, or of a dictionary of them by qubit.

        Without `lightcone`, all whole strings give the same expression, so one plan serves them.
        """
        letters = pauli_string if isinstance(pauli_string, Mapping) else self._by_qubit(pauli_string)
        pairs = zip(self._modes_of(letters), letters.values(), strict=True)
        factors = [
            pauli(letter, mode, self._dtype) for mode, letter in pairs if letter != "I" or not lightcone
        ]
        ket = self._ket([factor.modes[0] for factor in factors] if lightcone else None)
        return self._written(ket.expectation(factors))

    def _ket(self, observed: list[int] | None) -> Ket:
        operators = self._operators if observed is None else light_cone(self._operators, observed)
        return Ket.zeros([2] * self.n_qubits, self._dtype).after(operators)

    def _by_qubit(self, string: Sequence[Any]) -> dict[Any, Any]:
        if len(string) != self.n_qubits:
            raise ValueError(f"the circuit has {self.n_qubits} qubits, but the string has {len(string)}")
        return dict(zip(self._qubits, string, strict=True))

    def _modes_of(self, qubits: Iterable[Any]) -> list[int]:
        listed = list(qubits)
        if strangers := [qubit for qubit in listed if qubit not in self._modes]:
            raise ValueError(f"{strangers[0]!r} is not among the circuit's qubits")
        if len(set(listed)) < len(listed):
            raise ValueError(f"a qubit is listed twice in {listed}")
        return [self._modes[qubit] for qubit in listed]

    def _values(self, fixed: Mapping[Any, int | str]) -> dict[int, int]:
        if not isinstance(fixed, Mapping):
            raise TypeError(f"fixed must be a dictionary of values by qubit, not {type(fixed).__name__}")
        return dict(zip(self._modes_of(fixed), (digit(value, 2) for value in fixed.values()), strict=True))

    def _written(self, einsum: Einsum) -> tuple[str, list[Any]]:
        """The operands are copies, so that writing to one changes no later answer."""
        letters: dict[int, str] = defaultdict(unused_letters().__next__)
        *terms, output = ("".join(map(letters.__getitem__, term)) for term in [*einsum.terms, einsum.output])
        operands = [self.backend.asarray(operand.copy()) for operand in einsum.operands]
        return f"{','.join(terms)}->{output}", operands


def backend_module(backend: str | ModuleType) -> ModuleType:
    """The library whose arrays are handed out."""
    name = backend.__name__ if isinstance(backend, ModuleType) else backend
    if name not in ("auto", "numpy", "torch"):
        raise ValueError(f"backend must be 'auto', 'numpy' or 'torch', not {name!r}")
    return np if name == "auto" else importlib.import_module(name)


def _on_qubits(array: Array) -> Array:
    return array.reshape((2,) * (array.size.bit_length() - 1))
