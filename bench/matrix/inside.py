"""python -m bench.matrix.inside PATH: the processor time of each stage of a run, in one thread.

Reading and learning each go in turn, beside one another; preparing goes side by side.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np

import streamlearn as sl
from data_gen import Log
from streamlearn.compiled import Array, int64, kernel, tables
from streamlearn.compiled.memory import load, prefetch, store
from streamlearn.learning.model import Model
from streamlearn.readers.blocks import Piece
from streamlearn.readers.schema import Purpose
from streamlearn.running.run import Run, schema_for
from streamlearn.settings import Settings

_SAMPLE_ROWS, _AHEAD = 500_000, 64


@kernel
def _touch(table: Array, slots: Array, count: int) -> None:
    for i in range(count):
        prefetch(table, 8 * int64(slots[i + _AHEAD]))
        store(table, 8 * int64(slots[i]), load(table, 8 * int64(slots[i]), 8) + 1)


def touching_slots(rows: int) -> Callable[[], int]:
    """Update the 32-byte slot of each feature, on one core. Beyond a sample, the rows repeat."""
    matrix = sl.FeatureHasher(22).transform(Log().table(min(rows, _SAMPLE_ROWS)))
    slots = np.pad(matrix.indices, (0, _AHEAD))
    table = tables.allocate(matrix.shape[1], 8, np.float32, "free some memory")
    _touch(table, slots, 0)

    def work() -> int:
        for done in range(0, rows, _SAMPLE_ROWS):
            _touch(table, slots, int(matrix.indptr[min(rows - done, _SAMPLE_ROWS)]))
        return rows

    return work


class _Timed(Run):
    def read(self, pieces: Iterator[Piece | None], in_this_thread: bool = False) -> bool:
        self.seconds, last = {"reading": 0.0, "preparing": 0.0, "learning": 0.0}, time.thread_time()

        def charge(stage: str) -> None:
            nonlocal last
            self.seconds[stage] -= last - (last := time.thread_time())

        for piece in filter(None, pieces):
            prepare = self._prepare(piece)
            charge("reading")
            finish = prepare()
            charge("preparing")
            finish()
            charge("learning")
        return True


def stages(path: str) -> dict[str, float]:
    model = Model(Settings().updated({"threads": 1}))
    run = _Timed(model, schema_for(model, Purpose.TRAIN))
    run.read_data(path)
    return run.seconds


if __name__ == "__main__":
    print(json.dumps([stages(path) for path in sys.argv[1:]][-1]))  # earlier ones load kernels
