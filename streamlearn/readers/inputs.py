"""From what a user names (files, globs, folders, URIs, stdin, file objects) to a list of inputs."""

import errno
import glob
import io
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any, BinaryIO
from urllib.parse import unquote

from streamlearn.errors import DataError, UsageError, printable

STDIN = "-"
_WILDCARDS = re.compile(r"[*?\[]")
_REMOTE = re.compile(r"(s3|gs|gcs)://")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass
class Input:
    name: str  # for messages
    path: str | None = None
    size: int | None = None  # None for what can be read only once
    partitions: dict[str, str | None] = field(default_factory=dict)
    filesystem: Any = None  # a pyarrow.fs.FileSystem; None for the local one
    file: Any = None  # an open file object

    def open(self) -> BinaryIO:
        if self.filesystem is not None:
            return self.filesystem.open_input_file(self.path)
        if self.path is None:
            return io.FileIO(sys.stdin.fileno(), closefd=False)
        return io.FileIO(self.path)


def _natural_order(path: str) -> tuple[list[str | int], str]:
    """Sort part-9 before part-10."""
    parts = re.split("([0-9]+)", path)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path


def _is_data(name: str) -> bool:
    """Hadoop and Spark keep their own files, such as _SUCCESS, under these prefixes."""
    return not name.startswith((".", "_")) or "=" in name


def _selects(pattern: tuple[str, ...], path: tuple[str, ...]) -> bool:
    """Whether the pattern matches the file or a folder above it. Wildcards match only data."""
    if not pattern or not path:
        return not pattern and all(map(_is_data, path))
    if pattern[0] == "**":
        return _selects(pattern[1:], path) or (_is_data(path[0]) and _selects(pattern, path[1:]))
    is_wanted = _is_data(path[0]) or not _is_data(pattern[0])
    return is_wanted and fnmatchcase(path[0], pattern[0]) and _selects(pattern[1:], path[1:])


def _partitions(relative: str) -> dict[str, str | None]:
    pairs = (part.partition("=") for part in PurePosixPath(relative).parts[:-1])
    return {
        unquote(k): None if v == _HIVE_NULL else unquote(v) for k, is_pair, v in pairs if is_pair
    }


def _fixed_folder(pattern: str) -> str:
    """The part of a pattern above its first wildcard."""
    return _WILDCARDS.split(pattern)[0].rpartition("/")[0]


def _raise(error: OSError) -> None:
    raise error


def _local_files(pattern: str) -> Iterator[tuple[str, str, int | None]]:
    """Each file's path, its path below the folder or pattern that was named, and its size."""
    literal = os.path.exists(pattern) or not _WILDCARDS.search(pattern)
    root = pattern if literal else _fixed_folder(pattern) or "."
    matches = [pattern] if literal else glob.glob(pattern, recursive=True)
    parts = PurePosixPath(glob.escape(pattern) if literal else pattern).parts
    for match in matches:
        walk = os.walk(match, onerror=_raise, followlinks=True) if os.path.isdir(match) else None
        paths = [os.path.join(top, name) for top, _, names in walk or () for name in names]
        for path in paths if walk else [match]:
            if _selects(parts, PurePosixPath(path).parts):
                status = os.stat(path)
                size = status.st_size if stat.S_ISREG(status.st_mode) else None
                yield path, os.path.relpath(path, root), size


def _remote_files(pattern: str, filesystem: Any) -> Iterator[tuple[str, str, int | None]]:
    from pyarrow import fs

    root = _fixed_folder(pattern) if _WILDCARDS.search(pattern) else pattern.rstrip("/")
    top = filesystem.get_file_info(root)
    if top.type == fs.FileType.NotFound:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), pattern)
    if top.is_file:
        yield top.path, "", top.size
        return
    parts = PurePosixPath(pattern[len(root) :].lstrip("/")).parts
    for found in filesystem.get_file_info(fs.FileSelector(root, recursive=True)):
        relative = found.path[len(top.path) :].lstrip("/")
        if found.is_file and _selects(parts, PurePosixPath(relative).parts):
            yield found.path, relative, found.size


def _expand(pattern: str, filesystem: Any) -> list[Input]:
    scheme = found[0] if (found := _REMOTE.match(pattern)) else ""
    if "://" in pattern and not scheme:
        raise UsageError(f"{printable(pattern)}: only s3:// and gs:// are read; pipe others in")
    pattern = pattern.removeprefix(scheme)
    if scheme and filesystem is None:
        from pyarrow import fs

        filesystem, _ = fs.FileSystem.from_uri(scheme + pattern.partition("/")[0])
    files = _local_files(pattern) if filesystem is None else _remote_files(pattern, filesystem)
    inputs = {
        path: Input(printable(scheme + path, 400), path, size, _partitions(relative), filesystem)
        for path, relative, size in files
    }
    if not inputs:
        raise DataError(f"{printable(scheme + pattern, 400)} matches no file; check the path")
    return [inputs[path] for path in sorted(inputs, key=_natural_order)]


def find_inputs(sources: Iterable[Any], filesystem: Any = None) -> list[Input]:
    inputs = []
    for source in sources:
        if hasattr(source, "read"):
            inputs.append(Input(printable(str(getattr(source, "name", "the file"))), file=source))
        elif source == STDIN:
            inputs.append(Input("stdin"))
        else:
            try:
                inputs += _expand(os.fspath(source), filesystem)
            except OSError as error:
                name, cause = error.filename or os.fspath(source), error.strerror or error
                raise DataError(f"{printable(name, 400)}: {cause}; check the path") from None
    # A shell may have expanded the wildcard, so a key whose value differs among the paths counts.
    in_paths = [_partitions(input.path or "") for input in inputs]
    for key in sorted({key for its in in_paths for key in its}):
        if len({its[key] for its in in_paths if key in its}) > 1:
            for input, its in zip(inputs, in_paths, strict=True):
                input.partitions |= {key: its[key]} if key in its else {}
    return inputs
