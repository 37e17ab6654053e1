"""Feature crosses of any order, made a few rows at a time.

A cross's hash is the avalanche of the sum of its features' hashes, so the order of the fields does
not matter. Under VW's hashing it is h ← h·16777619 xor next. Its value is the product of theirs.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamlearn import limits
from streamlearn.compiled import Array, float32, inline, kernel
from streamlearn.compiled.lanes import splat
from streamlearn.compiled.memory import load, store
from streamlearn.compiled.scratch import Scratch
from streamlearn.errors import UsageError
from streamlearn.fields import IGNORED, Fields
from streamlearn.hashing.murmur import avalanche
from streamlearn.hashing.spaces import CROSS
from streamlearn.rows import HUGE_VALUE, TOO_MANY_CROSSES, Features
from streamlearn.settings import WILDCARD

ENTRIES_A_CHUNK = 1 << 19
_FNV_PRIME = 16_777_619
NO_PARENTS = np.zeros((0, 0), np.int32)


class CrossPlan(NamedTuple):
    """Crossed fields are ranked by name. Terms alike but for their last field form a group."""

    ranks: Array  # by field number; −1 for a field in no cross
    rank_count: int
    prefix_ends: Array
    prefixes: Array  # each group's ranks but the last, in ascending order unless `as_vw`
    run_ends: Array
    runs: Array  # each group's last ranks, as pairs of a first and an end
    as_vw: bool  # VW's hash; the ranks come in any order, and a feature also meets itself


class CrossWork(NamedTuple):
    starts: Array  # where each rank's features start in the three arrays below
    hashes: Array
    values: Array
    entries: Array  # where in the output the features were copied
    picks: Array  # which feature each field of the prefix gives
    parents: Array  # an output: for each field of a cross, its feature's entry; then −1


def _terms(crosses: Sequence[Sequence[str]], names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Wildcards take distinct fields that the cross does not name."""
    for cross in crosses:
        named = [name for name in cross if name != WILDCARD]
        others, wildcards = [name for name in names if name not in named], len(cross) - len(named)
        if math.comb(len(others), wildcards) > limits.CROSSED_FEATURES:
            raise UsageError(
                f"--cross {':'.join(cross)} over {len(names):,} fields passes the limit of "
                f"{limits.CROSSED_FEATURES:,} features a row; name the fields to cross"
            )
        if set(named) <= set(names):
            yield from ((*named, *chosen) for chosen in itertools.combinations(others, wildcards))


def _make_plan(
    crosses: Sequence[Sequence[str]],
    numbers: dict[str, int],
    keeps: Callable[[tuple[str, ...]], bool] = bool,
) -> CrossPlan:
    rank = {name: index for index, name in enumerate(sorted(numbers))}
    kept = filter(keeps, _terms(crosses, [*rank]))
    terms = sorted({tuple(sorted(map(rank.__getitem__, term))) for term in kept})
    groups: dict[tuple[int, ...], list[int]] = {}
    for term in terms:
        runs = groups.setdefault(term[:-1], [])
        if runs and runs[-1] == term[-1]:
            runs[-1] += 1
        else:
            runs += term[-1], term[-1] + 1
    ranks = np.full(max(numbers.values(), default=0) + 1, -1)
    ranks[list(numbers.values())] = [rank[name] for name in numbers]
    return plan_of(ranks, sorted(groups.items()), as_vw=False)


def _flattened(parts: Sequence[Sequence[int]]) -> tuple[Array, Array]:
    """Their offsets, and all their numbers."""
    return np.cumsum([0, *map(len, parts)]), np.array([*itertools.chain(*parts)], np.int64)


def plan_of(
    ranks: Array, groups: Sequence[tuple[Sequence[int], Sequence[int]]], as_vw: bool
) -> CrossPlan:
    """`groups` holds each one's prefix and runs."""
    prefixes, runs = _flattened([its[0] for its in groups]), _flattened([its[1] for its in groups])
    return CrossPlan(ranks, int(ranks.max(initial=-1)) + 1, *prefixes, *runs, as_vw)


@inline
def _sort_by_rank(
    features: Features, start: int, end: int, plan: CrossPlan, work: CrossWork
) -> float:
    """A counting sort of the row's crossed features. Returns the largest |value| among them."""
    starts, largest = work.starts, float32(0)
    for rank in range(plan.rank_count + 2):
        starts[rank] = 0
    for placing in range(2):
        for i in range(start, end):
            field = features.fields[i]
            rank = plan.ranks[field] if field < len(plan.ranks) else -1
            if rank >= 0 and placing:
                at = starts[rank + 1]
                work.hashes[at], work.values[at] = features.hashes[i], features.values[i]
                work.entries[at] = i
                largest = max(largest, abs(features.values[i]))
                starts[rank + 1] = at + 1
            elif rank >= 0:
                starts[rank + 2] += 1
        if not placing:
            for rank in range(plan.rank_count):
                starts[rank + 2] += starts[rank + 1]
    return largest


@inline
def _note_parents(work: CrossWork, size: int, low: int, high: int, n: int) -> None:
    for level in range(len(work.parents)):
        parents = work.parents[level]
        shared = work.entries[work.picks[level]] if level < size else -1
        for j in range(low, high):
            parents[n + j - low] = work.entries[j] if level == size else shared


@inline
def _first_pick(plan: CrossPlan, work: CrossWork, rank: int, earlier: int, pick: int) -> int:
    """The first feature of `rank` that may follow the feature `pick` of the rank `earlier`."""
    return pick + (not plan.as_vw) if rank == earlier else work.starts[rank]


