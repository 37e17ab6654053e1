"""A thread's CPU time without Numba's, which would fall on whichever configuration came first."""

import threading
import time

from numba.core import event


class _Compiling(threading.local):
    depth, seconds = 0, 0.0


class _Listener(event.Listener):
    """Numba holds one reentrant lock while it compiles a kernel or loads it from the cache."""

    def on_start(self, event: event.Event) -> None:
        _compiling.seconds -= 0 if _compiling.depth else time.thread_time()
        _compiling.depth += 1

    def on_end(self, event: event.Event) -> None:
        _compiling.depth -= 1
        _compiling.seconds += 0 if _compiling.depth else time.thread_time()


_compiling = _Compiling()
event.register("numba:compiler_lock", _Listener())


def working_seconds() -> float:
    return time.thread_time() - _compiling.seconds
