"""Sparse rows as libsvm text."""

from typing import Any

import numpy as np

from streamlearn.compiled import Array, float64, int64, kernel
from streamlearn.compiled.memory import store_word
from streamlearn.compiled.scratch import Scratch
from streamlearn.hashing.numbers import write_integer
from streamlearn.readers.scanning import NEWLINE, SPACE
from streamlearn.running.formatting import NUMBER_BYTES, write_number

_ONE, _MINUS_ONE = (int.from_bytes(text, "little") for text in (b":1", b":-1"))
_INDEX_BYTES = 12


@kernel
def _write(
    labels: Array,
    wanted: Array,
    offsets: Array,
    columns: Array,
    values: Array,
    out: Array,
    ends: Array,
) -> None:
    at = ends[0] = 0
    for r in range(len(labels)):
        if wanted[r]:
            at = write_number(float64(labels[r]), out, at)
            for i in range(offsets[r], offsets[r + 1]):
                out[at] = SPACE
                at = write_integer(np.uint64(columns[i] + 1), out, at + 1)
                is_negative = int64(values[i] < 0)
                store_word(out, at, _ONE + (_MINUS_ONE - _ONE) * is_negative)
                if abs(values[i]) == 1:
                    at += 2 + is_negative
                else:
                    at = write_number(float64(values[i]), out, at + 1)
            out[at] = NEWLINE
            at += 1
        ends[r + 1] = at


def libsvm_lines(
    labels: Array, wanted: Array, matrix: Any, scratch: Scratch
) -> tuple[memoryview, Array]:
    """The wanted rows' lines, and for each count of rows the length of their text."""
    room = NUMBER_BYTES * len(labels) + (_INDEX_BYTES + NUMBER_BYTES) * matrix.nnz
    out, ends = scratch.array("libsvm lines", np.uint8, room), np.empty(len(labels) + 1, np.int64)
    _write(labels, wanted, matrix.indptr, matrix.indices, matrix.data, out, ends)
    return out.data, ends
