"""The steps of a circuit as plain tuples, which the native half reads and pickles hold.

    ("qubits", count), ("bits", count)     add that many
    ("parameters", names)                  fixes the order of these parameters
    ("gate", name, qubits, angles, num_controls, is_inverted)     the added controls are the first qubits
    ("matrix", array, qubits)              acts on the last qubits, high bit first; the others are controls
    ("phase", angle)                       a global phase
    ("measure", qubit, bit), ("reset", qubit)
    ("if", [(bit, value), ...]), ("else",), ("end",)
    ("text", text)                         starts from a parsed circuit
    ("bind", values)                       gives all parameters so far their values

An angle is a float or a `Formula`. Pickles hold these forms, so they may be added to but not changed.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._angles import Angle, Formula, plain_angle
from ._tn import MAX_GATES, MAX_MATRIX_QUBITS

Step: TypeAlias = tuple[Any, ...]
Condition: TypeAlias = list[tuple[int, bool]]


def gate(name: str, qubits: Sequence[int], *angles: Angle | float) -> Step:
    return ("gate", name, tuple(qubits), tuple(map(plain_angle, angles)), 0, False)


def phase(angle: Angle | float) -> Step:
    return ("phase", plain_angle(angle))


def matrix(entries: ArrayLike, qubits: Sequence[int]) -> Step:
    """A matrix on exactly these qubits, of which the first is the high bit."""
    check_matrix_qubits(len(qubits))
    array = np.array(entries, dtype=np.complex128)
    order = 2 ** len(qubits)
    if array.shape != (order, order):
        raise ValueError(
            f"a matrix on the qubits {list(qubits)} must have the shape {order, order}, not {array.shape}"
        )
    if qubits:
        return ("matrix", array, tuple(qubits))
    if not np.isclose(abs(array[0, 0]), 1):
        raise ValueError(f"a gate's matrix is not unitary: its one entry is {array[0, 0]}")
    return phase(float(np.angle(array[0, 0])))


def check_matrix_qubits(count: int) -> None:
    if count > MAX_MATRIX_QUBITS:
        raise ValueError(f"a gate's matrix acts on {count} qubits, and the limit is {MAX_MATRIX_QUBITS}")


def check_room(count: int) -> None:
    if count > MAX_GATES:
        raise ValueError(f"the circuit expands to more than the limit of {MAX_GATES} gates")


def controlled(steps: list[Step], controls: Sequence[int], values: Sequence[int]) -> list[Step]:
    """The steps, run only where each control has its value."""
    if not controls:
        return steps
    flips = [gate("x", [control]) for control, value in zip(controls, values, strict=True) if not value]
    return [*flips, *(_controlled(step, tuple(controls)) for step in steps), *flips]


def _controlled(step: Step, controls: tuple[int, ...]) -> Step:
    match step:
        case ("gate", name, qubits, angles, num_controls, is_inverted):
            return ("gate", name, (*controls, *qubits), angles, num_controls + len(controls), is_inverted)
        case ("matrix", array, qubits):
            return ("matrix", array, (*controls, *qubits))
        case ("phase", angle):
            return ("gate", "p", controls, (angle,), len(controls) - 1, False)
    raise ValueError(f"'{step[0]}' is not a gate, so it cannot be controlled")


def inverted(steps: list[Step]) -> list[Step]:
    """The steps that undo these."""
    return [_inverted(step) for step in reversed(steps)]


def _inverted(step: Step) -> Step:
    match step:
        case ("gate", name, qubits, angles, num_controls, is_inverted):
            return ("gate", name, qubits, angles, num_controls, not is_inverted)
        case ("matrix", array, qubits):
            return ("matrix", array.conj().T, qubits)
        case ("phase", angle):
            return ("phase", _negated(angle))
    raise ValueError(f"'{step[0]}' is not a gate, so it has no inverse")


def _negated(angle: Formula | float) -> Formula | float:
    return (*angle, -1.0, "*") if isinstance(angle, tuple) else -angle


def repeated(steps: list[Step], count: int) -> list[Step]:
    """The steps to a whole power, which may be negative."""
    check_room(len(steps) * abs(count))
    return (inverted(steps) if count < 0 else steps) * abs(count) if steps else []


def branch(condition: Condition, then: list[Step], otherwise: list[Step]) -> list[Step]:
    """`then` where all the bits have their values, and `otherwise` elsewhere."""
    return [("if", condition), *then, *([("else",), *otherwise] if otherwise else []), ("end",)]


def equals(bits: Sequence[int], value: int, mask: int = -1) -> Condition:
    """The condition that the bits, lowest first, spell this number. Those outside the mask count as 0."""
    if value & ~(mask & (2 ** len(bits) - 1)):
        # No bit has both values, so this never holds.
        return [(bits[0], False), (bits[0], True)]
    return [(bit, bool(value >> place & 1)) for place, bit in enumerate(bits) if mask >> place & 1]
