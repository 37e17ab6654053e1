"""Writing a log in each format. Text is assembled a column at a time by Arrow."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from string import ascii_letters
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from isal import igzip

from data_gen.log import CHUNK_ROWS, LABEL, Chunk, Log

ROW_GROUP_ROWS = 1 << 20  # what pyarrow gives a table that is written whole


def _join(*parts: pa.Array | str, between: str = "", nulls: str = "emit_null") -> pa.Array:
    """Join row by row. A null part voids the row's text, is skipped, or is replaced by ''."""
    texts = [part if isinstance(part, str) else part.cast(pa.string()) for part in parts]
    return pc.binary_join_element_wise(*texts, between, null_handling=nulls)


def _signs(chunk: Chunk) -> pa.Array:
    return pa.array(["-1", "1"]).take(chunk.clicks)


def _vw(chunk: Chunk) -> pa.Array:
    cells = [_join(f"|{c.name} ", c.cells) for c in chunk.columns]
    return _join(_signs(chunk), *cells, between=" ", nulls="skip")


def _vw_letters(chunk: Chunk) -> pa.Array:
    """VW's flags know a namespace by its first letter, so only here can they tell all apart."""
    cells = [_join(f"|{a} ", c.cells) for a, c in zip(ascii_letters, chunk.columns, strict=False)]
    return _join(_signs(chunk), *cells, between=" ", nulls="skip")


def _vw2(chunk: Chunk) -> pa.Array:
    numbers = [_join(f"{c.name}:", c.cells) for c in chunk.columns if not c.categories]
    ids = [_join(f"{c.name}=", c.cells) for c in chunk.columns if c.categories]
    return _join(_signs(chunk), "|i", *numbers, "|c", *ids, between=" ", nulls="skip")


def _delimited(delimiter: str, chunk: Chunk) -> pa.Array:
    cells = [c.cells for c in chunk.columns]
    return _join(chunk.clicks, *cells, between=delimiter, nulls="replace")


def _jsonl(chunk: Chunk) -> pa.Array:
    members = [
        _join(f',"{c.name}":"', c.cells, '"') if c.categories else _join(f',"{c.name}":', c.cells)
        for c in chunk.columns
    ]
    return _join(f'{{"{LABEL}":', chunk.clicks, *members, "}", nulls="skip")


def _libsvm(chunk: Chunk) -> pa.Array:
    """A number takes one index; a categorical field takes one for each of its values."""
    features, used = [], 0
    for c in chunk.columns:
        if c.categories:
            features.append(_join(pa.array(c.codes + used, mask=c.codes == 0), ":1"))
        else:
            features.append(_join(f"{used + 1}:", c.cells))
        used += c.categories or 1
    return _join(chunk.clicks, *features, between=" ", nulls="skip")


def _write_lines(lines: pa.Array, file: BinaryIO) -> None:
    # The values of an Arrow string array lie end to end, which is the file's layout already.
    _, offsets, text = _join(lines, "\n").buffers()
    file.write(text[: np.frombuffer(offsets, np.int32)[len(lines)]])


def _write_text(
    lines: Callable[[Chunk], pa.Array], chunks: Iterator[Chunk], file: BinaryIO
) -> None:
    for chunk in chunks:
        _write_lines(lines(chunk), file)


def _write_csv(chunks: Iterator[Chunk], file: BinaryIO) -> None:
    for number, chunk in enumerate(chunks):
        if number == 0:
            file.write(f"{','.join(chunk.table().column_names)}\n".encode())
        _write_lines(_delimited(",", chunk), file)


def _write_parquet(chunks: Iterator[Chunk], file: BinaryIO) -> None:
    def next_group() -> list[pa.Table]:
        return [chunk.table() for chunk in islice(chunks, ROW_GROUP_ROWS // CHUNK_ROWS)]

    group = next_group()
    with pq.ParquetWriter(file, group[0].schema) as writer:
        while group:
            writer.write_table(pa.concat_tables(group))
            group.clear()  # so that only one group is in memory
            group = next_group()


FORMATS: dict[str, Callable[[Iterator[Chunk], BinaryIO], None]] = {
    "vw": partial(_write_text, _vw),
    "vw-letters": partial(_write_text, _vw_letters),
    "vw2": partial(_write_text, _vw2),
    "tsv": partial(_write_text, partial(_delimited, "\t")),
    "csv": _write_csv,
    "jsonl": partial(_write_text, _jsonl),
    "libsvm": partial(_write_text, _libsvm),
    "parquet": _write_parquet,
}


def _create(path: str | Path) -> BinaryIO:
    opener: Callable[..., BinaryIO] = igzip.open if Path(path).suffix == ".gz" else open
    return opener(path, "wb")


def _recording_truth(chunks: Iterator[Chunk], file: BinaryIO) -> Iterator[Chunk]:
    for chunk in chunks:
        _write_lines(pa.array(chunk.probabilities), file)
        yield chunk


def write(
    log: Log,
    rows: int,
    format: str,
    path: str | Path | None = None,
    truth: str | Path | None = None,
) -> None:
    """Write the log's first rows to `path` (default stdout), and their probabilities to `truth`.

    A name that ends in `.gz` is compressed.
    """
    if rows < 1:
        raise ValueError(f"rows must be at least 1, not {rows}")
    writer, chunks = FORMATS[format], log.chunks(rows)
    with ExitStack() as files:
        if truth:
            chunks = _recording_truth(chunks, files.enter_context(_create(truth)))
        writer(chunks, files.enter_context(_create(path)) if path else sys.stdout.buffer)
