"""Writing plain dicts as JSON lines, several times as fast as a JSON library does.

Plain keys are strs that need no escapes. Plain values are such strs, 64-bit ints, floats, bools,
None, and lists of these. Each writer returns where it ended: past `room` if the text did not fit,
and `NOT_PLAIN` if it met anything else.
"""

import math

import numpy as np

from streamlearn.compiled import Array, helper, inline, int64, objects
from streamlearn.compiled.bound import brief
from streamlearn.compiled.lanes import bits
from streamlearn.compiled.memory import count_ones, load, low_bits, store_word
from streamlearn.hashing.numbers import MINUS, write_integer
from streamlearn.readers.scanning import NEWLINE, QUOTE

NOT_PLAIN = 1 << 60
_BACKSLASH, _COMMA, _COLON, _OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"\\,:{}[]"
_NULL, _TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))


@inline
def _write_str(text: int, data: Array, at: int, room: int) -> int:
    length = objects.copy_text(text, data, at + 1, room - at)
    end = at + 1 + length
    if length < 0 or end > room:
        return NOT_PLAIN if length < 0 else end
    data[at] = data[end] = QUOTE
    return end + 1


@helper
def _write_float(number: int, data: Array, at: int) -> int:
    value = objects.float_value(number)
    if math.isnan(value):
        store_word(data, at, _NULL)
        return at + 4
    length = -1 if math.isinf(value) else objects.spell_float(value, data, at)
    return NOT_PLAIN if length < 0 else at + length


@inline
def _write_scalar(value: int, kind: int, data: Array, at: int, room: int) -> int:
    if kind == objects.STR:
        return _write_str(value, data, at, room)
    if kind == objects.INT:
        number, fits = objects.int_value(value)
        data[at] = MINUS
        end = write_integer(np.uint64(abs(number)), data, at + (number < 0))
        return end if fits else NOT_PLAIN
    if kind == objects.FLOAT:
        return _write_float(value, data, at)
    if kind == objects.NONE:
        store_word(data, at, _NULL)
        return at + 4
    if kind == objects.BOOL:
        truth = objects.int_value(value)[0]
        store_word(data, at, _TRUE if truth else _FALSE)
        return at + 5 - truth
    return NOT_PLAIN


@helper
def _write_list(values: int, data: Array, at: int, room: int) -> tuple[int, int]:
    """Also returns how many strs it wrote."""
    data[at], count, strs = _OPEN_ARRAY, objects.list_length(values), 0
    for index in range(count):
        value = objects.list_item(values, index)
        kind = objects.kind_of(value)
        at, strs = _write_scalar(value, kind, data, at + 1, room), strs + (kind == objects.STR)
        if at > room:
            return at, strs
        data[at] = _COMMA
    at += count == 0
    data[at] = _CLOSE_ARRAY
    return at + 1, strs


@inline
def _write_dict(row: int, data: Array, at: int, room: int) -> tuple[int, int]:
    """Also returns how many strs it wrote."""
    if objects.kind_of(row) != objects.DICT:
        return NOT_PLAIN, 0
    data[at], strs = _OPEN_OBJECT, 0
    place, key, value = objects.next_item(row, 0)
    at += key == 0
    while key:
        if objects.kind_of(key) != objects.STR:
            return NOT_PLAIN, 0
        at = _write_str(key, data, at + 1, room)
        if at > room:
            return at, 0
        data[at], kind = _COLON, objects.kind_of(value)
        if kind == objects.LIST:
            at, more = _write_list(value, data, at + 1, room)
        else:
            at, more = _write_scalar(value, kind, data, at + 1, room), int64(kind == objects.STR)
        if at > room:
            return at, 0
        data[at], strs = _COMMA, strs + 1 + more
        place, key, value = objects.next_item(row, place)
    data[at], data[at + 1] = _CLOSE_OBJECT, NEWLINE
    return at + 2, strs


@brief
def write_lines(rows: int, data: Array, room: int) -> int:
    """`rows` is the id of a list. `data` goes on for at least 128 bytes past `room`."""
    at = marks = 0  # the quotes and newlines that were written on purpose
    for index in range(objects.list_length(rows)):
        at, strs = _write_dict(objects.list_item(rows, index), data, at, room)
        if at > room:
            return at
        marks += 2 * strs + 1
    for part in range(0, at, 64):
        chunk = load(data, part, 64)
        found = bits((chunk == QUOTE) | (chunk == _BACKSLASH) | (chunk == NEWLINE))
        marks -= count_ones(found & low_bits(at - part))
    return NOT_PLAIN if marks else at
