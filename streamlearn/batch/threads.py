"""Work on chunks of rows in threads. Chunks depend on the data alone, so results do too."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

T = TypeVar("T")

_controller = functools.cache(ThreadpoolController)


def serial_blas() -> Any:
    """A context in which BLAS starts no threads, which would compete with ours."""
    return _controller().limit(limits=1, user_api="blas")


def chunk_rows(width: float, elements: int = 2**20) -> int:
    """How many rows of this width hold about so many elements."""
    return max(1, int(elements / max(width, 1)))


def map_chunks(function: Callable[[slice], T], rows: int, size: int) -> list[T]:
    """`function` of each slice of `size` rows, in order, on NUMBA_NUM_THREADS threads."""
    if rows <= size:
        return [function(slice(0, rows))]
    chunks = [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
    config: Any = numba.config
    with serial_blas(), ThreadPoolExecutor(config.NUMBA_NUM_THREADS) as pool:
        return list(pool.map(function, chunks))
