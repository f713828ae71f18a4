"""cuTensorNet's state to which operators are applied."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._arrays import Array
from .._circuit_to_einsum import CircuitToEinsum
from .._decompose import DecompositionOptions
from .._network import Network, contract
from .._options import NetworkLike, NetworkOptions, as_options
from .._request import Seed
from .._tn import PlanCache
from .._wiring import Einsum, Ket, Operator, digit, light_cone
from ._chain import Chain
from ._config import ConfigLike, MPSConfig, as_config, truncation
from ._operator import NetworkOperator, Space

# Shots are drawn from the state vector if it has at most this many elements. A higher bound needs more
# memory, but spares more states the contraction of a ket with its bra for each distinct start of a shot.
_MOST_AMPLITUDES = 2**22
# Beyond that, the modes are drawn in groups with up to this many joint values. Larger groups take fewer
# contractions, but each of those costs more.
_MOST_JOINT_VALUES = 2**8

_KetOf = Callable[[Iterable[int] | None], Ket]
"""Gives the state, or as much of it as is needed to observe some modes."""


@dataclass
class _Step:
    """An operator, or a channel that picks one of several by chance."""

    choices: list[Operator]
    probabilities: Array | None = None
    is_mutable: bool = False


class NetworkState:
    """A state of modes with any extents. It starts with all of them at 0, and is never normalised.

    `config` is a `TNConfig` for exact contraction, which is the default, or an `MPSConfig`. The tensors of
    operators are copied. For qubits and unitary gates, prefer `tn.Circuit` and `tn.Mps`.
    """

    def __init__(
        self,
        state_mode_extents: Iterable[int],
        *,
        dtype: DTypeLike = "complex128",
        config: ConfigLike = None,
        options: NetworkLike = None,
    ) -> None:
        self._space = Space(state_mode_extents, dtype)
        self.state_mode_extents = self._space.extents
        self.dtype = self._space.dtype.name
        self.config = as_config(config)
        self._options = as_options(NetworkOptions, options)
        self._search = {"samples": getattr(self.config, "num_hyper_samples", None), "cache": PlanCache()}
        self._backend: ModuleType = np
        self._list: list[_Step] | None = []
        # The matrix product state of the steps, once it is known and unless it depends on chance.
        self._chain: Chain | None = None

    @classmethod
    def from_circuit(
        cls,
        circuit: Any,
        *,
        dtype: DTypeLike = "complex128",
        backend: str | ModuleType = "auto",
        config: ConfigLike = None,
        options: NetworkLike = None,
    ) -> "NetworkState":
        """The final state of a circuit that `CircuitToEinsum` takes. Its qubits may stand for the modes."""
        converter = CircuitToEinsum(circuit, dtype=dtype, backend=backend)
        state = cls([2] * converter.n_qubits, dtype=dtype, config=config, options=options)
        state._backend = converter.backend
        state._space.qubits = converter._modes
        state._list = [_Step([gate]) for gate in converter._operators]
        return state

    def __enter__(self) -> "NetworkState":
        return self

    def __exit__(self, *_: object) -> None:
        self.free()

    def free(self) -> None:
        """Lets go of the operators. The state cannot be used afterwards."""
        self._list = None
        self._chain = None

    def apply_tensor_operator(
        self, modes: Iterable[Any], operand: Any, *, unitary: bool = False, immutable: bool = False
    ) -> int:
        """Applies a tensor whose axes are the outputs and then the inputs, and returns its number.

        A `unitary` one is left out wherever it cancels its adjoint. An `immutable` one cannot be updated.
        """
        return self._append(_Step([self._space.dense(modes, operand, unitary)], is_mutable=not immutable))

    def update_tensor_operator(self, tensor_id: int, operand: Any, *, unitary: bool = False) -> None:
        """Replaces the tensor of this number. The plans that have been found still hold."""
        steps = self._steps()
        if tensor_id not in range(len(steps)) or not steps[tensor_id].is_mutable:
            raise ValueError(f"{tensor_id} is not the number of a tensor operator that may be updated")
        steps[tensor_id].choices = [self._space.dense(steps[tensor_id].choices[0].modes, operand, unitary)]
        self._chain = None

    def apply_mpo(self, modes: Iterable[Any], mpo_tensors: Iterable[Any], *, unitary: bool = False) -> int:
        """Applies tensors with the axes (previous, input, next, output). The outer two bonds are left out."""
        return self._append(_Step([self._space.mpo(modes, mpo_tensors, unitary)]))

    def apply_network_operator(self, network_operator: NetworkOperator, *, unitary: bool = False) -> int:
        """Applies an operator that has a single term."""
        terms = self._terms(network_operator)
        if len(terms) != 1:
            raise ValueError(f"only an operator of one term can be applied, and this one has {len(terms)}")
        [(coefficient, factors)] = terms
        scale = Operator.dense([0], np.full(self._space.extents[0], coefficient, self._space.dtype))
        # A product may be unitary although its factors are not.
        is_unitary = unitary and len(factors) == 1 and abs(coefficient) == 1
        for factor in [*factors, scale]:
            number = self._append(_Step([replace(factor, is_unitary=is_unitary)]))
        return number

    def apply_unitary_tensor_channel(
        self, modes: Sequence[Any], operands: Iterable[Any], probabilities: Sequence[float]
    ) -> int:
        """Applies one of these unitary tensors, which is drawn afresh for each question to the state."""
        choices = [self._space.dense(modes, operand, is_unitary=True) for operand in operands]
        weights = np.array(probabilities, float)
        if weights.shape != (len(choices),) or (weights < 0).any() or not np.isclose(weights.sum(), 1):
            raise ValueError(f"a channel needs {len(choices)} probabilities with sum 1, not {probabilities}")
        return self._append(_Step(choices, weights / weights.sum()))

    def compute_output_state(self) -> list[Any]:
        """The tensors of the matrix product state, as (left, physical, right) without the outer bonds."""
        if not isinstance(self.config, MPSConfig):
            raise ValueError("only a state with an MPSConfig has tensors of its own")
        chain = self._chain_of(self.config, np.random.default_rng())
        if self.config.canonical_center is not None:
            [centre] = self._space.modes([self.config.canonical_center])
            chain.move_centre(centre)
        sites = [site.copy() for site in chain.sites]
        sites[0] = sites[0][0]
        sites[-1] = sites[-1][..., 0]
        return [self._backend.asarray(site) for site in sites]

    def compute_state_vector(self, *, return_norm: bool = False) -> Any:
        """All amplitudes, with an axis for each mode. `return_norm` adds the squared norm, here and below."""
        return self.compute_batched_amplitudes({}, return_norm=return_norm)

    def compute_batched_amplitudes(self, fixed: Mapping[Any, int | str], *, return_norm: bool = False) -> Any:
        """The amplitudes in which the `fixed` modes have those values, with an axis for each other one."""
        values = self._values(fixed)
        ket_of = self._trajectory()
        amplitudes = self._backend.asarray(self._contract(ket_of(None).amplitudes(values)))
        return (amplitudes, self._norm(ket_of)) if return_norm else amplitudes

    def compute_amplitude(self, bitstring: Sequence[int | str], *, return_norm: bool = False) -> Any:
        """The amplitude of one value for each mode."""
        if len(bitstring) != len(self._space.extents):
            raise ValueError(f"the state has {len(self._space.extents)} modes, not {len(bitstring)}")
        found = self.compute_batched_amplitudes(dict(enumerate(bitstring)), return_norm=return_norm)
        return (found[0].item(), found[1]) if return_norm else found.item()

    def compute_reduced_density_matrix(
        self, where: Iterable[Any], *, fixed: Mapping[Any, int | str] | None = None
    ) -> Any:
        """The density matrix of some modes, as in `CircuitToEinsum.reduced_density_matrix`."""
        modes, values = self._space.modes(where), self._values({} if fixed is None else fixed)
        ket = self._trajectory()([*modes, *values])
        return self._backend.asarray(self._contract(ket.density_matrix(modes, values)))

    def compute_expectation(
        self, operators: NetworkOperator | Mapping[str, complex] | str, *, return_norm: bool = False
    ) -> Any:
        """The expectation value of an operator or of Pauli strings. It is not divided by the norm."""
        if not isinstance(operators, NetworkOperator):
            operators = NetworkOperator.from_pauli_strings(operators, dtype=self.dtype)
        ket_of = self._trajectory()
        total = self._space.dtype.type(0).item()
        for coefficient, factors in self._terms(operators):
            ket = ket_of([mode for factor in factors for mode in factor.modes])
            total += coefficient * self._contract(ket.expectation(factors)).item()
        return (total, self._norm(ket_of)) if return_norm else total

    def compute_sampling(
        self, nshots: int, *, modes: Iterable[Any] | None = None, seed: Seed = None
    ) -> dict[str, int]:
        """How often each string of values was drawn for the `modes`, which are all by default.

        If any of them has more than ten values, those of a string are separated by commas.
        """
        if operator.index(nshots) < 0:
            raise ValueError(f"the number of shots cannot be negative, and is {nshots}")
        extents = self._space.extents
        drawn = self._space.modes(range(len(extents)) if modes is None else modes)
        random = np.random.default_rng(seed)
        ket_of = self._trajectory(random)
        counts: dict[tuple[int, ...], int] = {(): nshots} if nshots else {}
        for group in self._groups(drawn):
            longer: dict[tuple[int, ...], int] = {}
            for start, count in counts.items():
                weights = self._weights(ket_of, group, dict(zip(drawn, start, strict=False)))
                shots = random.multinomial(count, weights.ravel()).reshape(weights.shape)
                longer |= {
                    (*start, *values): int(shots[tuple(values)]) for values in np.argwhere(shots).tolist()
                }
            counts = longer
        separator = "," if any(extents[mode] > 10 for mode in drawn) else ""
        return {separator.join(map(str, values)): count for values, count in counts.items()}

    def _groups(self, modes: Sequence[int]) -> list[list[int]]:
        """The modes that are drawn together."""
        extents = self._space.extents
        most = math.inf if math.prod(extents) <= _MOST_AMPLITUDES else _MOST_JOINT_VALUES
        groups: list[list[int]] = []
        for mode in modes:
            if not groups or math.prod(extents[other] for other in groups[-1]) * extents[mode] > most:
                groups.append([])
            groups[-1].append(mode)
        return groups

    def _weights(self, ket_of: _KetOf, modes: list[int], fixed: dict[int, int]) -> Array:
        """The probabilities of some modes, given the values of others."""
        if math.prod(self._space.extents) <= _MOST_AMPLITUDES:
            squares = np.abs(self._contract(ket_of(None).amplitudes({}), scaled=True)).astype(float) ** 2
            weights: Array = contract(squares, range(squares.ndim), modes)
        else:
            einsum = ket_of([*modes, *fixed]).probabilities(modes, fixed)
            weights = self._contract(einsum, scaled=True).real.clip(0).astype(float)
        if not 0 < (total := weights.sum()) < math.inf:
            raise ValueError("the state cannot be sampled, since its norm is 0 or not finite")
        normalised: Array = weights / total
        return normalised

    def _steps(self) -> list[_Step]:
        if self._list is None:
            raise RuntimeError("the state has been freed")
        return self._list

    def _append(self, step: _Step) -> int:
        self._steps().append(step)
        self._chain = None
        return len(self._steps()) - 1

    def _terms(self, given: NetworkOperator) -> list[tuple[Any, list[Operator]]]:
        if not isinstance(given, NetworkOperator):
            raise TypeError(f"expected a NetworkOperator, not {type(given).__name__}")
        if (given.state_mode_extents, given.dtype) != (self.state_mode_extents, self.dtype):
            raise ValueError(
                f"the operator is for the extents {given.state_mode_extents} in {given.dtype},"
                f" but the state has {self.state_mode_extents} in {self.dtype}"
            )
        return given._terms

    def _values(self, fixed: Mapping[Any, int | str]) -> dict[int, int]:
        if not isinstance(fixed, Mapping):
            raise TypeError(f"fixed must be a dictionary of values by mode, not {type(fixed).__name__}")
        pairs = zip(self._space.modes(fixed), fixed.values(), strict=True)
        return {mode: digit(value, self._space.extents[mode]) for mode, value in pairs}

    def _drawn_operators(self, random: np.random.Generator) -> list[Operator]:
        return [
            step.choices[
                0 if step.probabilities is None else random.choice(len(step.choices), p=step.probabilities)
            ]
            for step in self._steps()
        ]

    def _chain_of(self, config: MPSConfig, random: np.random.Generator) -> Chain:
        if self._chain is not None:
            return self._chain
        place = DecompositionOptions(
            device_id=self._options.device_id,
            handle=self._first_handle(),
            memory_limit=self._options.memory_limit,
        )
        chain = Chain(self._space.extents, self._space.dtype, truncation(config), place)
        for drawn in self._drawn_operators(random):
            chain.apply(drawn)
        if all(step.probabilities is None for step in self._steps()):
            self._chain = chain
        return chain

    def _first_handle(self) -> Any:
        handle = self._options.handle
        return handle[0] if isinstance(handle, Sequence) else handle

    def _trajectory(self, seed: Seed = None) -> _KetOf:
        """The state with one choice for each channel."""
        random = np.random.default_rng(seed)
        if isinstance(self.config, MPSConfig):
            whole = self._chain_of(self.config, random).ket()
            return lambda _: whole
        operators = self._drawn_operators(random)
        start = Ket.zeros(self._space.extents, self._space.dtype)
        return lambda observed: start.after(
            operators if observed is None else light_cone(operators, observed)
        )

    def _norm(self, ket_of: _KetOf) -> float:
        return float(self._contract(ket_of([]).expectation([])).real)

    def _contract(self, einsum: Einsum, scaled: bool = False) -> Array:
        """With `scaled`, the result is off by a factor that keeps it within the floating range."""
        with Network(*einsum.arguments(), options=self._options) as network:
            network.contract_path(self._search)
            return network.contract_scaled()[0] if scaled else network.contract()
