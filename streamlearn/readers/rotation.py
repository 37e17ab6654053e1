"""The files that one log is rotated through, known by their contents since their names change."""

import contextlib
import hashlib
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from streamlearn.errors import DataError
from streamlearn.readers.streams import FileStream, Stream, decompressed, without_waiting

HEAD_BYTES, TAIL_BYTES = 1 << 16, 1 << 10
_ROTATED = r"[._-]\d[\d._:T-]*(\.gz|\.zst|\.bz2)?"  # after the log's own name


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class Mark(NamedTuple):
    """How far a file was read, and enough to know it again."""

    inode: int
    offset: int
    head: str  # the digest of its first bytes, up to the offset
    tail: str  # and of those just before the offset


def _contents(file: io.FileIO) -> Stream:
    return without_waiting(decompressed(FileStream(str(file.name), file)))[0]


def _read(stream: Stream, size: int) -> bytes:
    return without_waiting(stream.peek(lambda data: len(data) >= size))[:size]


def _head(file: io.FileIO) -> bytes:
    file.seek(0)
    return _read(_contents(file), HEAD_BYTES)


def _holds(file: io.FileIO, mark: Mark) -> bool:
    file.seek(0)
    stream, tail_size = _contents(file), min(mark.offset, TAIL_BYTES)
    if digest(_read(stream, min(mark.offset, HEAD_BYTES))) != mark.head:
        return False
    stream.skip(mark.offset - tail_size)
    return digest(_read(stream, tail_size)) == mark.tail


class Rotation:
    """Files are handed out open, because their names can change at any moment."""

    def __init__(self, path: str, done: Iterable[str] | None) -> None:
        """`done` are the head digests of rotated files that need no reading; None for all."""
        self.path = Path(path)
        self.done = set(done) if done is not None else {digest(head) for head, _ in self._rotated()}

    def _listing(self) -> dict[str, int]:
        """The inode of the log and of each rotated file, by name."""
        pattern = re.compile(f"{re.escape(self.path.name)}({_ROTATED})?")
        entries = os.scandir(self.path.parent)
        return {entry.name: entry.inode() for entry in entries if pattern.fullmatch(entry.name)}

    def _rotated(self) -> list[tuple[bytes, io.FileIO]]:
        """Each with its head, oldest first. The listing is repeated if a rotation disturbs it."""
        while True:
            names, found = self._listing(), []
            for name in names:
                if name != self.path.name:
                    with contextlib.suppress(OSError, DataError):  # gone, or still being compressed
                        file = io.FileIO(self.path.with_name(name))
                        found.append((_head(file), file))
            if names == self._listing():
                return sorted(found, key=lambda pair: os.fstat(pair[1].fileno()).st_mtime_ns)

    def waiting(self) -> list[io.FileIO]:
        """The files that are still to be read, oldest first, and last the log if it exists."""
        while True:
            before, live = self._listing(), []
            with contextlib.suppress(FileNotFoundError):
                live = [io.FileIO(self.path)]
            rotated = self._rotated()
            live_head = _head(live[0]) if live else b""
            if before == self._listing():
                break
        # A file that starts as the log does is the log, or a copy that precedes its truncation.
        unread = (
            f for h, f in rotated if digest(h) not in self.done and not live_head.startswith(h)
        )
        return [*unread, *live]

    def find(self, mark: Mark) -> io.FileIO | None:
        """The file that was being read, wherever it has been moved or copied to."""
        candidates = self.waiting()
        for entry in os.scandir(self.path.parent):
            with contextlib.suppress(OSError):
                if entry.inode() == mark.inode and entry.name != self.path.name:
                    candidates.insert(0, io.FileIO(entry.path))
        for file in candidates:
            with contextlib.suppress(DataError):
                if _holds(file, mark):
                    return file
        return None

    def finish(self, head: bytes) -> None:
        """Note that the file which starts so is done with, and forget files that are gone."""
        heads = [other for other, _ in self._rotated()]
        self.done &= set(map(digest, heads))
        self.done |= {digest(other) for other in [head, *heads] if head.startswith(other)}
