"""Python dicts, read by writing them as JSON lines so that one parser serves both."""

import contextlib
import dataclasses
import datetime
import decimal
import functools
import itertools
import json
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import rapidjson

from streamlearn.compiled.scratch import Scratch
from streamlearn.errors import DataError, printable
from streamlearn.readers.blocks import Block, Piece
from streamlearn.readers.dict_lines import NOT_PLAIN, write_lines
from streamlearn.readers.jsonl import JsonParser
from streamlearn.readers.schema import Schema
from streamlearn.readers.targets import Column
from streamlearn.rows import Batch, Position

_ROWS_A_BLOCK = 1024
_LEAST_ROOM = 1 << 12


def _plain(value: Any) -> Any:
    """What stands for a value that JSON has no form for."""
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value).decode(errors="surrogateescape")
    if isinstance(value, np.datetime64):
        with_seconds = np.promote_types(value.dtype, "datetime64[s]")
        return None if np.isnat(value) else str(value.astype(with_seconds))
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, np.generic | decimal.Decimal | uuid.UUID | datetime.date | datetime.time):
        return str(value)
    if isinstance(value, Mapping) or (type(value).__name__ == "Series" and hasattr(value, "keys")):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, np.ndarray) and not value.ndim:
        return None if np.ma.is_masked(value) else value[()]
    if isinstance(value, Iterator):  # a row may be read more than once
        raise TypeError(f"a {type(value).__name__} is used up by reading it; make it a list")
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"a value of type {type(value).__name__} has no text that can be hashed")


class _QuickEncoder(rapidjson.Encoder):
    def default(self, value: Any) -> Any:
        return _plain(value)


_encode_quickly = _QuickEncoder(
    ensure_ascii=False, bytes_mode=rapidjson.BM_NONE, iterable_mode=rapidjson.IM_ONLY_LISTS
)


def to_json(row: Any) -> bytes:
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        return (_encode_quickly(row) or "").encode()
    try:  # a third as fast, but it takes keys that are not strings, and bytes that are not UTF-8
        if isinstance(row, Mapping):
            row = {int(k) if isinstance(k, np.integer) else k: v for k, v in dict(row).items()}
        text = json.dumps(row, ensure_ascii=False, separators=(",", ":"), default=_plain)
        return text.encode(errors="surrogateescape")
    except (TypeError, ValueError, RecursionError) as error:
        raise DataError(f"the row {_shown(row)} cannot be read: {error}") from None


def _shown(row: Any) -> str:
    try:
        return printable(repr(row))
    except (ValueError, RecursionError):  # an int too long, or nesting too deep
        return "{...}"


def as_they_come(rows: Iterable[Any]) -> Iterator[Any]:
    """Rows that can be collected, even if their source fills one dict over and over."""
    if isinstance(rows, list | tuple):
        return iter(rows)
    return (dict(row) if isinstance(row, dict | Mapping) else row for row in rows)


class DictWriter:
    """Writes rows into `block`, which is replaced by a larger one when they do not fit."""

    def __init__(self) -> None:
        self._make_room(_LEAST_ROOM)

    def reserve(self, size: int) -> None:
        if size > self.block.size:
            self._make_room(2 * size)

    def _make_room(self, room: int) -> None:
        """The block's size is its room, and it has as many lines as could fit."""
        self.block = Block.of(b"0\n" * (room // 2), "the dicts", Position(), Scratch())

    def write(self, rows: list[Any]) -> int:
        """Returns the size of their text."""
        size = write_lines(id(rows), self.block.data, self.block.size)
        while self.block.size < size < NOT_PLAIN:
            self.reserve(size)
            size = write_lines(id(rows), self.block.data, self.block.size)
        if size < NOT_PLAIN:
            return size
        text = b"\n".join([*map(to_json, rows), b""])
        self.reserve(len(text))
        self.block.data.data[: len(text)] = text
        return len(text)


class DictReader(threading.local):
    def __init__(self, schema: Schema) -> None:
        self.schema, self._parser, self._writer = schema, JsonParser(schema), DictWriter()

    def batch(self, rows: list[Any], first: int, labels: Column) -> Batch:
        size, start = self._writer.write(rows), Position(line=first + 1)
        block = dataclasses.replace(self._writer.block, size=size, start=start, lines=len(rows))
        return self._parser.parse(block, labels)

    def pieces(self, rows: Iterable[Any]) -> Iterator[Piece]:
        rows, first, given = iter(rows), 0, self.schema.given_labels
        while chunk := list(itertools.islice(rows, _ROWS_A_BLOCK)):
            labels = given(first, len(chunk)) if given else None
            yield functools.partial(self.batch, chunk, first, labels)
            first += len(chunk)
