"""Threads that read in turn, prepare side by side, and finish in the order of reading.

Each thread keeps its piece from start to end, so the data stays in its cache, at most one piece a
thread is in memory, and the result does not depend on the number of threads.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator

Finish = Callable[[], None]
Prepare = Callable[[], Finish]

_MOST_THREADS = 8  # by default; learning is serial, so more seldom help
_POLL_SECONDS = 0.05


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


class _Pipeline:
    def __init__(self, steps: Iterator[Prepare], stop: threading.Event) -> None:
        self._steps, self._stop = steps, stop
        self._reading, self._turn = threading.Lock(), threading.Condition()
        self._tickets = self._serving = 0
        self._exhausted = False
        self.ended = threading.Event()
        self.completed = False
        self.error: BaseException | None = None

    def _take(self) -> tuple[int, Finish | BaseException | None]:
        """The next ticket with what to do in its turn; None at the end of the input."""
        ticket = -1
        try:
            with self._reading:
                ticket, self._tickets = self._tickets, self._tickets + 1
                exhausted, self._exhausted = self._exhausted, True
                prepare = None if exhausted else next(self._steps, None)
                self._exhausted = prepare is None
            return ticket, prepare and prepare()
        except BaseException as error:  # it is raised in its turn, after the rows before it
            return ticket, error

    def work(self) -> None:
        while not self.ended.is_set():
            ticket, finish = self._take()
            with self._turn:
                while self._serving != ticket and not self.ended.is_set():
                    self._turn.wait()
                if self.ended.is_set() or self._stop.is_set():
                    return
                try:
                    if isinstance(finish, BaseException):
                        raise finish
                    if finish is None:
                        self.completed = True
                        self.ended.set()
                    else:
                        finish()
                except BaseException as error:
                    self.error = error
                    self.ended.set()
                self._serving += 1
                self._turn.notify_all()

    def halt(self) -> None:
        """Returns once no step is finishing, nor ever will. Threads stuck in a read are left."""
        self.ended.set()
        with self._turn:
            self._turn.notify_all()


def run_steps(steps: Iterator[Prepare], threads: int, stop: threading.Event) -> bool:
    """Returns whether every step ran, rather than `stop` ending the run between two of them.

    With no threads, all runs in the calling one.
    """
    if threads == 0:
        for prepare in steps:
            prepare()()
        return True
    pipeline = _Pipeline(steps, stop)
    workers: list[threading.Thread] = []
    try:
        with contextlib.suppress(RuntimeError):  # under a memory cap, fewer threads will do
            for _ in range(threads):
                worker = threading.Thread(target=pipeline.work, daemon=True)
                worker.start()
                workers.append(worker)
        if not workers:
            raise MemoryError("no thread could be started")
        while not pipeline.ended.wait(_POLL_SECONDS) and not stop.is_set():
            pass
    finally:
        pipeline.halt()
    for worker in workers:
        worker.join(2 * _POLL_SECONDS / threads)
    if pipeline.error is not None:
        raise pipeline.error
    return pipeline.completed
