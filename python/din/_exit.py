"""Lets the interpreter exit while daemon threads use din.

Python ends such a thread when it next asks for the GIL, by an unwinding that C++ code does not survive. So the exit
waits for the calls under way, and other threads begin no more.
"""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Gate:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._callers: list[int] = []  # a thread's identifier for each call under way
        self._closer: int | None = None

    @contextmanager
    def passing(self) -> Iterator[None]:
        caller = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: self._closer in (None, caller) or caller in self._callers)
            self._callers.append(caller)
        try:
            yield
        finally:
            with self._changed:
                if caller in self._callers:  # It is not if the call has forked.
                    self._callers.remove(caller)
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closer = threading.get_ident()
            self._changed.wait_for(lambda: not self._callers)


_gate = Gate()
atexit.register(_gate.close)
os.register_at_fork(after_in_child=_gate.reset)

engine_call = _gate.passing
