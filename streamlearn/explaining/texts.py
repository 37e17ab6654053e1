"""Many short texts at once, as `Spans` with int64 places: choosing, joining and mending them."""

import functools
import itertools
from collections.abc import Callable, Iterable

import numpy as np

from streamlearn.compiled import Array, kernel
from streamlearn.hashing.numbers import trim
from streamlearn.rows import Spans

NONE = Spans(np.zeros(0, np.uint8), np.zeros(0, np.int64), np.zeros(0, np.int64))


def _end_to_end(data: Array, lengths: Array) -> Spans:
    return Spans(data, lengths.cumsum() - lengths, lengths)


def of(texts: Iterable[str]) -> Spans:
    encoded = [text.encode(errors="surrogateescape") for text in texts]
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    return _end_to_end(np.frombuffer(bytearray().join(encoded), np.uint8), lengths)


def take(texts: Spans, places: Array) -> Spans:
    """A place of −1 gives an empty text."""
    if not len(texts.starts):
        return Spans(texts.data, *np.zeros((2, len(places)), np.int64))
    lengths = np.multiply(texts.lengths[places], places >= 0, dtype=np.int64)
    return Spans(texts.data, texts.starts[places].astype(np.int64), lengths)


def where(is_wanted: Array, text: str) -> Spans:
    """The text or nothing, for each."""
    data = np.frombuffer(bytearray(text.encode()), np.uint8)
    return Spans(data, np.zeros(len(is_wanted), np.int64), is_wanted * np.int64(len(data)))


@kernel
def _append(part: Spans, out: Array, ends: Array) -> None:
    for i in range(len(ends)):
        start, at = part.starts[i], ends[i]
        for k in range(part.lengths[i]):
            out[at + k] = part.data[start + k]
        ends[i] = at + part.lengths[i]


def joined(*parts: Spans | str) -> Spans:
    """The parts side by side, text by text. The results lie end to end, and fill their data."""
    every = np.ones(next(len(part.starts) for part in parts if isinstance(part, Spans)), np.bool_)
    spans = [where(every, part) if isinstance(part, str) else part for part in parts]
    lengths = functools.reduce(np.add, (part.lengths for part in spans))
    out = _end_to_end(np.empty(lengths.sum(), np.uint8), lengths)
    ends = out.starts.copy()
    for part in spans:
        _append(part, out.data, ends)
    return out


def grouped(texts: Spans, offsets: Array) -> Spans:
    """Of texts that lie end to end, those between each two offsets as one."""
    bounds = np.append(texts.starts, len(texts.data))[offsets]
    return Spans(texts.data, bounds[:-1], np.diff(bounds))


def stacked(*parts: Spans) -> Spans:
    """All texts of the first, then all of the second, and so on."""
    data, starts, lengths = zip(*parts, strict=True)
    shifts = itertools.accumulate(map(len, data), initial=0)
    shifted = [its + shift for its, shift in zip(starts, shifts, strict=False)]
    return Spans(np.concatenate(data), np.concatenate(shifted), np.concatenate(lengths))


def replaced(texts: Spans, places: Array, others: Spans) -> Spans:
    if not len(places):
        return texts
    order = np.arange(len(texts.starts))
    order[places] = len(order) + np.arange(len(places))
    return take(stacked(texts, others), order)


def decoded(texts: Spans, places: Array) -> list[str]:
    """Bytes that are not UTF-8 become escapes."""
    data = texts.data.data
    chosen = zip(texts.starts[places].tolist(), texts.lengths[places].tolist(), strict=True)
    return [
        str(data[start : start + length], "utf-8", "backslashreplace") for start, length in chosen
    ]


def mended(texts: Spans, is_odd: Array, mend: Callable[[str], str] = str) -> Spans:
    """Python sees only the odd ones."""
    places = np.flatnonzero(is_odd)
    return replaced(texts, places, of(map(mend, decoded(texts, places)))) if len(places) else texts


@kernel
def _find_others(texts: Spans, is_usual: Array, out: Array) -> None:
    for i in range(len(out)):
        usual = True
        for at in range(texts.starts[i], texts.starts[i] + texts.lengths[i]):
            usual &= is_usual[texts.data[at]]
        out[i] = not usual


def go_beyond(texts: Spans, usual: bytes) -> Array:
    """Which texts hold any other byte."""
    is_usual, found = np.zeros(256, np.bool_), np.empty(len(texts.starts), np.bool_)
    is_usual[np.frombuffer(usual, np.uint8)] = True
    _find_others(texts, is_usual, found)
    return found


@kernel
def trim_each(texts: Spans) -> None:
    for i in range(len(texts.starts)):
        start, end = trim(texts.data, texts.starts[i], texts.starts[i] + texts.lengths[i])
        texts.starts[i], texts.lengths[i] = start, end - start
