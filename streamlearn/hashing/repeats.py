"""Merge a feature that a row holds several times into one with the sum of the values.

Optimizers size each step by the feature's value, so a word given 1,000 times must be one feature.
"""

import numpy as np

from streamlearn.compiled import Array, helper, kernel
from streamlearn.compiled.scratch import Scratch
from streamlearn.rows import Features

_STAMPS = 1 << 14


def merge_buffers(scratch: Scratch, entries: int) -> tuple[Array, Array]:
    stamps = scratch.array("repeat stamps", np.uint8, _STAMPS + 1)
    return stamps, scratch.array("repeat index", np.int32, 4 * entries)


def merge_repeats(features: Features, rows: int, scratch: Scratch) -> bool:
    """Merge in place, and say whether anything was merged."""
    entries = int(features.offsets[rows])
    merge_rows(features, rows, *merge_buffers(scratch, entries))
    return bool(features.offsets[rows] < entries)


@helper
def _drop_zeros(features: Features, start: int, end: int) -> int:
    """Values that cancel are no feature, as a value of 0 is none. Returns the new end."""
    _, hashes, values, fields = features
    n = start
    for i in range(start, end):
        hashes[n], values[n], fields[n] = hashes[i], values[i], fields[i]
        n += values[i] != 0
    return n


@kernel
def merge_rows(features: Features, rows: int, stamps: Array, index: Array) -> None:
    offsets, hashes, values, fields = features
    start = n = 0
    for row in range(rows):
        end = offsets[row + 1]
        # A quick filter: most rows stamp no bucket twice, and are left as they are.
        stamps[_STAMPS] = stamps[_STAMPS] % 255 + 1  # it runs on from the last call
        stamp, suspect = stamps[_STAMPS], False
        if stamp == 1:
            for bucket in range(_STAMPS):
                stamps[bucket] = 0
        for i in range(start, end):
            bucket = hashes[i] & (_STAMPS - 1)
            suspect |= stamps[bucket] == stamp
            stamps[bucket] = stamp
        if suspect or n != start:
            size, cancels = 2, False
            while size < 2 * (end - start):
                size *= 2
            for bucket in range(size):
                index[bucket] = -1
            for i in range(start, end):
                bucket = hashes[i] & (size - 1)
                j = index[bucket]
                while j >= 0 and (hashes[j] != hashes[i] or fields[j] != fields[i]):
                    bucket = (bucket + 1) & (size - 1)
                    j = index[bucket]
                if j >= 0:
                    values[j] += values[i]
                    cancels |= values[j] == 0
                else:
                    index[bucket] = n
                    hashes[n], values[n], fields[n] = hashes[i], values[i], fields[i]
                    n += 1
            if cancels:
                n = _drop_zeros(features, offsets[row], n)
        else:
            n = end
        start, offsets[row + 1] = end, n
