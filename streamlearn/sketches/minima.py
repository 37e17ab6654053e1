"""Min-wise hashing (Broder, 1997): for k random permutations, the least image of a set's elements.

Elements are already well-mixed 32-bit hashes, so x → a·(x + c) (mod 2³², a odd) serves as a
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
    """The multipliers, padded to whole steps. The first are the same for any size."""
    count = -(-size // _STEP) * _STEP
    return np.array([mmh3.hash(b"%d" % k, seed, signed=False) | 1 for k in range(count)], np.uint32)


@inline
def set_minima(elements: Array, start: int, end: int, table: Array, out: Array) -> None:
    """The mixed minima of elements[start:end], one for each entry of `table`."""
    for at in range(0, len(table), _STEP):
        multipliers, least = load(table, at, _STEP), splat(0xFFFFFFFF, np.uint32, _STEP)
        offset = table[at] >> 1  # c; without it, a hash of 0 would be every minimum
        for i in range(start, end):
            image = multipliers * (elements[i] + offset)
            least = where(image < least, image, least)
        store(out, at, avalanche(least))
