"""The most frequent values of each field of a log."""

import functools
from collections.abc import Callable

import numpy as np

from streamlearn.compiled import Array, int64, kernel
from streamlearn.compiled.scratch import Scratch
from streamlearn.errors import UsageError
from streamlearn.explaining import texts
from streamlearn.explaining.cell_texts import find_texts
from streamlearn.fields import IGNORED
from streamlearn.rows import Batch, Features
from streamlearn.sketches.count_min import CountMin

_MOST_FIELDS = 1000
_scratch = Scratch()


@kernel
def _sort_by_field(features: Features, faults: Array, ends: Array, ids: Array) -> None:
    """Append the good rows' hashes, as 64-bit ids, at their fields' ends."""
    for row in range(len(faults)):
        for i in range(features.offsets[row], 0 if faults[row] else features.offsets[row + 1]):
            field, hash = features.fields[i], int64(features.hashes[i])
            ids[ends[field]] = hash << 32 | hash
            ends[field] += 1


def _values_at(batch: Batch, field: int, ids: Array, places: list[int]) -> list[str]:
    found = find_texts(batch, np.full(len(places), field), ids[places].astype(np.uint32))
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
        known = len(batch.fields.names)
        if np.count_nonzero(batch.fields.roles[:known] < IGNORED) > _MOST_FIELDS:
            raise UsageError(f"the input has over {_MOST_FIELDS:,} fields; choose with --columns")
        count = int(batch.features.offsets[batch.size])
        sizes = np.bincount(batch.features.fields[:count])
        starts, ids = np.cumsum(sizes) - sizes, _scratch.array("ids", np.int64, count)
        ends = starts.copy()
        _sort_by_field(batch.features, batch.targets.faults[: batch.size], ends, ids)
        by_field = {k: ids[starts[k] : ends[k]] for k in np.flatnonzero(ends - starts).tolist()}
        return functools.partial(self._add, batch, by_field)

    def _add(self, batch: Batch, by_field: dict[int, Array], end: int) -> None:
        for field, ids in by_field.items():
            name = batch.fields.names[field]
            values_at = functools.partial(_values_at, batch, field, ids)
            if name not in self.sketches:
                self.sketches[name] = self._new_sketch()
            self.sketches[name].update_ids(ids, np.ones(len(ids), np.int64), values_at)
