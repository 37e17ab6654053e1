"""Following a log as it grows, is renamed away, or is copied and truncated."""

import contextlib
import io
import json
import logging
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass

from streamlearn.errors import UsageError
from streamlearn.readers.blocks import Piece
from streamlearn.readers.rotation import HEAD_BYTES, TAIL_BYTES, Mark, Rotation, digest, holds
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


class _OvertakenError(Exception):
    """The log was copied and truncated between its being opened and its first new row."""


@dataclass
class _Place:
    """Where in its rotation a run is. With an offset, this is a position."""

    rotation: Rotation
    mark: Mark | None = None  # None between two files
    log_inode: int | None = None  # of the log, when it was last opened
    starts_mid_line: bool = False  # the file begins with the rest of the last file's last line

    def encoded(self, mark: Mark | None) -> str:
        return json.dumps([mark, sorted(self.rotation.done), self.log_inode, self.starts_mid_line])

    @staticmethod
    def decoded(path: str, text: str) -> "_Place":
        mark, done, *others = json.loads(text)
        return _Place(Rotation(path, done), mark and Mark(*mark), *others)


class _Followed(Stream):
    """One file of the rotation. It ends when truncated, or when read out and superseded."""

    may_end_mid_line = True

    def __init__(self, file: io.FileIO, place: _Place) -> None:
        super().__init__(str(file.name))
        self._file, self._place, self._rotation = file, place, place.rotation
        self._is_in_stray_line = place.starts_mid_line
        self._inode = os.fstat(file.fileno()).st_ino
        self._offset, self.head, self._tail = 0, b"", b""
        self._was_truncated = self._has_ended = False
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
        return self._place.encoded(self.mark)

    @property
    def was_truncated(self) -> bool:
        return self._was_truncated

    @property
    def ends_mid_line(self) -> bool:
        if not self._tail:
            return self._place.starts_mid_line
        return not self._tail.rstrip(b"\0").endswith((b"\r", b"\n"))  # in UTF-16, zeros follow

    def _is_live(self) -> bool:
        return self._rotation.inode == self._inode

    def _check_first_read(self) -> None:
        """Later reads notice a truncation by the bytes before them; the first has none."""
        if self._is_live():
            self._place.log_inode = self._inode
        if self._place.mark:
            is_next = bool(self._unpacked) or holds(self._file, self._place.mark)
        else:  # the file may have been copied, truncated and then also renamed since it was opened
            inodes = [os.fstat(file.fileno()).st_ino for file in self._rotation.waiting()]
            is_next = len(inodes) <= 1 or inodes[0] == self._inode
        if not is_next:
            raise _OvertakenError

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
        self._was_truncated = data[:known] != self._tail or os.pread(fd, len(start), 0) != start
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
        if data and not self._offset:
            self._check_first_read()
        self._has_ended = not data
        self.head += data[: HEAD_BYTES - len(self.head)]
        self._offset += len(data)
        self._tail = (self._tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]
        if self._is_in_stray_line and data:
            _, newline, data = data.partition(b"\n")
            self._is_in_stray_line = not newline
            if not data:
                return None
        return self._give(out, data)

    def skip(self, count: int) -> None:
        if not self._unpacked and len(self.head) == HEAD_BYTES and count > len(self._unread):
            self._offset += count - len(self._unread)
            self._tail = os.pread(self._file.fileno(), TAIL_BYTES, self._offset - TAIL_BYTES)
            count = len(self._unread)
        try:
            super().skip(count)
        finally:  # if the log was truncated meanwhile, the place is now in its copy
            start = self.head[:TAIL_BYTES]
            if not self._unpacked and os.pread(self._file.fileno(), len(start), 0) != start:
                raise _OvertakenError


def anchored(path: str, start: Position) -> Position:
    """A new run's position, which records the rotated files that are already there."""
    if start.file:
        return start
    rotation = Rotation(path, None)
    return Position(file=_Place(rotation, log_inode=rotation.inode).encoded(None))


def follow_file(path: str, schema: Schema, start: Position) -> Iterator[Piece | None]:
    """The log's rows without end. Each file of its rotation has a header of its own."""
    place = _Place.decoded(path, anchored(path, start).file)
    rotation, head, ends_mid_line = place.rotation, b"", False
    while True:
        # A truncation can spoil one search, but then the copy is there for the next.
        file = (rotation.find(place.mark) or rotation.find(place.mark)) if place.mark else None
        if file is None:
            if place.mark:
                log.warning(f"{path} was truncated or replaced; rows not read by then are gone")
                rotation.done.add(place.mark.head)  # a copy that is shorter than what was read
            rotation.finish(head)
            start, place.mark = Position(), None
            # A writer that was not told of the rotation goes on with its line in the next file.
            place.starts_mid_line = ends_mid_line and rotation.inode == place.log_inode
            if place.starts_mid_line:
                log.warning(f"{path} was truncated mid-line; the rest of that line is left out")
            while not (waiting := rotation.waiting()):
                time.sleep(IDLE_SECONDS)
                yield None
            file = waiting[0]
            del waiting
        with file, contextlib.suppress(_OvertakenError):
            stream = _Followed(file, place)
            start = yield from read_text(stream, schema, start)
            place.mark = stream.mark if stream.was_truncated else None
            head, ends_mid_line = stream.head, stream.ends_mid_line
