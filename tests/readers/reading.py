"""What the real readers make of some data, as plain rows that can be compared."""

import io
import math
from typing import NamedTuple

from streamlearn.compiled.scratch import Scratch
from streamlearn.layout import Layout
from streamlearn.readers.files import read_files
from streamlearn.readers.inputs import find_inputs
from streamlearn.readers.memory import read_memory
from streamlearn.readers.schema import Purpose, Schema
from streamlearn.rows import Position
from streamlearn.settings import Settings

BAD = "bad"


class Row(NamedTuple):
    features: list  # sorted (field, hash, value)
    label: float | None = None
    weight: float = 1.0
    base: float = 0.0
    tag: bytes = b""


def _rows_of(batch):
    offsets, hashes, values, fields = batch.features
    for row in range(batch.size):
        label, weight, base, fault = (float(column[row]) for column in batch.targets)
        if fault:
            yield BAD
            continue
        part = slice(offsets[row], offsets[row + 1])
        names = [batch.fields.names[field] for field in fields[part]]
        features = sorted(zip(names, hashes[part].tolist(), values[part].tolist(), strict=True))
        tag = batch.tags.text(row).strip(b" \t\r\n") if batch.tags else b""
        yield Row(features, None if math.isnan(label) else label, weight, base, tag)


def read(data, purpose=Purpose.TRAIN, **settings):
    """`data` is a file's bytes, or something in memory."""
    layout = Layout(label=settings.get("label"))
    schema = Schema(Settings().updated(settings), layout, (), purpose, False, Scratch())
    if isinstance(data, bytes):
        pieces = read_files(find_inputs([io.BytesIO(data)]), schema, Position())
    else:
        pieces = read_memory(data, schema)
    return [row for piece in pieces if piece for row in _rows_of(piece())]


def features(data, **settings):
    """Each row's features, for data with no labels."""
    rows = read(data, Purpose.PREDICT, **settings)
    return [BAD if row == BAD else row.features for row in rows]
