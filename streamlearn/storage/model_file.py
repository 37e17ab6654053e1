"""The model file: a NumPy .npz without pickle. docs/models.md describes its members.

The table is streamed in and out, so saving and loading need little memory beside it.
"""

import dataclasses
import json
import os
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from streamlearn import __version__
from streamlearn.compiled import Array
from streamlearn.errors import DataError, ModelFileError, UsageError, printable
from streamlearn.hashing import SCHEME_VERSION
from streamlearn.hashing.spaces import Space
from streamlearn.layout import Layout
from streamlearn.learning import optimizers
from streamlearn.learning.model import DivergedError, Model
from streamlearn.settings import FIXED_GROUPS, Settings
from streamlearn.storage.atomic import replacing

FORMAT_VERSION = 1
_KIND = "streamlearn model"
_KEPT_INPUT_SETTINGS = ("encoding", "tag")  # later runs start from these, and may change them
_MODEL_MEMBERS = ("meta", "slots", "table", "shared", "rows", "labels")
_SLOTS_A_READ = 1 << 16

FilePath = str | os.PathLike[str]


@dataclass
class Extras:
    """What a checkpoint holds beside the model."""

    meta: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)


def stored_settings(settings: Settings) -> dict[str, Any]:
    kept = {name: getattr(settings, name) for name in _KEPT_INPUT_SETTINGS}
    return {**settings.of_groups(*FIXED_GROUPS), **kept}


def _write_member(
    archive: zipfile.ZipFile,
    name: str,
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    parts: Iterable[Array],
) -> None:
    # A ZipInfo carries no clock time, so equal models give equal files.
    with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
        header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
        npy.write_array_header_1_0(member, header)
        for part in parts:
            member.write(part.ravel().view(np.uint8).data)


def _finite(rows: Array, path: FilePath) -> Array:
    if not np.isfinite(rows).all():
        raise DivergedError(f"{path} was not written")
    return rows


def save(model: Model, path: FilePath, extras: Extras | None = None) -> None:
    if model.has_diverged:
        raise DivergedError(f"{path} was not written")
    meta = {
        "kind": _KIND,
        "format": FORMAT_VERSION,
        "hashing": SCHEME_VERSION,
        "written_by": __version__,
        "settings": stored_settings(model.settings),
        "optimizer": model.optimizer._asdict(),
        "layout": dataclasses.asdict(model.layout),
        "fields": [(name, its.bits) for name, its in model.space.ranges.items()],
        "checkpoint": extras.meta if extras else None,
    }
    state, table, used = model.state, model.slots, list(model.used_slots())
    count = sum(map(len, used))
    small = {
        "meta": np.frombuffer(json.dumps(meta).encode(), np.uint8),
        "shared": _finite(state.shared, path),
        "rows": state.rows,
        "labels": state.labels,
        **(extras.arrays if extras else {}),
    }
    try:
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, array in small.items():
                _write_member(archive, name, array.dtype, array.shape, [array])
            _write_member(archive, "slots", np.dtype(np.uint32), (count,), used)
            rows = (_finite(table.take(slots, axis=0), path) for slots in used)
            _write_member(archive, "table", table.dtype, (count, model.width), rows)
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror or error}") from None


def _open_member(
    archive: zipfile.ZipFile, name: str
) -> tuple[IO[bytes], tuple[int, ...], np.dtype[Any]]:
    """A member at the start of its data. Reading all of that verifies the checksum."""
    member = archive.open(f"{name}.npy")
    npy.read_magic(member)
    shape, is_fortran, dtype = npy.read_array_header_1_0(member)
    size = archive.getinfo(f"{name}.npy").file_size
    if is_fortran or dtype.hasobject or member.tell() + np.prod(shape) * dtype.itemsize != size:
        raise ValueError(f"'{name}' does not match its header")
    return member, shape, dtype


def _read_member(archive: zipfile.ZipFile, name: str, like: Array | None = None) -> Array:
    member, shape, dtype = _open_member(archive, name)
    if like is not None and (shape, dtype) != (like.shape, like.dtype):
        raise ValueError(f"'{name}' has the wrong shape or type")
    return np.frombuffer(bytearray(member.read()), dtype).reshape(shape)


def _read_table(archive: zipfile.ZipFile, table: Array) -> None:
    slots, (count,), slot_type = _open_member(archive, "slots")
    rows, shape, dtype = _open_member(archive, "table")
    if (slot_type, shape, dtype) != (np.uint32, (count, table.shape[1]), table.dtype):
        raise ValueError("the table has the wrong shape or type")
    whole_slot = np.dtype((np.void, table[0].nbytes))
    while indices := slots.read(_SLOTS_A_READ * slot_type.itemsize):
        data = rows.read(len(indices) // slot_type.itemsize * whole_slot.itemsize)
        if not np.isfinite(np.frombuffer(data, dtype)).all():
            raise ValueError("the table holds numbers that are not finite")
        table.view(whole_slot)[:, 0][np.frombuffer(indices, slot_type)] = np.frombuffer(
            data, whole_slot
        )


def _like(default: Any, stored: Any) -> Any:
    """A stored constant with the type that kernels expect of it."""
    if isinstance(default, tuple):
        return tuple(_like(*pair) for pair in zip(default, stored, strict=True))
    return type(default)(stored)


def _empty_model(meta: Mapping[str, Any]) -> Model:
    try:
        settings = optimizers.resolve(Settings().updated(meta["settings"]))
        fields = [
            (str(name), Settings().updated({"bits": bits}).bits) for name, bits in meta["fields"]
        ]
    except UsageError as error:
        raise ValueError(error) from None
    kind = optimizers.RECIPES[settings.optimizer].kind
    constants = {
        name: _like(kind._field_defaults[name], its) for name, its in meta["optimizer"].items()
    }
    model = Model(settings, Space(settings, fields), kind(**constants))
    model.layout = Layout(**meta["layout"])
    return model


def _read(archive: zipfile.ZipFile, name: str, with_extras: bool) -> tuple[Model, Extras | None]:
    meta = json.loads(_read_member(archive, "meta").tobytes())
    if meta["kind"] != _KIND:
        raise ValueError(f"it holds a {meta['kind']}")
    if meta["format"] > FORMAT_VERSION or meta["hashing"] > SCHEME_VERSION:
        writer = printable(meta["written_by"])
        raise ModelFileError(f"{name} was written by streamlearn {writer}; upgrade to read it")
    model = _empty_model(meta)
    for member in "shared", "rows", "labels":
        array = getattr(model.state, member)
        array[:] = _read_member(archive, member, like=array)
    _read_table(archive, model.slots)
    if meta["checkpoint"] is None or not with_extras:
        return model, None
    others = {member.removesuffix(".npy") for member in archive.namelist()} - {*_MODEL_MEMBERS}
    return model, Extras(
        meta["checkpoint"], {other: _read_member(archive, other) for other in others}
    )


def load(path: FilePath, with_extras: bool = False) -> tuple[Model, Extras | None]:
    name = printable(os.fspath(path), 400)
    try:
        with open(path, "rb") as file:
            try:
                return _read(zipfile.ZipFile(file), name, with_extras)
            except (ModelFileError, UsageError):
                raise
            except Exception as error:  # damage shows as almost any error of zipfile, NumPy or json
                raise ModelFileError(
                    f"{name} is damaged or not a streamlearn model ({printable(str(error))}); "
                    "use another copy, or train it again"
                ) from None
    except OSError as error:
        raise ModelFileError(f"cannot read the model {name}: {error.strerror}") from None
