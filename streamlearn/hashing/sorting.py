"""Placed features as the rows of a CSR matrix: columns ascending, each once, none zero."""

import numpy as np

from streamlearn.compiled import Array, inline, int64, kernel
from streamlearn.compiled.scratch import Scratch
from streamlearn.hashing.spaces import FIRST_SLOT
from streamlearn.rows import Features

_LONG_TAIL = 16
_LONGEST_RUN = 64  # in one bucket; beyond that, sorting by insertion would be slow


@inline
def _spread(
    features: Features, start: int, end: int, buckets: Array, out: Features, n: int
) -> bool:
    """Copy a row to out[n] in buckets by slot; slots are so even that it is almost sorted."""
    slots, count = features.hashes, end - start
    low, high = 1 << 32, 0
    for i in range(start, end):
        low, high = min(low, int64(slots[i])), max(high, int64(slots[i]))
    scale = (2 * count << 32) // max(high - low + 1, 1)
    for bucket in range(2 * count + 1):
        buckets[bucket] = 0
    for i in range(start, end):
        buckets[((slots[i] - low) * scale >> 32) + 1] += 1
    longest = total = 0
    for bucket in range(2 * count + 1):
        longest, total = max(longest, buckets[bucket]), total + buckets[bucket]
        buckets[bucket] = total
    for i in range(start, end):
        bucket = (slots[i] - low) * scale >> 32
        at = n + buckets[bucket]
        out.hashes[at], out.values[at] = slots[i], features.values[i]
        buckets[bucket] += 1
    return longest <= _LONGEST_RUN


@inline
def _ascending_tail(slots: Array, start: int, end: int) -> int:
    """Where a long, sorted end of the row begins, such as a MinHash expansion; otherwise `end`."""
    tail = end - 1
    while tail > start and slots[tail - 1] < slots[tail]:
        tail -= 1
    return tail if end - tail >= _LONG_TAIL else end


@kernel
def _sort_rows(features: Features, first: int, last: int, buckets: Array, out: Features) -> bool:
    slots, values, n, is_sorted = out.hashes, out.values, 0, True
    for row in range(first, last):
        start, end = features.offsets[row], features.offsets[row + 1]
        begin, stop, tail = n, n + end - start, _ascending_tail(features.hashes, start, end)
        head = stop - (tail - start)  # the others are sorted at the row's end, and then merged
        is_even = _spread(features, start, tail, buckets, out, head)
        is_sorted &= is_even
        for i in range(head + 1, stop if is_even else head):
            slot, value = slots[i], values[i]
            while i > head and slots[i - 1] > slot:
                slots[i], values[i] = slots[i - 1], values[i - 1]
                i -= 1
            slots[i], values[i] = slot, value
        at = begin
        for i in range(tail, end):
            while head < stop and slots[head] <= features.hashes[i]:
                slots[at], values[at] = slots[head], values[head]
                at, head = at + 1, head + 1
            slots[at], values[at] = features.hashes[i], features.values[i]
            at += 1
        for i in range(begin, stop):
            if i + 1 < stop and slots[i + 1] == slots[i]:
                values[i + 1] += values[i]
            elif values[i] != 0 and slots[i] >= FIRST_SLOT:
                slots[n], values[n] = slots[i] - FIRST_SLOT, values[i]
                n += 1
        out.offsets[row - first + 1] = n
    return is_sorted


def sorted_rows(
    features: Features, start: int, end: int, scratch: Scratch
) -> tuple[Array, Array, Array, bool]:
    """New arrays of values, columns and offsets, and whether no row was too uneven to sort."""
    count = int(features.offsets[end])
    columns, values = np.empty(count, np.uint32), np.empty(count, np.float32)
    out = Features(np.zeros(end - start + 1, np.int64), columns, values, features.fields)
    is_sorted = _sort_rows(features, start, end, scratch.array("buckets", np.int32, 2 * count), out)
    count = int(out.offsets[-1])
    return values[:count], columns[:count].view(np.int32), out.offsets.astype(np.int32), is_sorted
