"""A lane: one configuration's model and scoreboard, and its own copy of each batch."""

import dataclasses
import itertools
import time
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from streamlearn.compiled import Array, kernel
from streamlearn.compiled.scratch import Scratch
from streamlearn.evaluation.bad_rows import BadRows
from streamlearn.learning.encoder import Chunk
from streamlearn.learning.model import DivergedError, Model
from streamlearn.replaying.configurations import Configuration
from streamlearn.replaying.grouping import Placement
from streamlearn.replaying.schedule import Scheduled
from streamlearn.replaying.scoreboard import Scoreboard
from streamlearn.rows import Batch, Features
from streamlearn.running.formatting import prediction_lines
from streamlearn.settings import FEATURES, VW_FEATURES


@kernel
def _select(features: Features, rows: int, field: int, keeps_field: bool, out: Features) -> None:
    n = out.offsets[0] = 0
    for row in range(rows):
        for i in range(features.offsets[row], features.offsets[row + 1]):
            out.hashes[n], out.values[n] = features.hashes[i], features.values[i]
            out.fields[n] = features.fields[i]
            n += (features.fields[i] == field) == keeps_field
        out.offsets[row + 1] = n


@dataclasses.dataclass
class Encoded:
    """A copy of a batch, with its chunks. A list of them can serve other lanes too."""

    batch: Batch
    chunks: Iterable[Chunk]
    seconds: float


class Lane:
    def __init__(self, configuration: Configuration, model: Model, board: Scoreboard) -> None:
        self.configuration, self.model, self.board = configuration, model, board
        self.bad_rows = BadRows(configuration.settings)  # those that only its crosses make bad
        self.predictions: BinaryIO | None = None
        self.failure: str | None = None
        self.seconds = 0.0
        self.timing = configuration.label_delay, configuration.freeze_after
        features = model.settings.of_groups(FEATURES, VW_FEATURES) | {"value_scale": None}
        self.encoding = repr((self.timing, configuration.without, configuration.only, features))

    def encodes_like(self, other: "Lane", batch: Batch) -> bool:
        scales_alike = self.model.settings.value_scale == other.model.settings.value_scale
        return self.encoding == other.encoding and (scales_alike or not batch.has_values)

    def _copy(self, batch: Batch, scratch: Scratch) -> Batch:
        source, count = batch.features, int(batch.features.offsets[batch.size])
        own = Features.reserve(scratch, "lane", batch.size, count)
        without, only = self.configuration.without, self.configuration.only
        if (name := without if only is None else only) is not None:
            _select(source, batch.size, batch.fields.find(name), only is not None, own)
        else:  # encoding changes only these two in place
            own.hashes[:count], own.values[:count] = source.hashes[:count], source.values[:count]
            own = source._replace(hashes=own.hashes, values=own.values)
        targets = batch.targets._replace(faults=batch.targets.faults[: batch.size].copy())
        return dataclasses.replace(batch, features=own, targets=targets)

    def encode(self, batch: Batch, scratch: Scratch) -> Encoded:
        """This may run while another thread learns."""
        started, own = time.thread_time(), self._copy(batch, scratch)
        chunks = self.model.encoder.chunks(own, scratch)
        first = next(chunks)
        is_whole = first.is_placed and first.end == batch.size
        every = [first] if is_whole else itertools.chain([first], chunks)
        return Encoded(own, every, time.thread_time() - started)

    def learn(self, encoded: Encoded, scratch: Scratch) -> Array:
        """The scores from before learning. A model that diverges drops out; the others go on."""
        scores = scratch.array("scores", np.float64, encoded.batch.size)
        try:
            for chunk in () if self.failure else encoded.chunks:
                self.model.learn(encoded.batch, chunk, scores, scratch)
        except DivergedError as error:
            self.failure = str(error)
        return scores

    def take(
        self,
        batch: Batch,
        scheduled: Scheduled,
        encoded: Encoded,
        placements: list[Placement],
        scratch: Scratch,
    ) -> Array:
        """Learn and measure a batch, in its turn. Returns the scores of the log's rows."""
        started = time.thread_time()
        scores = self.learn(encoded, scratch)[scheduled.scored]
        if self.failure:
            return np.zeros(batch.size)
        faults = encoded.batch.targets.faults[scheduled.scored]
        own_faults = batch.targets._replace(faults=faults - batch.targets.faults[: batch.size])
        _, failure = self.bad_rows.review(
            dataclasses.replace(batch, targets=own_faults), 0, batch.size
        )
        if failure:
            raise failure
        self.board.add(scores, batch.targets._replace(faults=faults), placements, scratch)
        self.seconds += encoded.seconds + time.thread_time() - started
        if self.predictions:
            lines = prediction_lines(self.model.predictions(scores), batch.tags, scratch)
            self.predictions.write(lines)
        return scores
