"""A Qiskit backend, for programs that call `transpile` and `backend.run`."""

import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import ForLoopOp, Gate, IfElseOp, SwitchCaseOp
from qiskit.circuit.library import UnitaryGate, get_standard_gate_name_mapping
from qiskit.providers import BackendV2, Options
from qiskit.result.models import ExperimentResult, ExperimentResultData
from qiskit.transpiler import Target

from .. import Circuit, __version__
from ._job import FinishedBackendJob
from ._simulator import Simulator


class Backend(BackendV2):
    """A noiseless simulator with any number of qubits, all of them connected.

    Its options can be given here, to `set_options`, or to one `run`:

    - `shots`, `seed_simulator` and `memory` are as in Qiskit's simulators.
    - With `max_extent` or `discarded_weight_cutoff` the shots are drawn from a matrix product state, and each
      experiment's `metadata` has its estimated `fidelity`.
    - `dtype` and `options` are those of `tn.Circuit`'s methods.
    """

    def __init__(self, **options: Any) -> None:
        description = "tn's tensor-network simulator"
        super().__init__(name="tn", description=description, backend_version=__version__, **options)
        self._target = _target()

    @classmethod
    def _default_options(cls) -> Options:
        shots = {"shots": 1024, "seed_simulator": None, "memory": False}
        return Options(**shots, max_extent=None, discarded_weight_cutoff=None, dtype=None, options=None)

    @property
    def target(self) -> Target:
        """The instructions that `transpile` leaves alone. `run` also takes any gate with a definition."""
        return self._target

    @property
    def max_circuits(self) -> None:
        """A run may have any number of circuits."""
        return None

    def run(self, run_input: QuantumCircuit | Iterable[QuantumCircuit], **options: Any) -> FinishedBackendJob:
        """Samples one circuit or several."""
        chosen = dict(self.options.items())
        if unknown := sorted(options.keys() - chosen.keys()):
            raise TypeError(f"the backend has no option {unknown[0]!r}; it has {', '.join(chosen)}")
        chosen |= options
        if chosen["shots"] is None:
            chosen["shots"] = self.options.shots
        shots, memory = chosen.pop("shots"), chosen.pop("memory")
        rng = np.random.default_rng(chosen.pop("seed_simulator"))
        simulator = Simulator(**chosen)

        experiments = []
        for circuit in [run_input] if isinstance(run_input, QuantumCircuit) else run_input:
            if not isinstance(circuit, QuantumCircuit):
                raise TypeError(f"the backend runs QuantumCircuits, not {type(circuit).__name__}")
            if not circuit.num_clbits:
                warnings.warn("a circuit has no classical bits, so it has no counts", stacklevel=2)
            bits, fidelity = simulator.classical_bits(Circuit.from_qiskit(circuit), shots, rng)
            data = _data(bits, memory)
            metadata = simulator.metadata(fidelity)
            experiments.append(
                ExperimentResult(shots, True, data, header=_header(circuit), metadata=metadata)
            )
        return FinishedBackendJob(self, experiments)


def _target() -> Target:
    target = Target(num_qubits=None)
    for name, instruction in get_standard_gate_name_mapping().items():
        if isinstance(instruction, Gate) or name in ("measure", "reset", "delay"):
            target.add_instruction(instruction)
    kinds = {"unitary": UnitaryGate, "if_else": IfElseOp, "switch_case": SwitchCaseOp, "for_loop": ForLoopOp}
    for name, kind in kinds.items():
        target.add_instruction(kind, name=name)
    return target


def _data(bits: NDArray[np.uint8], keeps_shots: bool) -> ExperimentResultData:
    """The shots as Qiskit stores them: hexadecimal numbers, whose lowest bit is classical bit 0."""
    if not bits.shape[1]:
        return ExperimentResultData()
    rows = np.packbits(bits, axis=1, bitorder="little")
    shots = [hex(int.from_bytes(row.tobytes(), "little")) for row in rows]
    return ExperimentResultData(counts=dict(Counter(shots)), memory=shots if keeps_shots else None)


def _header(circuit: QuantumCircuit) -> dict[str, Any]:
    """What Qiskit needs to find a circuit's counts, and to part their keys by register."""
    return {
        "name": circuit.name,
        "n_qubits": circuit.num_qubits,
        "memory_slots": circuit.num_clbits,
        "creg_sizes": [[register.name, register.size] for register in circuit.cregs],
        "metadata": circuit.metadata,
    }
