"""Reading a list of inputs in order, each by the reader that its contents call for."""

import contextlib
import io
import logging
import mmap
import tempfile
from collections.abc import Generator, Iterator
from typing import Any, BinaryIO

from streamlearn.errors import DataError
from streamlearn.readers.blocks import Piece
from streamlearn.readers.inputs import Input
from streamlearn.readers.schema import Schema
from streamlearn.readers.streams import (
    IDLE_SECONDS,
    FileStream,
    ObjectStream,
    SeekingStream,
    Stream,
    decompressed,
)
from streamlearn.readers.text import read_text
from streamlearn.rows import Position

log = logging.getLogger("streamlearn")

_PARQUET_MAGIC = b"PAR1"


def _spool(stream: Stream, file: BinaryIO) -> Generator[None, None, None]:
    """Parquet keeps its index at the end, so what comes through a pipe goes to disk first."""
    buffer = memoryview(mmap.mmap(-1, 1 << 20))  # aligned, or some processors copy slowly
    while (count := stream.read_into(buffer, IDLE_SECONDS)) != 0:
        file.write(buffer[: count or 0])
        yield None
    file.flush()


def is_parquet(input: Input, format: str, head: bytes) -> bool:
    is_named = input.name.endswith(".parquet") and input.size != 0
    return format == "parquet" or (format == "auto" and (is_named or head[:4] == _PARQUET_MAGIC))


def _read_input(
    input: Input, schema: Schema, start: Position, end: int | None
) -> Iterator[Piece | None]:
    with contextlib.ExitStack() as stack:
        file: Any = input.file if input.file is not None else stack.enter_context(input.open())
        is_local = input.file is None and isinstance(file, io.FileIO)
        kind = FileStream if is_local else SeekingStream if input.filesystem else ObjectStream
        raw = kind(input.name, file)
        stream, head = yield from decompressed(raw)
        if not is_parquet(input, schema.settings.format, head):
            if input.partitions and start.input == 0:
                log.warning(f"{input.name}: folders named key=value add a column only to Parquet")
            yield from read_text(stream, schema, start, end)
            return
        import pyarrow as pa

        from streamlearn.readers.parquet import read_parquet

        if stream is not raw or input.size is None:
            file = stack.enter_context(tempfile.TemporaryFile())
            yield from _spool(stream, file)
        elif is_local:
            file = stack.enter_context(pa.OSFile(input.path))  # which is read without the GIL
        yield from read_parquet(file, input.name, input.partitions, schema, start, end)


def _parquet_columns(inputs: list[Input]) -> Iterator[str]:
    for input in inputs:
        if input.size is not None and input.name.endswith(".parquet"):
            from streamlearn.readers.parquet import column_names

            # A file that cannot be read is reported when its turn comes.
            with contextlib.suppress(OSError, ValueError), input.open() as file:
                yield from (*column_names(file), *input.partitions)


def read_files(
    inputs: list[Input], schema: Schema, start: Position, end: Position | None = None
) -> Iterator[Piece | None]:
    schema.later_columns = lambda: _parquet_columns(inputs)
    end = end or Position(len(inputs))
    for index in range(start.input, end.input + (end.offset > 0)):
        first = start if index == start.input else Position(index)
        try:
            yield from _read_input(
                inputs[index], schema, first, end.offset if index == end.input else None
            )
        except OSError as error:
            raise DataError(
                f"cannot read {inputs[index].name}: {error.strerror or error}"
            ) from None
