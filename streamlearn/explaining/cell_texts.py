"""From hashes back to the text that gave them, among the cells of one batch."""

from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, inline, int64, kernel
from streamlearn.explaining import texts
from streamlearn.hashing.cells import TWO, VALUE, WORD_BYTES, WORDS
from streamlearn.rows import Batch, Source, Spans

# Which of a cell's features one is. No cell gave an ABSENT one.
ABSENT, EXACT, FINE, UNNAMED, OCTAVE, _WORD = range(6)
_ODD = 0x2545F4914F6CDD1D


class Found(NamedTuple):
    """For each feature: its cell or word, and its kind."""

    text: Spans
    kinds: Array


class _Search(NamedTuple):
    """The wanted features, and where each was first met."""

    keys: Array  # field·2³² + hash, each once
    buckets: Array  # open addressing: one more than a key's number
    kinds: Array
    cells: Array
    words: Array  # among the words of the cell's source


@inline
def _bucket_of(search: _Search, key: int) -> int:
    """The key's bucket, or the free one that it would take."""
    mask = len(search.buckets) - 1
    bucket = (key * _ODD >> 32) & mask
    while search.buckets[bucket] and search.keys[search.buckets[bucket] - 1] != key:
        bucket = (bucket + 1) & mask
    return bucket


@kernel
def _fill_buckets(search: _Search) -> None:
    for number in range(len(search.keys)):
        search.buckets[_bucket_of(search, search.keys[number])] = number + 1


@inline
def _note(search: _Search, key: int, kind: int, cell: int, word: int) -> None:
    number = search.buckets[_bucket_of(search, key)] - 1
    if number >= 0 and search.kinds[number] == ABSENT:
        search.kinds[number], search.cells[number], search.words[number] = kind, cell, word


@kernel
def _look_through(
    fields: Array, kinds: Array, first: Array, second: Array, words: Array, search: _Search
) -> None:
    met = 0
    for cell in range(len(kinds)):
        field, kind = int64(fields[cell]) << 32, int64(kinds[cell])
        if 0 < kind <= VALUE:  # ONE, TWO and VALUE are EXACT, FINE and UNNAMED
            _note(search, field | first[cell], kind, cell, 0)
        if kind == TWO:
            _note(search, field | second[cell], OCTAVE, cell, 0)
        for word in range(int64(first[cell]), int64(second[cell]) if kind == WORDS else 0):
            _note(search, field | words[word], _WORD, cell, met)
            met += 1


@kernel
def _split_words(cells: Spans, out: Spans) -> None:
    """The cells lie end to end, and each ends in a space."""
    count = length = 0
    for at in range(len(cells.data)):
        out.data[at] = WORD_BYTES[cells.data[at]]
        if out.data[at]:
            length += 1
        elif length:
            out.starts[count], out.lengths[count] = at - length, length
            count, length = count + 1, 0


def _words_of(cells: Spans) -> Spans:
    spaced = texts.joined(cells, " ")
    size = len(spaced.data)
    words = Spans(np.empty(size, np.uint8), *np.zeros((2, size // 2), np.int64))
    _split_words(spaced, words)
    return words


def _texts_of(source: Source, search: _Search, found: Array) -> Spans:
    """The cells or words of the features that were `found` in this source."""
    text, is_word, words = source.text(), search.kinds[found] == _WORD, texts.NONE
    cells = texts.take(text, np.where(is_word, -1, search.cells[found]))
    texts.trim_each(cells)
    if is_word.any():
        words = _words_of(texts.take(text, np.flatnonzero(source.kinds == WORDS)))
    return texts.joined(cells, texts.take(words, np.where(is_word, search.words[found], -1)))


def find_texts(batch: Batch, fields: Array, hashes: Array) -> Found:
    keys, copies = np.unique(fields.astype(np.int64) << 32 | hashes, return_inverse=True)
    buckets = np.zeros(8 << len(keys).bit_length(), np.int32)
    search = _Search(keys, buckets, *np.zeros((3, len(keys)), np.int64))
    _fill_buckets(search)
    parts, order, taken = [texts.NONE], np.full(len(keys), -1), 0
    for source in batch.sources() if len(keys) else ():
        if isinstance(source.fields, int) and source.fields not in fields:
            continue
        owners = np.full(len(source.kinds), source.fields, np.int32)
        _look_through(owners, source.kinds, source.first, source.second, source.words, search)
        new = np.flatnonzero((search.kinds != ABSENT) & (order < 0))
        parts.append(_texts_of(source, search, new))
        order[new], taken = taken + np.arange(len(new)), taken + len(new)
    kinds = np.where(search.kinds == _WORD, EXACT, search.kinds)
    return Found(texts.take(texts.stacked(*parts), order[copies]), kinds[copies])
