"""Reading what is already in memory: frames, sparse matrices and dicts, and labels given as y."""

import contextlib
import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from streamlearn.compiled import Array
from streamlearn.errors import DataError, UsageError, printable
from streamlearn.readers.blocks import Piece
from streamlearn.readers.schema import Purpose, Schema
from streamlearn.readers.targets import Column, Weighted

log = logging.getLogger("streamlearn")

_TELLING_ROWS, _TELLING_OTHERS = 100, 5


def is_bulk(data: Any) -> bool:
    """Whether `data` can be read from several threads, without Python's work on each row."""
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "tocsr")


class _GivenLabels:
    def __init__(self, y: Any, weights: Array | None, schema: Schema) -> None:
        import pyarrow as pa

        try:
            labels = pa.chunked_array(y) if hasattr(y, "__arrow_c_stream__") else pa.array(y)
        except (pa.ArrowException, TypeError, OverflowError) as error:
            raise UsageError(f"y must be one label a row ({printable(str(error))})") from None
        if pa.types.is_nested(labels.type):
            raise UsageError("y must be one label a row, not a table or lists")
        self._labels = labels.combine_chunks() if isinstance(labels, pa.ChunkedArray) else labels
        if weights is not None and len(weights) != len(labels):
            raise DataError(f"y has {len(labels):,} labels, but there are {len(weights):,} weights")
        self._weights, self._schema = weights, schema

    def check_rows(self, rows: int, ended: bool) -> None:
        if rows > len(self._labels) or (ended and rows < len(self._labels)):
            count = f"{rows:,}" if ended else "more"
            raise DataError(f"y has {len(self._labels):,} labels, but the data has {count} rows")

    def __call__(self, first: int, rows: int) -> Column:
        from streamlearn.readers.arrow import target_column

        self.check_rows(first + rows, ended=False)
        labels = target_column(self._labels.slice(first, rows), self._schema, "labels")
        return labels if self._weights is None else Weighted(labels, self._weights[first:][:rows])

    def leave_out_copies(self, records: Any) -> None:
        """Of the first rows, as an Arrow table, the columns that equal y beyond chance."""
        import pyarrow as pa

        labels = self._labels.slice(0, len(records))
        if len(labels) < _TELLING_ROWS or self._schema.purpose is not Purpose.TRAIN:
            return
        lengths = 8, _TELLING_ROWS, len(labels)  # lists compare across types, but are slow to make
        for name, column in zip(records.schema.names, records.columns, strict=True):
            with contextlib.suppress(pa.ArrowException, ValueError, OverflowError):
                if all(column[:n].to_pylist() == labels[:n].to_pylist() for n in lengths):
                    others = len(labels) - max(Counter(labels.to_pylist()).values())
                    if others >= _TELLING_OTHERS and self._schema.leave_out(name):
                        log.warning(
                            f"'{printable(name)}' equals y, so it is left out; to learn from it, "
                            "name it in categorical="
                        )


def give_labels(data: Any, y: Any, schema: Schema) -> _GivenLabels:
    """Make `y` the run's labels. Where the data knows its length, a mismatch is refused at once."""
    y, weights = y if isinstance(y, Weighted) else (y, None)
    labels = schema.given_labels = _GivenLabels(y, weights, schema)
    name = getattr(y, "name", None)
    if isinstance(name, str) and name in getattr(data, "columns", ()):
        schema.leave_out(name)  # y is the frame's own column
    if hasattr(data, "shape") or isinstance(data, list):
        labels.check_rows(len(data) if isinstance(data, list) else data.shape[0], ended=True)
    return labels


def _read_items(data: Iterable[Any], schema: Schema) -> Iterator[Piece]:
    """Dicts, or frames one after another, as from pandas' `chunksize`."""
    from streamlearn.readers.dicts import DictReader, as_they_come

    items = as_they_come(data)
    first = list(itertools.islice(items, 1))
    if not first or not hasattr(type(first[0]), "columns"):
        yield from DictReader(schema).pieces(itertools.chain(first, items))
    elif schema.given_labels:
        raise UsageError("y goes with one frame; several must hold their own labels")
    else:
        for frame in itertools.chain(first, items):
            yield from read_memory(frame, schema)


def read_memory(data: Any, schema: Schema) -> Iterator[Piece]:
    if hasattr(data, "__arrow_c_stream__"):
        from streamlearn.readers.arrow import open_frame, read_frame

        given = schema.given_labels
        look = given.leave_out_copies if isinstance(given, _GivenLabels) else None
        return read_frame(*open_frame(data), schema, look)
    if hasattr(data, "tocsr"):
        from streamlearn.readers.sparse import read_sparse

        return read_sparse(data, schema)
    if (
        isinstance(data, Iterable)
        and not isinstance(data, Mapping | bytes)
        and not hasattr(data, "shape")
    ):
        return _read_items(data, schema)
    raise UsageError(
        f"cannot read rows from a {type(data).__name__}; give paths, a file object, a data frame "
        "(collected, if it is lazy), a sparse matrix, or a list of dicts"
    )
