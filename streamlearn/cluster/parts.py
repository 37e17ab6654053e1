"""A model as plain values that can be shipped: a small head, and its tables in sparse parts.

A shard's changes have the same form, so each part is merged apart from the others.
"""

import copy
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamlearn.cluster.rules import Overlap, Round, put, rule_for
from streamlearn.compiled import Array, kernel
from streamlearn.compiled.tables import used_rows
from streamlearn.hashing.spaces import Range, Space
from streamlearn.layout import Layout
from streamlearn.learning import factor_merging
from streamlearn.learning.factors import Snapshot
from streamlearn.learning.model import Model
from streamlearn.learning.optimizers.contract import State
from streamlearn.settings import Settings

_STRIPE = 1 << 12  # slots; stripes are dealt to the parts in turn, so a table may grow
_ROWS_AT_ONCE = 1 << 15


class SparseRows(NamedTuple):
    places: Array  # ascending
    rows: Array


class Part(NamedTuple):
    tables: list[SparseRows]  # the slots, then the sightings of --min-count if there are any
    factors: Snapshot | None  # whole, in the first part


@dataclass(frozen=True)
class Head:
    settings: Settings
    optimizer: Any
    factor_rule: Any
    layout: Layout
    ranges: dict[str, Range]
    shared: Array
    rows: Array
    labels: Array


def head_of(model: Model) -> Head:
    rule, state = model.factors and model.factors.rule, model.state
    changing = model.layout, model.space.ranges, state.shared, state.rows, state.labels
    return Head(model.settings, model.optimizer, rule, *copy.deepcopy(changing))


def _tables(model: Model) -> list[Array]:
    admission = model.encoder.admission
    return [model.slots, admission.groups] if admission else [model.slots]


def _words(rows: Array) -> Array:
    return rows.view(np.uint64)


@kernel
def _find_changes(
    table: Array, places: Array, before: Array, part: int, parts: int, out: Array
) -> int:
    """List the part's rows that differ from those given, where the rest was zero."""
    count = known = 0
    for first in range(part * _STRIPE, len(table), parts * _STRIPE):
        for place in range(first, min(first + _STRIPE, len(table))):
            is_known = known < len(places) and places[known] == place
            difference = np.uint64(0)
            for word in range(table.shape[1]):
                difference |= table[place, word] ^ (
                    before[known, word] if is_known else np.uint64(0)
                )
            known += is_known
            out[count] = place
            count += difference != 0
    return count


