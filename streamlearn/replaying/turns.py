"""Steps that batches must take in the order of reading, while several threads carry them."""

import contextlib
import math
import threading
from collections.abc import Iterator


class AbandonedError(Exception):
    """An earlier batch has failed, so this one's turn will never come."""


class Turns:
    """While one batch is at a step, later ones can be at earlier steps."""

    def __init__(self, steps: int) -> None:
        self._serving = [0] * steps
        self._failed = math.inf
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def take(self, step: int, ticket: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._serving[step] == ticket or self._failed < ticket)
            if self._failed < ticket:
                raise AbandonedError
        yield
        with self._changed:
            self._serving[step] += 1
            self._changed.notify_all()

    def fail(self, ticket: int) -> None:
        with self._changed:
            self._failed = min(self._failed, ticket)
            self._changed.notify_all()
