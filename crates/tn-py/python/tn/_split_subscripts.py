"""Subscripts with two outputs, in the plain form that the native half reads."""

import string
import sys
from collections.abc import Container, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

_ELLIPSIS = "..."


def unused_letters(used: Container[str] = "") -> Iterator[str]:
    """Labels for an einsum string: the 52 of ASCII, and then the other letters of Unicode."""
    others = filter(str.isalpha, map(chr, range(128, sys.maxunicode + 1)))
    return (letter for letter in chain(string.ascii_letters, others) if letter not in used)


def terms_of(subscripts: str) -> tuple[list[str], list[str]]:
    """The labels of each operand, and of each output."""
    inputs, _, outputs = "".join(subscripts.split()).partition("->")
    return inputs.split(","), outputs.split(",")


def plain_subscripts(subscripts: str, operands: Sequence[Any]) -> str:
    """The subscripts with letters for an ellipsis, and with a bond that is no label of an operand.

    As in cuTensorNet, the new bond may have the name of a bond between operands, which is summed.
    Other mistakes are left for the native half to report.
    """
    if not isinstance(subscripts, str):
        raise TypeError(f"the subscripts of a decomposition must be a string, not {subscripts!r}")
    if len(operands) == 1 and _ELLIPSIS not in subscripts:
        return subscripts
    inputs, outputs = terms_of(subscripts)
    if len(outputs) != 2:
        return subscripts
    letters = unused_letters(subscripts)
    if _ELLIPSIS in subscripts:
        inputs, outputs = _without_ellipsis(inputs, outputs, [np.ndim(one) for one in operands], letters)
    shared = set(outputs[0]) & set(outputs[1])
    if len(shared) == 1 and sum(not shared.isdisjoint(term) for term in inputs) > 1:
        old, new = shared.pop(), next(letters)
        outputs = [term.replace(old, new) for term in outputs]
    return f"{','.join(inputs)}->{','.join(outputs)}"


def _without_ellipsis(
    inputs: list[str], outputs: list[str], ranks: list[int], letters: Iterator[str]
) -> tuple[list[str], list[str]]:
    """The axes of the ellipses are matched from the last, as NumPy broadcasts them."""
    if len(inputs) != len(ranks):
        raise ValueError(f"the subscripts name {len(inputs)} operands, but there are {len(ranks)}")
    if any(term.count(_ELLIPSIS) > 1 for term in inputs) or ",".join(outputs).count(_ELLIPSIS) > 1:
        raise ValueError("'...' may stand once in each operand, and in only one of the two outputs")
    counts = [
        max(rank - len(term) + len(_ELLIPSIS), 0) if _ELLIPSIS in term else 0
        for term, rank in zip(inputs, ranks, strict=True)
    ]
    axes = "".join(islice(letters, max(counts)))
    named = [
        term.replace(_ELLIPSIS, axes[len(axes) - count :]) for term, count in zip(inputs, counts, strict=True)
    ]
    return named, [term.replace(_ELLIPSIS, axes) for term in outputs]
