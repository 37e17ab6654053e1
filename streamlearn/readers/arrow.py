"""Arrow record batches, from Parquet or from any data frame, as hashed rows."""

import functools
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamlearn.compiled import Array
from streamlearn.errors import DataError, printable
from streamlearn.hashing.cells import LIST, Cells, Described, describe_cells
from streamlearn.hashing.fields import CATEGORICAL, CELL_RULE, NUMERIC, TEXT
from streamlearn.hashing.numbers import POINT
from streamlearn.hashing.repeats import merge_repeats
from streamlearn.readers import arrow_values as values_of
from streamlearn.readers.arrow_values import Leaf, as_text, decoded, leaves, numbers, presence
from streamlearn.readers.blocks import Piece
from streamlearn.readers.dicts import to_json
from streamlearn.readers.schema import Schema
from streamlearn.readers.targets import Column, read_targets
from streamlearn.readers.typed_cells import (
    copy_entries,
    describe_floats,
    describe_instants,
    emit_columns,
)
from streamlearn.rows import Batch, Features, Position, Spans

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_TEXT_OF_A_VALUE = 64  # bytes; the most that a number or time takes as text


@dataclass
class TableOrigin:
    name: str
    records: pa.RecordBatch
    start: Position
    bytes_read: int

    def locate(self, row: int) -> str:
        return f"{self.name}, row {self.start.offset + row + 1}"

    def raw(self, row: int) -> bytes:
        return to_json(self.records.slice(row, 1).to_pylist()[0])

    def position(self, row: int) -> Position:
        return self.start._replace(offset=self.start.offset + row)


def target_column(array: pa.Array, schema: Schema, name: str) -> Column:
    """Labels or weights."""
    array = next(leaves(name, array)).values
    matches_text = name == "labels" and schema.settings.positive is not None
    if not matches_text and (pa.types.is_floating(array.type) or pa.types.is_integer(array.type)):
        return np.where(presence(array), numbers(array, np.float64), math.nan)
    return as_text(array, schema.scratch, f"{name} text")


class _Describer:
    """Describes one batch's columns, each into its own stretch of `cells`."""

    def __init__(self, schema: Schema, cells: Described) -> None:
        self._scratch = schema.scratch
        self.cells, self.words = cells, 0

    def _text(self, text: Spans, count: int, seeds: Array, role: int, base: int) -> None:
        roles = self._scratch.array(f"role {role}", np.uint8, count)
        if roles[-1] != role:
            roles[:] = role
        cells = Cells(text, seeds, roles)
        self.words = describe_cells(cells, count, POINT, self.cells, base, self.words)

    def _floats(self, array: pa.Array, seeds: Array, role: int, base: int) -> bool:
        """Describe floats if that needs no cast to text, which is so unless they are huge."""
        values, chosen = numbers(array, np.float64), presence(array)
        values[~chosen] = math.nan
        if role == NUMERIC:
            describe_floats(values, np.ones_like(chosen), seeds, True, self.cells, base)
            return True
        whole = values == np.floor(values)
        fractions = ~whole & ~np.isnan(values)
        exact_below = 2 ** (24 if array.type == pa.float32() else 53)
        if (np.abs(values) >= exact_below).any() or (role != CELL_RULE and fractions.any()):
            return False
        integers = np.where(whole, values, 0).astype(np.int64)
        text = values_of.integer_text(integers, True, whole, self._scratch, "column")
        self._text(text, len(array), seeds, role, base)
        describe_floats(values, fractions, seeds, False, self.cells, base)
        return True

    def describe(
        self, array: pa.Array, seed: int, role: int, base: int, places: Array | int
    ) -> None:
        """`places` are the values' places in their lists, by which explicit values differ."""
        kind, count = array.type, len(array)
        seeds = self._scratch.array("column seeds", np.uint32, count)
        seeds[:count] = seed + places if role == NUMERIC else seed
        if pa.types.is_dictionary(kind) and role <= CATEGORICAL and len(array.dictionary) <= count:
            entries = len(self.cells.kinds) - count - 8
            self.describe(array.dictionary, seed, role, entries, 0)
            indices = numbers(array.indices, np.int32)
            copy_entries(indices, presence(array.indices), entries, self.cells, base)
        elif pa.types.is_temporal(kind) and not pa.types.is_interval(kind) and role <= CATEGORICAL:
            ticks = values_of.TICKS_PER_SECOND[getattr(kind, "unit", "ms")]
            describe_instants(
                numbers(array, np.int64), ticks, presence(array), seed, self.cells, base
            )
        elif not (pa.types.is_floating(kind) and self._floats(array, seeds, role, base)):
            self._text(as_text(array, self._scratch, "column"), count, seeds, role, base)


