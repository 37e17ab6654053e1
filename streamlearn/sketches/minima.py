"""Min-wise hashing (Broder, 1997): for k random permutations, the least image of a set's elements.

Elements are already well-mixed 32-bit hashes, so x → a·x + b (mod 2³², a odd) serves as a
permutation. Its low bits are weak, so each minimum is mixed once more before any are kept.
"""

import mmh3
import numpy as np

from streamlearn.compiled import Array, inline
from streamlearn.compiled.lanes import splat, where
from streamlearn.compiled.memory import load, store
from streamlearn.hashing.murmur import avalanche

LARGEST_SIZE, LARGEST_BITS = 1 << 14, 16
_STEP = 32  # permutations held in registers at once


def permutations(size: int, seed: int) -> Array:
    """In steps of 32: that many a, then that many b. The first are the same for any size."""
    steps = -(-size // _STEP)
    numbers = [mmh3.hash(b"%d" % k, seed, signed=False) for k in range(2 * _STEP * steps)]
    table = np.array(numbers, np.uint32).reshape(steps, 2, _STEP)
    table[:, 0] |= 1
    return table.ravel()


@inline
def set_minima(elements: Array, start: int, end: int, table: Array, out: Array) -> None:
    """The mixed minima of elements[start:end]. `out` needs room for half of `table`."""
    for at in range(0, len(table), 2 * _STEP):
        a, b = load(table, at, _STEP), load(table, at + _STEP, _STEP)
        least = splat(0xFFFFFFFF, np.uint32, _STEP)
        for i in range(start, end):
            image = a * elements[i] + b
            least = where(image < least, image, least)
        store(out, at >> 1, avalanche(least))
