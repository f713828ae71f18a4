"""Qiskit's classical conditions, as nested branches that each ask for some bits to have given values."""

from collections.abc import Sequence
from typing import Any

from . import _steps
from ._steps import Step

_WHAT_IS_TESTED = "it compares a bit or a register with a number, and combines such tests"


class Conditions:
    """Gives the branches of one circuit or block. `kinds` is the module `qiskit.circuit`."""

    def __init__(self, kinds: Any, bit_indices: dict[Any, int]) -> None:
        self._kinds = kinds
        self._bit_indices = bit_indices

    def branch(self, condition: Any, then: list[Step], otherwise: list[Step]) -> list[Step]:
        """A condition is a bit or a register with a value, or a classical expression."""
        _steps.check_room(len(then) + len(otherwise))
        if isinstance(condition, tuple):
            target, value = condition
            return self._if_equal(target, value, then, otherwise)
        if _is_a(condition, "Var") or _is_a(condition, "Index"):
            return self._if_equal(condition, 0, otherwise, then)
        if _is_a(condition, "Value"):
            return then if condition.value else otherwise
        # A cast to a truth value asks whether its operand is not zero, as a condition does anyway.
        if _is_a(condition, "Cast") and _is_truth(condition):
            return self.branch(condition.operand, then, otherwise)
        # An operation on whole registers gives a number, and not a truth value.
        match condition.op.name if hasattr(condition, "op") and _is_truth(condition) else None:
            case "LOGIC_NOT" | "BIT_NOT":
                return self.branch(condition.operand, otherwise, then)
            case "LOGIC_AND" | "BIT_AND":
                return self.branch(condition.left, self.branch(condition.right, then, otherwise), otherwise)
            case "LOGIC_OR" | "BIT_OR":
                return self.branch(condition.left, then, self.branch(condition.right, then, otherwise))
            case "BIT_XOR" | "NOT_EQUAL":
                return self._if_different(condition.left, condition.right, then, otherwise)
            case "EQUAL":
                return self._if_different(condition.left, condition.right, otherwise, then)
        raise ValueError(f"tn cannot test {condition}; {_WHAT_IS_TESTED}")

    def switch(self, target: Any, cases: Sequence[tuple[Sequence[Any], list[Step]]]) -> list[Step]:
        """Each case has the values of the target that lead to its steps. A default can only be the last."""
        steps: list[Step] = []
        for values, body in reversed(cases):
            if self._kinds.CASE_DEFAULT in values:
                steps = body
                continue
            for value in values:
                steps = self._if_equal(target, value, body, steps)
                _steps.check_room(len(steps))
        return steps

    def _if_different(self, left: Any, right: Any, then: list[Step], otherwise: list[Step]) -> list[Step]:
        for one, other in (left, right), (right, left):
            if _is_a(other, "Value"):
                return self._if_equal(one, other.value, otherwise, then)
        if not _is_truth(left):
            raise ValueError(f"tn cannot compare {left} with {right}; {_WHAT_IS_TESTED}")
        if _are_paulis(then + otherwise):
            # Such gates undo themselves and commute up to a phase, which no outcome shows. So each side may
            # swap the two bodies on its own, and the steps of a long parity do not double with each bit.
            change = then + otherwise
            return [*self.branch(left, change, []), *self.branch(right, change, []), *otherwise]
        return self.branch(left, self.branch(right, otherwise, then), self.branch(right, then, otherwise))

    def _if_equal(self, target: Any, value: int, then: list[Step], otherwise: list[Step]) -> list[Step]:
        if (bits := self._bits(target)) is not None:
            return _steps.branch(_steps.equals(bits, int(value)), then, otherwise)
        if _is_a(target, "Var"):
            raise ValueError(f"tn cannot test a classical variable; {_WHAT_IS_TESTED}")
        if _is_a(target, "Index") or not _is_truth(target):
            raise ValueError(f"tn cannot test {target}; {_WHAT_IS_TESTED}")
        return self.branch(target, then, otherwise) if value else self.branch(target, otherwise, then)

    def _bits(self, target: Any) -> list[int] | None:
        """The bits of a bit or a register, lowest first, or those of an expression that only names one."""
        if isinstance(target, self._kinds.Clbit):
            return [self._bit_indices[target]]
        if isinstance(target, self._kinds.ClassicalRegister):
            return [self._bit_indices[bit] for bit in target]
        if _is_a(target, "Var"):
            return self._bits(target.var)
        if _is_a(target, "Index") and _is_a(target.index, "Value"):
            return (self._bits(target.target) or [])[target.index.value :][:1] or None
        return None


def _is_a(expression: Any, kind: str) -> bool:
    return type(expression).__name__ == kind


def _is_truth(expression: Any) -> bool:
    return _is_a(getattr(expression, "type", None), "Bool")


def _are_paulis(steps: list[Step]) -> bool:
    """Whether all steps are X, Y or Z gates without controls."""
    return all(step[0] == "gate" and step[1] in ("x", "y", "z") and len(step[2]) == 1 for step in steps)