def _changed_rows(table: Array, before: SparseRows | None, part: int, parts: int) -> SparseRows:
    places, rows = before or SparseRows(np.zeros(0, np.uint32), np.zeros_like(table[:0]))
    found = np.empty(len(table) // parts + _STRIPE + 1, np.uint32)
    found = found[: _find_changes(_words(table), places, _words(rows), part, parts, found)].copy()
    return SparseRows(found, table.take(found, axis=0))


def changes_of(model: Model, start: Sequence[Part | None]) -> list[Part]:
    """What differs from each part of the starting model. None stands for one that is empty."""
    return [
        Part(
            [
                _changed_rows(table, before and before.tables[k], index, len(start))
                for k, table in enumerate(_tables(model))
            ],
            copy.deepcopy(model.factors.snapshot()) if model.factors and not index else None,
        )
        for index, before in enumerate(start)
    ]


def install(model: Model, head: Head, parts: Sequence[Part]) -> None:
    """Bring a model up to a later state of itself."""
    with model.guard.writing():
        model.make_room(
            max((first + (1 << bits) for first, bits in head.ranges.values()), default=0)
        )
        for name, its in head.ranges.items():
            model.space.add(name, its)
        vars(model.layout).update(dataclasses.asdict(head.layout))
        state = model.state
        state.shared[:], state.rows[:], state.labels[:] = head.shared, head.rows, head.labels
        for part in parts:
            for table, sparse in zip(_tables(model), part.tables, strict=True):
                put(table, *sparse)
            if model.factors and part.factors:
                model.factors.rule = head.factor_rule
                model.factors.restore(part.factors)


def assemble(head: Head, parts: Sequence[Part]) -> Model:
    ranges = [(name, *its) for name, its in head.ranges.items()]
    model = Model(head.settings, Space(head.settings, ranges), head.optimizer)
    install(model, head, parts)
    return model


def descends_from(model: Model, base: Model) -> bool:
    """Whether it may have: it has learned no fewer rows, and uses every slot that the base does."""
    if model.rows_learned < base.rows_learned or model.space.slots < base.space.slots:
        return False
    return all(model.slots[used].any(axis=1).all() for used in used_rows(base.slots))


def with_fields(head: Head, others: Sequence[Head]) -> Head:
    """The head with every field of the others. Those with a range of their own follow in order."""
    space = Space(head.settings, [(name, *its) for name, its in head.ranges.items()])
    common = {space.shared, *space.minhash.values()}
    for name, its in itertools.chain.from_iterable(other.ranges.items() for other in others):
        if name not in space.ranges:
            space.add(name, its if its in common else Range(space.slots, its.bits))
    return dataclasses.replace(head, ranges=space.ranges)


def merge_layouts(layouts: Sequence[Layout]) -> Layout:
    merged = Layout()
    for layout in layouts:
        if merged.label is None:
            merged.label, merged.label_guessed = layout.label, layout.label_guessed
        if layout.columns:
            merged.add_table(layout.columns, layout.required, layout.has_header)
        merged.delimiter = merged.delimiter or layout.delimiter
    return merged


def merge_heads(start: Head, shards: Sequence[Head]) -> Head:
    if len(shards) == 1:
        return shards[0]
    labels = np.array([shard.labels for shard in shards])
    return dataclasses.replace(
        with_fields(start, shards),
        layout=merge_layouts([shard.layout for shard in shards]),
        shared=rule_for(start.settings).shared(start.shared, [shard.shared for shard in shards]),
        rows=start.rows + sum(shard.rows - start.rows for shard in shards),
        labels=np.array([labels[:, 0].min(), labels[:, 1].max()]),
    )


def describe_round(start: Head, merged: Head, shards: int, features: float, loss: float) -> Round:
    before, after = int(start.rows[0]), int(merged.rows[0])
    has_scale = start.settings.loss in ("squared", "quantile")
    growth = (after - before) / before if before else math.inf
    state = State(np.zeros(0, np.float32), merged.shared, merged.rows, merged.labels)
    return Round(merged.optimizer, state, shards, growth, features, loss, has_scale)


def _merge_rows(
    start: SparseRows, changes: Sequence[SparseRows], settle: Callable[[Overlap], Array]
) -> SparseRows:
    """The start with each change laid over it. `settle` gives the rows where several fall."""
    size = max((int(its.places[-1]) + 1 for its in (start, *changes) if len(its.places)), default=0)
    times = np.zeros(size, np.uint8)  # 1 if in use, then 2 if changed, and 3 if changed again
    times[start.places] = 1
    for change in changes:
        times[change.places] = np.clip(times.take(change.places) + 1, 2, 3)
    places = np.flatnonzero(times != 0).astype(np.uint32)
    index = np.empty(size, np.uint32)
    index[places] = np.arange(len(places), dtype=np.uint32)
    rows = np.zeros((len(places), start.rows.shape[1]), start.rows.dtype)
    put(rows, index.take(start.places), start.rows)
    for first in range(0, len(places), _ROWS_AT_ONCE):  # so that the rules work in the cache
        run = places[first : first + _ROWS_AT_ONCE]
        is_contested = times.take(run) == 3
        contested, ranks = np.flatnonzero(is_contested) + first, np.cumsum(is_contested) - 1
        overlap_start, shares = rows.take(contested, axis=0), []
        for change in changes:
            own = slice(
                change.places.searchsorted(run[0]), change.places.searchsorted(run[-1], "right")
            )
            at, its_rows = index.take(change.places[own]), change.rows[own]
            put(rows, at, its_rows)
            shared = np.flatnonzero(is_contested.take(at - first))
            shares.append((ranks.take(at.take(shared) - first), its_rows.take(shared, axis=0)))
        if len(contested):
            put(rows, contested, settle(Overlap(places.take(contested), overlap_start, shares)))
    return SparseRows(places, rows)


def _sightings(needed: int, overlap: Overlap) -> Array:
    """Counters add up, as far as they ever count."""
    start = overlap.start.astype(np.int64)
    return np.minimum(start + overlap.total(lambda places, rows: rows - start[places]), needed)


def merge_part(settings: Settings, round: Round, start: Part, changes: Sequence[Part]) -> Part:
    """A slot that only one shard has changed is taken as that shard left it."""
    rules = (
        functools.partial(rule_for(settings).slots, round),
        functools.partial(_sightings, settings.min_count),
    )
    tables = [
        _merge_rows(before, [change.tables[k] for change in changes], rules[k])
        for k, before in enumerate(start.tables)
    ]
    factors = [change.factors for change in changes if change.factors]
    if len(factors) > 1:
        factors = [factor_merging.merge(factors, start=start.factors)]
    return Part(tables, factors[0] if factors else None)
