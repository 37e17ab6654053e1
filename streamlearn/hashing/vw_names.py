"""VW's hash of a name: its value plus the seed if it is all digits, and otherwise MurmurHash3."""

import mmh3
import numpy as np

from streamlearn import limits
from streamlearn.compiled import Array, helper, int64, kernel
from streamlearn.compiled.lanes import bits, view, where
from streamlearn.compiled.memory import load, load_word, store, trailing_zeros
from streamlearn.hashing.digits import are_digits, split_digits, value_of
from streamlearn.hashing.murmur import load_spans, murmur_from, murmur_one
from streamlearn.hashing.numbers import ZERO, is_digit
from streamlearn.rows import Spans


def namespace_seed(name: str, seed: int) -> int:
    text = name.encode(errors="surrogateescape")
    if text.isdigit():
        return (int(text[-32:]) + seed) % 2**32  # 2³² divides 10³²
    return mmh3.hash(text, seed, signed=False)


@helper
def hash_name(data: Array, start: int, length: int, seed: int, reads_digits: bool) -> int:
    """An empty name gives the seed in either case: that is an anonymous feature's hash."""
    value = 0
    for at in range(start, start + length):
        if not (reads_digits and is_digit(data[at])):
            return murmur_one(data, start, length, seed)
        value = (value * 10 + (data[at] - ZERO)) & 0xFFFFFFFF
    return (value + seed) & 0xFFFFFFFF


@kernel
def hash_names(names: Spans, count: int, hashes: Array, reads_digits: bool) -> None:
    """Replace each seed in `hashes` with `hash_name` of its name."""
    for at in range(0, count, 8):
        first, lengths = load_spans(names.starts, names.lengths, at, count)
        seeds, words = load(hashes, at, 8), load_word(names.data, first)
        sizes = where(lengths > 8, 8, lengths)
        head, rest = split_digits(words, sizes, 0)
        all_digits, value = are_digits(head, rest), view(value_of(head, rest, sizes), np.uint32)
        is_number = all_digits & (lengths > (0 if reads_digits else limits.LINE_BYTES))
        plain = where(is_number & (lengths <= 8), seeds + value, seeds)
        is_murmured, long = ~is_number & (lengths > 0), bits(is_number & (lengths > 8))
        murmured = murmur_from(words, names.data, first, lengths, seeds)
        store(hashes, at, where(is_murmured, murmured, plain))
        while long:
            i = at + trailing_zeros(long)
            start, seed = int64(names.starts[i]), int64(hashes[i])
            hashes[i] = hash_name(names.data, start, int64(names.lengths[i]), seed, True)
            long &= long - 1
