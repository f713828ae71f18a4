"""Angles that are formulas in a circuit's parameters, and the values of those parameters."""

from collections.abc import Callable, Mapping
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._tn import MAX_ANGLE_PARTS

Formula: TypeAlias = tuple[float | str | tuple[str], ...]
"""Parts in postfix order. A number is itself, `("a",)` is a parameter, and a string is an operation."""

Values: TypeAlias = ArrayLike | Mapping[Any, Any]
"""One number for each parameter: in their order, or in a dictionary by name."""

_OPERATORS = ("+", "-", "*", "/", "**")
_SYMPY_OPERATORS = {"Add": "+", "Mul": "*", "Pow": "**"}
_SYMPY_FUNCTIONS = ("sin", "cos", "tan", "asin", "acos", "atan", "exp", "log", "Abs", "sign")


def _operator(symbol: str) -> tuple[Callable[["Angle", "Angle | float"], "Angle"], ...]:
    """The method of an operator, and the one that Python calls if a number stands on the left."""

    def forward(self: "Angle", other: "Angle | float") -> "Angle":
        if not isinstance(other, Angle | Number):
            return NotImplemented  # type: ignore[no-any-return]
        return Angle(self._formula + _formula(other) + (symbol,))

    def reflected(self: "Angle", other: "Angle | float") -> "Angle":
        if not isinstance(other, Number):
            return NotImplemented  # type: ignore[no-any-return]
        return Angle(_formula(other) + self._formula + (symbol,))

    return forward, reflected


def _function(name: str, meaning: str) -> Callable[["Angle"], "Angle"]:
    def method(self: "Angle") -> "Angle":
        return Angle((*self._formula, name))

    method.__doc__ = f"The {meaning} of this angle."
    return method


class Angle:
    """A formula in `Parameter`s and numbers, made with `+ - * / **`, `abs` and the methods below.

    The methods have NumPy's names, so `np.sin(angle)` works too.
    """

    def __init__(self, formula: Formula) -> None:
        if len(formula) > MAX_ANGLE_PARTS:
            raise ValueError(f"an angle's formula has more than the limit of {MAX_ANGLE_PARTS} parts")
        self._formula = formula

    __add__, __radd__ = _operator("+")
    __sub__, __rsub__ = _operator("-")
    __mul__, __rmul__ = _operator("*")
    __truediv__, __rtruediv__ = _operator("/")
    __pow__, __rpow__ = _operator("**")
    __abs__ = _function("abs", "absolute value")
    sin = _function("sin", "sine")
    cos = _function("cos", "cosine")
    tan = _function("tan", "tangent")
    arcsin = _function("asin", "inverse sine")
    arccos = _function("acos", "inverse cosine")
    arctan = _function("atan", "inverse tangent")
    exp = _function("exp", "exponential")
    log = _function("log", "natural logarithm")
    sqrt = _function("sqrt", "square root")
    sign = _function("sign", "sign")

    def __neg__(self) -> "Angle":
        return self * -1

    def __pos__(self) -> "Angle":
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Angle) and self._formula == other._formula

    def __hash__(self) -> int:
        return hash(self._formula)

    def __repr__(self) -> str:
        stack: list[str] = []
        for part in self._formula:
            if part in _OPERATORS:
                second = stack.pop()
                stack.append(f"({stack.pop()} {part} {second})")
            elif isinstance(part, str):
                stack.append(f"{part}({stack.pop()})")
            else:
                stack.append(part[0] if isinstance(part, tuple) else repr(part))
        return f"<tn.Angle: {stack.pop()}>"


class Parameter(Angle):
    """A named angle whose value is given later. Parameters of the same name are the same parameter."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a parameter's name must be a string, not {name!r}")
        super().__init__(((name,),))
        self._name = name

    @property
    def name(self) -> str:
        """The name under which `Circuit.parameters` lists it."""
        return self._name

    def __repr__(self) -> str:
        return f"Parameter({self._name!r})"


def real(number: Any) -> float:
    """A number as a float. It may be complex, as long as its imaginary part is zero."""
    if isinstance(number, str):
        raise TypeError(f"an angle must be a number or a formula in tn.Parameter, not the string {number!r}")
    if getattr(number, "parameters", None) or getattr(number, "free_symbols", None):
        raise TypeError(f"{number} has another library's parameters; write the angle in tn.Parameter")
    if getattr(number, "requires_grad", False):
        raise TypeError(
            "an angle is copied, so it would lose its gradient: "
            "write it as a tn.Parameter, and give its value to tn.torch.energy"
        )
    value = complex(number)
    if value.imag:
        raise ValueError(f"an angle must be real, but has the number {value}")
    return value.real


def plain_angle(angle: Angle | float) -> Formula | float:
    """An angle as the native half reads it."""
    return angle._formula if isinstance(angle, Angle) else real(angle)


def _formula(angle: Any) -> Formula:
    return angle._formula if isinstance(angle, Angle) else (real(angle),)


def sympy_formula(expression: Any) -> Formula:
    """The formula of a SymPy expression, whose symbols become parameters."""
    kind = type(expression).__name__
    if expression.is_Symbol:
        return ((expression.name,),)
    if not expression.free_symbols:
        return (real(expression),)
    first, *others = map(sympy_formula, expression.args)
    if kind in _SYMPY_OPERATORS:
        return first + tuple(part for other in others for part in (*other, _SYMPY_OPERATORS[kind]))
    if kind in _SYMPY_FUNCTIONS and not others:
        return (*first, kind.lower())
    if kind in ("conjugate", "re"):
        return first
    raise ValueError(f"tn cannot use the function {kind} in the angle {expression}")


def ordered_values(values: Values, names: Callable[[], list[str]]) -> list[float]:
    """The values as a list in the order of the parameters, whose names are fetched only for a dictionary."""
    numbers = np.asarray(in_order(values, names()) if isinstance(values, Mapping) else values)
    if numbers.dtype.kind not in "fiu":
        raise TypeError(f"the values of parameters must be real numbers, not of type {numbers.dtype}")
    if numbers.ndim != 1:
        raise ValueError(
            f"the values must be one number for each parameter, not of shape {numbers.shape}: give a list"
        )
    listed: list[float] = numbers.tolist()
    return listed


def in_order(values: Mapping[Any, Any], names: list[str]) -> list[Any]:
    """A key is a name, a parameter of tn, Qiskit or SymPy, or a Qiskit `ParameterVector` with a sequence."""
    by_name = {}
    for key, value in values.items():
        if not hasattr(key, "params"):
            by_name[getattr(key, "name", key)] = value
        elif np.shape(value) == (len(key),):
            by_name.update(zip([element.name for element in key], value, strict=True))
        else:
            raise ValueError(f"the parameter vector '{key.name}' takes a sequence of {len(key)} values")
    if unknown := by_name.keys() - names:
        name = min(map(repr, unknown))
        raise ValueError(f"the circuit has no parameter {name}; circuit.parameters lists their names")
    if missing := [name for name in names if name not in by_name]:
        raise ValueError(f"the parameter '{missing[0]}' has no value")
    return [by_name[name] for name in names]
