"""VW's hash of a name: its value plus the seed if it is all digits, and otherwise MurmurHash3."""

import mmh3
import numpy as np

from streamlearn.compiled import Array, helper, int64, kernel
from streamlearn.compiled.lanes import bits, convert, view, where
from streamlearn.compiled.memory import load, load_word, store, trailing_zeros
from streamlearn.hashing.murmur import load_spans, murmur, murmur_one
from streamlearn.hashing.numbers import ZERO, eight_digits, is_digit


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
def hash_names(
    data: Array, starts: Array, lengths: Array, count: int, hashes: Array, reads_digits: bool
) -> None:
    """Replace each seed in `hashes` with `hash_name` of its span of `data`."""
    for at in range(0, count, 8):
        first, length = load_spans(starts, lengths, at, count)
        seeds, size = load(hashes, at, 8), where(length > 8, 8, where(length < 1, 1, length))
        all_digits, value = eight_digits(load_word(data, first), convert(size, np.uint64))
        is_number = all_digits & (length > (0 if reads_digits else 1 << 30))
        hashed = seeds
        if bits(~is_number):
            hashed = where(length > 0, murmur(data, first, length, seeds), seeds)
        number = where(length > 8, seeds, seeds + view(value, np.uint32))
        store(hashes, at, where(is_number, number, hashed))
        long = bits(is_number & (length > 8))
        while long:
            i = at + trailing_zeros(long)
            hashes[i] = hash_name(data, int64(starts[i]), int64(lengths[i]), int64(hashes[i]), True)
            long &= long - 1
