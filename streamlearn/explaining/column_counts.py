"""The most frequent values of each field of a log."""

import functools
from collections.abc import Callable

import numpy as np

from streamlearn.compiled import Array
from streamlearn.errors import UsageError
from streamlearn.explaining import texts
from streamlearn.explaining.cell_texts import find_texts
from streamlearn.fields import IGNORED
from streamlearn.rows import Batch
from streamlearn.sketches.count_min import CountMin

_MOST_FIELDS = 1000


def _values_at(batch: Batch, field: int, hashes: Array, places: list[int]) -> list[str]:
    found = find_texts(batch, np.full(len(places), field), hashes[places])
    return texts.decoded(found.text, np.arange(len(places)))


class ColumnCounts:
    """A conservative sketch for each field. A value counts once for each row that holds it."""

    def __init__(self, epsilon: float, delta: float, top: int) -> None:
        self._new_sketch = functools.partial(
            CountMin.from_error, epsilon, delta, conservative=True, track=top
        )
        self._new_sketch()  # so that wrong options are refused before any reading
        self.sketches: dict[str, CountMin] = {}

    def prepare(self, batch: Batch) -> Callable[[int], None]:
        offsets = batch.features.offsets[: batch.size + 1]
        if len(batch.fields.names) > _MOST_FIELDS:
            counted = np.count_nonzero(batch.fields.roles[: len(batch.fields.names)] < IGNORED)
            if counted > _MOST_FIELDS:
                raise UsageError(
                    f"the input has over {_MOST_FIELDS:,} fields; choose with --columns"
                )
        entries = np.flatnonzero(
            np.repeat(batch.targets.faults[: batch.size] == 0, np.diff(offsets))
        )
        fields = batch.features.fields[entries]
        narrow = (
            fields.astype(np.uint16) if len(batch.fields.names) < 1 << 16 else fields
        )  # sorts faster
        hashes = batch.features.hashes[entries[np.argsort(narrow, kind="stable")]]
        return functools.partial(self._add, batch, hashes, np.bincount(fields))

    def _add(self, batch: Batch, hashes: Array, sizes: Array, end: int) -> None:
        ends = np.cumsum(sizes)
        for field in np.flatnonzero(sizes).tolist():
            name, its = batch.fields.names[field], hashes[ends[field] - sizes[field] : ends[field]]
            if name not in self.sketches:
                self.sketches[name] = self._new_sketch()
            ids = its.astype(np.int64) << 32 | its
            values_at = functools.partial(_values_at, batch, field, its)
            self.sketches[name].update_ids(ids, np.ones(len(ids), np.int64), values_at)
