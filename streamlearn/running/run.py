"""A run: a pass in which a model scores or learns every batch."""

import functools
import itertools
import logging
import math
import time
from collections.abc import Iterator

import numpy as np

from streamlearn.compiled import Array
from streamlearn.compiled.scratch import Scratch
from streamlearn.errors import DataError, UsageError, printable
from streamlearn.evaluation.metrics import Metrics
from streamlearn.explaining.load import crowding
from streamlearn.learning.encoder import Chunk
from streamlearn.learning.model import Model
from streamlearn.pipeline import Finish, Prepare
from streamlearn.readers.blocks import Piece
from streamlearn.readers.schema import LABEL_NAMES, Purpose, Schema
from streamlearn.rows import Batch
from streamlearn.running.scan import Pass
from streamlearn.settings import WILDCARD

log = logging.getLogger("streamlearn")


def schema_for(
    model: Model, purpose: Purpose, labels_given: bool = False, scratch: Scratch | None = None
) -> Schema:
    trained = model.space.ranges
    return Schema(
        model.settings, model.layout, trained, purpose, labels_given, scratch or Scratch()
    )


class Run(Pass):
    def __init__(self, model: Model, schema: Schema) -> None:
        super().__init__(schema)
        self.model, self._learned_before = model, model.rows_learned
        self._started, self._rows_before = time.perf_counter(), 0

    def _prepare(self, piece: Piece) -> Prepare:
        model, scratch = self.model, self.schema.scratch  # a watcher may replace the model later

        def prepare() -> Finish:
            batch = piece()
            if self.schema.purpose is Purpose.TRAIN:
                chunks = model.encoder.chunks(batch, scratch)
                turn = functools.partial(
                    self._learn, batch, itertools.chain([next(chunks)], chunks)
                )
            else:
                turn = functools.partial(self._accept, batch, model.score(batch, scratch))
            return functools.partial(self._finish, batch, turn, model.predictions)

        return prepare

    def _learn(self, batch: Batch, chunks: Iterator[Chunk]) -> tuple[Array, DataError | None]:
        scores, end, failure = self.schema.scratch.array("scores", np.float64, batch.size), 0, None
        for chunk in chunks:
            end, failure = self.bad_rows.review(batch, chunk.start, chunk.end)
            chunk.end = end
            self.model.learn(batch, chunk, scores, self.schema.scratch)
            if failure:
                break
        return scores[:end], failure

    def _accept(self, batch: Batch, scores: Array) -> tuple[Array, DataError | None]:
        end, failure = self.bad_rows.review(batch, 0, batch.size)
        return scores[:end], failure

    def read(self, pieces: Iterator[Piece | None], in_this_thread: bool = False) -> bool:
        self._rows_before = self.tally.rows
        return super().read(pieces, in_this_thread)

    def metrics(self) -> Metrics:
        seconds = time.perf_counter() - self._started
        return self.tally.metrics(
            self.bad_rows.by_reason(), seconds, self.tally.rows - self._rows_before
        )

    def check_outcome(self) -> None:
        purpose = self.schema.purpose
        super().check_outcome()
        if purpose is not Purpose.PREDICT and not self.tally.labelled:
            raise DataError(
                f"there was no labelled row to {purpose.value}: {self._why_unlabelled()}"
            )
        if purpose is Purpose.TRAIN:
            self._check_labels()
            self._check_features()
            self._warn_of_crowding()

    def _why_unlabelled(self) -> str:
        if not self.tally.rows:
            return "every row is bad" if self.bad_rows.total else "the input is empty"
        if self.schema.namespaces.names:
            return "a line needs a label and a space, as in '1 |a x', and a weight above 0"
        if self.model.layout.label is None:
            return f"no field is named {', '.join(LABEL_NAMES)}; name the label with --label"
        return f"'{printable(self.model.layout.label)}' is empty, or the weight is 0, in every row"

    def _check_labels(self) -> None:
        layout, positive = self.model.layout, self.model.settings.positive
        least, greatest = self.model.state.labels
        if positive is not None and greatest == 0:
            raise UsageError(
                f"--positive {printable(positive)} matches no label; check its spelling"
            )
        if layout.label_guessed and least == greatest and math.isfinite(least):
            name = printable(layout.label or "")
            raise DataError(
                f"'{name}' was taken for the label, but it is the same in every row; "
                f"name the label with --label (--label {name} if that is right)"
            )

    def _warn_of_crowding(self) -> None:
        """Each time the rows learned have doubled, so that many small runs do not all repeat it."""
        if self.model.rows_learned.bit_length() > self._learned_before.bit_length():
            for warning in crowding(self.model):
                log.warning(warning)

    def _check_features(self) -> None:
        fields = len(self.model.space.ranges)
        if not fields:
            log.warning("no row had a feature, so the model holds only the mean; check the format")
        for cross in self.model.settings.all_crosses:
            if WILDCARD in cross and len({*cross} - {WILDCARD}) + cross.count(WILDCARD) > fields:
                raise UsageError(
                    f"--cross {':'.join(cross)} needs more fields than the input's {fields}; "
                    "to cross a field with itself, name it twice, as in a:a"
                )
