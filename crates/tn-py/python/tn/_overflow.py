"""The warning for a run that leaves the floating range."""

import inspect
import warnings
from collections.abc import Iterable
from itertools import takewhile

from . import _tn
from ._arrays import Array


def warn_of_overflow(outputs: Iterable[Array | None], inputs: Iterable[Array], remedy: str) -> None:
    """Warns if finite inputs gave an output that is not finite, and names the method that avoids it."""
    spoilt = [output for output in outputs if output is not None and not _tn.is_finite(output)]
    if spoilt and all(map(_tn.is_finite, inputs)):
        message = f"overflow in a contraction of finite operands: Network.{remedy} has no such limit"
        warnings.warn(message, RuntimeWarning, stacklevel=_frames_in_package() + 1)


def _frames_in_package() -> int:
    """How many of the caller's frames are tn's own. A warning should point at the first that is not."""
    modules = (frame.frame.f_globals.get("__package__") for frame in inspect.stack(context=0)[1:])
    return len(list(takewhile(lambda package: package == __package__, modules)))
