"""libsvm text: `[label] [qid:n] index:value ... [# comment]`, read as VW's default namespace."""

import math

from streamlearn.compiled import Array, float32, int64, kernel
from streamlearn.compiled.memory import load_word
from streamlearn.hashing.numbers import COLON
from streamlearn.readers.blocks import Block, Parser
from streamlearn.readers.pairs import (
    BAR,
    BLANK,
    Tokens,
    end_line,
    fault_of,
    parse_pairs,
    put,
    token_end,
    value_of,
)
from streamlearn.readers.scanning import NEWLINE
from streamlearn.readers.schema import Schema
from streamlearn.readers.targets import clear_row, set_span
from streamlearn.rows import BAD_PAIR, Batch

_COMMENT = ord("#")
_QUERY = int.from_bytes(b"qid:", "little")


@kernel
def _parse(size: int, marks: Array, field: int, seed: int, out: Tokens) -> int:
    data = out.names.data
    line = m = row = n = 0
    while line < size:
        clear_row(out.rows, row)
        start, fault = line, BLANK
        while fault <= 0 and data[start] != _COMMENT:
            colon = int64(marks[m])
            end, m = token_end(data, marks, m)
            if data[end] == BAR or data[start] == BAR:
                fault = BAD_PAIR
            elif data[colon] != COLON:
                if end > start and fault == BLANK:
                    set_span(out.rows.labels, row, start, end)
                    fault = 0
                elif end > start:
                    fault = BAD_PAIR
            elif load_word(data, start) & 0xFFFFFFFF != _QUERY:
                value = value_of(data, colon + 1, end)
                fault = BAD_PAIR if colon == start or math.isnan(value) else fault_of(value)
                if float32(value) != 0:
                    put(out, n, start, colon, seed, field, value)
                    n += 1
            if data[end] == NEWLINE:
                break
            start = end + 1
        line, m, row = end_line(marks, m, line, fault, out, row, n)
    return row


class LibsvmParser(Parser):
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._field = schema.namespaces.number("")

    def parse(self, block: Block) -> Batch:
        field, seed = self._field, int(self._schema.namespaces.seeds[self._field])
        return parse_pairs(
            block, self._schema, lambda marks, out: _parse(block.size, marks, field, seed, out)
        )
