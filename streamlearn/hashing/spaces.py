"""Hash spaces: from a feature's 32-bit hash to its slot and sign.

The low bits give the slot within a range, and the top bit gives the sign. In the shared space all
fields have one range. In the per-field space each has its own, and crosses have the shared one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, kernel
from streamlearn.compiled.lanes import view
from streamlearn.compiled.memory import load, store
from streamlearn.hashing.fields import IGNORED, Fields
from streamlearn.rows import Features, Targets
from streamlearn.settings import WILDCARD, Settings

INTERCEPT = 0
_UNTRAINED = 1  # a slot that never learns, for fields that have no range yet
_FIRST_SLOT = 2
_FIELD_BITS = 16
CROSS = -1  # the field number of a crossed feature


class Range(NamedTuple):
    first: int
    bits: int


class Space:
    """The fields that a model has learned from, each with its range of slots."""

    def __init__(self, settings: Settings, ranges: Sequence[tuple[str, int]] = ()) -> None:
        self.per_field = settings.hash_space == "per-field"
        self.sign_bit = 1 << 31 if settings.signed else 0
        self.shared = Range(_FIRST_SLOT, settings.bits)
        self._field_bits = settings.field_bits
        self.ranges: dict[str, Range] = {}
        uses_shared = not self.per_field or bool(settings.crosses)
        self.dimension = 1 << settings.bits if uses_shared else 0
        for name, bits in ranges:
            self.add(name, bits)

    @property
    def slots(self) -> int:
        return _FIRST_SLOT + self.dimension

    def bits_for(self, name: str, fields: Fields) -> int:
        if not self.per_field:
            return self.shared.bits
        sizes = {fields.canonical(other): bits for other, bits in self._field_bits}
        return sizes.get(name, sizes.get(WILDCARD, _FIELD_BITS))

    def add(self, name: str, bits: int) -> None:
        self.ranges[name] = Range(self.slots, bits) if self.per_field else self.shared
        self.dimension += self.per_field << bits


class SlotMap:
    """A `Space` as arrays for kernels, indexed by one more than a field's number."""

    def __init__(self, space: Space, fields: Fields) -> None:
        self._space, self._fields = space, fields
        self._firsts = np.array([space.shared.first], np.uint32)
        self._masks = np.array([(1 << space.shared.bits) - 1], np.uint32)
        self._mapped = self._ranges_seen = 0
        self._untrained: set[int] = set()

    def refresh(self) -> None:
        """Take in fields that readers have met, and ranges that the space has gained."""
        count, ranges = len(self._fields.names), len(self._space.ranges)
        if (count, ranges) == (self._mapped, self._ranges_seen):
            return
        if count >= len(self._firsts):
            self._firsts, self._masks = (
                np.resize(a, 2 * count) for a in (self._firsts, self._masks)
            )
        stale = self._untrained if ranges != self._ranges_seen else ()
        for number in [*stale, *range(self._mapped, count)]:
            self._map(number)
        self._mapped, self._ranges_seen = count, ranges

    def _map(self, number: int) -> None:
        first, bits = self._space.ranges.get(self._fields.names[number], Range(_UNTRAINED, 0))
        self._firsts[number + 1], self._masks[number + 1] = first, (1 << bits) - 1
        if first != _UNTRAINED or self._fields.roles[number] >= IGNORED:
            self._untrained.discard(number)
        else:
            self._untrained.add(number)

    def new_fields(self, features: Features, targets: Targets, start: int, end: int) -> list[str]:
        """The fields that these rows are the first to teach, in the order of their appearance."""
        if not self._untrained:
            return []
        found = np.empty(len(self._untrained), np.int64)
        count = _find_untrained(features, targets, start, end, self._firsts, found)
        self._firsts[found[:count] + 1] = _UNTRAINED
        return [self._fields.names[number] for number in found[:count].tolist()]

    def place(self, features: Features, count: int) -> None:
        """Turn the first `count` hashes into slots, and give their values their signs."""
        space = self._space
        _place(features, count, self._firsts, self._masks, space.per_field, space.sign_bit)


@kernel
def _find_untrained(
    features: Features, targets: Targets, start: int, end: int, firsts: Array, found: Array
) -> int:
    count = 0
    for row in range(start, end):
        if (
            targets.faults[row] == 0
            and targets.weights[row] > 0
            and not np.isnan(targets.labels[row])
        ):
            for i in range(features.offsets[row], features.offsets[row + 1]):
                if firsts[features.fields[i] + 1] == _UNTRAINED:
                    firsts[features.fields[i] + 1] = INTERCEPT  # so as to list it only once
                    found[count] = features.fields[i]
                    count += 1
    return count


@kernel
def _place(
    features: Features, count: int, firsts: Array, masks: Array, per_field: bool, sign_bit: int
) -> None:
    for at in range(0, count, 8):
        hashes = load(features.hashes, at, 8)
        signed = view(load(features.values, at, 8), np.uint32) ^ (hashes & sign_bit)
        store(features.values, at, view(signed, np.float32))
        if not per_field:
            store(features.hashes, at, (hashes & masks[0]) + firsts[0])
    for i in range(count if per_field else 0):
        entry = features.fields[i] + 1
        features.hashes[i] = (features.hashes[i] & masks[entry]) + firsts[entry]
