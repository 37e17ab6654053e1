"""The readers against the reference parsers. STREAMLEARN_FUZZ=100 runs 100 times as many files."""

import csv
import io
import json
import os
import random

import pytest

from streamlearn.errors import StreamlearnError
from tests.readers import reference
from tests.readers.reading import BAD, read
from tests.readers.reference import ROLES

FILES = 30 * int(os.environ.get("STREAMLEARN_FUZZ", 1))
HEADER = [*ROLES.values(), "a", "b", "a rather long name"]
ODD_WORDS = """
0 -0 0.0 007 -07 +1 1. .5 - 1e5 1e+5 1E-2 0e+9 1.50 1e+400 1e+22 2.5e-300 1e13 1e-50 5e-324
nan NaN NAN inf -inf Infinity true FALSE True null 891589e7 68fd1e64 1,5 p|q p:q é ü€😀
12:30 12:30:45 23:59:59.5 24:00:00 2024-02-29 2023-02-29 2024-04-31 0000-01-01
2024-01-02T03:04:05Z 2024-01-02T03:04 1969-12-31T23:59:59.123456789-08:00
"""
ODD_PHRASES = ["", " ", "2024-01-02 03:04:05+0530", "Red red R_1", 'say "hi"', "a\nb", "a;b\tc"]
ODD_CELLS = ODD_WORDS.split() + ODD_PHRASES
SPLINTERS = [bytes([b]) for b in b' \t\r\n\n\0""\'|:,;#.-+eE019\\{}[]u\x80\xff']


def cell(rng):
    digits = str(rng.randrange(10 ** rng.randint(1, 22)))
    text = rng.choice(
        [
            rng.choice(ODD_CELLS),
            rng.choice(ODD_CELLS),
            rng.choice(["", "-"]) + digits,
            str(2 ** rng.randrange(53) - rng.randrange(2)),
            repr(rng.gauss(0, 1) * 10.0 ** rng.choice([0, 0, 3, -7, rng.randint(-307, 300)])),
            "".join(rng.choices("0123456789abcdef", k=rng.choice([1, 7, 8, 9, 16, 70]))),
            "".join(rng.choices("0019.-+e: ", k=rng.randint(1, 10))),
        ]
    )
    if text and rng.random() < 0.1:
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(["", "0", "3", ":", "-", " ", "."]) + text[at + 1 :]
    return rng.choice(["", "", "", " "]) + text + rng.choice(["", "", "", " "])


def number(rng, usual):
    return cell(rng).strip() if rng.random() < 0.04 else rng.choice(usual)


def label(rng):
    return number(rng, ["0", "1", "-1", "1.0", "+1", "True", ""])


def value(rng):
    return number(rng, ["1", "-1", "0", "2.5", ".5", "1e-3", "12345678", "1E2", "+3"])


def vw_line(rng):
    header = [label(rng), number(rng, ["2", "0", "0.5"]), value(rng)][: rng.randint(0, 3)]
    line = (
        rng.choice(["", "", "", "id\t"]) + " ".join(header) + rng.choice([" ", "\t", " 't ", " t"])
    )
    for _ in range(rng.randint(1, 3)):
        line += "|" + rng.choice(["", "a", "A", "namespace", "namespace_2", f"a:{value(rng)}"])
        for _ in range(rng.randint(0, 6)):
            name = rng.choice(["x", "y", "", "a_long_feature_name", "é"])
            tail = rng.choice(["", "", f":{value(rng)}", f": {value(rng)}", ":68fd1e64", ":1:2"])
            line += rng.choice("    \t") + name + tail
        line += rng.choice(["", " "])
    return line


def libsvm_line(rng):
    pairs = [f"{rng.randrange(20)}:{value(rng)}" for _ in range(rng.randint(0, 9))]
    return " ".join([label(rng), rng.choice(["", "qid:3"]), *pairs, rng.choice(["", "# a|b 1:x"])])


def table_cell(rng, name):
    usual = {"y": label, "w": lambda rng: number(rng, ["", "2", "0.5"]), "num": value}
    return usual.get(name, cell)(rng)


