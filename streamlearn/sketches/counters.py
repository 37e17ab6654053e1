"""The counters of a Count-Min sketch (Cormode and Muthukrishnan, 2005), by 64-bit key ids.

A key has one counter in each row of a depth × width table. Its estimate is the least of them.
"""

import numpy as np

from streamlearn.compiled import Array, inline, int64, kernel
from streamlearn.compiled.memory import prefetch

LARGEST = 2**63 - 1
_GOLDEN, _ODD = 0x1E3779B97F4A7C15, 0x2545F4914F6CDD1D
_LOW_32 = 0xFFFFFFFF


@inline
def _column(key: int, row: int, width: int) -> int:
    """A multiply-xorshift hash, different for each row, scaled to the width."""
    x = (key + row * _GOLDEN) * _ODD
    x = (x ^ ((x >> 32) & _LOW_32)) * _ODD
    return ((x >> 32) & _LOW_32) * width >> 32


@inline
def fetch(counters: Array, key: int) -> None:
    depth, width = counters.shape
    for row in range(depth):
        prefetch(counters, row * width + _column(key, row, width))


@inline
def least(counters: Array, key: int) -> int:
    depth, width = counters.shape
    estimate = int64(counters[0, np.uint64(_column(key, 0, width))])
    for row in range(1, depth):
        estimate = min(estimate, counters[np.uint64(row), np.uint64(_column(key, row, width))])
    return estimate


@inline
def add_conservatively(counters: Array, key: int, count: int, top: int) -> int:
    """Raise the key's counters only as far as its new estimate (Estan and Varghese, 2002)."""
    depth, width = counters.shape
    before = least(counters, key)
    estimate = min(before, top - count) + count
    for row in range(depth if before < top else 0):
        at = np.uint64(row), np.uint64(_column(key, row, width))
        counters[at] = max(counters[at], estimate)
    return estimate


@kernel
def add_all(
    counters: Array, keys: Array, counts: Array, conservative: bool, columns: Array, out: Array
) -> None:
    """Count the keys, and write each one's estimate as it was just after. No counter wraps."""
    depth, width = counters.shape
    for i in range(len(keys)):
        out[i] = (
            add_conservatively(counters, keys[i], counts[i], LARGEST) if conservative else LARGEST
        )
    for row in range(0 if conservative else depth):  # a row at a time, so that it stays cached
        cells = counters[row]
        for i in range(len(keys)):  # apart, or each load below waits for the last store's address
            columns[i] = _column(keys[i], row, width)
        for i in range(len(keys)):
            cells[columns[i]] = raised = min(cells[columns[i]], LARGEST - counts[i]) + counts[i]
            out[i] = min(out[i], raised)


@kernel
def _estimate_all(counters: Array, keys: Array, out: Array) -> None:
    for i in range(len(keys)):
        out[i] = least(counters, keys[i])


def estimates_of(counters: Array, keys: Array) -> Array:
    out = np.empty(len(keys), np.int64)
    _estimate_all(counters, keys, out)
    return out
