import numpy as np
import pytest

from streamlearn.compiled.scratch import Scratch
from streamlearn.rows import Spans
from streamlearn.running.formatting import prediction_lines

RANDOM = np.random.default_rng(0)
POWERS = 10.0 ** np.arange(-299, 308)
NUMBERS = {
    "probabilities": RANDOM.random(20_000),
    "every size": RANDOM.normal(size=20_000) * 10.0 ** RANDOM.integers(-290, 300, 20_000),
    "powers of ten": np.concatenate([POWERS, np.nextafter(POWERS, 0), -POWERS * 0.9999999996]),
    "ties": np.concatenate([np.arange(1, 5000) / 512, np.arange(10**8, 10**8 + 50) + 0.5]),
    "edges": np.array([0, 1, -1, 120, 1e-4, 9.9999e-5, 999999999.4, 999999999.6, 1.7e308, np.nan]),
}


def lines(numbers, tags=None):
    return bytes(prediction_lines(numbers, tags, Scratch())).decode().split("\n")[:-1]


@pytest.mark.parametrize("kind", NUMBERS)
def test_numbers_are_written_as_python_writes_nine_digits(kind):
    assert lines(NUMBERS[kind]) == [f"{number:.9g}" for number in NUMBERS[kind]]


def test_tags_are_trimmed_and_cannot_break_the_line():
    tags = [b"id", b"", b"  ", b" a b ", b"x\ny\t\x1b\x7fz", "é".encode(), b"\x01" * 500]
    lengths = np.array([*map(len, tags)], np.int32)
    data = np.frombuffer(bytearray(b"".join(tags) + bytes(64)), np.uint8)
    spans = Spans(data, np.cumsum(lengths, dtype=np.int32) - lengths, lengths)
    assert lines(np.ones(len(tags)), spans) == [
        *("1\tid", "1", "1", "1\ta b", "1\tx\\x0ay\\x09\\x1b\\x7fz", "1\té"),
        "1\t" + "\\x01" * 500,
    ]
