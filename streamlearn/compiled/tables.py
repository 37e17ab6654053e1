"""Large tables that kernels reach at random: allocating and scanning them."""

import contextlib
import math
import mmap
import re
from pathlib import Path
from typing import Any

import numpy as np

from streamlearn.compiled import Array, kernel
from streamlearn.compiled.memory import rewrite
from streamlearn.errors import UsageError

_MOST_SLOTS = 1 << 32
# Huge pages spare TLB misses, but a few rows would make all of a larger table resident.
_MOST_HUGE_BYTES = 3 << 29
_SMALL_SHIFT, _HUGE_SHIFT = 12, 21
_ROWS_A_PART = 1 << 16


def available_bytes() -> float:
    """What Linux and the container still offer; elsewhere the allocation itself has to fail."""
    available = [float("inf")]
    with contextlib.suppress(OSError):
        free = re.findall(r"MemAvailable:\s*(\d+) kB", Path("/proc/meminfo").read_text())
        available += [int(kilobytes) << 10 for kilobytes in free]
    for limit in "memory.max", "memory/memory.limit_in_bytes":
        with contextlib.suppress(OSError, ValueError):
            available.append(int(Path("/sys/fs/cgroup", limit).read_text()))
    return min(available)


def allocate(slots: int, width: int, dtype: type[np.number[Any]], remedy: str) -> Array:
    """Zeros that start on a page, so that no slot straddles two cache lines."""
    size = slots * width * np.dtype(dtype).itemsize
    if slots <= _MOST_SLOTS and size <= available_bytes():
        with contextlib.suppress(OSError):
            memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
            if size <= _MOST_HUGE_BYTES:
                with contextlib.suppress(OSError, AttributeError):
                    memory.madvise(mmap.MADV_HUGEPAGE)
            return np.frombuffer(memory, dtype)
    raise UsageError(
        f"a table of {slots:,} slots needs {size / 2**30:.1f} GiB, more memory than is available; "
        f"{remedy}"
    )


@kernel
def _claim(memory: Array, slots: Array, slot_bytes: int, shift: int, claimed: Array) -> None:
    for slot in slots:
        page = slot * slot_bytes >> shift
        if not claimed[page]:
            claimed[page] = True
            rewrite(memory, page << shift)


class Pages:
    """A table's pages. One that is read before it is written faults twice, the second time in a
    way that stops all threads, and on many systems it then cannot be huge.
    """

    def __init__(self, table: Array, width: int) -> None:
        self._memory, self._slot_bytes = table.view(np.uint8), width * table.itemsize
        self._shift = _HUGE_SHIFT if table.nbytes <= _MOST_HUGE_BYTES else _SMALL_SHIFT
        self._claimed = np.zeros((table.nbytes >> self._shift) + 1, np.bool_)
        # A huge page that so many features have not reached is seldom needed.
        self._features_left = 64 * len(self._claimed) if self._shift == _HUGE_SHIFT else math.inf

    def claim(self, slots: Array) -> None:
        """Be the first to write to these slots' pages, changing nothing. Any thread may."""
        if self._features_left > 0:
            self._features_left -= len(slots)
            _claim(self._memory, slots, self._slot_bytes, self._shift, self._claimed)


@kernel
def _find_used(words: Array, first: int, out: Array) -> int:
    count = 0
    for row in range(len(words)):
        used = 0
        for k in range(words.shape[1]):
            used |= words[row, k]
        out[count] = first + row
        count += used != 0
    return count


def used_rows(table: Array) -> list[Array]:
    """The indices of the rows that are not all zero, in parts. A row is whole 8-byte words."""
    found, out = [], np.empty(_ROWS_A_PART, np.uint32)
    for start in range(0, len(table), _ROWS_A_PART):
        words = table[start : start + _ROWS_A_PART].view(np.int64)
        found.append(out[: _find_used(words, start, out)].copy())
    return found
