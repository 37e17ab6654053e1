"""Files as people save them, sniffing, bad rows and limits."""

import codecs
import io

import pytest

import streamlearn as sl
from streamlearn import limits
from tests.readers.reading import BAD, features, read

HEADER, BODY = "site,click,price\n", "a,1,1.5\nb,0,20\nc,0,\nd,1,-3\n"
CLEAN = HEADER + BODY
LINES = {
    "vw": "1 |a x y:2\n-1 |a z |b x\n",
    "libsvm": "1 3:1 7:0.5\n0 2:1\n",
    "jsonl": '{"y": 1, "a": "x"}\n{"y": 0, "a": [2]}\n',
    "headerless": "1\ta\t3\n0\tb\t\n",
    "csv": CLEAN,
}


def rows(text, /, **settings):
    return read(text.encode(), **settings)


@pytest.mark.parametrize("format", LINES)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text[:-1],
        lambda text: text.replace("\n", "\n\n  \n"),
        lambda text: "\n" * 100 + text,
        lambda text: "\ufeff" + " \r\n" * 100 + text,
    ],
    ids=["bom", "crlf", "cr", "no last newline", "blank lines", "blank start", "bom and blanks"],
)
def test_line_ends_and_blanks_change_nothing(format, save):
    wanted = rows(LINES[format])
    assert len(wanted) >= 2 and BAD not in wanted
    assert rows(save(LINES[format])) == wanted


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace(",", delimiter) for delimiter in [";", "|", "\t", " , ", " | "]),
        CLEAN.replace(",", ";").replace(".", ","),
        HEADER.upper() + BODY,
        "Clicks, by site\n\n" + CLEAN,
        "Report,,\n,,\n" + CLEAN + ",,\n",
        ",,\n" * 40 + CLEAN,
        '5" screens\n"Report\n' + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("c,0", "\ufeff" + HEADER.upper() + "c,0"),
        CLEAN.replace(",1,", ",1.0,").replace(",0,", ",-1,"),
        CLEAN.replace(",1,", ",True,").replace(",0,", ",FALSE,"),
        "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
        CLEAN.replace("\n", ",\n"),
    ],
)
def test_a_table_as_people_save_it(text):
    assert rows(text) == rows(CLEAN)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_text_is_named_and_can_be_transcoded(encoding):
    with pytest.raises(sl.DataError, match=f"--encoding {encoding}$"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == rows(CLEAN)


def test_bytes_hash_as_they_are_unless_an_encoding_is_given():
    text = "y,caf\xe9\n1,\xe9\n"
    assert BAD not in read(text.encode("cp1252")) != rows(text)
    assert read(text.encode("cp1252"), encoding="cp1252") == rows(text)


@pytest.mark.parametrize("data", [b"", b"\n" * 100, codecs.BOM_UTF8, HEADER.encode(), b",,\n"])
def test_a_file_with_no_rows(data):
    assert read(data) == []


@pytest.mark.parametrize("header", [HEADER, ""])
@pytest.mark.parametrize(
    "later", ["1,b,2\n", '1,"b",2\n', '1,b,2\n\n1,b,2\n1,b,2"\n', f"1,{'b;' * 5000},2\n"]
)
def test_an_unclosed_quote_spoils_only_its_line(header, later):
    header = header and "y,a,b\n"
    assert rows(header + '1,a,"2\n' + later * 29) == [BAD, *rows(header + later * 29)]


def test_an_unclosed_quote_in_a_table_of_two_columns():
    later = "0,b\n" * 20 + '1,5"\n'
    assert rows('y,a\n1,"a\n' + later) == [BAD, *rows("y,a\n" + later)]


def test_a_table_below_a_mebibyte_of_empty_rows_is_not_taken_for_empty():
    with pytest.raises(sl.DataError, match="empty rows; remove them"):
        rows(("," * 999 + "\n") * 2000 + CLEAN)


@pytest.mark.parametrize(
    ("delimiter", "cell", "warns"),
    [
        *(("\t", cell, True) for cell in ["1,5", "1,234.5", "1 234,5"]),
        *(("\t", cell, False) for cell in ["1.5", "a,b", "1,2,3"]),
        (";", "1.234,5", True),
        (";", "1,5", False),
    ],
)
def test_numbers_whose_commas_make_them_categories_are_named(caplog, delimiter, cell, warns):
    text = f"y{delimiter}price\n1{delimiter}7\n0{delimiter}{cell}\n"
    rows(text, categorical="price")
    rows(text, decimal="point")
    assert not caplog.text
    rows(text)
    assert (f"'{cell}' in column 'price'" in caplog.text) == warns


def test_decimal_commas_on_request():
    assert rows(CLEAN.replace(",", "\t").replace(".", ","), decimal="comma") == rows(CLEAN)


def test_carriage_returns_as_line_ends_around_a_quoted_line_feed():
    assert rows('y,a\r1,"p\nq"\r0,b\r') == rows('y,a\n1,"p\nq"\n0,b\n')


def test_quoted_cells():
    text = 'y,x\n1,"a,""b""\r\nc"\n1,"red shoes" cheap\n1,5" wide\n'
    cells = ['a,"b"\nc', '"red shoes" cheap', '5" wide']
    assert features(text.encode(), label="y") == features([{"x": cell} for cell in cells])


def test_a_header_in_another_order_stops_the_run():
    with pytest.raises(sl.DataError, match=r"line 6.*another order"):
        sl.Learner(bits=8).learn(io.StringIO(CLEAN + "price,click,site\n3,1,a\n"))


def test_a_json_array_and_ambiguous_bars_are_named():
    with pytest.raises(sl.DataError, match="one JSON array"):
        rows('[\n {"y": 1}\n]')
    with pytest.raises(sl.DataError, match="--format vw"):
        rows("1|a x\n0|a y\n")


def test_libsvm_below_many_comments():
    assert rows("# a comment\n" * 50 + LINES["libsvm"]) == rows(LINES["libsvm"])


@pytest.mark.parametrize(
    "line",
    [
        *(f"1 |n x:{value}" for value in ["1e15", "1e39", "nan", "inf", "1,5", ""]),
        *(f"{header} |a x" for header in ["1 inf", "1 -5", "7", "1 tg", "1 1 0 1", "1\t2"]),
        *["1 a x", "1 |a:b x", "1 |a:1e9 x:1e9"],
    ],
)
def test_bad_vw_lines(line):
    assert rows(f"{line}\n1 |a x\n", format="vw") == [BAD, *rows("1 |a x\n")]


def test_a_word_that_is_no_weight_is_bad_when_predicting_too():
    assert [row == BAD for row in features(b"1 tg |a x\nspam -5 |a x\n")] == [True, False]


def test_categories_keep_their_punctuation():
    (row,) = features(b"|a t:12:30\n")
    assert [value for *_, value in row] == [1]
    assert len({row[0] for row in features(b"y,x\n1,p|q\n1,p q\n1,p:q\n", label="y")}) == 3


def test_repeats_are_summed_and_a_sum_of_zero_is_no_feature():
    assert rows("1 |a x y:2 x |a y:-2 z\n1 |a q\n") == rows("1 |a x:2 z\n1 |a q\n")


@pytest.mark.parametrize("members", ['"a":1,"A":2', '"a":1,"a":[2]', '"a":[1],"a":2', '"y":0'])
def test_a_repeated_json_key_is_bad(members):
    assert rows(f'{{"y":1,{members}}}') == [BAD]


def test_json_depth_limit():
    def nested(depth):
        return '{"y":1,"a":' + "[" * (depth - 1) + "1" + "]" * (depth - 1) + "}\n"

    text = nested(limits.JSON_DEPTH) + nested(limits.JSON_DEPTH + 1) + nested(100_000)
    assert rows(text) == [*rows(nested(2)), BAD, BAD]


def test_column_limit(monkeypatch):
    monkeypatch.setattr(limits, "COLUMNS", 3000)
    assert len(rows("1," * 2999 + "1\n")[0].features) == 2 * 2999
    with pytest.raises(sl.DataError, match="3,001 columns; the limit is 3,000"):
        rows("1," * 3000 + "1\n")


@pytest.mark.parametrize("line", ['{{"y":1,"o":{{"key{}":"x"}}}}\n', "1 |name{} x\n"])
def test_field_name_limit(monkeypatch, line):
    monkeypatch.setattr(limits, "FIELDS", 20_001)
    found = rows("".join(map(line.format, range(20_000))))
    assert len({row.features[0][0] for row in found}) == 20_000
    with pytest.raises(sl.DataError, match="more than 20,001 distinct field names"):
        rows("".join(map(line.format, range(20_002))))


def test_long_cells_do_not_stall_the_sniffer():
    assert len(rows("y,a\n1," + "7" * 500_000 + "x\n")) == 1
    assert rows("7" * 500_000 + "x\n", header=False) == [BAD]


@pytest.mark.parametrize("start", [b"", CLEAN.encode()])
def test_line_limit(start):
    with pytest.raises(sl.DataError, match="longer than the limit of 16 MiB"):
        read(start + b"x" * (limits.LINE_BYTES + 2) + b"\n")
