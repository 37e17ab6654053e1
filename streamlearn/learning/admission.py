"""`--min-count`: until a Count-Min sketch has seen a feature often enough, it has a stand-in.

The stand-in is the "rare" value of the feature's field or, for a cross, of its fields together.
"""

import numpy as np

from streamlearn.compiled import Array, int64, kernel, tables
from streamlearn.compiled.lanes import lane, splat
from streamlearn.hashing.murmur import murmur_of_code
from streamlearn.hashing.spaces import CROSS
from streamlearn.rows import Features
from streamlearn.settings import Settings
from streamlearn.sketches.counters import add_conservatively, fetch, least

_DEPTH = 3
_LEAST_BITS, _MOST_BITS = 23, 29
_RARE = 0x06FF  # a code that no octave or sixteenth has
_LOOKAHEAD = 12
_SAMPLE = 1 << 14


@kernel
def find_stand_ins(
    features: Features, count: int, parents: Array, seeds: Array, out: Array
) -> None:
    """`parents` has a row for each field of the longest cross: the crossed entries, then −1."""
    for i in range(count):
        if features.fields[i] != CROSS:
            seed = int64(seeds[features.fields[i]])
        else:
            seed = 0
            for level in range(len(parents)):
                seed += int64(out[parents[level, i]]) if parents[level, i] >= 0 else 0
        out[i] = lane(murmur_of_code(splat(_RARE, np.uint32, 1), splat(seed, np.uint32, 1)), 0)


@kernel
def _admit(
    counters: Array,
    needed: int,
    features: Features,
    stand_ins: Array,
    teaches: Array,
    start: int,
    end: int,
) -> None:
    hashes = features.hashes
    for row in range(start, end):
        for i in range(features.offsets[row], features.offsets[row + 1]):
            fetch(counters, int64(hashes[i + _LOOKAHEAD]))
            if teaches[row]:
                seen = add_conservatively(counters, int64(hashes[i]), 1, needed)
            else:
                seen = least(counters, int64(hashes[i]))
            hashes[i] = hashes[i] if seen >= needed else stand_ins[i]


class Admission:
    def __init__(self, settings: Settings) -> None:
        self._needed = settings.min_count
        self.counts = True  # false while rows come again, as in a second pass
        width = 1 << min(max(settings.bits + 1, _LEAST_BITS), _MOST_BITS)
        flat = tables.allocate(width, _DEPTH, np.uint16, "lower --bits")
        self._counters = flat.reshape(_DEPTH, width)
        self.groups = flat.reshape(-1, 4)  # as they are stored

    def admit(
        self, features: Features, stand_ins: Array, teaches: Array, start: int, end: int
    ) -> None:
        """Count the features of the rows that teach, and replace all that are still rare."""
        _admit(self._counters, self._needed, features, stand_ins, teaches & self.counts, start, end)

    def false_admissions(self) -> float:
        """The chance that a feature never seen is let in at first sight."""
        return float((self._counters[:, :_SAMPLE] >= self._needed - 1).mean(axis=1).prod())
