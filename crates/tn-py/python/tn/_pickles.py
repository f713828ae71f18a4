"""Pickles that later releases can read."""

import dataclasses
from typing import Any

_FORMAT_VERSION = 1
_VERSION_KEY = "_pickle_version"


def stamped(state: dict[str, Any]) -> dict[str, Any]:
    """An object's state with the version of its format."""
    return {**state, _VERSION_KEY: _FORMAT_VERSION}


def unstamped(instance: object, state: dict[str, Any]) -> dict[str, Any]:
    """The state without its version, which must be one that this release reads."""
    values = dict(state)
    if (version := values.pop(_VERSION_KEY, 1)) > _FORMAT_VERSION:
        raise ValueError(
            f"this pickle of {type(instance).__name__} has format version {version},"
            f" and this release of tn reads up to {_FORMAT_VERSION}"
        )
    return values


class Versioned:
    """A dataclass that pickles with a format version. Fields that a pickle lacks get their defaults."""

    __slots__ = ()

    def __getstate__(self) -> dict[str, Any]:
        fields = {field.name: getattr(self, field.name) for field in _fields(self)}
        return stamped({**getattr(self, "__dict__", {}), **fields})

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):
            # tn 0.1 left pickling to Python, which stores an object's dictionary and its slots apart.
            attributes, slots = state
            state = {**(attributes or {}), **slots}
        values = unstamped(self, state)
        for field in _fields(self):
            if field.default is not dataclasses.MISSING:
                values.setdefault(field.name, field.default)
            elif field.default_factory is not dataclasses.MISSING:
                values.setdefault(field.name, field.default_factory())
        for name, value in values.items():
            object.__setattr__(self, name, value)


def _fields(instance: Any) -> tuple[dataclasses.Field[Any], ...]:
    return dataclasses.fields(instance)
