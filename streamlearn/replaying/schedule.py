"""When rows are learned: `--label-delay` and `--freeze-after`.

A model only scores a row that has no weight. So a schedule turns each batch into another, in which
the log's rows have no weight and the rows whose labels have arrived stand between them.
"""

import collections
import dataclasses
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, kernel
from streamlearn.compiled.memory import PADDING
from streamlearn.compiled.scratch import Scratch
from streamlearn.errors import DataError, UsageError
from streamlearn.replaying.clock import Clock
from streamlearn.replaying.spans import Span, has_unit, parse_span
from streamlearn.replaying.times import NO_TIME, TimeFormat, iso
from streamlearn.rows import Batch, Features, Origin, Position, Targets

log = logging.getLogger("streamlearn")


class Scheduled(NamedTuple):
    batch: Batch
    scored: Array | slice  # where the log's rows are in it


@dataclass
class _Nearby:
    """Places a scheduled row by the log's row that comes with or after it."""

    origin: Origin
    scored: Array
    bytes_read: int = 0

    def _row(self, row: int) -> int:
        return min(int(np.searchsorted(self.scored, row)), len(self.scored) - 1)

    def locate(self, row: int) -> str:
        return self.origin.locate(self._row(row))

    def raw(self, row: int) -> bytes:
        return self.origin.raw(self._row(row))

    def position(self, row: int) -> Position:
        return self.origin.position(self._row(row))


class _Late:
    """The origin of rows that have outlived their block."""

    bytes_read = 0

    def locate(self, row: int) -> str:
        return "after the log's end"

    def raw(self, row: int) -> bytes:
        return b""

    def position(self, row: int) -> Position:
        return Position()


@dataclass
class _Waiting:
    batch: Batch  # with arrays of its own
    arrivals: Array
    next: int = 0


@kernel
def _copy_rows(
    features: Features, targets: Targets, first: int, places: Array, out: Features, into: Targets
) -> None:
    for k in range(len(places)):
        r, place = first + k, places[k]
        into.labels[place], into.weights[place] = targets.labels[r], targets.weights[r]
        into.bases[place], into.faults[place] = targets.bases[r], targets.faults[r]
        shift = out.offsets[place] - features.offsets[r]
        for i in range(features.offsets[r], features.offsets[r + 1]):
            out.hashes[i + shift], out.values[i + shift] = features.hashes[i], features.values[i]
            out.fields[i + shift] = features.fields[i]


def _kept(batch: Batch) -> Batch:
    offsets, *entries = batch.features
    room = offsets[batch.size] + PADDING
    features = Features(offsets[: batch.size + 1].copy(), *(its[:room].copy() for its in entries))
    targets = Targets(*(its[: batch.size].copy() for its in batch.targets))
    return Batch(batch.size, features, batch.fields, targets, None, _Late(), batch.has_values)


