"""Kernels that give typed values the features of their text, without a slow cast to text."""

import math

import numpy as np

from streamlearn.compiled import Array, int64, kernel
from streamlearn.compiled.memory import load, load_word, prefetch, store
from streamlearn.hashing.cells import (
    LIST,
    NOTHING,
    ONE,
    Described,
    describe_fraction,
    describe_value,
    emit,
)
from streamlearn.hashing.instants import hash_instant
from streamlearn.hashing.numbers import MINUS, write_integer
from streamlearn.rows import Features, Spans

INTEGER_BYTES = 20  # the longest int64 or uint64


@kernel
def spell_integers(values: Array, signed: bool, present: Array, out: Spans) -> None:
    """Write int64 values (or uint64, by their bits) in decimal."""
    at = 0
    for i in range(len(values)):
        value = values[i]
        negative = signed & (value < 0)
        out.starts[i], out.data[at] = at, MINUS
        at = write_integer(np.uint64(-value if negative else value), out.data, at + negative)
        out.lengths[i] = (at - out.starts[i]) & -int64(present[i])


@kernel
def index_integers(values: Array, present: Array, indices: Array, entries: Array) -> int:
    """Make a dictionary of the integers from −1 on and then all others. Returns its length."""
    count = small = len(values) // 16
    for k in range(small):
        entries[k] = k - 1
    for i in range(len(values)):
        place = (values[i] + 1) & -int64(present[i])
        is_other = int64(np.uint64(place) >= np.uint64(small))
        entries[count], indices[i] = values[i], place + ((count - place) & -is_other)
        count += is_other
    return count


@kernel
def split_floats(
    values: Array, present: Array, limit: float, integers: Array, whole: Array, fractions: Array
) -> int:
    """Mark whole numbers and fractions. Returns how many fractions; −1 if a value is too big."""
    count = huge = 0
    for i in range(len(values)):
        is_small = present[i] & (abs(values[i]) < limit)
        integers[i] = int64(values[i] if is_small else 0.0)
        whole[i] = is_small & (integers[i] == values[i])
        fractions[i] = is_small & (integers[i] != values[i])
        count += fractions[i]
        huge += present[i] & (abs(values[i]) >= limit)
    return -1 if huge else count


@kernel
def spell_views(views: Array, present: Array, out: Spans) -> bool:
    """Copy Arrow's string views, if each is short enough to hold its text itself."""
    longest = 0
    for i in range(len(present)):
        store(out.data, 16 * i, load(views, 16 * i, 16))
        length = load_word(views, 16 * i) & 0xFFFFFFFF & -int64(present[i])
        out.starts[i], out.lengths[i], longest = 16 * i + 4, length, max(longest, length)
    return longest <= 12


@kernel
def describe_floats(
    values: Array, chosen: Array, seeds: Array, explicit: bool, out: Described, base: int
) -> None:
    """Describe the chosen values: as explicit ones, or by the cell rule if they are not whole."""
    for i in range(len(values)):
        if chosen[i]:
            if explicit:
                kind, first, second = describe_value(values[i], int64(seeds[i]), out.spelling)
            elif math.isnan(values[i]):
                kind, first, second = NOTHING, 0, 0
            else:
                kind, first, second = describe_fraction(values[i], int64(seeds[i]))
            out.kinds[base + i], out.first[base + i], out.second[base + i] = kind, first, second


@kernel
def describe_instants(
    ticks: Array, per_second: int, present: Array, seed: int, out: Described, base: int
) -> None:
    for i in range(len(ticks)):
        nanoseconds = ticks[i] % per_second * (10**9 // per_second)
        out.kinds[base + i] = ONE * present[i]
        out.first[base + i] = hash_instant(ticks[i] // per_second, nanoseconds, seed, out.spelling)


@kernel
def copy_entries(indices: Array, present: Array, entries: int, out: Described, base: int) -> None:
    """Give each cell the description of its dictionary entry, which lie from `entries` on."""
    for i in range(len(indices)):
        entry = entries + (indices[i] & -int64(present[i]))
        out.kinds[base + i] = out.kinds[entry] & -int64(present[i])
        out.first[base + i], out.second[base + i] = out.first[entry], out.second[entry]


@kernel
def emit_columns(
    cells: Described, stride: int, fields: Array, rows: int, out: Features, faults: Array
) -> None:
    """Turn cells that lie column after column, `stride` apart, into rows of features."""
    n = 0
    for row in range(rows):
        worst = 0
        if row % 16 == 0:  # too many columns for the hardware to follow
            for ahead in range(row + 32, row + 32 + len(fields) * stride, stride):
                prefetch(cells.first, ahead)
                prefetch(cells.second, ahead)
                prefetch(cells.kinds, ahead)
        for column in range(len(fields)):
            i = column * stride + row
            if cells.kinds[i] != LIST:
                n, fault = emit(cells, i, fields[column], out, n)
                worst = max(worst, fault)
            else:
                for element in range(int64(cells.first[i]), int64(cells.second[i])):
                    n, fault = emit(cells, element, fields[column], out, n)
                    worst = max(worst, fault)
        out.offsets[row + 1], faults[row] = n, worst
