"""Replacing a field's features with their b-bit MinHash expansion."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, kernel
from streamlearn.compiled.scratch import Scratch
from streamlearn.hashing.spaces import minhash_range_bits
from streamlearn.rows import Batch, Features
from streamlearn.settings import Settings
from streamlearn.sketches import minima

_ENTRIES_A_CHUNK = 1 << 19


class _Expansion(NamedTuple):
    table: Array
    size: int
    bits: int
    range_bits: int


@kernel
def _expand(
    features: Features,
    start: int,
    end: int,
    fields: Array,
    how: _Expansion,
    work: Array,
    one: Array,
    out: Features,
) -> None:
    """Copy rows to `out` with the expansions of `fields` last, in that order."""
    n = out.offsets[start] = 0
    for row in range(start, end):
        first, last = features.offsets[row], features.offsets[row + 1]
        for i in range(first, last):
            out.hashes[n], out.values[n] = features.hashes[i], features.values[i]
            out.fields[n] = features.fields[i]
            stays = True
            for field in fields:
                stays &= field != features.fields[i]
            n += stays
        for place in range(len(fields)):
            count = 0
            for i in range(first, last):
                work[count] = features.hashes[i]
                count += features.fields[i] == fields[place]
            if count:
                minima.set_minima(work, 0, count, how.table, one)
                for j in range(how.size):
                    # The low bits are the column. Those above tell crosses apart; the sign stays +.
                    column = j << how.bits | one[j] & ((1 << how.bits) - 1)
                    noise = ((column + 1) * (2 * place + 1) * 0x9E3779B1 >> 8) << how.range_bits
                    out.hashes[n + j] = (column | noise) & 0x7FFFFFFF
                    out.values[n + j], out.fields[n + j] = 1, fields[place]
                n += how.size
        out.offsets[row + 1] = n


class MinHasher:
    def __init__(self, settings: Settings) -> None:
        self._names = settings.minhash
        size, bits = settings.minhash_size, settings.minhash_bits
        table = minima.permutations(size, settings.hash_seed)
        self._how = _Expansion(table, size, bits, minhash_range_bits(settings))

    def field_numbers(self, batch: Batch) -> Array:
        """−1 for a field that has not been met."""
        return np.array([batch.fields.find(name) for name in self._names], np.int32)

    def chunks(self, batch: Batch, scratch: Scratch) -> Iterator[tuple[int, int, Features]]:
        """Runs of rows, each overwritten by the next."""
        fields, entries = self.field_numbers(batch), int(batch.features.offsets[batch.size])
        added = self._how.size * len(fields)
        step = max(_ENTRIES_A_CHUNK // added, 1)
        out = Features.reserve(
            scratch, "expanded", batch.size, entries + min(step, batch.size) * added
        )
        work = scratch.array("set", np.uint32, entries)
        one = scratch.array("minima", np.uint32, len(self._how.table))
        for start in range(0, max(batch.size, 1), step):
            end = min(start + step, batch.size)
            _expand(batch.features, start, end, fields, self._how, work, one, out)
            yield start, end, out
