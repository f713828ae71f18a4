"""Turns the names and numbers in a question to a model into numbers.

Python's strings are always names and its integers always positions, so the rules for the text of a file,
which are in `tn-formats`, do not apply here.
"""

import difflib
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from . import _tn
from ._arrays import Array, as_array

Key = str | SupportsIndex
"""A variable or a value. A string is always a name, and an integer is always a position."""
Finding = Key | Sequence[float] | Array
"""A variable's value, or a likelihood for each of its values."""
Evidence = Mapping[Any, Finding] | Iterable[tuple[Key, Finding]]

# A message lists at most this many of a variable's values, as those about a file do.
_MAX_LISTED = 8


class Given(NamedTuple):
    """Evidence as the native half reads it."""

    observed: list[tuple[int, int]]
    soft: list[tuple[int, list[float]]]


class Names:
    """The names of one model."""

    def __init__(self, native: _tn.Model) -> None:
        self._native = native
        self.extents = native.extents()

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self._native.variables())}

    def variable(self, key: Key) -> int:
        if not isinstance(key, str):
            return position(key, "variable", len(self.extents))
        if key not in self._numbers:
            similar = difflib.get_close_matches(key, self._numbers, n=1)
            hint = f"did you mean {similar[0]!r}?" if similar else "model.variables lists their names"
            raise ValueError(f"the model has no variable {key!r}; {hint}")
        return self._numbers[key]

    def variables(self, keys: Iterable[Key] | str) -> list[int]:
        """The numbers of several variables. A lone name stands for a list of one."""
        # A mapping here is most likely evidence in the wrong place, and a set has no order for the answer.
        if isinstance(keys, Mapping | set | frozenset) or not isinstance(keys, Iterable):
            raise TypeError(f"the variables of a question are a list of names or positions, not {keys!r}")
        return [self.variable(key) for key in ([keys] if isinstance(keys, str) else keys)]

    def evidence(self, evidence: Evidence | None) -> Given:
        given = Given([], [])
        for key, finding in _pairs(evidence):
            variable = self.variable(key)
            if finding is None:
                raise TypeError(f"the value of {key!r} is None: leave an unobserved variable out")
            if isinstance(finding, int | str) or as_array(finding).ndim == 0:
                given.observed.append((variable, self._value(variable, finding)))
            else:
                given.soft.append((variable, _likelihoods(finding)))
        return given

    def observed(self, evidence: Evidence | None) -> list[tuple[int, int]]:
        """The evidence of a job."""
        observed, soft = self.evidence(evidence)
        if soft:
            raise ValueError("a job takes only observed values: give soft evidence to log10_z or marginals")
        return observed

    def rows(self, rows: Any) -> Array:
        """A table of values, flat and in `int64`. A masked entry is unobserved."""
        if isinstance(rows, list | tuple) and rows and all(isinstance(row, Mapping) for row in rows):
            rows = [self._row(row) for row in rows]
        self._check_columns(getattr(rows, "columns", ()))
        table = as_array(rows)
        width = len(self.extents)
        if table.shape == (0,):
            table = table.reshape(0, width)
        if table.ndim != 2 or table.shape[1] != width:
            raise ValueError(f"the rows need the shape (n, {width}), a column a variable, not {table.shape}")
        if table.size and table.dtype.kind not in "iu":
            raise TypeError(f"the rows must be integers, with -1 where unobserved, not {table.dtype}")
        if table.dtype.kind == "u" and table.max(initial=0) > np.iinfo(np.int64).max:
            raise ValueError(f"the value {table.max()} in the rows is out of range")
        table = np.require(table, np.int64, ["C", "A"])
        if isinstance(rows, np.ma.MaskedArray):
            table = np.where(np.ma.getmask(rows), -1, table)
        return table.ravel()

    def _row(self, evidence: Evidence) -> list[int]:
        observed, soft = self.evidence(evidence)
        if soft:
            raise ValueError("rows take only observed values: give soft evidence to marginals")
        row = [-1] * len(self.extents)
        for variable, value in observed:
            if row[variable] not in (-1, value):
                raise ValueError(f"the row {evidence!r} gives variable {variable} two values")
            row[variable] = value
        return row

    def _check_columns(self, labels: Iterable[Any]) -> None:
        """Columns go by position, so a data frame must not have a variable's name over another's column."""
        for column, label in enumerate(labels):
            if isinstance(label, str) and self._numbers.get(label, column) != column:
                raise ValueError(
                    f"column {column} of the rows is named {label!r}, but that is variable "
                    f"{self._numbers[label]}: put the columns in the order of model.variables"
                )

    def _value(self, variable: int, key: Any) -> int:
        if not isinstance(key, str | bool):
            return position(key, "value")
        values = self._native.values(variable)
        if key in values:
            return values.index(key)
        # True is 1, which would choose the second of "yes" and "no".
        if isinstance(key, bool) and values[:2] == ["0", "1"]:
            return int(key)
        listed = ", ".join(map(repr, values[:_MAX_LISTED]))
        if len(values) > _MAX_LISTED:
            listed += f", and {len(values) - _MAX_LISTED} more"
        name = self._native.variables()[variable]
        raise ValueError(f"variable {name!r} has no value {key!r}; it has {listed}")


def _pairs(evidence: Any) -> Iterator[tuple[Any, Any]]:
    """The variables of the evidence, each with its finding."""
    pairs = () if evidence is None else evidence.items() if hasattr(evidence, "items") else evidence
    for pair in pairs if isinstance(pairs, Iterable) else [pairs]:
        # A string of two letters would unpack as a variable and its value.
        parts = tuple(pair) if isinstance(pair, Iterable) and not isinstance(pair, str) else ()
        if len(parts) != 2:
            raise TypeError(f"evidence is a mapping or pairs of a variable and a value, not {evidence!r}")
        yield parts


def position(key: Any, what: str, count: int = _tn.Model.MAX_VALUES) -> int:
    """An integer below `count` that stands for a variable or a value."""
    try:
        number = operator.index(key)
    except TypeError:
        raise TypeError(f"a {what} is a name or an integer, not {key!r}") from None
    if number < 0:
        raise ValueError(f"a {what} is counted from 0, so it cannot be negative, but one is {number}")
    if number >= count:
        raise ValueError(f"{what} {number} is out of range: it must be below {count}")
    return number


def _likelihoods(finding: Any) -> list[float]:
    likelihoods = as_array(finding)
    if likelihoods.ndim != 1 or likelihoods.dtype.kind not in "biuf":
        raise TypeError(f"soft evidence is a list with a number for each value, not {finding!r}")
    return [float(likelihood) for likelihood in likelihoods]
