"""A run: every batch is scored or learned, measured, and shown to the run's observers."""

import functools
import itertools
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator

import numpy as np

from streamlearn.compiled import Array
from streamlearn.compiled.scratch import Scratch
from streamlearn.errors import DataError, UsageError, printable
from streamlearn.evaluation.bad_rows import BadRows
from streamlearn.evaluation.metrics import Metrics, Tally
from streamlearn.learning.model import Chunk, Model
from streamlearn.readers.blocks import Piece
from streamlearn.readers.schema import LABEL_NAMES, Purpose, Schema
from streamlearn.rows import Batch, Position
from streamlearn.running.pipeline import Finish, Prepare, default_threads, run_steps
from streamlearn.settings import WILDCARD

log = logging.getLogger("streamlearn")

# The scores of a batch's rows up to where the run must stop, and why it must.
_Taken = tuple[Array, DataError | None]

_PROBE_ROWS = 100  # so few rows may well have only new fields
_ROWS_BEFORE_WARNING = 100_000  # of a named field that has not appeared


def schema_for(
    model: Model, purpose: Purpose, labels_given: bool = False, scratch: Scratch | None = None
) -> Schema:
    trained = model.space.ranges
    return Schema(
        model.settings, model.layout, trained, purpose, labels_given, scratch or Scratch()
    )


class Run:
    """Between two batches the model, the metrics and `position` always agree."""

    def __init__(self, model: Model, schema: Schema) -> None:
        self.model, self.schema = model, schema
        self.tally, self.bad_rows = Tally(model.settings.loss), BadRows(schema.settings)
        self.position = Position()
        self.bytes_read = 0
        self.is_consistent = True  # false after a failure in the middle of a batch
        self.stop = threading.Event()
        # Each is given a batch, the model that scored it, and the scores of its rows that count.
        self.sinks: list[Callable[[Batch, Model, Array], None]] = []
        self.between_batches: list[Callable[[], None]] = []  # also called while input is awaited
        self._started, self._rows_before = time.perf_counter(), 0

    def _steps(self, pieces: Iterator[Piece | None]) -> Iterator[Prepare]:
        for piece in pieces:
            if piece is None:
                yield lambda: self._pause
            else:
                yield functools.partial(self._prepare, piece, self.model)

    def _pause(self) -> None:
        for observer in self.between_batches:
            observer()

    def _prepare(self, piece: Piece, model: Model) -> Finish:
        """All the work on a piece that need not wait for its turn."""
        batch, scratch = piece(), self.schema.scratch
        if self.schema.purpose is Purpose.TRAIN:
            chunks = model.chunks(batch, scratch)
            take = functools.partial(self._learn, batch, itertools.chain([next(chunks)], chunks))
        else:
            take = functools.partial(self._accept, batch, model.score(batch, scratch))
        return functools.partial(self._finish, batch, model, take)

    def _learn(self, batch: Batch, chunks: Iterator[Chunk]) -> _Taken:
        end, failure = 0, None
        scores = self.schema.scratch.array("scores", np.float64, batch.size)
        for chunk in chunks:
            end, failure = self.bad_rows.review(batch, chunk.start, chunk.end)
            self.model.learn(batch, chunk._replace(end=end), scores)
            if failure:
                break
        return scores[:end], failure

    def _accept(self, batch: Batch, scores: Array) -> _Taken:
        end, failure = self.bad_rows.review(batch, 0, batch.size)
        return scores[:end], failure

    def _finish(self, batch: Batch, model: Model, take: Callable[[], _Taken]) -> None:
        self.is_consistent, rows_before = False, self.tally.rows
        scores, failure = take()
        self.tally.add(scores, batch.targets, self.schema.scratch)
        for sink in self.sinks:
            sink(batch, model, scores)
        self.position = batch.origin.position(len(scores))
        self.bytes_read, self.is_consistent = batch.origin.bytes_read, True
        if failure:
            raise failure
        is_time = rows_before < _ROWS_BEFORE_WARNING <= self.tally.rows
        if is_time and self.schema.unknown_name():
            self._warn_of_unknown_name()
        self._pause()

    def _warn_of_unknown_name(self) -> None:
        if complaint := self.schema.unknown_name(self.schema.later_columns()):
            log.warning(f"{complaint} The run will fail at its end unless the field appears.")

    def read(self, pieces: Iterator[Piece | None], in_this_thread: bool = False) -> bool:
        """Take in the pieces. Returns whether they all were, which `stop` can prevent."""
        self._rows_before = self.tally.rows
        threads = 0 if in_this_thread else self.schema.settings.threads or default_threads()
        return run_steps(self._steps(pieces), threads, self.stop)

    def metrics(self) -> Metrics:
        seconds = time.perf_counter() - self._started
        return self.tally.metrics(
            self.bad_rows.by_reason(), seconds, self.tally.rows - self._rows_before
        )

    def check_outcome(self) -> None:
        """Refuse a run that ended without a sound result."""
        purpose = self.schema.purpose
        self.bad_rows.check_whole()
        if purpose is not Purpose.PREDICT and not self.tally.labelled:
            raise DataError(
                f"there was no labelled row to {purpose.value}: {self._why_unlabelled()}"
            )
        if purpose is Purpose.TRAIN:
            self.schema.check_names()
            self._check_labels()
            self._check_features()
        else:
            met = {*self.schema.columns.names, *self.schema.namespaces.names}
            trained = self.model.space.ranges
            if met and trained and met.isdisjoint(trained):
                complaint = (
                    "the input has none of the fields that the model was trained on, so its "
                    "predictions say nothing; compare it with streamlearn inspect"
                )
                if self.tally.rows > _PROBE_ROWS and not self.schema.settings.allow_missing:
                    raise DataError(complaint)
                log.warning(complaint)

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

    def _check_features(self) -> None:
        fields = len(self.model.space.ranges)
        if not fields:
            log.warning("no row had a feature, so the model holds only the mean; check the format")
        for cross in self.model.settings.crosses:
            if WILDCARD in cross and len({*cross} - {WILDCARD}) + cross.count(WILDCARD) > fields:
                raise UsageError(
                    f"--cross {':'.join(cross)} needs more fields than the input's {fields}; "
                    "to cross a field with itself, name it twice, as in a:a"
                )
