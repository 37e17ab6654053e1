"""Parquet files, streamed: no more than a few batches of a row group are in memory."""

import bisect
import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamlearn.errors import DataError, printable
from streamlearn.pipeline import default_threads
from streamlearn.readers.arrow import TableReader
from streamlearn.readers.arrow_values import leaves
from streamlearn.readers.blocks import Piece
from streamlearn.readers.schema import Schema
from streamlearn.rows import Position

_SMALL_DICTIONARY_BYTES = 1 << 18
_LARGE_GROUP_ROWS = 4096  # a dictionary ends a batch with its row group, so small ones use none
_TINY_GROUP_ROWS = 512
_READ_BYTES = 1 << 16


def column_names(file: Any) -> list[str]:
    columns = pq.read_schema(file)
    return [leaf.name for c in columns for leaf in leaves(c.name, pa.nulls(0, c.type))]


def _groups(metadata: pq.FileMetaData) -> Iterator[pq.RowGroupMetaData]:
    return map(metadata.row_group, range(metadata.num_row_groups))


def group_sizes(file: Any) -> list[int]:
    return [group.num_rows for group in _groups(pq.read_metadata(file))]


def _few_valued_columns(file: Any, metadata: pq.FileMetaData) -> list[int]:
    """Text columns that are faster to read as dictionaries; one with many values is slower."""
    if metadata.num_rows < _LARGE_GROUP_ROWS * max(metadata.num_row_groups, 1):
        return []
    # `group.column` aborts the process if the footer is damaged; opening the columns raises.
    opened = pq.ParquetFile(file, metadata=metadata, buffer_size=_READ_BYTES, pre_buffer=False)
    next(opened.reader.iter_batches(0, [0], use_threads=False), None)
    group = metadata.row_group(0)
    return [
        number
        for number, chunk in enumerate(map(group.column, range(group.num_columns)))
        if chunk.physical_type == "BYTE_ARRAY"
        and chunk.has_dictionary_page
        and "." not in chunk.path_in_schema
        and chunk.data_page_offset - chunk.dictionary_page_offset < _SMALL_DICTIONARY_BYTES
    ]


def _with_partitions(records: pa.RecordBatch, partitions: dict[str, str | None]) -> pa.RecordBatch:
    for name, value in partitions.items():
        records = records.append_column(
            name, pa.repeat(pa.scalar(value, pa.string()), len(records))
        )
    return records


def read_parquet(
    file: Any,
    source: str,
    partitions: dict[str, str | None],
    schema: Schema,
    start: Position,
    end: int | None = None,
) -> Iterator[Piece]:
    """`partitions` are columns that the file's path holds; the file's own columns win."""
    try:
        metadata = pq.read_metadata(file)
        sizes = [group.num_rows for group in _groups(metadata)]
        if sum(sizes) != metadata.num_rows:
            raise pa.ArrowInvalid("its counts of rows disagree")
        are_tiny = len(sizes) > 1 and max(sizes) < _TINY_GROUP_ROWS
        parquet = pq.ParquetFile(
            file,
            metadata=metadata,
            read_dictionary=_few_valued_columns(file, metadata),
            buffer_size=0 if are_tiny else _READ_BYTES,
            pre_buffer=are_tiny,
            page_checksum_verification=True,
        )
        columns, stored = parquet.schema_arrow, parquet.schema_arrow.names
        partitions = {name: value for name, value in partitions.items() if name not in stored}
        for name in partitions:
            columns = columns.append(pa.field(name, pa.string()))
        reader = TableReader(columns, source, schema)

        firsts = [0, *itertools.accumulate(sizes)]
        end = metadata.num_rows if end is None else end
        groups = range(bisect.bisect(firsts, start.offset) - 1, bisect.bisect_left(firsts, end))
        needed = [name for name in reader.needed if name in stored] or stored[:1]
        size, decoded = file.seek(0, 2), sum(metadata.row_group(g).total_byte_size for g in groups)
        row = firsts[groups.start]
        # Fewer than from a frame, to leave memory for the pages that Arrow is decoding.
        batch_rows = max(reader.rows_a_batch(firsts[groups.stop] - row, decoded) * 2 // 3, 1)
        # Each column of a tiny group costs more to open than to decode. So a batch's groups are
        # fetched in one read, and its columns are opened side by side.
        step = max(batch_rows // max(*sizes, 1) if are_tiny else len(groups), 1)
        # So are any columns from four cores on, where the others would wait for one that decodes.
        in_threads = (schema.settings.threads or default_threads()) > (1 if are_tiny else 3)
        batches = (
            parquet.iter_batches(batch_rows, groups[at : at + step], needed, in_threads)
            for at in range(0, len(groups), step)
        )
        for records in itertools.chain.from_iterable(batches):
            first, row = row, row + records.num_rows
            place = start._replace(offset=max(start.offset, first))
            if place.offset < row:
                records = records.slice(place.offset - first, end - place.offset)
                records = _with_partitions(records, partitions)
                yield reader.piece(records, place, size * row // metadata.num_rows)
            if row >= end:
                break
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DataError(
            f"{source} is damaged or not Parquet ({printable(str(error).strip(), 200)}); "
            "write or copy it again"
        ) from None
