"""From a batch to slots: scaling, MinHash, crosses, admission and the hash space, in that order."""

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from streamlearn.compiled import Array, kernel
from streamlearn.compiled.functions import log2
from streamlearn.compiled.lanes import bits, where
from streamlearn.compiled.memory import load, store
from streamlearn.compiled.scratch import Scratch
from streamlearn.hashing.fields import Fields
from streamlearn.hashing.repeats import merge_repeats
from streamlearn.hashing.spaces import SlotMap, Space
from streamlearn.learning.admission import Admission, find_stand_ins
from streamlearn.learning.crosses import NO_PARENTS, Crosser
from streamlearn.learning.minhashing import MinHasher
from streamlearn.rows import Batch, Features
from streamlearn.settings import Settings


@kernel
def compress(values: Array, count: int) -> None:
    """x → ±log₂(1 + |x|) where |x| > 1, so that no raw count can dominate a row."""
    for at in range(0, count, 8):
        x = load(values, at, 8)
        size = where(x < 0, 0 - x, x)
        if bits(size > 1):
            small = log2(1 + size)
            store(values, at, where(size > 1, where(x < 0, 0 - small, small), x))


@dataclass
class Chunk:
    """The rows from `start` to `end` of a batch. Their features begin at entry 0."""

    start: int
    end: int
    features: Features
    parents: Array  # for each crossed entry, the entries that it was made from
    stand_ins: Array | None = None  # for each entry, the hash of its field's rare value
    is_placed: bool = False  # whether the hashes have become slots

    @property
    def entries(self) -> int:
        return int(self.features.offsets[self.end])


class Encoder:
    def __init__(self, settings: Settings, space: Space | None = None) -> None:
        self._scales, self._crosses = settings.value_scale == "log", settings.all_crosses
        self.space = space or Space(settings)
        self.minhasher = MinHasher(settings) if settings.minhash else None
        self.admission = Admission(settings) if settings.min_count > 1 else None
        self._maps: weakref.WeakKeyDictionary[Fields, tuple[SlotMap, Crosser | None]]
        self._maps = weakref.WeakKeyDictionary()
        self._lock = threading.RLock()

    def map_of(self, fields: Fields) -> tuple[SlotMap, Crosser | None]:
        with self._lock:
            if fields not in self._maps:
                proxy = weakref.proxy(fields)
                crosser = Crosser(self._crosses, proxy) if self._crosses else None
                self._maps[fields] = SlotMap(self.space, proxy), crosser
            slot_map, crosser = self._maps[fields]
            slot_map.refresh()
            if crosser:
                crosser.refresh()
            return slot_map, crosser

    def _stand_ins(self, batch: Batch, chunk: Chunk, scratch: Scratch) -> Array:
        out = scratch.array("stand-ins", np.uint32, chunk.entries)
        find_stand_ins(chunk.features, chunk.entries, chunk.parents, batch.fields.seeds, out)
        return out

    def chunks(self, batch: Batch, scratch: Scratch, traced: bool = False) -> Iterator[Chunk]:
        """One chunk or more, each overwritten by the next. This uses the batch up.

        It may run while another thread learns. Crossing can find more rows to be bad.
        `traced` chunks are not placed yet, and have their parents and stand-ins.
        """
        if batch.has_values and self._scales:
            compress(batch.features.values, batch.features.offsets[batch.size])
        traced |= self.admission is not None
        crosser = self.map_of(batch.fields)[1] if self._crosses and batch.size else None
        runs: Iterable[tuple[int, int, Features]] = [(0, batch.size, batch.features)]
        for run in self.minhasher.chunks(batch, scratch) if self.minhasher else runs:
            crossed = crosser and crosser.chunks(*run, batch.targets.faults, traced, scratch)
            for chunk in (Chunk(*part) for part in crossed or [(*run, NO_PARENTS)]):
                if traced:
                    chunk.stand_ins = self._stand_ins(batch, chunk, scratch)
                elif not self.space.per_field:  # there, rows before these may yet add ranges
                    self.place(batch, chunk)
                yield chunk

    def silence_untrained(self, batch: Batch) -> None:
        """For scoring, before `chunks`."""
        with self._lock:
            slot_map = self.map_of(batch.fields)[0]
            slot_map.silence_untrained(batch.features, int(batch.features.offsets[batch.size]))

    def meet_fields(
        self, batch: Batch, chunk: Chunk, teaches: Array, make_room: Callable[[int], None]
    ) -> None:
        """Give ranges to the fields that are new in the rows that teach."""
        with self._lock:
            slot_map = self.map_of(batch.fields)[0]
            if names := slot_map.new_fields(chunk.features, teaches, chunk.start, chunk.end):
                ranges = self.space.plan(names, batch.fields)
                make_room(max(first + (1 << size) for first, size in ranges.values()))
                for name, its in ranges.items():
                    self.space.add(name, its)

    def admit(self, batch: Batch, chunk: Chunk, teaches: Array, scratch: Scratch) -> None:
        if self.admission is None or chunk.stand_ins is None:
            return
        features, count, stand_ins = chunk.features, chunk.entries, chunk.stand_ins
        if self.minhasher:  # an expansion's columns stand for themselves
            exempt = self.minhasher.field_numbers(batch)
            is_exempt = np.isin(features.fields[:count], exempt[exempt >= 0])
            stand_ins = np.where(is_exempt, features.hashes[:count], stand_ins[:count])
        self.admission.admit(features, stand_ins, teaches, chunk.start, chunk.end)
        rows = features._replace(offsets=features.offsets[chunk.start :])
        merge_repeats(rows, chunk.end - chunk.start, scratch)

    def place(self, batch: Batch, chunk: Chunk) -> None:
        if not chunk.is_placed:
            self.map_of(batch.fields)[0].place(chunk.features, chunk.entries)
            chunk.is_placed = True
