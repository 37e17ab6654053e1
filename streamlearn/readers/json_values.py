"""JSON's strings and literals as cell text.

Each scanner returns where it stopped (never past the line's end), the new end of the spill area,
and the start and length of the text. A negative length means that the JSON is broken.
"""

import numpy as np

from streamlearn.compiled import Array, helper, inline
from streamlearn.compiled.lanes import bits
from streamlearn.compiled.memory import load, load_word, store_word, trailing_zeros
from streamlearn.hashing.numbers import (
    MINUS,
    PLUS,
    POINT,
    ZERO,
    is_digit,
    is_short_integer,
    scan_decimal,
)
from streamlearn.readers.scanning import NEWLINE, QUOTE, RETURN, SPACE, TAB

_BACKSLASH, _COMMA, _CLOSE_OBJECT, _A, _U = b"\\,}au"
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_NULL, _TRUE, _FALSE, _NAN, _INFINITY, _MINUS_INF = (
    int.from_bytes(word, "little")
    for word in (b"null", b"true", b"false", b"NaN", b"Infinity", b"-inf")
)


@inline
def skip_spaces(data: Array, at: int) -> int:
    while data[at] <= SPACE and (data[at] == SPACE or data[at] == TAB or data[at] == RETURN):
        at += 1
    return at


@helper
def _code_unit(data: Array, at: int) -> int:
    """The value of \\uXXXX at data[at], or −1."""
    if data[at] != _BACKSLASH or data[at + 1] != _U:
        return -1
    unit = 0
    for k in range(at + 2, at + 6):
        letter = (data[k] | 0x20) - _A
        if not is_digit(data[k]) and not 0 <= letter < 6:
            return -1
        unit = unit * 16 + (data[k] - ZERO if is_digit(data[k]) else letter + 10)
    return unit


@helper
def _unescape(data: Array, at: int, spill: int) -> tuple[int, int, int, int]:
    start = spill
    while data[at] != QUOTE:
        if data[at] == NEWLINE:
            return at, start, 0, -1
        if data[at] != _BACKSLASH:
            data[spill] = data[at]
            at, spill = at + 1, spill + 1
        elif _ESCAPED[data[at + 1]]:
            data[spill] = _ESCAPED[data[at + 1]]
            at, spill = at + 2, spill + 1
        else:
            code = _code_unit(data, at)
            if code < 0:
                return at, start, 0, -1
            at += 6
            low = _code_unit(data, at)
            if code >> 10 == 0x36 and low >> 10 == 0x37:
                code = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF)  # a surrogate pair
                at += 6
            following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)  # UTF-8
            data[spill] = code >> 6 * following | (0xFF80 >> following if following else 0)
            for k in range(following):
                data[spill + following - k] = 0x80 | (code >> 6 * k) & 0x3F
            spill += following + 1
    return at + 1, spill, start, spill - start


@inline
def scan_string(data: Array, start: int, spill: int) -> tuple[int, int, int, int]:
    """`start` is just past the opening quote."""
    at = start
    while True:
        chunk = load(data, at, 32)
        found = bits((chunk == QUOTE) | (chunk == _BACKSLASH) | (chunk == NEWLINE))
        if found:
            break
        at += 32
    end = at + trailing_zeros(found)
    if data[end] == QUOTE:
        return end + 1, spill, start, end - start
    return _unescape(data, start, spill)


@helper
def _other_literal(data: Array, start: int, end: int, spill: int) -> tuple[int, int, int, int]:
    """NaN and Infinity are accepted because Python writes them."""
    length = end - start
    word = load_word(data, start) & ((1 << 8 * min(length, 7)) - 1)
    if word == _NULL or word == _NAN:
        return end, spill, start, 0
    if word == _TRUE or word == _FALSE:
        return end, spill, start, length
    negative = data[start] == MINUS
    if length == 8 + negative and load_word(data, start + negative) == _INFINITY:
        store_word(data, spill, _MINUS_INF)
        return end, spill + 4, spill + 1 - negative, 3 + negative
    if length == 0:
        return end, spill, 0, -1
    number = scan_decimal(data, start, end, POINT)
    if number.strict:
        return end, spill, start, length
    if not number.valid or number.last == end:
        return end, spill, 0, -1
    for k in range(length):  # 1e5 is a number here, and the cell rule spells it 1e+5
        data[spill + k + (start + k > number.last)] = data[start + k]
    data[spill + number.last - start + 1] = PLUS
    if not scan_decimal(data, spill, spill + length + 1, POINT).strict:
        return end, spill, 0, -1
    return end, spill + length + 1, spill, length + 1


@inline
def scan_literal(data: Array, start: int, spill: int) -> tuple[int, int, int, int]:
    at = start
    while True:
        chunk = load(data, at, 32)
        found = bits((chunk <= SPACE) | (chunk == _COMMA) | (chunk | 0x20 == _CLOSE_OBJECT))
        if found:
            break
        at += 32
    end = at + trailing_zeros(found)
    if is_short_integer(data, start, end) and (data[start] != ZERO) | (end == start + 1):
        return end, spill, start, end - start
    return _other_literal(data, start, end, spill)
