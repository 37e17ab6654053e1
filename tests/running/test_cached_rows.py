"""The row cache gives back what the readers gave, and is never used when it is stale."""

import io
import logging
import os
import re

import numpy as np
import pytest

import streamlearn as sl
from data_gen import Log, write
from streamlearn.learning.model import Model
from streamlearn.readers.files import read_files
from streamlearn.readers.inputs import find_inputs
from streamlearn.readers.schema import Purpose
from streamlearn.rows import Position
from streamlearn.running.cached_rows import CachedRows
from streamlearn.running.freshness import AFTER_READING
from streamlearn.running.run import schema_for
from streamlearn.settings import DECLARED, RUN, Settings
from tests.running.support import rows
from tests.support import ROOT


@pytest.fixture
def notes(caplog):
    caplog.set_level(logging.INFO, "streamlearn")
    return caplog


def described(pieces):
    """All that a row has. Of a bad row, only the text and the fault count."""
    found = []
    for batch in (piece() for piece in pieces if piece):
        offsets, hashes, values, fields = batch.features
        for r in range(batch.size):
            its = slice(offsets[r], offsets[r + 1])
            names = [batch.fields.names[field] for field in fields[its]]
            row = hashes[its].tolist(), values[its].tolist(), names
            row += tuple(repr(float(column[r])) for column in batch.targets)
            if batch.targets.faults[r]:
                row = batch.targets.faults[r], batch.origin.raw(r)
            texts = [spans.text(r) if spans else b"" for spans in (batch.tags, *batch.asides)]
            found.append((batch.origin.locate(r), texts, row))
    return found


def read(path, cache=None, asides=(), **settings):
    schema = schema_for(Model(Settings().updated({"bits": 4, **settings})), Purpose.TRAIN)
    schema.asides, inputs = asides, find_inputs([path])
    pieces = read_files(inputs, schema, Position())
    if cache is None:
        return described(pieces)
    with CachedRows(schema, inputs, str(cache)) as cached:
        return described(cached.pieces(pieces))


def varied_vw(random, namespaces):
    def feature():
        return f"f{random.integers(99)}" + random.choice(["", "", ":0.25", ":-3"])

    def line():
        head = random.choice(["1 ", "-1 ", "1 2.5 ", "0 1 0.5 'tag", "", "'t ", "x y z w "])
        count = random.choice([0, 1, 7, 8, 9, 31, 32, 33, 100])
        body = " ".join(f"|n{random.integers(namespaces)} {feature()}" for _ in range(count))
        return f"{head}| {body}\n" + "\n" * (random.random() < 0.1)

    return "1 |a b\n" + "".join(line() for _ in range(200))


@pytest.mark.parametrize("namespaces", [5, 1000])
def test_rows_come_back_as_they_were_read(tmp_path, notes, namespaces):
    path, cache = tmp_path / "log.vw", tmp_path / "cache"
    path.write_text(varied_vw(np.random.default_rng(namespaces), namespaces))
    expected = read(path)
    assert read(path, cache, block_size=3000) == expected
    assert read(path, cache) == expected
    assert "reading 201 rows from the cache" in notes.text


def test_more_fields_than_two_bytes_count(tmp_path):
    path = tmp_path / "log.vw"
    path.write_text("1 " + " ".join(f"|n{k} x" for k in range(66_000)) + "\n0 |n65999 y:2\n")
    assert read(path, tmp_path / "cache") == read(path, tmp_path / "cache")


def test_tags_and_passed_columns_are_kept(tmp_path, notes):
    path = tmp_path / "log.csv"
    path.write_text('y,id,site\n1,a,"x\ny"\n0,,z\n1,b\n0,ccc,x\n')
    settings = {"tag": "id", "asides": ("site",)}
    expected = read(path, **settings)
    assert [read(path, tmp_path / "cache", **settings) for _ in range(2)] == [expected] * 2
    assert "reading 4 rows" in notes.text


@pytest.mark.parametrize("format", ["tsv", "vw2", "parquet", "jsonl"])
def test_the_model_is_the_same_from_the_cache(tmp_path, notes, format):
    write(Log(), 500, format, path := tmp_path / f"log.{format}")
    settings = {"bits": 12, "crosses": ["i:c" if format == "vw2" else "c1:c2"]}

    def trained(**more):
        model = sl.Learner(**settings, **more)
        model.learn(path)
        model.save(file := io.BytesIO())
        return file.getvalue()

    cache = tmp_path / "cache"
    assert trained() == trained(cache=cache, block_size=9000) == trained(cache=cache)
    assert notes.text.count("reading 500 rows from the cache") == 1
    assert cache.stat().st_size < 500 * 300


