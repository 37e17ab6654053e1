"""`Guard`: many threads score at once, or one learns."""

import contextlib
import threading
from collections.abc import Iterator


class Guard:
    """A readers-writer lock that prefers writers, so that busy scorers cannot starve learning.

    Work of microseconds may just hold `lock`: to read, or if there are no `readers`, to write.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.readers = 0
        self.writes = 0  # how many times `writing` was entered
        self._changed = threading.Condition(self.lock)
        self._waiting = 0
        self._writer: int | None = None

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """It may be entered inside `writing`, but not inside itself."""
        with self._changed:
            while self._waiting and self._writer != threading.get_ident():
                self._changed.wait()
            self.readers += 1
        try:
            yield
        finally:
            with self._changed:
                self.readers -= 1
                self._changed.notify_all()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        with self._changed:
            self._waiting += 1
            try:
                self._changed.wait_for(lambda: not self.readers)
            finally:
                self._waiting -= 1
                self._changed.notify_all()
            outer, self._writer = self._writer, threading.get_ident()
            self.writes += 1
            try:
                yield
            finally:
                self._writer = outer
