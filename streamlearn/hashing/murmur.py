"""MurmurHash3 (x86, 32 bits) by Austin Appleby, on any number of lanes at once."""

import numpy as np

from streamlearn.compiled import Array, helper, inline, int64, kernel
from streamlearn.compiled.functions import POSITIONS
from streamlearn.compiled.lanes import Lanes, bits, convert, lane, splat, view, where
from streamlearn.compiled.memory import load, load_word, store


@inline
def avalanche(h: Lanes) -> Lanes:
    h = (h ^ (h >> 16)) * 0x85EBCA6B
    h = (h ^ (h >> 13)) * 0xC2B2AE35
    return h ^ (h >> 16)


@inline
def _mix_in(h: Lanes, k: Lanes) -> Lanes:
    k *= 0xCC9E2D51
    return h ^ (((k << 15) | (k >> 17)) * 0x1B873593)


@inline
def _stir(h: Lanes) -> Lanes:
    return ((h << 13) | (h >> 19)) * 5 + 0xE6546B64


@inline
def _absorb(h: Lanes, block: Lanes, left: Lanes) -> Lanes:
    """Take in four bytes, or the `left` that remain. Mixing in zero changes nothing."""
    whole = left >= 4
    tail_bits = view(where(left > 0, left & 3, 0) << 3, np.uint32)
    h = _mix_in(h, where(whole, block, block & ((1 << tail_bits) - 1)))
    return where(whole, _stir(h), h)


@inline
def murmur(data: Array, starts: Lanes, lengths: Lanes, seeds: Lanes) -> Lanes:
    """The hash of data[start : start + length] in each lane."""
    return murmur_from(load_word(data, starts), data, starts, lengths, seeds)


@inline
def murmur_from(words: Lanes, data: Array, starts: Lanes, lengths: Lanes, seeds: Lanes) -> Lanes:
    """The same, for a caller that has loaded the first words."""
    h, left = seeds, lengths
    while True:
        h = _absorb(h, convert(words, np.uint32), left)
        h = _absorb(h, convert(words >> 32, np.uint32), left - 4)
        left -= 8
        if not bits(left > 0):
            return avalanche(h ^ view(lengths, np.uint32))
        starts = where(left > 0, starts + 8, starts)
        words = load_word(data, starts)


@inline
def murmur_of_code(codes: Lanes, seeds: Lanes) -> Lanes:
    """The hash of each code's four little-endian bytes."""
    return avalanche(_stir(_mix_in(seeds, codes)) ^ 4)


@helper
def murmur_one(data: Array, start: int, length: int, seed: int) -> int:
    starts, lengths = splat(start, np.int32, 1), splat(length, np.int32, 1)
    return int64(lane(murmur(data, starts, lengths, splat(seed, np.uint32, 1)), 0))


@inline
def load_spans(starts: Array, lengths: Array, at: int, count: int) -> tuple[Lanes, Lanes]:
    """Eight spans from `at` on; those at or past `count` are empty."""
    inside = load(POSITIONS, 0, 8) < count - at
    return where(inside, load(starts, at, 8), 0), where(inside, load(lengths, at, 8), 0)


@kernel
def hash_spans(data: Array, starts: Array, lengths: Array, count: int, hashes: Array) -> None:
    """Replace each seed in `hashes` with the hash of its span of `data`."""
    for at in range(0, count, 8):
        first, length = load_spans(starts, lengths, at, count)
        store(hashes, at, murmur(data, first, length, load(hashes, at, 8)))
