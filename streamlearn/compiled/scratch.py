"""Reusable buffers. Kernels cannot allocate, and fresh memory costs a page fault every 4 KiB."""

import threading

import numpy as np
from numpy.typing import DTypeLike

from streamlearn.compiled import Array
from streamlearn.compiled.memory import PADDING


class Scratch(threading.local):
    """Named arrays, a separate set for each thread. Pages that are never written cost nothing."""

    def __init__(self) -> None:
        self._arrays: dict[str, Array] = {}

    def array(self, name: str, dtype: DTypeLike, size: int) -> Array:
        """At least `size` elements and padding, holding whatever their last use left."""
        found = self._arrays.get(name)
        if found is None or len(found) < size + PADDING:
            found = self._arrays[name] = np.zeros(size + size // 4 + PADDING, dtype)
        return found
