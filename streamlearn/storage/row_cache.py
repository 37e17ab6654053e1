"""The file of a row cache: blocks, each with a CRC-32, then their index and a summary in JSON.

    MAGIC, blocks in any order, index, summary, footer

The index has a row of int64 for each block, in the input's order. The footer gives the lengths of
the index and the summary, and their CRC-32.
"""

import contextlib
import json
import os
import struct
import threading
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from isal.isal_zlib import crc32

from streamlearn.compiled import Array
from streamlearn.errors import DataError

MAGIC = b"\x89streamlearn\0row"  # with which no text begins
FORMAT_VERSION = 1
_FOOTER = struct.Struct("<QQI")
_INDEX = np.dtype([(name, "<i8") for name in ("offset", "words", "rows", "group", "crc")])


class DamagedError(DataError):
    """A block is not what was written."""


class SharedFile:
    """An open file to which threads add, and from which they read, side by side."""

    def __init__(self, file: BinaryIO, name: str, remedy: str) -> None:
        self._file, self.name, self._remedy = file, name, remedy
        self._size, self._lock = 0, threading.Lock()

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DataError(f"cannot use {self.name}: {error.strerror}; {self._remedy}") from None

    def append(self, parts: Sequence[Any]) -> int:
        """Returns where the first part begins."""
        views = [memoryview(part).cast("B") for part in parts]
        with self._lock:
            start = at = self._size
            self._size += sum(map(len, views))
        with self.explained():
            for view in views:
                while len(view):
                    written = os.pwrite(self._file.fileno(), view, at)
                    view, at = view[written:], at + written
        return start

    def read_into(self, out: Array, offset: int) -> None:
        view = out.data.cast("B")
        with self.explained():
            while len(view):
                count = os.preadv(self._file.fileno(), [view], offset)
                if not count:
                    raise DamagedError(f"{self.name} was cut short while it was in use")
                view, offset = view[count:], offset + count


class RowCache:
    """A whole cache, to be read."""

    def __init__(self, file: SharedFile, index: Array, summary: dict[str, Any]) -> None:
        self._file, self.index, self.summary = file, index, summary
        self.first_rows = np.concatenate([[0], np.cumsum(index["rows"])])  # and then their count

    @staticmethod
    def open(file: SharedFile, size: int) -> "RowCache | None":
        """None if the file's end is damaged."""
        footer = np.zeros(_FOOTER.size, np.uint8)
        file.read_into(footer[:size], max(size - _FOOTER.size, 0))
        index_bytes, summary_bytes, crc = _FOOTER.unpack(footer.data)
        start = size - _FOOTER.size - index_bytes - summary_bytes
        if start < len(MAGIC) or not summary_bytes:
            return None
        data = np.empty(index_bytes + summary_bytes, np.uint8)
        file.read_into(data, start)
        if crc32(data.data) != crc:
            return None
        summary = json.loads(data[index_bytes:].tobytes())
        return RowCache(file, data[:index_bytes].view(_INDEX), summary)

    def read(self, block: int, out: Array) -> int:
        """Put a block at the start of `out`. Returns its size in words."""
        offset, words, _, _, crc = self.index[block].tolist()
        self._file.read_into(out[:words], offset)
        if crc32(out[:words].data) != crc:
            raise DamagedError(f"{self._file.name} is damaged; run again to rebuild it")
        return words


class CacheWriter:
    def __init__(self, file: SharedFile) -> None:
        self._file = file
        self._entries: dict[int, tuple[int, ...]] = {}
        file.append([MAGIC])

    def add(self, number: int, parts: list[Array], rows: int, group: int) -> None:
        """From any thread. `number` orders the blocks; `group` says whose fields the rows have."""
        crc = 0
        for part in parts:
            crc = crc32(part.data, crc)
        words = sum(map(len, parts)) // 4
        self._entries[number] = self._file.append(parts), words, rows, group, crc

    def finish(self, summary: dict[str, Any]) -> RowCache:
        index = np.array([self._entries[number] for number in sorted(self._entries)], _INDEX)
        text = json.dumps(summary).encode()
        data = index.tobytes() + text
        self._file.append([data, _FOOTER.pack(index.nbytes, len(text), crc32(data))])
        return RowCache(self._file, index, json.loads(text))