def learn(**settings):
    return sl.Learner(**{"bits": 10, "cache": "cache", **settings}).learn("log.vw")


def test_an_edit_that_keeps_the_size_and_date_is_noticed(here):
    text = bytearray(rows(0, 100_000))  # so large that its samples miss the edit
    (here / "log.vw").write_bytes(text)
    before, status = learn(), os.stat("log.vw")
    text[text.index(b"\n0", 20_000) + 1] = ord("1")
    (here / "log.vw").write_bytes(text)
    os.utime("log.vw", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert before.loss != learn().loss == learn(cache=None).loss


@pytest.mark.parametrize(
    ("change", "is_stale"),
    [({"hash_seed": 1}, True), ({"ignore": "a"}, True), ({"bits": 3, "threads": 1}, False)],
)
def test_only_settings_that_shape_the_rows_rebuild_it(here, notes, change, is_stale):
    learn()
    assert learn(**change).loss == learn(**change, cache=None).loss
    assert ("rebuilding" in notes.text) == is_stale


def test_no_reader_looks_at_a_setting_that_the_key_leaves_out():
    sources = "".join(file.read_text() for file in (ROOT / "streamlearn/readers").glob("*.py"))
    used = {*re.findall(r"settings\.(\w+)", sources)} - {*Settings().of_groups(RUN)}
    assert used and not used & AFTER_READING
    assert {*DECLARED} >= AFTER_READING


def test_damage_never_reaches_the_model(here):
    expected, whole = learn().loss, (here / "cache").read_bytes()
    for size in 0, 5, 20, len(whole) // 2, len(whole) - 1:
        (here / "cache").write_bytes(whole[:size])
        assert learn().loss == expected
    for at in [*range(16, len(whole), len(whole) // 9), *range(len(whole) - 600, len(whole), 37)]:
        (here / "cache").write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        try:
            learn()
        except sl.DataError as error:
            assert "is damaged; run again" in str(error)
        assert learn().loss == expected


def test_another_file_is_not_overwritten(here):
    before = (here / "model.npz").read_bytes()
    with pytest.raises(sl.UsageError, match="not a streamlearn row cache"):
        learn(cache="model.npz")
    assert (here / "model.npz").read_bytes() == before


def test_a_run_that_fails_leaves_no_cache_and_cached_bad_rows_keep_their_message(here):
    (here / "log.vw").write_bytes(rows(0, 50) + b"\noops\n" + rows(50, 5000))
    for _ in range(2):
        with pytest.raises(sl.DataError, match=r"log.vw, line 52: .*oops"):
            learn(strict=True, block_size=1000)
        assert sorted(os.listdir()) == ["cache"] * _ + ["log.vw", "model.npz"]
        assert learn().skipped == 1


def test_a_stream_leaves_the_cache_alone(here, caplog):
    learn()
    before = (here / "cache").read_bytes()
    assert sl.Learner(bits=10, cache="cache").learn(io.BytesIO(rows(0, 7))).rows == 7
    assert "cache is not used" in caplog.text
    assert (here / "cache").read_bytes() == before


@pytest.mark.parametrize("rebuild", [False, True])
@pytest.mark.parametrize(
    "content", [b"s", b"streamlearn rows a second: 5M\n", b"\x07\0\0\x009.11.9\0\x01\0\0\0\0m"]
)
def test_neither_a_note_nor_a_model_of_vws_passes_for_a_cache(here, content, rebuild):
    (here / "cache").write_bytes(content)
    schema = schema_for(Model(Settings(bits=4)), Purpose.TRAIN)
    with pytest.raises(sl.UsageError, match="not a streamlearn row cache"):
        CachedRows(schema, find_inputs(["log.vw"]), "cache", rebuild)


def test_a_cache_is_never_read_as_an_input(here):
    (here / "model.npz").unlink()
    sl.Learner(bits=10, cache="cache").learn(here)
    with pytest.raises(sl.UsageError, match="is also an input"):
        sl.Learner(bits=10, cache="cache").learn(here)
