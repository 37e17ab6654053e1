"""N-grams, and the rest of what Vowpal Wabbit does to a row before it crosses it.

A row's features are gathered by group: by field, or under VW's hashing by first letter. Each group
is followed by its n-grams, whose hash is h ← h·27942141 + next and whose value is 1.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamlearn import limits
from streamlearn.compiled import Array, inline, int64, kernel
from streamlearn.compiled.memory import load, store
from streamlearn.compiled.scratch import Scratch
from streamlearn.errors import UsageError
from streamlearn.fields import TEXT, Fields
from streamlearn.learning.crosses import ENTRIES_A_CHUNK, NO_PARENTS
from streamlearn.rows import TOO_MANY_CROSSES, Features
from streamlearn.settings import WILDCARD, Settings
from streamlearn.vw_groups import CONSTANT_FIELD, CONSTANT_HASH, group_of, groups_in

_MULTIPLIER = 27_942_141
_MOST_SHAPES = 10_000
_LEFT_OUT = _NO_CONSTANT = -1


class GramPlan(NamedTuple):
    groups: Array  # by field number; empty if rows stay as they are
    ranges: Array  # by field number: its group's first shape, and the end of them
    shapes: Array  # a row each: how many words, then how far each lies from the first
    constant: int  # the constant's field


class GramWork(NamedTuple):
    counts: Array  # by group; zero between rows
    cursors: Array  # by group: where its next feature goes
    leaders: Array  # the field that first showed each of the row's groups
    origins: Array  # an output, if traced: the input's entries that gave each entry; then −1


def _shapes(longest: int, skips: int) -> list[tuple[int, ...]]:
    """The words' distances from the first, for all n-grams, in VW's order."""
    if math.comb(longest + skips, skips + 1) > _MOST_SHAPES:
        raise UsageError(f"{longest}-grams with {skips} skips have too many shapes; lower either")
    return [
        (0, *rest)
        for size in range(2, longest + 1)
        for rest in itertools.combinations(range(1, size + skips), size - 1)
    ]


@inline
def _add_grams(shape: Array, first: int, count: int, work: GramWork, out: Features, n: int) -> int:
    """Append the n-grams of one shape over the `count` entries of `out` from `first` on."""
    size = shape[0]
    for i in range(first, first + count - shape[size]):
        folded = int64(out.hashes[i])
        for k in range(2, size + 1):
            folded = (folded * _MULTIPLIER + out.hashes[i + shape[k]]) & 0xFFFFFFFF
        out.hashes[n], out.values[n], out.fields[n] = folded, 1, out.fields[i]
        for k in range(len(work.origins)):
            work.origins[k, n] = work.origins[0, i + shape[k + 1]] if k < size else -1
        n += 1
    return n


@inline
def _gather(
    features: Features, start: int, end: int, plan: GramPlan, work: GramWork, out: Features, n: int
) -> int:
    """Append a row by groups, in the order of their appearance. Returns −1 if it is too long."""
    counts, cursors, used, reached = work.counts, work.cursors, 0, n
    for i in range(start, end):
        group = plan.groups[features.fields[i]]
        if group != _LEFT_OUT:
            work.leaders[used] = features.fields[i]
            used += counts[group] == 0
            counts[group] += 1
    for field in work.leaders[:used]:
        group = plan.groups[field]
        cursors[group] = reached
        reached += counts[group]
        for shape in range(plan.ranges[field, 0], plan.ranges[field, 1]):
            reached += max(counts[group] - plan.shapes[shape, plan.shapes[shape, 0]], 0)
    fits = reached - n <= end - start + limits.CROSSED_FEATURES
    for i in range(start, end if fits else start):
        group = plan.groups[features.fields[i]]
        if group != _LEFT_OUT:
            at = cursors[group]
            out.hashes[at], out.values[at] = features.hashes[i], features.values[i]
            out.fields[at], cursors[group] = features.fields[i], at + 1
            for k in range(len(work.origins)):
                work.origins[k, at] = -1 if k else i
    for field in work.leaders[:used]:
        group = plan.groups[field]
        count, at, counts[group] = counts[group], cursors[group], 0
        for shape in range(plan.ranges[field, 0], plan.ranges[field, 1] if fits else 0):
            at = _add_grams(plan.shapes[shape], cursors[group] - count, count, work, out, at)
    return reached if fits else -1


@kernel
def _arrange_rows(
    features: Features,
    faults: Array,
    row: int,
    end: int,
    plan: GramPlan,
    work: GramWork,
    out: Features,
) -> int:
    """Write rows to `out` until it holds a chunk. Returns the next row."""
    n = out.offsets[row] = 0
    while row < end and n < ENTRIES_A_CHUNK:
        start, stop = features.offsets[row], features.offsets[row + 1]
        if faults[row] == 0 and len(plan.groups):
            reached = _gather(features, start, stop, plan, work, out, n)
            faults[row], n = (TOO_MANY_CROSSES, n) if reached < 0 else (0, reached)
        elif faults[row] == 0:
            for i in range(0, stop - start, 8):
                store(out.hashes, n + i, load(features.hashes, start + i, 8))
                store(out.values, n + i, load(features.values, start + i, 8))
                store(out.fields, n + i, load(features.fields, start + i, 8))
            for i in range((stop - start) * len(work.origins)):
                work.origins[0, n + i] = start + i
            n += stop - start
        if faults[row] == 0 and plan.constant != _NO_CONSTANT:
            out.hashes[n], out.values[n], out.fields[n] = CONSTANT_HASH, 1, plan.constant
            for k in range(len(work.origins)):
                work.origins[k, n] = -1
            n += 1
        row += 1
        out.offsets[row] = n
    return row


class Arranger:
    def __init__(self, settings: Settings, fields: Fields) -> None:
        self._settings, self._fields = settings, fields
        self._is_vw = settings.hashing != "native"
        self._ngrams, self._skips = (
            {self._key(name): size for name, size in sizes}
            for sizes in (settings.ngrams, settings.skips)
        )
        shapes: list[tuple[int, ...]] = []
        self._ranges: dict[str | int, tuple[int, int]] = {}
        for key in dict.fromkeys([WILDCARD, *self._ngrams, *self._skips]):
            longest = self._ngrams.get(key, self._ngrams.get(WILDCARD, 1))
            its = _shapes(longest, self._skips.get(key, self._skips.get(WILDCARD, 0)))
            self._ranges[key] = len(shapes), len(shapes) + len(its)
            shapes += its
        self._longest = max(map(len, shapes), default=1)
        table = np.zeros((len(shapes), self._longest + 1), np.int64)
        for row, shape in zip(table, shapes, strict=True):
            row[: len(shape) + 1] = len(shape), *shape
        constant = fields.number(CONSTANT_FIELD) if settings.constant_feature else _NO_CONSTANT
        self._plan = GramPlan(np.zeros(0, np.int64), np.zeros((0, 2), np.int64), table, constant)
        self._gathers = bool(
            shapes or settings.ignore_groups or settings.keep_groups or settings.interactions
        )

    def _key(self, name: str) -> str | int:
        if name == WILDCARD:
            return name
        return groups_in(name)[0] if self._is_vw else self._fields.canonical(name)

    def _group(self, number: int) -> int:
        if not self._is_vw:
            return number
        group, kept = group_of(self._fields.names[number]), groups_in(self._settings.keep_groups)
        is_ignored = group in groups_in(self._settings.ignore_groups)
        return _LEFT_OUT if is_ignored or (kept and group not in kept) else group

    def _range(self, number: int) -> tuple[int, int]:
        """A table's column has n-grams only if it is a text or is named; a MinHash has none."""
        fields, name = self._fields, self._fields.names[number]
        key = group_of(name) if self._is_vw else name
        has_words = not fields.folds or fields.roles[number] == TEXT
        if name in map(fields.canonical, self._settings.minhash):
            return 0, 0
        return self._ranges.get(key, self._ranges[WILDCARD] if has_words else (0, 0))

    def refresh(self) -> None:
        """Take in the fields that readers have met since."""
        new = range(len(self._plan.groups), len(self._fields.names))
        if self._gathers and new:
            self._plan = self._plan._replace(
                groups=np.concatenate([self._plan.groups, [*map(self._group, new)]]),
                ranges=np.concatenate([self._plan.ranges, [*map(self._range, new)]]),
            )

    def chunks(
        self,
        start: int,
        end: int,
        features: Features,
        faults: Array,
        traced: bool,
        scratch: Scratch,
    ) -> Iterator[tuple[int, int, Features, Array]]:
        """Runs of arranged rows, with their entries' origins if they are `traced`."""
        plan, origins = self._plan, NO_PARENTS
        room = ENTRIES_A_CHUNK + int(features.offsets[end]) + limits.CROSSED_FEATURES + 1
        if traced:
            size = self._longest * room
            origins = scratch.array("origins", np.int32, size)[:size].reshape(-1, room)
        counts, cursors, leaders = (
            scratch.array(f"gram {name}", np.int64, len(plan.groups) + 256)
            for name in GramWork._fields[:3]
        )
        work = GramWork(counts, cursors, leaders, origins)
        out = Features.reserve(scratch, "arranged", end, room)
        while start < end:
            reached = _arrange_rows(features, faults, start, end, plan, work, out)
            yield start, reached, out, origins
            start = reached
