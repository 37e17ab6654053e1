"""The container of every stored file: a NumPy .npz with a JSON member, checksums and no pickle."""

import contextlib
import functools
import json
import os
import threading
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
from numpy.lib import format as npy

from streamlearn import __version__
from streamlearn.archives.atomic import replacing
from streamlearn.compiled import Array
from streamlearn.compiled.tables import used_rows
from streamlearn.errors import DataError, ModelFileError, UsageError, printable
from streamlearn.pipeline import Finish, Prepare, run_steps

T = TypeVar("T")
FilePath = str | os.PathLike[str] | IO[bytes]

_ROWS_A_PART = 1 << 16
_LOADING_THREADS = 2  # one reads and verifies while the other fills the table


class Parts(NamedTuple):
    """An array that is written a part at a time, so that it is never whole in memory."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    parts: Iterable[Array]


def sparse_members(
    names: tuple[str, str], table: Array, check: Callable[[Array], Array] = np.asarray
) -> dict[str, Parts]:
    """A table as two members: the indices of the rows in use, and those rows."""
    used = used_rows(table)
    count, rows = sum(map(len, used)), (check(table.take(part, axis=0)) for part in used)
    return {
        names[0]: Parts(np.dtype(np.uint32), (count,), used),
        names[1]: Parts(table.dtype, (count, table.shape[1]), rows),
    }


def _opened(path: FilePath, opener: Callable[[Any], Any]) -> Any:
    """A file object is used as it is, and left open."""
    return opener(path) if isinstance(path, str | os.PathLike) else contextlib.nullcontext(path)


def write(
    path: FilePath,
    kind: str,
    version: int,
    meta: dict[str, Any],
    members: Mapping[str, Array | Parts],
) -> None:
    meta = {"kind": kind, "format": version, "written_by": __version__, **meta}
    members = {"meta": np.frombuffer(json.dumps(meta).encode(), np.uint8), **members}
    try:
        with _opened(path, replacing) as file, zipfile.ZipFile(file, "w") as archive:
            for name, its in members.items():
                dtype, shape, parts = (
                    its if isinstance(its, Parts) else (its.dtype, its.shape, [its])
                )
                header = {
                    "descr": npy.dtype_to_descr(dtype),
                    "fortran_order": False,
                    "shape": shape,
                }
                # A ZipInfo carries no clock time, so equal contents give equal files.
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    npy.write_array_header_1_0(member, header)
                    for part in parts:
                        member.write(part.ravel().view(np.uint8).data)
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror or error}") from None


class Archive:
    """An open file. Shapes and types are checked before any kernel sees an array."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._zip, self._name = zipfile.ZipFile(file), name
        self._unread = {member.removesuffix(".npy") for member in self._zip.namelist()}
        self.meta = json.loads(self.array("meta").tobytes())

    def _open(self, name: str) -> tuple[IO[bytes], tuple[int, ...], np.dtype[Any]]:
        """A member at the start of its data. Reading all of that verifies the checksum."""
        self._unread.discard(name)
        member = self._zip.open(f"{name}.npy")
        npy.read_magic(member)
        shape, is_fortran, dtype = npy.read_array_header_1_0(member)
        size = self._zip.getinfo(f"{name}.npy").file_size
        if is_fortran or dtype.hasobject or member.tell() + np.prod(shape) * dtype.itemsize != size:
            raise ValueError(f"'{name}' does not match its header")
        return member, shape, dtype

    def array(self, name: str) -> Array:
        member, shape, dtype = self._open(name)
        return np.frombuffer(bytearray(member.read()), dtype).reshape(shape)

    def fill(self, name: str, out: Array) -> None:
        array = self.array(name)
        if (array.shape, array.dtype) != (out.shape, out.dtype):
            raise ValueError(f"'{name}' has the wrong shape or type")
        out[:] = array

    def fill_sparse(self, names: tuple[str, str], table: Array) -> None:
        indices, (count,), index_type = self._open(names[0])
        rows, shape, dtype = self._open(names[1])
        if index_type != np.uint32 or (shape, dtype) != ((count, table.shape[1]), table.dtype):
            raise ValueError(f"'{names[1]}' has the wrong shape or type")
        whole_rows = table.view(np.dtype((np.void, table[0].nbytes)))[:, 0]

        def fill(part: Array, data: bytes) -> Finish:
            if not np.isfinite(np.frombuffer(data, dtype)).all():
                raise ValueError(f"'{names[1]}' holds numbers that are not finite")
            whole_rows[part] = np.frombuffer(data, whole_rows.dtype)
            return lambda: None

        def steps() -> Iterator[Prepare]:
            while len(part := np.frombuffer(indices.read(4 * _ROWS_A_PART), np.uint32)):
                yield functools.partial(fill, part, rows.read(len(part) * whole_rows.itemsize))

        run_steps(steps(), _LOADING_THREADS if count > _ROWS_A_PART else 0, threading.Event())

    def rest(self) -> dict[str, Array]:
        """The members that have not been read."""
        return {name: self.array(name) for name in sorted(self._unread)}

    def require(self, key: str, newest: int) -> None:
        if self.meta[key] > newest:
            writer = printable(self.meta["written_by"])
            raise ModelFileError(
                f"{self._name} was written by streamlearn {writer}; upgrade to read it"
            )


def read(path: FilePath, kind: str, newest: int, build: Callable[[Archive], T]) -> T:
    """What `build` makes of the file; any sign of damage is a ModelFileError that names it."""
    name = printable(
        str(path if isinstance(path, str | os.PathLike) else getattr(path, "name", "the file")), 400
    )
    try:
        with _opened(path, functools.partial(open, mode="rb")) as file:
            try:
                archive = Archive(file, name)
                if archive.meta["kind"] != kind:
                    raise ValueError(f"it holds a {archive.meta['kind']}")
                archive.require("format", newest)
                return build(archive)
            except (ModelFileError, UsageError):
                raise
            except Exception as error:  # damage shows as almost any error of zipfile, NumPy or json
                raise ModelFileError(
                    f"{name} is damaged or not a {kind} ({printable(str(error))}); "
                    "use another copy, or make it again"
                ) from None
    except OSError as error:
        raise ModelFileError(
            f"cannot read the {kind.removeprefix('streamlearn ')} {name}: {error.strerror}"
        ) from None
