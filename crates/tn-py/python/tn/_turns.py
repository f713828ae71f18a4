"""Threads take turns with an object that changes as it works."""

import os
import threading


class Turns:
    """A `with` block lets one thread in at a time."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._lock = threading.RLock()
        # The process of each call that is running. A child that was forked during one would wait for ever.
        self._users: list[int] = []

    def __enter__(self) -> None:
        process = os.getpid()
        if self._users[:1] not in ([], [process]):
            raise RuntimeError(f"{self._what} was in use when this process was forked: make a new one")
        self._lock.acquire()
        self._users.append(process)

    def __exit__(self, *_: object) -> None:
        self._users.pop()
        self._lock.release()
