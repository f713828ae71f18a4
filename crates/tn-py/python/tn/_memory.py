"""Workspace from a user's allocator, and the error for too little of it."""

import ctypes
import math
import os
import weakref
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ._arrays import Array


class MemoryLimitExceeded(MemoryError):
    """A call needs `requirement` bytes, which is more than the memory limit of `limit` bytes.

    `device_id` is the option of that name, if a `Network` or a decomposition was given one.
    """

    def __init__(
        self, limit: int, requirement: float, device_id: int | str | None = None, message: str | None = None
    ) -> None:
        super().__init__(
            message or f"the memory limit of {limit} bytes is too low: the call needs {requirement} bytes"
        )
        self.limit = limit
        self.requirement = math.ceil(requirement) if math.isfinite(requirement) else requirement
        self.device_id = device_id

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.limit, self.requirement, self.device_id, str(self))


class MemoryPointer:
    """`size` bytes of host memory at address `device_ptr`. `finalizer` is called when tn lets go of them."""

    def __init__(self, device_ptr: int, size: int, finalizer: Callable[[], object] | None = None) -> None:
        self.device_ptr = device_ptr
        self.size = size
        if finalizer is not None:
            weakref.finalize(self, finalizer)


@runtime_checkable
class BaseCUDAMemoryManager(Protocol):
    """An allocator of workspace, under cuTensorNet's name for it."""

    def memalloc(self, size: int) -> Any:
        """At least `size` bytes of host memory: a `MemoryPointer`, or any writable buffer."""


def allocate(allocator: BaseCUDAMemoryManager, size: int) -> Array:
    """The allocator's memory, as an array that keeps it alive."""
    memory = allocator.memalloc(size)
    if hasattr(memory, "device_ptr"):
        pointer = memory
        memory = (ctypes.c_ubyte * pointer.size).from_address(pointer.device_ptr)
        memory.owner = pointer
        _check_on_host(memory)
    return np.frombuffer(memory, np.uint8)


def _check_on_host(memory: Any) -> None:
    """An allocator written for a GPU gives addresses that would crash tn, but only fail a system call."""
    ends = os.pipe()
    try:
        os.write(ends[1], memoryview(memory)[:1])
    except OSError:
        raise ValueError("memalloc must return host memory, but its address cannot be read") from None
    finally:
        for end in ends:
            os.close(end)