def json_value(rng, name, depth):
    kind = rng.random() if depth < 3 and name not in ("y", "w") else 1
    if kind < 0.15:
        return json_object(rng, depth + 1)
    if kind < 0.3:
        return f"[{', '.join(json_value(rng, name, depth + 1) for _ in range(rng.randrange(4)))}]"
    text = table_cell(rng, name)
    is_literal = text in ("true", "null", "NaN", "Infinity", "1e5") or text.strip()[-1:].isdigit()
    if is_literal and rng.random() < (
        0.8 if reference.twin.NUMBER.fullmatch(text.encode()) else 0.1
    ):
        return text
    return json.dumps(text, ensure_ascii=rng.random() < 0.5)


def json_object(rng, depth=0):
    names = rng.sample(HEADER, rng.randint(0, 3 if depth else 8))
    names += rng.choice([[]] * 9 + [["A"], ["a.b"], ["é"], [""]])
    members = (f"{json.dumps(n)}:{rng.choice(['', ' '])}{json_value(rng, n, depth)}" for n in names)
    return "{" + ",".join(members) + "}"


def mutated(rng, data):
    kind = rng.random()
    if kind < 0.1:
        return rng.randbytes(300)
    if kind < 0.2:
        return b"".join(rng.choices(SPLINTERS, k=300))
    data = bytearray(data)
    for _ in range(rng.choice([0, 3, 20])):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.randrange(3)] = rng.choice([b"", *SPLINTERS])
    return bytes(data)


def check(data, expected, rng, **settings):
    for block_size in 1 << 16, rng.choice([1, 7, 64, 200]):
        rows = read(data, block_size=block_size, **settings)
        for at, (row, wanted) in enumerate(zip(rows, expected, strict=True)):
            assert row == wanted, (at, block_size, data)


@pytest.mark.parametrize(
    ("format", "first", "write", "parse", "settings"),
    [
        ("vw", b"1 |a x\n1 |a x\n", vw_line, reference.vw_line, {}),
        ("libsvm", b"1 1:1\n1 1:1\n", libsvm_line, reference.libsvm_line, {}),
        ("jsonl", b"{}\n{}\n", json_object, reference.json_line, ROLES),
    ],
    ids=["vw", "libsvm", "jsonl"],
)
def test_lines_equal_the_reference(format, first, write, parse, settings):
    verdicts = []
    for seed in range(FILES):
        rng = random.Random(seed)
        text = rng.choice(["\n", "\r\n"]).join(write(rng) for _ in range(25))
        data = first + mutated(rng, text.encode())
        expected = reference.by_line(parse, data)
        check(data, expected, rng, format=format, **settings)
        verdicts += [row == BAD for row in expected]
    assert 0.05 < sum(verdicts) / len(verdicts) < 0.7


def csv_file(rng):
    header, text = rng.sample(HEADER, len(HEADER)), io.StringIO()
    records = [[table_cell(rng, name) for name in header] for _ in range(25)]
    delimiter, end = rng.choice(",;|\t"), rng.choice(["\n", "\r\n"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting)
    writer.writerows([header, *records])
    return text.getvalue().encode(), delimiter


def test_well_formed_tables_equal_the_csv_module():
    for seed in range(FILES):
        rng = random.Random(seed)
        data, delimiter = csv_file(rng)
        header, *records = csv.reader(io.StringIO(data.decode()), delimiter=delimiter)
        expected = reference.table(header, [[c.encode() for c in record] for record in records])
        check(data, expected, rng, decimal="point", **ROLES)


def test_a_damaged_table_reads_alike_at_any_block_size_and_spares_later_rows():
    for seed in range(FILES):
        rng = random.Random(seed)
        data, delimiter = csv_file(rng)
        header, _, body = data.partition(b"\n")
        sound = (delimiter.join("1" * len(HEADER)) + "\n").encode()
        data = b"".join([header, b"\n", sound, mutated(rng, body), b"\n", sound * 3])
        settings = {"delimiter": delimiter, "header": True, **ROLES}
        rows = read(data, **settings)
        assert rows[0] != BAD and rows[-3:] == rows[:1] * 3, data
        check(data, rows, rng, **settings)


def test_any_bytes_give_the_same_rows_or_message_at_any_block_size():
    def outcome(data, block_size):
        try:
            return read(data, block_size=block_size)
        except StreamlearnError as error:
            return str(error)

    for seed in range(3 * FILES):
        rng = random.Random(seed)
        write = rng.choice([vw_line, libsvm_line, json_object, None])
        text = "\n".join(write(rng) for _ in range(4)).encode() if write else csv_file(rng)[0][:300]
        data = mutated(rng, text)
        assert outcome(data, 1 << 16) == outcome(data, 1), data
