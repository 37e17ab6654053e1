"""Arrow's buffers, read where they lie, so that one kernel call serves any number of columns."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamlearn.compiled import Array, helper, inline, int64, kernel
from streamlearn.compiled.lanes import convert
from streamlearn.compiled.memory import array_at, load, load_word, store
from streamlearn.hashing.numbers import MINUS, write_integer
from streamlearn.rows import Spans

SIGNED, UNSIGNED, FLOATS, TICKS, OFFSETS, VIEWS = range(6)
INTEGER_BYTES = 20  # the longest int64 or uint64
EXACT_BELOW = 2.0**24, 2.0**53  # float32 and float64 hold every integer up to here
_VIEW_BYTES, _LONGEST_IN_VIEW = 16, 12
_BITS = np.array([1 << bit for bit in range(8)], np.uint8)
_FORMS = {
    kind.id: (form, width or kind.byte_width)
    for form, width, kinds in (
        (SIGNED, 0, (pa.int8(), pa.int16(), pa.int32(), pa.int64())),
        (UNSIGNED, 0, (pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64())),
        (FLOATS, 0, (pa.float32(), pa.float64())),
        (TICKS, 0, (pa.timestamp("s"), pa.date64(), pa.time32("s"), pa.time64("us"))),
        (OFFSETS, 4, (pa.string(), pa.binary())),
        (OFFSETS, 8, (pa.large_string(), pa.large_binary())),
        (VIEWS, _VIEW_BYTES, (pa.string_view(), pa.binary_view())),
    )
    for kind in kinds
}


class Buffers(NamedTuple):
    """Where an array's values lie. The caller keeps the array alive."""

    form: int = SIGNED
    width: int = 0  # of a value, an offset or a view, in bytes
    offset: int = 0
    length: int = 0
    validity: int = 0  # these three are addresses; 0 if there is no such buffer
    values: int = 0
    text: int = 0
    text_bytes: int = 0  # the most that `read_text` writes


def buffers_of(array: pa.Array) -> Buffers | None:
    """None for a type that kernels cannot read, and for views whose text lies elsewhere."""
    form, width = _FORMS.get(array.type.id, (None, 0))
    length, offset = len(array), array.offset
    if form is None or not length:
        return None if form is None else Buffers(form, width)
    validity, values, *contents = array.buffers()
    text, size = 0, INTEGER_BYTES * length
    if form == OFFSETS:
        ends = np.frombuffer(values, f"i{width}", length + 1, width * offset)
        size = ends.item(length) - ends.item(0)
        text = contents[0].address + ends.item(0) if size else 0
        if size >= 2**31 - 2**10:
            raise pa.ArrowCapacityError(f"{length:,} rows of one column hold over 2 GiB of text")
    elif form == VIEWS and any(its is not None and its.size for its in contents):
        lengths = np.frombuffer(values, "u4", 4 * length, width * offset)[::4]
        if lengths.max() > _LONGEST_IN_VIEW:
            return None
    valid = validity.address if array.null_count else 0
    return Buffers(form, width, offset, length, valid, values.address, text, size)


@helper
def read_presence(column: Buffers, out: Array) -> None:
    """1 for each value that is not null, and otherwise 0."""
    size = (column.offset + column.length + 7) >> 3
    packed = array_at(column.validity, np.uint8, size)
    for at in range(0, column.length, 8):
        eight, byte = -1, (column.offset + at) >> 3
        if column.validity:
            two = int64(packed[byte]) | int64(packed[min(byte + 1, size - 1)]) << 8
            eight = two >> (column.offset & 7)
        store(out, at, convert(load(_BITS, 0, 8) & eight != 0, np.uint8))


@inline
def _widen(column: Buffers, dtype: type, out: Array) -> None:
    values = array_at(column.values + column.offset * column.width, dtype, column.length)
    for i in range(column.length):
        out[i] = values[i]


@helper
def read_integers(column: Buffers, out: Array) -> None:
    """As int64, and uint64 by their bits. Nulls hold anything."""
    if column.width == 8:
        _widen(column, np.int64, out)
    elif column.width == 4:
        _widen(column, np.int32, out)
    elif column.width == 2:
        _widen(column, np.int16, out)
    else:
        _widen(column, np.int8, out)
    if column.form == UNSIGNED and column.width < 8:
        for i in range(column.length):
            out[i] &= (1 << 8 * column.width) - 1


@helper
def read_floats(column: Buffers, out: Array) -> None:
    if column.width == 8:
        _widen(column, np.float64, out)
    else:
        _widen(column, np.float32, out)


@kernel
def spell_integers(values: Array, count: int, signed: bool, out: Spans) -> None:
    """Write int64 values (or uint64, by their bits) in decimal."""
    at = 0
    for i in range(count):
        value, start = values[i], at
        negative = signed & (value < 0)
        out.data[at] = MINUS
        at = write_integer(np.uint64(-value if negative else value), out.data, at + negative)
        out.starts[i], out.lengths[i] = start, at - start


@inline
def _copy_text(column: Buffers, dtype: type, out: Spans) -> None:
    ends = array_at(column.values + column.offset * column.width, dtype, column.length + 1)
    text, first = array_at(column.text, np.uint8, column.text_bytes), ends[0]
    for k in range(column.text_bytes):
        out.data[k] = text[k]
    for i in range(column.length):
        out.starts[i], out.lengths[i] = ends[i] - first, ends[i + 1] - ends[i]


@inline
def _copy_views(column: Buffers, out: Spans) -> None:
    first = column.values + _VIEW_BYTES * column.offset
    views = array_at(first, np.uint8, _VIEW_BYTES * column.length)
    for i in range(column.length):
        at = _VIEW_BYTES * i
        store(out.data, at, load(views, at, _VIEW_BYTES))
        out.starts[i], out.lengths[i] = at + 4, load_word(views, at)  # its low half


@kernel
def read_text(column: Buffers, present: Array, integers: Array, out: Spans) -> None:
    """Copy text, or spell integers, into padded memory; a null is empty. Fills in `present`."""
    if not column.length:
        return
    if column.form <= UNSIGNED:
        read_integers(column, integers)
        spell_integers(integers, column.length, column.form == SIGNED, out)
    elif column.form == VIEWS:
        _copy_views(column, out)
    elif column.width == 4:
        _copy_text(column, np.int32, out)
    else:
        _copy_text(column, np.int64, out)
    read_presence(column, present)
    for i in range(column.length if column.validity else 0):
        out.lengths[i] &= -int64(present[i])
