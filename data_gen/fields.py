"""The columns of a log and how their values are drawn."""

import zlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Column(NamedTuple):
    """One field's cells over a run of rows."""

    name: str
    cells: pa.Array  # int64 or string; null where empty
    codes: NDArray[np.uint32]  # what the true model sees of each cell; 0 where empty
    categories: int = 0  # codes of a categorical column run from 1 to this; 0 for numbers


class Count(NamedTuple):
    """A log-normal count: lowest + ⌊exp(mu + sigma·z)⌋."""

    name: str
    mu: float
    sigma: float
    empty: float = 0.0
    lowest: int = 0

    def draw(self, rng: np.random.Generator, rows: int) -> Column:
        counts = np.exp(self.mu + self.sigma * rng.standard_normal(rows)).astype(np.int64)
        filled = rng.random(rows, np.float32) >= self.empty
        cells = _array(pa.int64(), filled, counts + self.lowest)
        octaves = np.frexp(counts + 1)[1].astype(np.uint32)
        return Column(self.name, cells, octaves * filled)


class Id(NamedTuple):
    """An 8-digit hex id; the k-th commonest has probability ∝ log(1 + 1/k) ≈ 1/k (Zipf)."""

    name: str
    categories: int
    empty: float = 0.0

    def draw(self, rng: np.random.Generator, rows: int) -> Column:
        ranks = np.exp(rng.random(rows) * np.log(self.categories + 1)).astype(np.uint32)
        filled = rng.random(rows, np.float32) >= self.empty
        ids = scramble(ranks + np.uint32(zlib.crc32(self.name.encode())))
        digits = np.frombuffer(ids.tobytes().hex().encode(), np.uint8)
        cells = _array(pa.string(), filled, np.arange(rows + 1, dtype=np.int32) * 8, digits)
        return Column(self.name, cells, ranks * filled, self.categories)


def draw_urls(rng: np.random.Generator, rows: int) -> Column:
    """Values of 62 to 174 bytes. They have no scheme, since VW text cannot hold a colon."""
    pages = Id("url", 1_000_000).draw(rng, rows)
    depths = pa.array(1 + pages.codes % 8, pa.int64())
    paths = pc.binary_repeat("section-title-x/", depths)
    cells = pc.binary_join_element_wise(
        "www.example.com/", paths, pages.cells, ".html?utm_source=feeds", ""
    )
    return pages._replace(cells=cells)


def scramble(x: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """A one-to-one mix of 32-bit integers, so distinct ranks keep distinct ids."""
    for _ in range(2):
        x = x * np.uint32(0x9E3779B1)
        x ^= x >> 15
    return x


def _array(kind: pa.DataType, filled: NDArray[np.bool_], *buffers: NDArray[np.integer]) -> pa.Array:
    validity = np.packbits(filled, bitorder="little")
    return pa.Array.from_buffers(kind, len(filled), [pa.py_buffer(b) for b in (validity, *buffers)])


COUNTS = (
    Count("i1", 0.3, 1.4, empty=0.45),
    Count("i2", 2.0, 2.0, lowest=-2),
    Count("i3", 1.9, 1.3, empty=0.21),
    Count("i4", 1.5, 1.0, empty=0.22),
    Count("i5", 7.3, 2.2, empty=0.03),
    Count("i6", 3.4, 1.7, empty=0.22),
    Count("i7", 1.3, 1.6, empty=0.04),
    Count("i8", 2.0, 1.1),
    Count("i9", 3.5, 1.5, empty=0.04),
    Count("i10", -0.1, 0.7, empty=0.45),
    Count("i11", 0.5, 1.1, empty=0.04),
    Count("i12", -0.8, 1.4, empty=0.77),
    Count("i13", 1.4, 1.2, empty=0.22),
)

IDS = (
    Id("c1", 1_500),
    Id("c2", 600),
    Id("c3", 10_000_000, empty=0.03),
    Id("c4", 2_200_000, empty=0.03),
    Id("c5", 300),
    Id("c6", 24),
    Id("c7", 12_500),
    Id("c8", 630),
    Id("c9", 3),
    Id("c10", 93_000),
    Id("c11", 5_700),
    Id("c12", 8_400_000, empty=0.03),
    Id("c13", 3_200),
    Id("c14", 27),
    Id("c15", 15_000),
    Id("c16", 5_500_000, empty=0.03),
    Id("c17", 10),
    Id("c18", 5_600),
    Id("c19", 2_200, empty=0.2),
    Id("c20", 4, empty=0.2),
    Id("c21", 7_000_000, empty=0.03),
    Id("c22", 18, empty=0.4),
    Id("c23", 15),
    Id("c24", 290_000, empty=0.03),
    Id("c25", 100, empty=0.2),
    Id("c26", 140_000, empty=0.2),
)
