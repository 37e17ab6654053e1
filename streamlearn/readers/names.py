"""Looking up namespaces and JSON keys from inside a kernel.

A parser notes the names that it cannot find; Python gives them numbers; the block is parsed again.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from streamlearn.compiled import Array, helper, inline
from streamlearn.compiled.memory import load_word
from streamlearn.fields import IGNORED, Fields

T = TypeVar("T")

_ODD = 0x2545F4914F6CDD1D
_MISSES = 1 << 14
UNKNOWN, _LEFT_OUT = -1, -2


class Names(NamedTuple):
    table: Array  # open addressing: a key, then field·2³² + seed; key 0 is a free place
    roles: Array
    misses: Array  # a count, then (key, start, length) for each name that was not found


@inline
def name_key(data: Array, start: int, length: int, parent: int) -> int:
    """64 bits for a name below the name `parent` (0 at the top); exact for a short top name."""
    key = parent
    while length >= 8:
        key = _stir(_stir(key) ^ load_word(data, start))
        start, length = start + 8, length - 8
    tail = load_word(data, start) & ((1 << 8 * length) - 1) | (length + 1) << 56
    return _stir(key) ^ tail if key else tail


@inline
def _stir(key: int) -> int:
    key *= _ODD
    return key ^ ((key >> 29) & ((1 << 35) - 1))


@inline
def find_field(table: Array, key: int) -> tuple[int, int]:
    """A field's number (or UNKNOWN, or _LEFT_OUT) and its seed."""
    place = (key * _ODD) >> 40
    while True:
        place &= len(table) - 2
        if table[place] == key:
            return table[place + 1] >> 32, table[place + 1] & 0xFFFFFFFF
        if table[place] == 0:
            return UNKNOWN, 0
        place += 2


@helper
def note_miss(misses: Array, key: int, start: int, length: int) -> None:
    if misses[0] < _MISSES:
        at = 1 + 3 * misses[0]
        misses[at], misses[at + 1], misses[at + 2] = key, start, length
        misses[0] += 1


class NameTable:
    """A kernel's way to the shared `Fields`, for one thread at a time."""

    def __init__(self, fields: Fields, seed_of: Callable[[str], int] | None = None) -> None:
        """`seed_of` replaces the fields' own seeds."""
        self._fields, self._seed_of = fields, seed_of
        self._entries: dict[int, int] = {}
        self._table = np.zeros(1 << 13, np.int64)
        self._misses = np.zeros(1 + 3 * _MISSES, np.int64)

    @property
    def names(self) -> Names:
        return Names(self._table, self._fields.roles, self._misses)

    def parse(self, data: Array, parser: Callable[[Names], T]) -> T:
        """Run `parser` until it knows every name in `data`."""
        while True:
            self._misses[0] = 0
            result = parser(self.names)
            if not self._misses[0]:
                return result
            self.add_missed(data)

    def add_missed(self, data: Array) -> None:
        missed = self._misses[1 : 1 + 3 * self._misses[0]].reshape(-1, 3)
        _, firsts = np.unique(missed[:, 0], return_index=True)
        for key, start, length in missed[np.sort(firsts)].tolist():
            name = data[start : start + length].tobytes().decode(errors="surrogateescape")
            self._add(key, self._fields.number(name))

    def _add(self, key: int, number: int) -> None:
        field = _LEFT_OUT if self._fields.roles[number] == IGNORED else number
        name, seed = self._fields.names[number], int(self._fields.seeds[number])
        added = {key: field << 32 | (self._seed_of(name) if self._seed_of else seed)}
        self._entries |= added
        if 8 * len(self._entries) > len(self._table):
            self._table, added = np.zeros(4 * len(self._table), np.int64), self._entries
        mask = len(self._table) - 2
        for key, entry in added.items():
            place = (key * _ODD >> 40) & mask
            while self._table[place]:
                place = (place + 2) & mask
            self._table[place : place + 2] = key, entry


class NameIndex(NameTable, threading.local):
    """Each thread's own table."""