class Schedule:
    def __init__(self, delay: str | None, freeze: str | None, format: TimeFormat | None) -> None:
        """`format` is that of the time column, if there is one."""
        has_time = format is not None
        self._delay = parse_span("--label-delay", "0" if delay is None else delay, has_time)
        self._freeze: Span | int | None = None  # an int is a time
        if freeze is not None and format and not has_unit(freeze):
            self._freeze = format.moment("--freeze-after", freeze)
        elif freeze is not None:
            self._freeze = parse_span("--freeze-after", freeze, has_time)
        self._waiting: collections.deque[_Waiting] = collections.deque()
        self._scratch, self._is_frozen = Scratch(), False
        self._unfrozen_rows = 0

    def _learning_rows(self, numbers: Array, times: Array, clock: Clock | None) -> int:
        """How many of the batch's rows come before the freeze."""
        freeze = self._freeze
        if isinstance(freeze, Span) and freeze.in_rows:
            return int(np.searchsorted(numbers, freeze.size))
        if freeze is None or clock is None or clock.first == NO_TIME:
            return len(numbers)
        end = clock.first + freeze.size if isinstance(freeze, Span) else freeze
        if end < clock.first:
            raise UsageError(
                f"--freeze-after is {iso(end)}, before the log starts at {iso(clock.first)}; give "
                "a later time, or a length with its unit, such as 2d or 5000rows"
            )
        return int(np.searchsorted(times, end))

    def apply(self, batch: Batch, numbers: Array, times: Array, clock: Clock | None) -> Scheduled:
        """`numbers` and `times` are each row's number in the log and the clock's time there."""
        learning = self._learning_rows(numbers, times, clock)
        self._is_frozen = learning < batch.size
        self._unfrozen_rows += learning
        if self._delay.size and learning:
            now = numbers if self._delay.in_rows else times
            if self._waiting and self._waiting[0].batch.fields is not batch.fields:
                raise DataError("--label-delay cannot mix tables with VW or libsvm text")
            arrivals = now + self._delay.size + self._delay.in_rows
            self._waiting.append(_Waiting(_kept(batch), arrivals))
            return self._interleave(batch, now[:learning])
        if self._is_frozen:
            self._waiting.clear()
            weights = batch.targets.weights[: batch.size].copy()
            weights[learning:] = 0
            batch = dataclasses.replace(batch, targets=batch.targets._replace(weights=weights))
        return Scheduled(batch, slice(0, batch.size))

    def _take_due(self, now: int) -> Iterator[tuple[Batch, int, Array]]:
        """Runs of the rows whose labels have arrived: a batch, the first row, and the arrivals."""
        while self._waiting:
            oldest = self._waiting[0]
            first, oldest.next = oldest.next, int(np.searchsorted(oldest.arrivals, now, "right"))
            yield oldest.batch, first, oldest.arrivals[first : oldest.next]
            if oldest.next < oldest.batch.size:
                return
            self._waiting.popleft()

    def _interleave(self, batch: Batch, now: Array) -> Scheduled:
        due = list(self._take_due(int(now[-1])))
        before = np.searchsorted(now, np.concatenate([arrivals for *_, arrivals in due]))
        rows, size = np.arange(batch.size), batch.size + len(before)
        scored = rows + np.searchsorted(before, rows, "right")
        ends = np.cumsum([len(arrivals) for *_, arrivals in due])
        learned = np.split(before + np.arange(len(before)), ends[:-1])
        parts = [(batch, 0, scored)]
        parts += ((old, first, to) for (old, first, _), to in zip(due, learned, strict=True))

        lengths = np.zeros(size + 1, np.int64)
        for part, first, places in parts:
            lengths[places + 1] = np.diff(part.features.offsets[first : first + len(places) + 1])
        features = Features.reserve(self._scratch, "scheduled", size, int(lengths.sum()))
        np.cumsum(lengths, out=features.offsets[: size + 1])
        targets = Targets(*(np.empty(size, its.dtype) for its in batch.targets))
        for part, first, places in parts:
            _copy_rows(part.features, part.targets, first, places, features, targets)
        targets.weights[scored] = 0
        origin = _Nearby(batch.origin, scored)
        has_values = any(part.has_values for part, _, _ in parts)
        merged = Batch(size, features, batch.fields, targets, None, origin, has_values)
        return Scheduled(merged, scored)

    def late_batches(self) -> Iterator[Batch]:
        """The rows whose labels arrive after the log's end."""
        while self._waiting and not self._is_frozen:
            oldest = self._waiting.popleft()
            oldest.batch.targets.weights[: oldest.next] = 0
            yield oldest.batch

    def conclude(self, clock: Clock | None) -> None:
        for option, when in ("--label-delay", self._delay), ("--freeze-after", self._freeze):
            if clock and when is not None and not (isinstance(when, Span) and when.in_rows):
                clock.check_moving(option)
        if self._is_frozen:
            log.info(f"--freeze-after stopped the learning after row {self._unfrozen_rows:,}")
        if self._freeze is not None and not self._is_frozen:
            log.warning("--freeze-after lies past the log's end, so learning never stopped")
