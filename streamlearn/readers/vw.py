"""VW text and libsvm: lines of explicit `name:value` features.

[label [weight [base]]] ['tag]|namespace[:scale] name[:value] ... |namespace ...
[label] [qid:n] index:value ... [# comment]
"""

import math
from typing import NamedTuple

import numpy as np

from streamlearn import limits
from streamlearn.compiled import Array, helper, inline, kernel
from streamlearn.compiled.lanes import bits
from streamlearn.compiled.memory import load, load_word
from streamlearn.hashing.fields import IGNORED
from streamlearn.hashing.murmur import hash_spans
from streamlearn.hashing.numbers import EVERY_BYTE, POINT, scan_decimal, short_integer
from streamlearn.hashing.repeats import merge_repeats
from streamlearn.readers.blocks import Block, Parser, TextOrigin
from streamlearn.readers.names import UNKNOWN, NameIndex, Names, find_field, name_key, note_miss
from streamlearn.readers.scanning import NEWLINE, SPACE, TAB, append_marks, low_bits
from streamlearn.readers.schema import Schema
from streamlearn.readers.targets import RowSpans, read_targets
from streamlearn.rows import (
    BAD_PAIR,
    BAD_VALUE,
    BAD_VW_HEADER,
    HUGE_VALUE,
    NO_BAR,
    Batch,
    Features,
    Spans,
)

_BAR, _COLON, _APOSTROPHE, _HASH, _COMMA = b"|:'#,"
_NAN, _INF, _INFINITY, _QID = (
    int.from_bytes(word, "little") for word in (b"nan", b"inf", b"infinity", b"qid:")
)


class _Output(NamedTuple):
    """Features whose hashes still hold their seeds, and the text to hash with them."""

    features: Features
    tokens: Spans
    rows: RowSpans


@kernel
def _mark_tokens(data: Array, size: int, marks: Array) -> None:
    """Mark white space, colons, and the bars that end a token."""
    count, after_space = 0, 1
    for at in range(0, size, 64):
        chunk = load(data, at, 64)
        spaces = bits(chunk <= SPACE)
        bars = bits(chunk == _BAR) & ~((spaces << 1) | after_space)
        after_space = (spaces >> 63) & 1
        mask = (spaces | bars | bits(chunk == _COLON)) & low_bits(size - at)
        count = append_marks(mask, at, marks, count)


@inline
def _token_end(data: Array, marks: Array, m: int) -> tuple[int, int]:
    """The end of the token that mark m lies in or ends, and the mark after that end."""
    while data[marks[m]] == _COLON:
        m += 1
    return np.int64(marks[m]), m + 1


@helper
def _value_of(data: Array, start: int, end: int) -> float:
    """The number after a colon; NaN if the text is a category, infinity if it is a broken number."""
    if start == end:
        return math.inf
    number = scan_decimal(data, start, end, _COMMA)
    if number.valid:
        if number.point < number.last:
            return math.inf if data[number.point] == _COMMA else number.value
        is_hex_id = end - start >= 8 and number.last < end and data[number.last + 1] >= ord("0")
        return math.nan if is_hex_id else number.value  # such as 891589e7
    length = end - number.first
    word = load_word(data, number.first) | EVERY_BYTE * 0x20
    short = word & 0xFFFFFF
    if (length == 3 and (short == _NAN or short == _INF)) or (length == 8 and word == _INFINITY):
        return math.inf
    return math.nan


@inline
def _set(spans: Spans, row: int, start: int, end: int) -> None:
    spans.starts[row], spans.lengths[row] = start, end - start


@inline
def _vw_header(
    data: Array, marks: Array, start: int, m: int, rows: RowSpans, row: int
) -> tuple[int, int, int]:
    """Read up to the first bar. Returns its place, the next mark and a fault; −1 if blank."""
    words = fault = 0
    tagged = after_tab = False
    while data[start] != _BAR:
        end, m = _token_end(data, marks, m)
        if end > start:
            if tagged:
                fault = BAD_VW_HEADER
            elif data[start] == _APOSTROPHE or data[end] == _BAR:
                _set(rows.tags, row, start + (data[start] == _APOSTROPHE), end)
                tagged = True
            else:
                if after_tab:  # VW drops what stands before a tab, unless that could be the label
                    first = np.int64(rows.labels.starts[row])
                    if scan_decimal(data, first, first + rows.labels.lengths[row], POINT).valid:
                        fault = BAD_VW_HEADER
                    words, after_tab = 0, False
                if words == 0:
                    _set(rows.labels, row, start, end)
                elif words == 1:
                    _set(rows.weights, row, start, end)
                elif words == 2:
                    _set(rows.bases, row, start, end)
                else:
                    fault = BAD_VW_HEADER
                words += 1
        after_tab |= data[end] == TAB and words == 1
        if data[end] == NEWLINE:
            return end, m - 1, NO_BAR if words or tagged else -1
        start = end + (data[end] != _BAR)
    return start, m, fault


@inline
def _libsvm_header(
    data: Array, marks: Array, start: int, m: int, rows: RowSpans, row: int
) -> tuple[int, int, int]:
    while marks[m] == start and data[start] != NEWLINE and data[start] <= SPACE:
        start, m = start + 1, m + 1
    if data[start] == NEWLINE or data[start] == _HASH:
        return start, m, -1
    end = np.int64(marks[m])
    if data[end] == _COLON:
        return start, m, 0
    _set(rows.labels, row, start, end)
    return end, m, 0


