"""The files that one log is rotated through, known by their contents since their names change."""

import contextlib
import hashlib
import io
import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from streamlearn.errors import DataError
from streamlearn.readers.streams import FileStream, Stream, decompressed, without_waiting

log = logging.getLogger("streamlearn")

HEAD_BYTES, TAIL_BYTES = 1 << 16, 1 << 10
_NUMBER, _PACKED = r"[._-](?P<number>\d[\d._:T-]*)", r"(\.(gz|zst|bz2|xz|lz4|zip))?"
_COUNTER_DIGITS = 5  # a longer number is a date


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class Mark(NamedTuple):
    """How far a file was read, and enough to know it again."""

    inode: int
    offset: int
    head: str  # the digest of its first bytes, up to the offset
    tail: str  # and of those just before the offset


class _Head(NamedTuple):
    """A rotated file's first bytes."""

    size: int
    digest: str
    problem: str = ""  # why they cannot be read

    def begins(self, data: bytes) -> bool:
        return digest(data[: self.size]) == self.digest


def _contents(file: io.FileIO) -> Stream:
    return without_waiting(decompressed(FileStream(str(file.name), file)))[0]


def _read(stream: Stream, size: int) -> bytes:
    return without_waiting(stream.peek(lambda data: len(data) >= size))[:size]


def _head(file: io.FileIO) -> bytes:
    file.seek(0)
    return _read(_contents(file), HEAD_BYTES)


def holds(file: io.FileIO, mark: Mark) -> bool:
    file.seek(0)
    stream, tail_size = _contents(file), min(mark.offset, TAIL_BYTES)
    if digest(_read(stream, min(mark.offset, HEAD_BYTES))) != mark.head:
        return False
    stream.skip(mark.offset - tail_size)
    return digest(_read(stream, tail_size)) == mark.tail


def _measure(path: Path, inode: int) -> _Head:
    try:
        with io.FileIO(path) as file:
            head = _head(file)
    except (DataError, PermissionError) as error:
        return _Head(0, f"inode {inode}", str(error))
    return _Head(len(head), digest(head))


class Rotation:
    """Files are handed out open, because their names can change at any moment."""

    def __init__(self, path: str, done: Iterable[str] | None) -> None:
        """`done` are the head digests of rotated files that need no reading; None for all."""
        self.path = Path(path)
        name, stem, suffix = map(re.escape, (self.path.name, self.path.stem, self.path.suffix))
        # As in log.1.csv and log-2027.csv.
        before_suffix = rf"{stem}(?=(\.\d+|[._-]\d{{4}}[\d._:T-]*){suffix})"
        self._pattern = re.compile(f"({name}|{before_suffix})({_NUMBER}({suffix})?{_PACKED})?")
        self._measured: dict[tuple[int, int, int], _Head] = {}
        self.done = {head.digest for head in self._heads().values()} if done is None else set(done)

    @property
    def inode(self) -> int | None:
        """Of the file that now has the log's name."""
        try:
            return self.path.stat().st_ino
        except FileNotFoundError:
            return None

    def _listing(self) -> dict[str, int]:
        """The inode of the log and of each rotated file, by name."""
        entries = os.scandir(self.path.parent)
        return {its.name: its.inode() for its in entries if self._pattern.fullmatch(its.name)}

    def _rank(self, name: str) -> tuple[int, str]:
        """Orders files of one modification time: log.2 before log.1, and dates as they fall."""
        number = found["number"] if (found := self._pattern.fullmatch(name)) else ""
        is_counter = number.isdigit() and len(number) <= _COUNTER_DIGITS
        return -int(number) if is_counter else 0, name

    def _heads(self) -> dict[str, _Head]:
        """Of the rotated files by name, oldest first. It starts again if a rotation disturbs it."""
        while True:
            names, stamps, measured = self._listing(), {}, {}
            for name in sorted(names.keys() - {self.path.name}, key=self._rank):
                with contextlib.suppress(FileNotFoundError):
                    path = self.path.with_name(name)
                    status = path.stat()
                    stamp = status.st_mtime_ns, status.st_ino, status.st_size
                    head = self._measured.get(stamp) or _measure(path, status.st_ino)
                    if not (head.problem and path.stem in names.keys() - {self.path.name}):
                        stamps[name], measured[stamp] = stamp, head  # else: still being compressed
            if names == self._listing():
                self._measured = measured
                return {n: measured[stamps[n]] for n in sorted(stamps, key=lambda n: stamps[n][0])}

    def waiting(self) -> list[io.FileIO]:
        """The files that are still to be read, oldest first, and last the log if it exists."""
        while True:
            before, live = self._listing(), []
            with contextlib.suppress(FileNotFoundError):
                live = [io.FileIO(self.path)]
            heads = {n: head for n, head in self._heads().items() if head.digest not in self.done}
            # A file that starts as the log does is the log, or a copy that precedes its truncation.
            live_head = _head(live[0]) if live and heads else b""
            names = (n for n, head in heads.items() if not (head.problem or head.begins(live_head)))
            with contextlib.suppress(FileNotFoundError):
                unread = [io.FileIO(self.path.with_name(name)) for name in names]
                if before == self._listing():
                    break
        for head in heads.values():
            if head.problem:
                log.warning(f"rows not yet read from a rotated file are left out: {head.problem}")
                self.done.add(head.digest)
        return [*unread, *live]

    def find(self, mark: Mark) -> io.FileIO | None:
        """The file that was being read, wherever it has been moved or copied to."""
        candidates = self.waiting()
        for entry in os.scandir(self.path.parent):
            with contextlib.suppress(OSError):
                if entry.name != self.path.name and entry.stat().st_ino == mark.inode:
                    candidates.insert(0, io.FileIO(entry.path))
        for file in candidates:
            with contextlib.suppress(DataError):
                if holds(file, mark):
                    return file
        return None

    def finish(self, start: bytes) -> None:
        """Note that the file which starts so is done with, and forget files that are gone."""
        heads = self._heads().values()
        self.done &= {head.digest for head in heads}
        self.done |= {digest(start), *(head.digest for head in heads if head.begins(start))}
