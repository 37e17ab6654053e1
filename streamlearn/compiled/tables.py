"""Large tables that kernels reach at random: allocating and scanning them."""

import contextlib
import mmap
import re
from pathlib import Path
from typing import Any

import numpy as np

from streamlearn.compiled import Array
from streamlearn.errors import UsageError

_MOST_SLOTS = 1 << 32
# Huge pages spare TLB misses, but a few rows would make all of a larger table resident.
_MOST_HUGE_BYTES = 3 << 29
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


def used_rows(table: Array) -> list[Array]:
    """The indices of the rows that are not all zero, in parts. A row is whole 8-byte words."""
    found = []
    for start in range(0, len(table), _ROWS_A_PART):
        words = table[start : start + _ROWS_A_PART].view(np.uint64)
        used = words[:, 0].copy()
        for column in words.T[1:]:
            used |= column
        found.append((np.flatnonzero(used) + start).astype(np.uint32))
    return found
