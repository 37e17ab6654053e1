"""Up to eight bytes as decimal digits, in every lane at once. Lanes of 32 bits are the quickest."""

import numpy as np

from streamlearn.compiled import inline
from streamlearn.compiled.lanes import Lanes, convert, permute, view, where
from streamlearn.compiled.memory import load
from streamlearn.hashing.numbers import ZERO

FOUR_BYTES = 0x01010101
_SCALE_OF_HEAD = np.array([1, 1, 1, 1, 10, 100, 1000, 10_000], np.int32)  # by digits, less one


@inline
def split_digits(words: Lanes, sizes: Lanes, flipped: Lanes | int) -> tuple[Lanes, Lanes]:
    """The first four of 1 to 8 bytes and the rest, both aligned to the top, each byte xor "0".

    The first byte is also xor `flipped`.
    """
    head = convert(words, np.uint32) ^ (FOUR_BYTES * ZERO) ^ flipped
    rest = convert(words >> 32, np.uint32) ^ (FOUR_BYTES * ZERO)
    unused = view((0 - sizes) & 3, np.uint32) << 3
    return where(sizes > 4, head, head << unused), where(sizes > 4, rest << unused, 0)


@inline
def are_digits(head: Lanes, rest: Lanes) -> Lanes:
    above_nine = head + FOUR_BYTES * 0x76 | rest + FOUR_BYTES * 0x76
    return (above_nine | head | rest) & (FOUR_BYTES * 0x80) == 0


@inline
def _value_of_four(digits: Lanes) -> Lanes:
    pairs = view((digits << 3) + (digits << 1) + (digits >> 8), np.int32)
    return (pairs & 0xFF) * 100 + (pairs >> 16 & 0xFF)


@inline
def value_of(head: Lanes, rest: Lanes, sizes: Lanes) -> Lanes:
    scale = permute(load(_SCALE_OF_HEAD, 0, 8), (sizes - 1) & 7)
    return _value_of_four(head) * scale + _value_of_four(rest)
