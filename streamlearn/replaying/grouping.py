"""Which window and segment each row counts in, and in which of that group's blocks.

A group has BLOCKS consecutive stretches of the log, whose sums give its confidence intervals. All
of this depends on the rows alone, so results from separate passes or machines line up.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, int64, kernel
from streamlearn.hashing.numbers import trim
from streamlearn.readers.names import name_key
from streamlearn.replaying.spans import SECOND, UNITS
from streamlearn.replaying.times import NO_TIME
from streamlearn.rows import Aside, Spans

BLOCKS = 64
MOST_SEGMENTS = 1000
OTHERS = "(all others)"
_MOST_WINDOWS, _MOST_CHOSEN_WINDOWS = 10_000, 60
_MONDAY = 4 * UNITS["d"]  # after the first day of 1970
_TIME_STEPS = (5, 2, 3, 2, 5, 2, 3, 2, 3, 2, 2, 7, 2, 2)  # 1s 5s 10s 30s 1m 5m ... 12h 1d 1w 2w 4w


class Placement(NamedTuple):
    places: Array  # for each row: group·BLOCKS + block, or −1 if it counts in none
    groups: int
    moves: list[Array]  # before these rows, sums move from each place i to moves[0][i], and so on


class Windows:
    """Stretches of equal width. When there are too many, they widen by the next of `steps`."""

    def __init__(self, width: int, most: int, steps: Iterator[int], in_time: bool) -> None:
        self.width, self._most, self._steps, self._in_time = width, most, steps, in_time
        self.starts: dict[int, int] = {}  # each window's number, by its start

    @staticmethod
    def whole() -> "Windows":
        return Windows(BLOCKS, 1, itertools.repeat(2), in_time=False)

    @staticmethod
    def of(width: int | None, in_time: bool) -> "Windows":
        if width is not None:
            return Windows(width, _MOST_WINDOWS, itertools.repeat(2), in_time)
        steps = itertools.chain(_TIME_STEPS * in_time, itertools.cycle((5, 2)))
        return Windows(SECOND if in_time else 10, _MOST_CHOSEN_WINDOWS, steps, in_time)

    def _start_of(self, values: Array) -> Array:
        origin = _MONDAY if self._in_time and self.width % UNITS["w"] == 0 else 0
        return values - (values - origin) % self.width

    def _numbered(self, starts: Array) -> Array:
        return np.array([self.starts.setdefault(s, len(self.starts)) for s in starts.tolist()], int)

    def _widen(self) -> Array:
        old, narrow, factor = np.array([*self.starts], np.int64), self.width, next(self._steps)
        self.starts, self.width = {}, narrow * factor
        new = self._start_of(old)
        blocks = (((old - new) // narrow * BLOCKS)[:, None] + np.arange(BLOCKS)) // factor
        return (self._numbered(new)[:, None] * BLOCKS + blocks).ravel()

    def place(self, values: Array) -> Placement:
        """`values` are times or row numbers."""
        places, moves = np.empty(len(values), np.int64), []
        runs, starts = np.empty_like(places), np.empty_like(places)
        while True:
            origin = int(self._start_of(np.zeros(1, np.int64))[0])
            count = _find_runs(values, origin, self.width, starts, runs, places)
            distinct, of_run = np.unique(starts[:count], return_inverse=True)
            if (
                len(self.starts) + sum(s not in self.starts for s in distinct.tolist())
                <= self._most
            ):
                break
            moves.append(self._widen())
        firsts = np.append(self._numbered(distinct)[of_run] * BLOCKS, 0)
        return Placement(places + firsts[runs], len(self.starts), moves)


@kernel
def _find_runs(
    values: Array, origin: int, width: int, starts: Array, runs: Array, blocks: Array
) -> int:
    """List the window of each run of rows that share one, and each row's run and block."""
    count = start = 0
    for r in range(len(values)):
        if values[r] == NO_TIME:
            runs[r] = blocks[r] = -1
            continue
        if count == 0 or not start <= values[r] < start + width:
            start = starts[count] = values[r] - (values[r] - origin) % width
            count += 1
        runs[r] = count - 1
        blocks[r] = min(int64((values[r] - start) / width * BLOCKS), BLOCKS - 1)
    return count


@kernel
def _keys_of(text: Spans, is_good: Array, keys: Array) -> None:
    for r in range(len(keys)):
        start, length = int64(text.starts[r]), text.lengths[r] * is_good[r]
        start, end = trim(text.data, start, start + length) if length else (0, 0)
        keys[r] = name_key(text.data, start, end - start, 0)


@kernel
def _number_keys(
    keys: Array, is_good: Array, table: Array, count: int, out: Array, new: Array
) -> int:
    """Number the keys as they first appear, listing those rows in `new`. Returns how many."""
    added = 0
    for r in range(len(keys)):
        place = (keys[r] * 0x2545F4914F6CDD1D >> 40) & (len(table) - 1)
        while table[place, 1] >= 0 and table[place, 0] != keys[r]:
            place = (place + 1) & (len(table) - 1)
        if table[place, 1] < 0 and is_good[r] and count + added < MOST_SEGMENTS:
            table[place, 0], table[place, 1], new[added] = keys[r], count + added, r
            added += 1
        out[r] = table[place, 1] if table[place, 1] >= 0 else MOST_SEGMENTS
    return added


class Segments:
    """A column's values. Past MOST_SEGMENTS, new ones count together."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._table = np.full((4096, 2), -1, np.int64)

    def place(self, cells: Aside, is_good: Array, whole: Placement) -> Placement:
        """A segment's blocks are those of the `whole` log."""
        keys, numbers, new = np.empty((3, len(is_good)), np.int64)
        if isinstance(cells, Spans):
            _keys_of(cells, is_good, keys)
        else:
            keys[:] = cells.view(np.int64)
        before = len(self.names)
        for row in new[: _number_keys(keys, is_good, self._table, before, numbers, new)].tolist():
            if isinstance(cells, Spans):
                self.names.append(cells.text(row).strip().decode(errors="backslashreplace"))
            else:
                self.names.append(str(np.datetime_as_string(cells[row], "auto")).replace("NaT", ""))
        if len(self.names) == MOST_SEGMENTS and (numbers[is_good] == MOST_SEGMENTS).any():
            self.names.append(OTHERS)
        firsts = np.arange(before)[:, None] * BLOCKS
        moves = [(firsts + move).ravel() for move in whole.moves]
        places = np.where(is_good, numbers * BLOCKS + whole.places, -1)
        return Placement(places, len(self.names), moves)
