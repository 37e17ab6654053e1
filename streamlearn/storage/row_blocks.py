"""A batch as one block of the row cache: its records, other arrays, and a note in JSON.

The block ends with the note and the note's length. The arrays hold what learning does not need:
tags, columns that are passed through, the text of bad rows, and line numbers if lines are skipped.
"""

import json
from typing import Any

import numpy as np

from streamlearn.compiled import Array, kernel
from streamlearn.compiled.memory import PADDING
from streamlearn.compiled.scratch import Scratch
from streamlearn.readers.blocks import TextOrigin
from streamlearn.rows import Aside, Batch, Position, Spans
from streamlearn.storage import row_records


def _place(batch: Batch, row: int) -> tuple[str, int]:
    """Such as ("clicks.csv, line", 7)."""
    source, _, number = batch.origin.locate(row).rpartition(" ")
    return source, int(number)


def line_numbers(batch: Batch) -> Array:
    """Each row's line in its file, or its number in its table."""
    if not batch.size:
        return np.zeros(0, np.int64)
    first, last = _place(batch, 0)[1], _place(batch, batch.size - 1)[1]
    if last - first >= batch.size and isinstance(batch.origin, TextOrigin | RowBlock):
        return batch.origin.line_numbers()
    return np.arange(first, first + batch.size)


@kernel
def _join(spans: Spans, rows: int, out: Array) -> None:
    at = 0
    for r in range(rows):
        for k in range(spans.lengths[r]):
            out[at + k] = spans.data[spans.starts[r] + k]
        at += spans.lengths[r]


def _narrow(numbers: Array) -> Array:
    return numbers.astype(np.min_scalar_type(numbers.max()))


def _column_arrays(name: str, column: Aside | None, rows: int) -> dict[str, Array]:
    if not isinstance(column, Spans):
        return {} if column is None else {name: np.ascontiguousarray(column[:rows])}
    text = np.empty(column.lengths[:rows].sum(), np.uint8)
    _join(column, rows, text)
    return {name: text, f"{name} lengths": _narrow(column.lengths[:rows])}


def _bad_rows_text(batch: Batch) -> Spans | None:
    bad = np.flatnonzero(batch.targets.faults[: batch.size])
    if not len(bad):
        return None
    texts, lengths = list(map(batch.origin.raw, bad.tolist())), np.zeros(batch.size, np.int32)
    lengths[bad] = list(map(len, texts))
    return _spans(np.frombuffer(bytearray().join(texts), np.uint8), lengths)


def _spans(text: Array, lengths: Array) -> Spans:
    lengths = lengths.astype(np.int32)
    return Spans(text, np.cumsum(lengths, dtype=np.int32) - lengths, lengths)


def encode(batch: Batch, scratch: Scratch) -> list[Array]:
    """The block in parts, each an array of bytes. The batch must have rows."""
    arrays, lines = {"records": row_records.pack(batch, scratch)}, line_numbers(batch)
    if lines[-1] - lines[0] >= batch.size:
        arrays["lines"] = _narrow(lines - lines[0])
    has_tags = batch.tags is not None and batch.tags.lengths[: batch.size].any()
    arrays |= _column_arrays("tags", batch.tags if has_tags else None, batch.size)
    arrays |= _column_arrays("bad rows", _bad_rows_text(batch), batch.size)
    for number, aside in enumerate(batch.asides):
        arrays |= _column_arrays(f"aside {number}", aside, batch.size)
    note = {
        "rows": batch.size,
        "asides": len(batch.asides),
        "place": _place(batch, 0),
        "end": batch.origin.position(batch.size),
        "bytes_read": batch.origin.bytes_read,
        "arrays": [(name, array.dtype.str, array.nbytes) for name, array in arrays.items()],
    }
    text = json.dumps(note, default=int).encode()
    text += b" " * (-(len(text) + sum(array.nbytes for array in arrays.values())) % 4)
    ending = np.frombuffer(text + len(text).to_bytes(4, "little"), np.uint8)
    return [*(array.view(np.uint8) for array in arrays.values()), ending]


class RowBlock:
    """A block that has been read, and the origin of its rows."""

    def __init__(self, words: Array, size: int) -> None:
        """The block is the first `size` of the padded `words`."""
        self.words, data = words, words[: size - 1].view(np.uint8)
        note: dict[str, Any] = json.loads(data[-int(words[size - 1]) :].tobytes())
        self.rows, self.bytes_read = note["rows"], note["bytes_read"]
        (self._source, self._line), self._asides = note["place"], note["asides"]
        self._end, self._arrays = Position(*note["end"]), {}
        for name, dtype, length in note["arrays"]:
            self._arrays[name], data = data[:length].view(dtype), data[length:]
        self._bad_rows = self._column("bad rows")

    def _column(self, name: str) -> Any:
        lengths = self._arrays.get(f"{name} lengths")
        if lengths is None:
            return self._arrays[name].copy() if name in self._arrays else None
        return _spans(np.pad(self._arrays[name], (0, PADDING)), lengths)

    def tags(self) -> Spans | None:
        return self._column("tags")

    def asides(self) -> list[Aside]:
        return [self._column(f"aside {number}") for number in range(self._asides)]

    def line_numbers(self) -> Array:
        return self._line + self._arrays.get("lines", np.arange(self.rows)).astype(np.int64)

    def _line_of(self, row: int) -> int:
        return self._line + (int(self._arrays["lines"][row]) if "lines" in self._arrays else row)

    def locate(self, row: int) -> str:
        return f"{self._source} {self._line_of(row)}"

    def raw(self, row: int) -> bytes:
        """Only rows that were bad as they were read keep their text; crossing can find others."""
        text = self._bad_rows and self._bad_rows.text(row)
        return text or f"({self.locate(row)}, whose text is not in the cache)".encode()

    def position(self, row: int) -> Position:
        """Within a block only the line is known, so reading cannot go on from there."""
        return self._end if row == self.rows else self._end._replace(line=self._line_of(row))
