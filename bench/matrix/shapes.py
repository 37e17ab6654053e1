"""python -m bench.matrix.shapes SHAPE.FORMAT[.zst|.bz2] ROWS PATH: logs that nothing is tuned on.

Each is the generator's log with other columns, so a peer can be given the same rows in its format.
"""

import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from data_gen import FORMATS, Chunk, Log
from data_gen.fields import Column

Shape = Callable[[list[Column], np.random.Generator], list[Column]]
_CODECS = {"zst": "zstd", "bz2": "bz2"}


def _ids(columns: list[Column]) -> list[Column]:
    return [column for column in columns if column.categories]


def _wide(columns: list[Column], random: np.random.Generator) -> list[Column]:
    def copy(number: int) -> Column:
        column = columns[number % len(columns)]
        cells = column.cells.take(random.permutation(len(column.cells)))
        return column._replace(name=f"x{number}", cells=cells)

    return columns + [copy(number) for number in range(len(columns), 500)]


def _floats(columns: list[Column], random: np.random.Generator) -> list[Column]:
    rows = len(columns[0].cells)
    return [
        column._replace(cells=pa.array(random.normal(size=rows).round(5)), categories=0)
        for column in columns
    ]


def _unique(columns: list[Column], random: np.random.Generator) -> list[Column]:
    numbers = (random.integers(2**62, size=len(columns[0].cells)) for _ in range(5))
    return [
        column._replace(cells=pc.binary_join_element_wise("u", pa.array(its).cast(pa.string()), ""))
        for column, its in zip(_ids(columns), numbers, strict=False)
    ]


def _words(columns: list[Column], random: np.random.Generator) -> list[Column]:
    ids = _ids(columns)
    text = pc.binary_join_element_wise(*(its.cells for its in ids), " ", null_handling="skip")
    return [ids[0], ids[1]._replace(name="words", cells=text)]


SHAPES: dict[str, Shape] = {
    "plain": lambda columns, random: columns,
    "narrow": lambda columns, random: _ids(columns)[:5],
    "wide": _wide,
    "urls": lambda columns, random: _ids(columns)[:4] + columns[-1:],
    "floats": _floats,
    "unique": _unique,
    "words": _words,
}


def _write_quoted(chunks: Iterator[Chunk], file: BinaryIO) -> None:
    for number, chunk in enumerate(chunks):
        options = pyarrow.csv.WriteOptions(include_header=not number, quoting_style="all_valid")
        pyarrow.csv.write_csv(chunk.table(), file, options)


def _write_tiny_groups(chunks: Iterator[Chunk], file: BinaryIO) -> None:
    first = next(chunks).table()
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first, row_group_size=1000)
        for chunk in chunks:
            writer.write_table(chunk.table(), row_group_size=1000)


def _write_counts(chunks: Iterator[Chunk], file: BinaryIO) -> None:
    """VW text with labels of 0 and 1, as Poisson loss needs."""
    for chunk in chunks:
        FORMATS["vw"](iter([chunk]), text := io.BytesIO())
        file.write((b"\n" + text.getvalue()).replace(b"\n-1 ", b"\n0 ")[1:])


_WRITERS = FORMATS | {
    "quoted.csv": _write_quoted,
    "groups.parquet": _write_tiny_groups,
    "counts.vw": _write_counts,
}


def write(name: str, rows: int, path: Path) -> None:
    shape, _, format = name.partition(".")
    codec = _CODECS.get(format.rpartition(".")[2])
    random = np.random.default_rng(0)
    chunks = (
        chunk._replace(columns=SHAPES[shape](chunk.columns, random))
        for chunk in Log(urls=shape == "urls").chunks(rows)
    )
    with pa.output_stream(path, compression=codec) as file:
        _WRITERS[format.rpartition(".")[0] if codec else format](chunks, file)


if __name__ == "__main__":
    write(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
