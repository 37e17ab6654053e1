"""The cell rule on Arrow columns: for each type, the quickest way to the features of its text."""

import math

import numpy as np
import pyarrow as pa

from streamlearn.compiled import Array
from streamlearn.compiled.scratch import Scratch
from streamlearn.fields import CATEGORICAL, CELL_RULE, NUMERIC
from streamlearn.hashing.cells import Cells, Described, describe_cells
from streamlearn.hashing.numbers import POINT
from streamlearn.readers.arrow_values import (
    TICKS_PER_SECOND,
    as_text,
    integer_text,
    numbers,
    presence,
)
from streamlearn.readers.typed_cells import (
    copy_entries,
    describe_floats,
    describe_instants,
    index_integers,
    split_floats,
)
from streamlearn.rows import Spans

# A larger dictionary is decoded instead, which needs Arrow's compute module and its 12 MB.
_ENTRIES_A_VALUE, _SMALL_DICTIONARY, _FEW_VALUES = 2, 1 << 15, 64


class Describer:
    """Describes one batch's columns, each into its own stretch of `cells`."""

    def __init__(self, scratch: Scratch, cells: int, longest: int, text_bytes: int) -> None:
        """Room for so many cells, in columns of at most `longest` values."""
        self._scratch, self._entries = scratch, cells  # where a dictionary's entries go
        entries = max(_ENTRIES_A_VALUE * longest, _SMALL_DICTIONARY)
        self._seeds, room = scratch.array("column seeds", np.uint32, entries), cells + entries
        self.cells = Described.reserve(scratch, "cells", room, text_bytes)
        self.words = 0

    def _text(self, text: Spans, count: int, role: int, base: int) -> None:
        roles = self._scratch.array(f"role {role}", np.uint8, count)
        if roles[-1] != role:
            roles[:] = role
        cells = Cells(text, self._seeds, roles)
        self.words = describe_cells(cells, count, POINT, self.cells, base, self.words)

    def _integers(self, values: Array, signed: bool, present: Array, role: int, base: int) -> None:
        """Small integers recur, so each is described once."""
        count, flags = len(values), present.view(np.uint8)
        indices = self._scratch.array("integer indices", np.int32, count)[:count]
        entries = self._scratch.array("integer entries", np.int64, _ENTRIES_A_VALUE * count)
        entries = entries[: index_integers(values, flags, indices, entries)]
        text = integer_text(entries, signed, np.ones(len(entries), bool), self._scratch, "column")
        self._text(text, len(entries), role, self._entries)
        copy_entries(indices, flags, self._entries, self.cells, base)

    def _floats(self, array: pa.Array, role: int, base: int) -> bool:
        """Describe floats if that needs no cast to text, which is so unless they are huge."""
        values, present = numbers(array, np.float64), presence(array)
        if role == NUMERIC:
            values[~present] = math.nan
            describe_floats(values, np.ones(len(values), bool), self._seeds, True, self.cells, base)
            return True
        integers, (whole, fractions) = (
            np.empty(len(values), np.int64),
            np.empty((2, len(values)), bool),
        )
        exact_below = 2.0 ** (24 if array.type == pa.float32() else 53)
        count = split_floats(values, present, exact_below, integers, whole, fractions)
        if count < 0 or (role != CELL_RULE and count):
            return False
        self._integers(integers, True, whole, role, base)
        if count:
            describe_floats(values, fractions, self._seeds, False, self.cells, base)
        return True

    def describe(
        self, array: pa.Array, seed: int, role: int, base: int, places: Array | int = 0
    ) -> None:
        """`places` are the values' places in their lists, by which explicit values differ."""
        kind, count, is_exact = array.type, len(array), role <= CATEGORICAL
        most = max(_ENTRIES_A_VALUE * count, _SMALL_DICTIONARY * (count > _FEW_VALUES))
        is_short = pa.types.is_dictionary(kind) and len(array.dictionary) <= most
        needed = len(array.dictionary) if is_exact and is_short else count + count // 16
        self._seeds[:needed] = seed
        if role == NUMERIC:
            self._seeds[:count] = seed + places
        if is_exact and is_short:
            entries = as_text(array.dictionary, self._scratch, "column")
            self._text(entries, len(array.dictionary), role, self._entries)
            indices, flags = (
                numbers(array.indices, np.int32),
                presence(array.indices).view(np.uint8),
            )
            copy_entries(indices, flags, self._entries, self.cells, base)
        elif is_exact and pa.types.is_integer(kind):
            signed = pa.types.is_signed_integer(kind)
            self._integers(numbers(array, np.int64), signed, presence(array), role, base)
        elif is_exact and pa.types.is_temporal(kind):
            ticks, per_second = (
                numbers(array, np.int64),
                TICKS_PER_SECOND[getattr(kind, "unit", "ms")],
            )
            describe_instants(ticks, per_second, presence(array), seed, self.cells, base)
        elif not (pa.types.is_floating(kind) and self._floats(array, role, base)):
            self._text(as_text(array, self._scratch, "column"), count, role, base)
