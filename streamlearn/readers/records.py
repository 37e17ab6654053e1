"""Splitting delimited text into records and cells, with CSV's quoting.

Lines whose quotes simply enclose cells are split 64 bytes at a time. Any other line is rewritten
into the spill area with each cell unescaped between two quotes, so later steps see one form.
"""

from typing import NamedTuple

import numpy as np

from streamlearn import limits
from streamlearn.compiled import Array, helper, inline, kernel
from streamlearn.compiled.lanes import bits
from streamlearn.compiled.memory import count_ones, load, low_bits, trailing_zeros
from streamlearn.compiled.scratch import Scratch
from streamlearn.hashing.numbers import MINUS, ZERO, is_space
from streamlearn.readers.scanning import NEWLINE, QUOTE, RETURN, append_marks
from streamlearn.rows import UNCLOSED_QUOTE

_NEEDS_MORE, _UNCLOSED, _LITERAL = -1, -2, -3


class Records(NamedTuple):
    marks: Array  # where each cell ends
    mark_ends: Array  # for each record, the index after its last mark
    firsts: Array  # where its first cell starts
    ends: Array  # where its last newline stands in the original text
    faults: Array
    size: Array  # one number: how many records there are

    @staticmethod
    def reserve(scratch: Scratch, size: int) -> "Records":
        marks, mark_ends, firsts, ends, faults, count = (
            scratch.array(f"record {name}", np.int32, size if name != "size" else 0)
            for name in Records._fields
        )
        return Records(marks, mark_ends, firsts, ends, faults, count)


class Dialect(NamedTuple):
    delimiter: int
    width: int


@inline
def _add(records: Records, first: int, mark_end: int, end: int, fault: int) -> None:
    r = records.size[0]
    records.firsts[r], records.mark_ends[r] = first, mark_end
    records.ends[r], records.faults[r] = end, fault
    records.size[0] = r + 1


@inline
def _split_simple(
    data: Array, line: int, size: int, delimiter: int, records: Records, m: int
) -> tuple[int, int]:
    """Split lines until one is not simple. Returns where that starts, and the count of marks."""
    line_m, inside, after_close, after_separator = m, 0, 0, 1
    for at in range(line, size, 64):
        chunk, valid = load(data, at, 64), low_bits(size - at)
        newlines = bits(chunk == NEWLINE) & valid
        separators = (bits(chunk == delimiter) & valid) | newlines
        quotes, irregular = bits(chunk == QUOTE) & valid, 0
        if quotes | inside | after_close:
            quoted = quotes  # becomes a running xor: set from an opening quote up to its close
            for shift in range(6):
                quoted ^= quoted << (1 << shift)
            quoted ^= inside
            closing = quotes & ~quoted
            crlf = bits((chunk == RETURN) & (load(data, at + 1, 64) == NEWLINE))
            irregular = (
                (newlines & quoted)
                | (quotes & quoted & ~((separators << 1) | after_separator))
                | (((closing << 1) | after_close) & ~(separators | crlf))
            )
            separators &= ~quoted
            newlines &= low_bits(trailing_zeros(irregular))
            inside, after_close = quoted >> 63, (closing >> 63) & 1
        after_separator = (separators >> 63) & 1
        while newlines:
            line_m = m + count_ones(separators & (newlines ^ (newlines - 1)))
            end = at + trailing_zeros(newlines)
            _add(records, line, line_m, end, 0)
            line = end + 1
            newlines &= newlines - 1
        m = append_marks(separators, at, records.marks, m)
        if irregular:
            break
    return line, line_m


@inline
def _skip_spaces(data: Array, at: int, delimiter: int) -> int:
    while is_space(data[at]) and data[at] != delimiter and data[at] != NEWLINE:
        at += 1
    return at


