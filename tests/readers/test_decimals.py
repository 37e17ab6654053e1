import random

import numpy as np

from streamlearn.compiled import kernel
from streamlearn.hashing.numbers import plain_decimal


@kernel
def read(data, length):
    return plain_decimal(data, 0, length)


def value_of(text):
    return read(np.frombuffer(bytearray(text.encode() + b" 1234567890.5e-01"), np.uint8), len(text))


def test_plain_decimals_equal_pythons_to_float32():
    draw = random.Random(0)
    for _ in range(3000):
        number = draw.choice([-1, 1]) * draw.random() * 10 ** draw.randint(-12, 6)
        digits = draw.randint(1, 25)
        for text in f"{number:.{digits}f}", f"{number:.{digits}e}", str(int(number)):
            assert np.float32(value_of(text)) == np.float32(float(text)), text


def test_other_text_is_left_to_the_general_reader():
    others = [
        "",
        "-",
        ".",
        "1e5",
        "1.5e5",
        "1.5.2",
        "1,5",
        "1.5x",
        "123456789",
        "1.5e-1x",
        "é1",
        "1é",
    ]
    assert np.isnan([*map(value_of, others)]).all()
