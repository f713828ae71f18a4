"""Pickles that later releases can read."""

import dataclasses
from typing import Any

_FORMAT_VERSION = 1
_VERSION_KEY = "_pickle_version"


class Versioned:
    """A dataclass that pickles with a format version. Fields that a pickle lacks get their defaults."""

    __slots__ = ()

    def __getstate__(self) -> dict[str, Any]:
        fields = {field.name: getattr(self, field.name) for field in _fields(self)}
        return {**getattr(self, "__dict__", {}), **fields, _VERSION_KEY: _FORMAT_VERSION}

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):
            # tn 0.1 left pickling to Python, which stores an object's dictionary and its slots apart.
            attributes, slots = state
            state = {**(attributes or {}), **slots}
        values = dict(state)
        if (version := values.pop(_VERSION_KEY, 1)) > _FORMAT_VERSION:
            raise ValueError(
                f"this pickle of {type(self).__name__} has format version {version},"
                f" and this release of tn reads up to {_FORMAT_VERSION}"
            )
        for field in _fields(self):
            if field.default is not dataclasses.MISSING:
                values.setdefault(field.name, field.default)
            elif field.default_factory is not dataclasses.MISSING:
                values.setdefault(field.name, field.default_factory())
        for name, value in values.items():
            object.__setattr__(self, name, value)


def _fields(instance: Any) -> tuple[dataclasses.Field[Any], ...]:
    return dataclasses.fields(instance)