class TableReader:
    """Reads record batches that share one Arrow schema."""

    def __init__(self, columns: pa.Schema, source: str, schema: Schema) -> None:
        self._source, self._schema = source, schema
        saved_index = (columns.pandas_metadata or {}).get("index_columns", [])
        found = [
            (column.name, position, leaf)
            for column in columns
            if not (_PANDAS_INDEX.fullmatch(column.name) and column.name in saved_index)
            for position, leaf in enumerate(leaves(column.name, pa.nulls(0, column.type)))
        ]
        self._places = [(column, position) for column, position, _ in found]
        self._plan = plan = schema.plan([leaf.name for _, _, leaf in found], source)
        special = [index for index in (plan.label, plan.weight, plan.tag) if index >= 0]
        for _, _, leaf in (found[index] for index in special):
            if leaf.offsets is not None:
                raise DataError(
                    f"{source}: '{printable(leaf.name)}' holds lists, not one value a row"
                )
        self.needed = list(dict.fromkeys(found[i][0] for i in sorted([*special, *plan.columns])))
        block_cells = schema.settings.block_size // 2
        self.batch_rows = max(1, min(block_cells // max(len(plan.columns), 8), 1 << 15))

    def pieces(self, records: pa.RecordBatch, start: Position, bytes_read: int) -> Iterator[Piece]:
        for at in range(0, records.num_rows, self.batch_rows):
            part, place = (
                records.slice(at, self.batch_rows),
                start._replace(offset=start.offset + at),
            )
            yield functools.partial(self._parse, TableOrigin(self._source, part, place, bytes_read))

    def _features(self, columns: list[Leaf], rows: int, faults: Array) -> tuple[Features, bool]:
        scratch, fields = self._schema.scratch, self._plan.fields
        seeds, roles = (
            a[fields].tolist() for a in (self._schema.columns.seeds, self._schema.columns.roles)
        )
        stride = (rows + 8) | 16  # never a power of two, at which columns would share cache sets
        in_lists = [len(leaf.values) + 8 for leaf in columns if leaf.offsets is not None]
        text_bytes = sum(
            decoded(leaf.values).nbytes + _TEXT_OF_A_VALUE * len(leaf.values)
            for leaf, role in zip(columns, roles, strict=True)
            if role == TEXT
        )
        elements = stride * len(columns)  # list elements follow the columns, then a dictionary
        total = elements + sum(in_lists) + max(in_lists, default=0) + stride
        describer = _Describer(self._schema, Described.reserve(scratch, "cells", total, text_bytes))
        cells = describer.cells
        for index, (name, values, offsets) in enumerate(columns):
            seed, role, base = seeds[index], roles[index], index * stride
            try:
                if offsets is None:
                    describer.describe(values, seed, role, base, 0)
                    continue
                places = np.arange(len(values)) - np.repeat(offsets[:-1], np.diff(offsets))
                describer.describe(values, seed, max(role, CATEGORICAL), elements, places)
            except pa.ArrowException as error:
                raise DataError(
                    f"{self._source}: column '{printable(name)}' of type {values.type} cannot be "
                    f"read ({printable(str(error))}); leave it out with --ignore"
                ) from None
            cells.kinds[base : base + rows] = LIST
            cells.first[base : base + rows] = elements + offsets[:-1]
            cells.second[base : base + rows] = elements + offsets[1:]
            elements += len(values) + 8
        features = Features.reserve(scratch, "batch", rows, 2 * elements + describer.words)
        emit_columns(cells, stride, fields, rows, features, faults)
        merged = bool(in_lists or text_bytes) and merge_repeats(features, rows, scratch)
        return features, merged or NUMERIC in roles

    def _parse(self, origin: TableOrigin) -> Batch:
        schema, plan, records = self._schema, self._plan, origin.records
        flat = {name: list(leaves(name, records.column(name))) for name in self.needed}

        def leaf(index: int) -> Leaf:
            name, position = self._places[index]
            return flat[name][position]

        rows = records.num_rows
        faults = schema.scratch.array("faults", np.uint8, rows)
        features, has_values = self._features(list(map(leaf, plan.columns.tolist())), rows, faults)
        labels = weights = tags = None
        if schema.given_labels is not None:
            labels = schema.given_labels(origin.start.offset, rows)
        elif plan.label >= 0:
            labels = target_column(leaf(plan.label).values, schema, "labels")
        if plan.weight >= 0:
            weights = target_column(leaf(plan.weight).values, schema, "weights")
        if plan.tag >= 0:
            tags = as_text(leaf(plan.tag).values, schema.scratch, "tags text")
        targets = read_targets(schema, rows, faults, labels, weights)
        return Batch(rows, features, schema.columns, targets, tags, origin, has_values)


def _coalesced(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """Join small batches, each of which would otherwise cost a Python call a column."""
    held: list[pa.RecordBatch] = []
    count = 0
    for batch in batches:
        if held and count + batch.num_rows > rows:
            yield pa.concat_batches(held) if len(held) > 1 else held[0]
            held, count = [], 0
        held.append(batch)
        count += batch.num_rows
    if held:
        yield pa.concat_batches(held) if len(held) > 1 else held[0]


def read_frame(frame: object, schema: Schema) -> Iterator[Piece]:
    """Anything with the Arrow stream interface: pandas, polars, pyarrow, DuckDB."""
    source = f"the {type(frame).__name__}"
    try:
        stream = pa.RecordBatchReader.from_stream(frame)
        reader, start = TableReader(stream.schema, source, schema), Position()
        for records in _coalesced(stream, reader.batch_rows):
            yield from reader.pieces(records, start, 0)
            start = start._replace(offset=start.offset + records.num_rows)
    except (pa.ArrowException, OverflowError) as error:
        raise DataError(
            f"{source} cannot be read as Arrow data ({printable(str(error), 300)}); "
            "give each column one type, for instance with astype(str)"
        ) from None