@inline
def _cross_group(
    plan: CrossPlan, group: int, work: CrossWork, out: Features, n: int, limit: int
) -> int:
    """Append a group's crosses, counting through its prefix like an odometer; stop past `limit`."""
    starts, picks = work.starts, work.picks
    first = plan.prefix_ends[group]
    size, level = plan.prefix_ends[group + 1] - first, 0
    picks[0] = starts[plan.prefixes[first]] - 1
    while level >= 0:
        picks[level] += 1
        if picks[level] >= starts[plan.prefixes[first + level] + 1]:
            level -= 1
        elif level + 1 < size:
            level += 1
            rank, earlier = plan.prefixes[first + level], plan.prefixes[first + level - 1]
            picks[level] = _first_pick(plan, work, rank, earlier, picks[level - 1]) - 1
        else:
            total, product = 0, float32(1)
            for k in range(size):
                its, product = work.hashes[picks[k]], product * work.values[picks[k]]
                total = (total ^ its) * _FNV_PRIME & 0xFFFFFFFF if plan.as_vw else total + its
            for run in range(plan.run_ends[group], plan.run_ends[group + 1], 2):
                earlier, high = plan.prefixes[first + level], starts[plan.runs[run + 1]]
                low = _first_pick(plan, work, plan.runs[run], earlier, picks[level])
                if n + high - low > limit:
                    return limit + 1
                for j in range(low, high, 8):
                    last = load(work.hashes, j, 8)
                    crossed = last ^ total if plan.as_vw else avalanche(last + total)
                    store(out.hashes, n + j - low, crossed)
                    store(out.values, n + j - low, load(work.values, j, 8) * product)
                    store(out.fields, n + j - low, splat(CROSS, np.int32, 8))
                if len(work.parents):
                    _note_parents(work, size, low, high, n)
                n += max(high - low, 0)
    return n


@kernel
def cross_rows(
    features: Features,
    faults: Array,
    row: int,
    end: int,
    plan: CrossPlan,
    work: CrossWork,
    out: Features,
) -> int:
    """Copy rows to `out` with their crosses, until it holds a chunk. Returns the next row."""
    n = out.offsets[row] = 0
    first = features.offsets[row]
    while row < end and n - (features.offsets[row] - first) < ENTRIES_A_CHUNK:  # crossed entries
        if faults[row] == 0:
            start = n
            for i in range(features.offsets[row], features.offsets[row + 1]):
                out.hashes[n], out.values[n] = features.hashes[i], features.values[i]
                out.fields[n] = features.fields[i]
                n += 1
            largest, limit = _sort_by_rank(out, start, n, plan, work), n + limits.CROSSED_FEATURES
            for group in range(len(plan.prefix_ends) - 1):
                n = _cross_group(plan, group, work, out, n, limit)
                if n > limit:
                    faults[row], n = TOO_MANY_CROSSES, start
                    break
            if largest > 1:
                for i in range(start, n):
                    if not abs(out.values[i]) <= limits.VALUE:
                        faults[row], n = HUGE_VALUE, start
        row += 1
        out.offsets[row] = n
    return row


class Crosser:
    def __init__(self, crosses: Sequence[Sequence[str]], fields: Fields) -> None:
        self._crosses = [[fields.canonical(name) for name in cross] for cross in crosses]
        self._named = {name for cross in self._crosses for name in cross}
        self._fields, self._fields_seen = fields, 0
        self._numbers: dict[str, int] = {}
        self.plan = _make_plan(self._crosses, {})
        self.order = max(map(len, crosses), default=0)  # of the longest cross

    def refresh(self) -> None:
        """Take in the fields that readers have met since."""
        fields, before, count = self._fields, len(self._numbers), len(self._fields.names)
        for number in range(self._fields_seen, count):
            is_crossed = WILDCARD in self._named or fields.names[number] in self._named
            if is_crossed and fields.roles[number] < IGNORED:
                self._numbers[fields.names[number]] = number
        self._fields_seen = count
        if len(self._numbers) > before:
            self.plan = _make_plan(self._crosses, self._numbers)

    def partial_plan(self, keeps: Callable[[tuple[str, ...]], bool]) -> CrossPlan:
        """The plan of only some terms, chosen by their fields' names."""
        return _make_plan(self._crosses, self._numbers, keeps)

    def reserve(
        self, plan: CrossPlan, rows: int, entries: int, traced: bool, scratch: Scratch
    ) -> tuple[CrossWork, Features]:
        order, room = self.order, ENTRIES_A_CHUNK + entries + limits.CROSSED_FEATURES
        parents = NO_PARENTS
        if traced:
            size = order * room
            parents = scratch.array("parents", np.int32, size)[:size].reshape(order, room)
        work = CrossWork(
            scratch.array("cross starts", np.int64, plan.rank_count + 2),
            scratch.array("cross hashes", np.uint32, entries),
            scratch.array("cross values", np.float32, entries),
            scratch.array("cross entries", np.int32, entries),
            scratch.array("cross picks", np.int64, order),
            parents,
        )
        return work, Features.reserve(scratch, "crossed", rows, room)

    def chunks(
        self,
        start: int,
        end: int,
        features: Features,
        faults: Array,
        traced: bool,
        scratch: Scratch,
    ) -> Iterator[tuple[int, int, Features, Array]]:
        """Runs of rows with their crosses added, and the crosses' parents if they are `traced`."""
        plan = self.plan
        work, out = self.reserve(plan, end, int(features.offsets[end]), traced, scratch)
        while start < end:
            reached = cross_rows(features, faults, start, end, plan, work, out)
            yield start, reached, out, work.parents
            start = reached
