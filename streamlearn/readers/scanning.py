"""Finding bytes in text, 64 at a time."""

import numpy as np

from streamlearn.compiled import Array, inline, kernel
from streamlearn.compiled.lanes import bits, convert
from streamlearn.compiled.memory import count_ones, load, low_bits, store

NEWLINE, RETURN, SPACE, TAB, QUOTE = b'\n\r \t"'

# For each byte value, the places of its set bits, padded to eight.
_SET_BITS = np.array(
    [[*(bit for bit in range(8) if byte >> bit & 1), *[0] * 8][:8] for byte in range(256)], np.uint8
).ravel()


@inline
def append_marks(mask: int, base: int, marks: Array, count: int) -> int:
    """Append base + i for each set bit i, without a branch. Returns the new count."""
    for shift in range(0, 64, 8):
        byte = (mask >> shift) & 0xFF
        store(marks, count, convert(load(_SET_BITS, 8 * byte, 8), np.int32) + (base + shift))
        count += count_ones(byte)
    return count


@kernel
def count_lines(data: Array, size: int) -> int:
    lines = 0
    for at in range(0, size, 64):
        lines += count_ones(bits(load(data, at, 64) == NEWLINE) & low_bits(size - at))
    return lines
