"""What a search found."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from os import PathLike

from . import _tn
from ._expression import Expression
from ._pickles import Versioned

Path = list[tuple[int, int]]


@dataclass(frozen=True)
class Problem:
    """A network without its data."""

    expression: Expression
    shapes: Sequence[Sequence[int]]
    dtype: str

    def info(self, found: _tn.Info) -> "OptimizerInfo":
        label = self.expression.labels().get
        return OptimizerInfo(
            path=found.path(),
            slices=[(label(name, name), extent) for name, extent in found.slices()],
            intermediate_modes=[
                tuple(label(name, name) for name in step) for step in found.intermediate_modes()
            ],
            _summary=found.summary(),
            _problem=self,
            **found.figures(),
        )


@dataclass(frozen=True)
class OptimizerInfo(Versioned):
    """A plan and its figures. It pickles, prints as a summary, and shows its picture in a notebook.

    Given as `optimize=`, it fixes both the path and the slices.
    """

    largest_intermediate: float
    """The elements of the largest intermediate in one slice."""
    opt_cost: float
    """FLOPs over all slices: 2 per multiply-add, or 8 for complex data."""
    path: Path
    """The steps, in `numpy.einsum_path`'s format."""
    slices: list[tuple[Hashable, int]]
    """(mode, sliced extent) pairs."""
    num_slices: int
    intermediate_modes: list[tuple[Hashable, ...]] = field(repr=False)
    """The modes of each step's result."""
    log2_cost: float
    """log2 of the multiply-adds over all slices."""
    width: float
    """log2 of the largest intermediate."""
    slicing_overhead: float
    """The cost over that of the same path without slices."""
    peak_bytes: float
    """The most bytes in use at once, without the operands."""
    estimated_seconds: float
    samples: int
    """How many samples the search drew."""
    _summary: str = field(repr=False)
    _problem: Problem = field(repr=False)

    def __str__(self) -> str:
        return self._summary

    def step_table(self) -> str:
        """One line for each step: its pair, its cost, the size of its result and its BLAS class."""
        return self._rebuilt().step_table()

    def to_svg(self) -> str:
        """A picture of the plan."""
        return self._rebuilt().to_svg()

    def to_json(self) -> str:
        """The plan as a file for the `tn` program."""
        return self._rebuilt().to_json()

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the plan file, for `optimize=path` or the program's `--plan`."""
        self._rebuilt().save(path)

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def _rebuilt(self) -> _tn.Info:
        problem, expression = self._problem, self._problem.expression
        ready = {
            "path": self.path,
            "slices": [(expression.name(mode), extent) for mode, extent in self.slices],
        }
        return _tn.plan(expression.source, problem.shapes, problem.dtype, {}, ready)
