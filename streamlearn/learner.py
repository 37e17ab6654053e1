"""`Learner`: the library's face of the streaming model."""

import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from streamlearn.compiled import Array
from streamlearn.compiled.scratch import Scratch
from streamlearn.errors import DataError, UsageError, printable
from streamlearn.evaluation.metrics import Metrics
from streamlearn.learning.model import Model
from streamlearn.readers import memory
from streamlearn.readers.files import read_files
from streamlearn.readers.inputs import find_inputs
from streamlearn.readers.schema import Purpose
from streamlearn.readers.targets import Column, label_column
from streamlearn.rows import REASONS, Batch, Position
from streamlearn.running.run import Run, schema_for
from streamlearn.settings import Settings
from streamlearn.storage import model_file

if TYPE_CHECKING:
    from streamlearn.readers.dicts import DictReader


def _is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) or callable(getattr(type(source), "read", None))


def _files_in(data: Any) -> list[Any] | None:
    if isinstance(data, list | tuple):
        return list(data) if data and all(map(_is_file, data)) else None
    return [data] if _is_file(data) else None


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
    def load(cls, path: model_file.FilePath, **settings: Any) -> "Learner":
        """Open a model or checkpoint. `settings` may change how input is read, not the model."""
        model, _ = model_file.load(path)
        model.reconfigure(settings)
        learner = cls.__new__(cls)
        learner._adopt(model)
        return learner

    def save(self, path: model_file.FilePath) -> None:
        """Write the model, replacing `path` only once the new file is whole."""
        model_file.save(self._model, path)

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
        schema, files = (
            schema_for(self._model, purpose, y is not None, self._scratch),
            _files_in(data),
        )
        run = Run(self._model, schema)
        run.sinks += sinks
        if files is None:
            labels = None if y is None else memory.give_labels(data, y, schema)
            run.read(memory.read_memory(data, schema), in_this_thread=not memory.is_bulk(data))
            if labels is not None:
                labels.check_rows(run.tally.rows + run.bad_rows.total, ended=True)
        elif y is None:
            run.read(read_files(find_inputs(files, filesystem), schema, Position()))
        else:
            raise UsageError("y goes with data in memory; a file holds its own labels")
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

        def collect(batch: Batch, model: Model, scores: Array) -> None:
            parts.append(model.predictions(scores))

        self._run(Purpose.PREDICT, data, None, filesystem, collect)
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
        for chunk in model.chunks(batch, self._scratch):
            _refuse_if_bad(batch)
            if math.isnan(batch.targets.labels[0]):
                raise DataError("the row has no label; pass it as y")
            model.learn(batch, chunk, np.empty(1))
        if known != (len(model.space.ranges), model.layout.label):
            self._row_readers.pop((Purpose.PREDICT, False), None)

    def predict_one(self, row: Mapping[Any, Any]) -> float:
        """One row's probability (logistic loss) or score. A bad row raises DataError."""
        batch = self._one_row(Purpose.PREDICT, row, None)
        scores = self._model.score(batch, self._scratch)
        _refuse_if_bad(batch)
        return float(self._model.predictions(scores)[0])


load = Learner.load


def _refuse_if_bad(batch: Batch) -> None:
    if fault := batch.targets.faults[0]:
        raise DataError(f"{REASONS[fault]}: {printable(batch.origin.raw(0))}")
