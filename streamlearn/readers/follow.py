"""Following a log as it grows, is renamed away, or is copied and truncated."""

import io
import json
import logging
import os
import time
from collections.abc import Iterator

from streamlearn.errors import UsageError
from streamlearn.readers.blocks import Piece
from streamlearn.readers.rotation import HEAD_BYTES, TAIL_BYTES, Mark, Rotation, digest
from streamlearn.readers.schema import Schema
from streamlearn.readers.streams import (
    IDLE_SECONDS,
    FileStream,
    Stream,
    decompressed,
    without_waiting,
)
from streamlearn.readers.text import read_text
from streamlearn.rows import Position

log = logging.getLogger("streamlearn")

_POLL_SECONDS = 0.003


class _Followed(Stream):
    """One file of the rotation. It ends when truncated, or when read out and superseded."""

    may_end_mid_line = True

    def __init__(self, file: io.FileIO, rotation: Rotation) -> None:
        super().__init__(str(file.name))
        self._file, self._rotation = file, rotation
        self._inode = os.fstat(file.fileno()).st_ino
        self._offset, self.head, self._tail = 0, b"", b""
        self.was_truncated = self._has_ended = False
        file.seek(0)
        stored = FileStream(self.name, file)
        contents, head = without_waiting(decompressed(stored))
        self._unpacked = None if contents is stored else contents
        if head.startswith(b"PAR1") or (self._unpacked and self._is_live()):
            raise UsageError(
                f"--follow reads plain text, and {self.name} is not; pipe it in instead"
            )

    @property
    def mark(self) -> Mark:
        return Mark(self._inode, self._offset, digest(self.head), digest(self._tail))

    @property
    def identity(self) -> str:
        return json.dumps([self.mark, sorted(self._rotation.done)])

    def _is_live(self) -> bool:
        try:
            return self._rotation.path.stat().st_ino == self._inode
        except FileNotFoundError:
            return False

    def _is_superseded(self) -> bool:
        """A writer keeps to the old file until it has written to a new one."""
        if self._is_live():
            return False
        later = (os.fstat(file.fileno()) for file in self._rotation.waiting())
        return any(status.st_size and status.st_ino != self._inode for status in later)

    def _read_on(self, size: int) -> bytes:
        """Reads the last bytes again with the new ones, to see that the file is still the same."""
        fd, known = self._file.fileno(), len(self._tail)
        data = os.pread(fd, known + size, self._offset - known)
        start = self.head[:TAIL_BYTES]
        self.was_truncated = data[:known] != self._tail or os.pread(fd, len(start), 0) != start
        return b"" if self.was_truncated else data[known:]

    def _next_bytes(self, size: int, wait: float) -> bytes | None:
        if self._unpacked:
            return self._unpacked.read(size, wait)
        deadline = time.monotonic() + wait
        while not (data := self._read_on(size)) and not self.was_truncated:
            if self._is_superseded():
                return self._read_on(size)
            if time.monotonic() >= deadline:
                return None
            time.sleep(_POLL_SECONDS)
        return data

    def _fill(self, out: memoryview, wait: float) -> int | None:
        data = b"" if self._has_ended else self._next_bytes(len(out), wait)
        if data is None:
            return None
        self._has_ended = not data
        self.head += data[: HEAD_BYTES - len(self.head)]
        self._offset, self._tail = (
            self._offset + len(data),
            (self._tail + data[-TAIL_BYTES:])[-TAIL_BYTES:],
        )
        return self._give(out, data)

    def skip(self, count: int) -> None:
        if not self._unpacked and len(self.head) == HEAD_BYTES and count > len(self._unread):
            self._offset += count - len(self._unread)
            self._tail = os.pread(self._file.fileno(), TAIL_BYTES, self._offset - TAIL_BYTES)
            count = len(self._unread)
        super().skip(count)


def follow_file(path: str, schema: Schema, start: Position) -> Iterator[Piece | None]:
    """The log's rows without end. Each file of its rotation has a header of its own."""
    stored, done = json.loads(start.file) if start.file else (None, None)
    rotation, mark, head = Rotation(path, done), Mark(*stored) if stored else None, b""
    while True:
        file = rotation.find(mark) if mark else None
        if file is None:
            if mark:
                log.warning(f"{path} was truncated or replaced; rows not read by then are gone")
            rotation.finish(head)
            start = Position()
            while not (waiting := rotation.waiting()):
                time.sleep(IDLE_SECONDS)
                yield None
            file = waiting[0]
            del waiting
        with file:
            stream = _Followed(file, rotation)
            start = yield from read_text(stream, schema, start)
        mark, head = stream.mark if stream.was_truncated else None, stream.head
