"""What every test runs under."""

import os
import signal
from collections.abc import Iterator

import pytest

# quimb's factorisations would take far longer to compile than to run on the tests' small tensors.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_interrupts() -> Iterator[None]:
    """A shell starts a background job with Ctrl-C ignored, and a test of a long call would never end."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)