@helper
def _closing_quote(data: Array, opening: int, size: int, reach: int, delimiter: int) -> int:
    """The quote that ends the cell. Past a line end, it must come before `reach`."""
    at, has_newline, has_delimiter = opening + 1, False, False
    while True:
        if has_newline and at >= reach:
            return _UNCLOSED
        if at >= size:
            return _NEEDS_MORE
        if data[at] == QUOTE:
            if data[at + 1] != QUOTE:
                break
            at += 1
        has_newline |= data[at] == NEWLINE
        has_delimiter |= data[at] == delimiter
        at += 1
    following = data[_skip_spaces(data, at + 1, delimiter)]
    if following == delimiter or following == NEWLINE:
        return at
    return _UNCLOSED if has_newline or has_delimiter else _LITERAL  # as in: "red shoes" cheap


@helper
def _swallows_rows(data: Array, start: int, end: int, cells: int, dialect: Dialect) -> bool:
    """Whether a record of several lines is rather an unclosed quote and the rows after it."""
    lines = whole_rows = delimiters = filled = labels = 0
    for at in range(start, end + 1):
        if at == start or data[at - 1] == NEWLINE:
            digit = at + (data[at] == MINUS)
            labels += 0 <= data[digit] - ZERO <= 1 and data[digit + 1] == dialect.delimiter
        delimiters += data[at] == dialect.delimiter
        filled |= not is_space(data[at])
        if data[at] == NEWLINE:
            lines, whole_rows = lines + filled, whole_rows + (delimiters == dialect.width - 1)
            delimiters = filled = 0
    # Lines of prose often have one comma each, but seldom all start with a label.
    enough = 2 if labels == lines else 3 if cells >= 3 else 6
    looks_like_rows = cells > 1 and whole_rows >= enough and 10 * whole_rows >= 9 * lines
    return lines > 1 and (cells != dialect.width or looks_like_rows)


@helper
def _rewrite(
    data: Array, start: int, size: int, dialect: Dialect, out: int, marks: Array, m: int
) -> tuple[int, int, int]:
    """Copy one record to data[out]. Returns its end (or why it has none), `out` and `m`."""
    at, cells, delimiter = start, 0, dialect.delimiter
    while True:
        opening, closing = _skip_spaces(data, at, delimiter), _LITERAL
        if data[opening] == QUOTE:
            reach = start + limits.QUOTED_RECORD_BYTES
            closing = _closing_quote(data, opening, size, reach, delimiter)
            if closing == _UNCLOSED or closing == _NEEDS_MORE:
                return closing, out, m
        data[out] = QUOTE
        if closing == _LITERAL:
            while data[at] != delimiter and data[at] != NEWLINE:
                out += 1
                data[out] = data[at]
                at += 1
        else:
            at = opening + 1
            while at < closing:
                if data[at] != RETURN or data[at + 1] != NEWLINE:  # CRLF and LF files agree
                    out += 1
                    data[out] = data[at]
                at += 1 + (data[at] == QUOTE)
            at = _skip_spaces(data, closing + 1, delimiter)
        data[out + 1], marks[m] = QUOTE, out + 2
        out, m, cells = out + 3, m + 1, cells + 1
        if data[at] == NEWLINE:
            return _UNCLOSED if _swallows_rows(data, start, at, cells, dialect) else at, out, m
        if cells > dialect.width:  # a bad row whatever follows, so do not let it reach further
            while data[at] != NEWLINE:
                at += 1
            return _UNCLOSED if _swallows_rows(data, start, at, cells, dialect) else at, out, m
        at += 1


@kernel
def split_records(
    data: Array, size: int, final: bool, spill: int, dialect: Dialect, records: Records
) -> int:
    """Split data[:size], which ends in a newline. Returns the size of its whole records."""
    records.size[0] = line = m = 0
    while True:
        line, m = _split_simple(data, line, size, dialect.delimiter, records, m)
        if line == size:
            return size
        end, spill_end, mark_end = _rewrite(data, line, size, dialect, spill, records.marks, m)
        if end == _NEEDS_MORE and not final:
            return line
        if end >= 0:
            _add(records, spill, mark_end, end, 0)
            spill, m = spill_end, mark_end
        else:
            end = line
            while data[end] != NEWLINE:
                end += 1
            _add(records, line, m, end, UNCLOSED_QUOTE)
        line = end + 1
