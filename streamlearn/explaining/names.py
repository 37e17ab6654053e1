"""From hashes back to the text that gave them, among the cells of one batch."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array
from streamlearn.hashing.cells import ONE, TWO, VALUE, WORDS
from streamlearn.rows import Batch, Source

_WORD = re.compile(rb"[0-9a-z_\x80-\xff]+")
_FILTER = 1 << 18
EXACT, FINE, OCTAVE, UNNAMED = range(4)


class Text(NamedTuple):
    """The cell or word that gave a feature, and which of a cell's features it is."""

    text: bytes
    kind: int


def _key(fields: Array, hashes: Array) -> Array:
    return fields.astype(np.int64) << 32 | hashes


def _matches(
    wanted: Array, likely: Array, fields: Array, hashes: Array
) -> Iterator[tuple[int, int]]:
    """Each wanted key that is among these, with its first place."""
    places = np.flatnonzero(likely[hashes & (_FILTER - 1)])
    keys, firsts = np.unique(_key(fields[places], hashes[places]), return_index=True)
    found = np.isin(keys, wanted, assume_unique=True)
    return zip(keys[found].tolist(), places[firsts[found]].tolist(), strict=True)


def _search(source: Source, wanted: Array, likely: Array) -> Iterator[tuple[int, Text]]:
    kinds, fields = source.kinds, np.broadcast_to(source.fields, len(source.kinds))
    cells = np.flatnonzero((kinds >= ONE) & (kinds <= VALUE))
    for key, at in _matches(wanted, likely, fields[cells], source.first[cells]):
        kind = {ONE: EXACT, TWO: FINE, VALUE: UNNAMED}[kinds[cells[at]]]
        yield key, Text(source.text(cells[at]).strip(), kind)
    cells = np.flatnonzero(kinds == TWO)
    for key, at in _matches(wanted, likely, fields[cells], source.second[cells]):
        yield key, Text(source.text(cells[at]).strip(), OCTAVE)
    cells = np.flatnonzero(kinds == WORDS)
    if len(cells):
        first, counts = int(source.first[cells[0]]), source.second[cells] - source.first[cells]
        owners = np.repeat(cells, counts)
        words: dict[int, list[bytes]] = {}
        for key, at in _matches(
            wanted, likely, fields[owners], source.words[first:][: len(owners)]
        ):
            cell = owners[at]
            if cell not in words:
                words[cell] = _WORD.findall(source.text(cell).lower())
            yield key, Text(words[cell][first + at - int(source.first[cell])], EXACT)


def find_texts(batch: Batch, fields: Array, hashes: Array) -> list[Text | None]:
    """None for a feature that no cell gave."""
    keys, likely = _key(fields, hashes), np.zeros(_FILTER, np.bool_)
    likely[hashes & (_FILTER - 1)] = True
    wanted = np.unique(keys)
    found: dict[int, Text] = {}
    for source in batch.sources() if len(keys) else ():
        if isinstance(source.fields, np.ndarray) or source.fields in fields:
            found.update(_search(source, wanted, likely))
    return [found.get(key) for key in keys.tolist()]


def _place_of(hash: int, seed: int) -> int:
    """The k for which the hash is M(no bytes, seed + k): MurmurHash3's final mix, undone."""
    hash = (hash ^ hash >> 16) * pow(0xC2B2AE35, -1, 1 << 32) & 0xFFFFFFFF
    hash = (hash ^ hash >> 13 ^ hash >> 26) * pow(0x85EBCA6B, -1, 1 << 32) & 0xFFFFFFFF
    return ((hash ^ hash >> 16) - seed) & 0xFFFFFFFF


def _bin(value: float, steps: int) -> str:
    """The interval of one `steps`-th of an octave that holds the value."""
    if not 1e-300 < abs(value) < 1e300:
        return f"≈{value:g}"
    step = math.floor(steps * math.log2(abs(value)))
    low, high = (f"{2 ** (k / steps):.{4 if steps > 1 else 12}g}" for k in (step, step + 1))
    return f" in [{low}, {high})" if value > 0 else f" in (-{high}, -{low}]"


def name_of(field: str, seed: int, hash: int, found: Text) -> str:
    """Such as site=a, age in [32, 64), price or embedding[3]."""
    text = found.text.decode(errors="backslashreplace")
    if found.kind == UNNAMED or not text:
        place = _place_of(hash, seed)
        return f"{field}[{place}]" if place or not field else field
    if found.kind != EXACT:
        value = float({"true": "1", "false": "0"}.get(text.lower(), text.replace(",", ".")))
        if found.kind == OCTAVE or (math.isfinite(value) and not value.is_integer()):
            return field + _bin(value, 1 if found.kind == OCTAVE else 16)
        text = re.sub(r"[.,]0+$", "", text)
    return f"{field}={text}" if field else text
