"""`Learner`: the library's face of the streaming model."""

import io
import logging
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from streamlearn.compiled import Array
from streamlearn.compiled.scratch import Scratch
from streamlearn.errors import DataError, StreamlearnError, printable
from streamlearn.evaluation.metrics import Metrics
from streamlearn.explaining.contributions import Contribution, explain_batch
from streamlearn.learning.model import Model
from streamlearn.readers.schema import Purpose
from streamlearn.readers.targets import Column, label_column
from streamlearn.rows import REASONS, Batch
from streamlearn.running.checks import check_learned_labels
from streamlearn.running.run import Run, schema_for
from streamlearn.settings import INPUT, RUN, Settings
from streamlearn.storage import model_file
from streamlearn.storage.archive import FilePath

if TYPE_CHECKING:
    from streamlearn.readers.dicts import DictReader

log = logging.getLogger("streamlearn")

_ROWS_AT_CHECKS = (100, 10_000, 1_000_000)  # single rows have no end at which to check names


class Learner:
    """An online linear model over hashed features. Keywords mirror the command line's options.

    >>> model = Learner(crosses=[("site", "ad")])
    >>> for _ in range(20):
    ...     model.learn_one({"site": "a", "ad": 7}, 1)
    ...     model.learn_one({"site": "a", "ad": 8}, 0)
    >>> model.predict_one({"site": "a", "ad": 7}) > 0.8
    True

    `data` is a path, glob or folder, a list of them, a file object, anything with the Arrow stream
    interface (pandas, polars, pyarrow, DuckDB), a SciPy sparse matrix, or an iterable of dicts.
    `filesystem` is a `pyarrow.fs.FileSystem` on which to find paths.
    """

    def __init__(self, **settings: Any) -> None:
        self._adopt(Model(Settings().updated(settings)))

    def _adopt(self, model: Model) -> None:
        self._model, self._scratch = model, Scratch()
        self._row_readers: dict[tuple[Purpose, bool], DictReader] = {}

    @classmethod
    def load(cls, path: FilePath, **settings: Any) -> "Learner":
        """Open a model or checkpoint. `settings` may change how input is read, not the model."""
        model, _ = model_file.load(path)
        model.reconfigure(settings)
        learner = cls.__new__(cls)
        learner._adopt(model)
        return learner

    def save(self, path: FilePath) -> None:
        """Write the model, replacing `path` only once the new file is whole."""
        model_file.save(self._model, path)

    def __reduce__(self) -> Any:
        """pickle and deepcopy go through the model file."""
        self.save(stored := io.BytesIO())
        return _restored, (stored.getvalue(), self.settings.of_groups(INPUT, RUN))

    @property
    def settings(self) -> Settings:
        """The settings in force, with `auto` resolved."""
        return self._model.settings

    @property
    def rows_learned(self) -> int:
        return self._model.rows_learned

    def __repr__(self) -> str:
        loss, optimizer = self.settings.loss, self.settings.optimizer
        return f"<Learner: {loss} loss, {optimizer}, {self.rows_learned:,} rows learned>"

    def _run(self, purpose: Purpose, data: Any, y: Any, filesystem: Any, *sinks: Any) -> Metrics:
        run = Run(self._model, schema_for(self._model, purpose, y is not None, self._scratch))
        run.sinks += sinks
        run.read_data(data, y, filesystem)
        run.check_outcome()
        return run.metrics()

    def learn(self, data: Any, y: Any = None, *, filesystem: Any = None) -> Metrics:
        """Predict each row, then learn it. Returns the metrics of those predictions."""
        try:
            return self._run(Purpose.TRAIN, data, y, filesystem)
        finally:
            self._row_readers.clear()  # the label or the columns may be known now

    def evaluate(self, data: Any, y: Any = None, *, filesystem: Any = None) -> Metrics:
        """Metrics without learning."""
        return self._run(Purpose.EVALUATE, data, y, filesystem)

    def predict(self, data: Any, *, filesystem: Any = None) -> Array:
        """A probability (logistic loss) or score for each row; NaN for a bad row."""
        parts = [np.empty(0)]
        self._run(Purpose.PREDICT, data, None, filesystem, lambda batch, part: parts.append(part))
        return np.concatenate(parts)

    def _one_row(self, purpose: Purpose, row: Mapping[Any, Any], labels: Column) -> Batch:
        key = purpose, labels is not None
        if key not in self._row_readers:
            from streamlearn.readers.dicts import DictReader

            self._row_readers[key] = DictReader(schema_for(self._model, *key, self._scratch))
        return self._row_readers[key].batch([row], 0, labels)

    def learn_one(self, row: Mapping[Any, Any], y: Any = None) -> None:
        """Learn one row. Without `y`, the row holds its label. A bad row raises DataError."""
        model, known = self._model, (len(self._model.space.ranges), self._model.layout.label)
        batch = self._one_row(Purpose.TRAIN, row, None if y is None else label_column(y))
        for chunk in model.encoder.chunks(batch, self._scratch):
            _refuse_if_bad(batch)
            if math.isnan(batch.targets.labels[0]):
                raise DataError("the row has no label; pass it as y")
            model.learn(batch, chunk, np.empty(1), self._scratch)
        if known != (len(model.space.ranges), model.layout.label):
            self._row_readers.pop((Purpose.PREDICT, False), None)
        if model.rows_learned in _ROWS_AT_CHECKS:
            try:
                self._row_readers[Purpose.TRAIN, y is not None].schema.check_names()
                check_learned_labels(model)
            except StreamlearnError as error:
                log.warning(f"after {model.rows_learned:,} rows: {error}")

    def predict_one(self, row: Mapping[Any, Any]) -> float:
        """One row's probability (logistic loss) or score. A bad row raises DataError."""
        batch = self._one_row(Purpose.PREDICT, row, None)
        scores = self._model.score(batch, self._scratch)
        _refuse_if_bad(batch)
        return float(self._model.predictions(scores)[0])

    def explain(self, row: Mapping[Any, Any]) -> list[Contribution]:
        """Named parts, the largest first and the intercept last, that add up to the row's score.

        Under logistic loss the score is the log-odds of the prediction.
        """
        batch = self._one_row(Purpose.PREDICT, row, None)
        explained = next(explain_batch(self._model, batch, self._scratch))
        _refuse_if_bad(batch)
        return next(explained.rows(top=None))[1]


load = Learner.load


def _restored(stored: bytes, settings: dict[str, Any]) -> Learner:
    return load(io.BytesIO(stored), **settings)


def _refuse_if_bad(batch: Batch) -> None:
    if fault := batch.targets.faults[0]:
        raise DataError(f"{REASONS[fault]}: {printable(batch.origin.raw(0))}")
