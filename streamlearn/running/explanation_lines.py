"""Explanations as text for people, or as one JSON object a row."""

import json

import numpy as np

from streamlearn.compiled import Array, kernel
from streamlearn.errors import printable
from streamlearn.explaining import texts
from streamlearn.explaining.contributions import Explanation
from streamlearn.hashing.numbers import MINUS, PLUS, write_integer
from streamlearn.readers.scanning import SPACE
from streamlearn.rows import Batch, Spans
from streamlearn.running.formatting import NUMBER_BYTES, write_number, write_six_decimals
from streamlearn.storage.row_blocks import line_numbers

_LONGEST_NAME, _LONGEST_TAG = 300, 120
_PRINTABLE = bytes(range(32, 127))
_PLAIN_IN_JSON = _PRINTABLE.translate(None, b'"\\')
_COLUMN = 12  # the width of a part in text
_ROOM = _COLUMN + NUMBER_BYTES
_WHOLE, _DIGITS, _DECIMALS, _ALIGNED = range(4)


@kernel
def _write_numbers(numbers: Array, style: int, out: Spans) -> None:
    for i in range(len(numbers)):
        start, value = _ROOM * i + _COLUMN, numbers[i]
        if style == _WHOLE:
            end = write_integer(np.uint64(value), out.data, start)
        elif style == _DIGITS or not abs(value) < 1e12:
            end = write_number(value, out.data, start)
        else:
            end = write_six_decimals(abs(value), out.data, start)
            out.data[start - 1] = MINUS if value < 0 else PLUS
            start -= value < 0 or style == _ALIGNED
        while style == _ALIGNED and end - start < _COLUMN:
            start -= 1
            out.data[start] = SPACE
        out.starts[i], out.lengths[i] = start, end - start


def _spelled(numbers: Array, style: int) -> Spans:
    data = np.empty(_ROOM * len(numbers) + 8, np.uint8)
    out = Spans(data, *np.empty((2, len(numbers)), np.int64))
    _write_numbers(numbers.astype(np.float64), style, out)
    return out


def _shown(spans: Spans, limit: int) -> Spans:
    is_odd = texts.go_beyond(spans, _PRINTABLE) | (spans.lengths > limit)
    return texts.mended(spans, is_odd, lambda text: printable(text, limit))


def _escaped(spans: Spans) -> Spans:
    return texts.mended(spans, texts.go_beyond(spans, _PLAIN_IN_JSON), _inside_quotes)


def _inside_quotes(text: str) -> str:
    return json.dumps(text)[1:-1]


def _only(is_wanted: Array, *parts: Spans | str) -> Spans:
    whole = texts.joined(*parts)
    return whole._replace(lengths=whole.lengths * is_wanted)


def _as_text(source: str, lines: Spans, tags: Spans, found: Explanation) -> Spans:
    names = texts.take(_shown(found.names, _LONGEST_NAME), found.codes)
    parts = texts.joined(_spelled(found.sizes, _ALIGNED), "  ", names, "\n")
    is_bad = np.isnan(found.scores)
    numbers = _spelled(found.predictions, _DIGITS), ", score ", _spelled(found.scores, _DECIMALS)
    return texts.joined(
        f"{source} ",
        lines,
        _only(tags.lengths > 0, " (", _shown(tags, _LONGEST_TAG), ")"),
        _only(~is_bad, ": prediction ", *numbers, "\n"),
        texts.where(is_bad, ": a bad row\n"),
        texts.grouped(parts, found.offsets),
        "\n",
    )


def _as_json(source: str, lines: Spans, tags: Spans, found: Explanation) -> Spans:
    names, sizes = texts.take(_escaped(found.names), found.codes), _spelled(found.sizes, _DIGITS)
    parts = texts.joined('{"name": "', names, '", "contribution": ', sizes, "}, ")
    listed, is_bad = texts.grouped(parts, found.offsets), np.isnan(found.scores)
    numbers = _spelled(found.predictions, _DIGITS), ', "score": ', _spelled(found.scores, _DIGITS)
    return texts.joined(
        f'{{"row": "{_inside_quotes(source)} ',
        lines,
        _only(tags.lengths > 0, '", "tag": "', _escaped(tags), '", "prediction": '),
        texts.where(tags.lengths == 0, '", "tag": null, "prediction": '),
        _only(~is_bad, *numbers),
        texts.where(is_bad, 'null, "score": null'),
        ', "contributions": [',
        listed._replace(lengths=np.maximum(listed.lengths - len(", "), 0)),
        "]}\n",
    )


def explanation_lines(batch: Batch, found: Explanation, as_json: bool) -> Spans:
    """A text for each row, end to end. The batch must have rows."""
    rows = np.arange(found.start, found.start + len(found.scores))
    tags = texts.take(batch.tags or texts.NONE, rows)
    texts.trim_each(tags)
    source, lines = batch.origin.locate(0).rpartition(" ")[0], line_numbers(batch)[rows]
    return (_as_json if as_json else _as_text)(source, _spelled(lines, _WHOLE), tags, found)