@inline
def _field_of(data: Array, start: int, end: int, names: Names) -> tuple[int, int, int]:
    """A namespace's number and seed, and 1 if its features are kept."""
    key = name_key(data, start, end - start, 0)
    field = find_field(names.table, key)
    if field == UNKNOWN:
        note_miss(names.misses, key, start, end - start)
        return 0, 0, 0
    return field, np.int64(names.seeds[field]), np.int64(names.roles[field] != IGNORED)


@kernel
def _parse(data: Array, size: int, marks: Array, libsvm: bool, names: Names, out: _Output) -> int:
    offsets, seeds, values, fields = out.features
    _, starts, lengths = out.tokens
    rows = out.rows
    line = m = row = n = 0
    while line < size:
        rows.labels.lengths[row] = rows.weights.lengths[row] = 0
        rows.bases.lengths[row] = rows.tags.lengths[row] = 0
        field = seed = keep = anonymous = 0
        scale = np.float32(1)
        if libsvm:
            start, m, fault = _libsvm_header(data, marks, line, m, rows, row)
            field, seed, keep = _field_of(data, line, line, names)
        else:
            start, m, fault = _vw_header(data, marks, line, m, rows, row)
        end = start
        while fault == 0:
            end = np.int64(marks[m])
            m += 1
            if data[end] == _COLON:
                colon = end
                if data[colon + 1] == SPACE and not libsvm:  # VW reads "name: 3" as "name:3"
                    end, m = _token_end(data, marks, m + 1)
                    value = _value_of(data, colon + 2, end)
                    value = math.inf if math.isnan(value) else value
                else:
                    end, m = _token_end(data, marks, m)
                    value = float(short_integer(data, colon + 1, end))
                    if value < 0:
                        value = _value_of(data, colon + 1, end)
                if libsvm and (data[start] == _HASH or load_word(data, start) & 0xFFFFFFFF == _QID):
                    if data[start] == _HASH:
                        break
                elif libsvm and (colon == start or data[start] == _BAR or math.isnan(value)):
                    fault = BAD_PAIR
                elif data[start] == _BAR:
                    field, seed, keep = _field_of(data, start + 1, colon, names)
                    scale, anonymous = np.float32(value), 0
                    if keep and not abs(value) <= limits.VALUE:
                        fault = HUGE_VALUE if math.isfinite(value) else BAD_VALUE
                elif math.isnan(value):  # a category, to which no scale applies
                    starts[n], lengths[n], seeds[n], fields[n] = start, end - start, seed, field
                    values[n] = 1
                    n += keep
                else:
                    starts[n], lengths[n], fields[n] = start, colon - start, field
                    seeds[n] = seed + (anonymous if colon == start else 0)
                    anonymous += colon == start
                    values[n] = value * scale
                    if keep and not abs(value * scale) <= limits.VALUE:
                        fault = HUGE_VALUE if math.isfinite(value) else BAD_VALUE
                    n += keep & (values[n] != 0)
            elif libsvm:
                if data[start] == _HASH:
                    break
                fault = BAD_PAIR if end > start else 0
            elif data[start] == _BAR:
                field, seed, keep = _field_of(data, start + 1, end, names)
                scale, anonymous = np.float32(1), 0
            else:
                starts[n], lengths[n], seeds[n], fields[n] = start, end - start, seed, field
                values[n] = scale
                n += keep & (end > start) & (scale != 0)
            if data[end] == NEWLINE:
                break
            start = end + (data[end] != _BAR)
        while m == 0 or marks[m - 1] < line or data[marks[m - 1]] != NEWLINE:
            m += 1
        end = np.int64(marks[m - 1])
        if fault >= 0:
            _set(rows.lines, row, line, end)
            rows.faults[row] = fault
            row += 1
            offsets[row] = n
        line = end + 1
    return row


class VwParser(Parser):
    def __init__(self, schema: Schema, libsvm: bool) -> None:
        self._schema, self._libsvm = schema, libsvm
        self._names = NameIndex(schema.namespaces)

    def parse(self, block: Block) -> Batch:
        schema, scratch, data = self._schema, self._schema.scratch, block.data
        marks = scratch.array("marks", np.int32, block.size)
        _mark_tokens(data, block.size, marks)
        features = Features.reserve(scratch, "batch", block.lines, block.size // 2)
        tokens = Spans.reserve(scratch, "tokens", data, block.size // 2)
        out = _Output(features, tokens, RowSpans.reserve(schema, data, block.lines))
        size = self._names.parse(
            data, lambda names: _parse(data, block.size, marks, self._libsvm, names, out)
        )
        hash_spans(*tokens, int(features.offsets[size]), features.hashes)
        merge_repeats(features, size, scratch)
        rows = out.rows
        targets = read_targets(schema, size, rows.faults, rows.labels, rows.weights, rows.bases)
        origin = TextOrigin(block, rows.lines, size)
        return Batch(size, features, schema.namespaces, targets, rows.tags, origin, has_values=True)
