import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

from data_gen import Log, examples, formats, write
from data_gen.__main__ import main
from data_gen.log import CHUNK_ROWS

LOG = Log(seed=3, timestamps=True, urls=True)


def filled_rows(rows):
    return [{k: v for k, v in row.items() if v is not None} for row in LOG.table(rows).to_pylist()]


def read_delimited(path, schema, delimiter, names=None):
    return pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(column_names=names),
        pyarrow.csv.ParseOptions(delimiter=delimiter),
        pyarrow.csv.ConvertOptions(column_types=schema, strings_can_be_null=True),
    )


READERS = {
    "csv": lambda path, schema: read_delimited(path, schema, ","),
    "tsv": lambda path, schema: read_delimited(path, schema, "\t", schema.names),
    "jsonl": lambda path, schema: pyarrow.json.read_json(path).select(schema.names),
    "parquet": lambda path, schema: pq.read_table(path),
}


@pytest.mark.parametrize("format", READERS)
def test_table_formats_hold_the_same_rows(format, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "ROW_GROUP_ROWS", CHUNK_ROWS)
    expected = LOG.table(CHUNK_ROWS + 7)
    write(LOG, len(expected), format, tmp_path / "log")
    assert READERS[format](tmp_path / "log", expected.schema).equals(expected)


def test_vw_formats_hold_the_same_rows(tmp_path):
    one, two = [], []
    for row in filled_rows(100):
        label = str(2 * row.pop("click") - 1)
        numbers = [f"{k}:{v}" for k, v in row.items() if isinstance(v, int)]
        ids = [f"{k}={v}" for k, v in row.items() if isinstance(v, str)]
        one.append(" ".join([label, *(f"|{k} {v}" for k, v in row.items())]) + "\n")
        two.append(" ".join([label, "|i", *numbers, "|c", *ids]) + "\n")
    for format, lines in {"vw": one, "vw2": two}.items():
        write(LOG, 100, format, tmp_path / "log.gz")
        assert gzip.decompress((tmp_path / "log.gz").read_bytes()).decode() == "".join(lines)


def test_libsvm_gives_each_count_and_each_id_an_index_of_its_own(tmp_path):
    write(LOG, 300, "libsvm", tmp_path / "log")
    matches = set()
    for line, row in zip(
        (tmp_path / "log").read_text().splitlines(), filled_rows(300), strict=True
    ):
        label, *features = line.split()
        indices, values = zip(*(map(int, f.split(":")) for f in features), strict=True)
        assert int(label) == row.pop("click")
        assert list(indices) == sorted(indices)
        assert list(values) == [v if isinstance(v, int) else 1 for v in row.values()]
        names = [k if isinstance(v, int) else (k, v) for k, v in row.items()]
        matches.update(zip(indices, names, strict=True))
    assert (
        len({index for index, _ in matches}) == len({name for _, name in matches}) == len(matches)
    )


def test_the_seed_fixes_the_rows_whatever_the_length_or_extra_columns():
    short = Log(seed=3).table(CHUNK_ROWS + 5)
    assert short.equals(LOG.table(2 * CHUNK_ROWS + 1).select(short.column_names)[: len(short)])
    assert not short[:5].equals(short[-5:])
    assert not short[:5].equals(Log(seed=4).table(5))


def test_the_log_is_shaped_like_criteo():
    table = Log().table(CHUNK_ROWS).drop_columns("click")
    assert table.schema.types == [pa.int64()] * 13 + [pa.string()] * 26
    assert 34.5 < 39 - sum(column.null_count for column in table.columns) / len(table) < 35.5
    assert min(table["i2"].to_pylist()) == -2
    assert len(table["c9"].unique()) == 3
    assert len(table["c3"].unique()) > len(table) / 2


@pytest.mark.parametrize("click_rate", [0.25, 0.001])
def test_clicks_follow_the_true_probabilities(click_rate):
    chunks = list(Log(click_rate=click_rate).chunks(8 * CHUNK_ROWS))
    clicks = np.concatenate([chunk.clicks for chunk in chunks])
    truth = np.concatenate([chunk.probabilities for chunk in chunks])
    assert truth.mean() == pytest.approx(click_rate, rel=0.05)
    assert abs(clicks.sum() - truth.sum()) < 4 * truth.sum() ** 0.5
    assert roc_auc_score(clicks, truth) == pytest.approx(0.795, abs=0.01 + clicks.sum() ** -0.5)


def log_odds(log, rows):
    truth = log.truth(rows)
    return np.log(truth / (1 - truth))


def test_a_planted_pair_explains_what_its_two_fields_do_not():
    def interaction(log, pair):
        """The share of variance that the pair's cells explain beyond the fields' own effects."""
        table, rest = log.table(CHUNK_ROWS), log_odds(log, CHUNK_ROWS)
        a, b = (
            table[name].combine_chunks().dictionary_encode().indices.to_numpy() for name in pair
        )
        total = rest.var()
        for groups in (a, b, np.unique(a * len(b) + b, return_inverse=True)[1]):
            before = rest.var()
            rest = rest - (np.bincount(groups, rest) / np.bincount(groups))[groups]
        return (before - rest.var()) / total

    planted = Log(pairs=1)
    (pair,) = planted.planted_pairs
    assert interaction(planted, pair) > interaction(Log(), pair) + 0.2


def test_pairs_of_low_rank_carry_half_of_the_variance():
    log = Log(pairs=1, rank=4)
    planted = log_odds(log, CHUNK_ROWS)
    # Without pairs, the same seed gives the same other effects, at twice the variance.
    effects = planted - log_odds(Log(), CHUNK_ROWS) / 2**0.5
    assert effects.var() / planted.var() == pytest.approx(0.5, abs=0.03)


def test_drift_starts_from_the_steady_model_and_leaves_it():
    steady, drifting = log_odds(Log(), 20_000), log_odds(Log(drift=50), 20_000)
    assert np.corrcoef(steady[:500], drifting[:500])[0, 1] > 0.99
    assert abs(np.corrcoef(steady[-500:], drifting[-500:])[0, 1]) < 0.4


def test_the_command_pipes_rows_and_writes_their_truth(tmp_path):
    command = [sys.executable, "-m", "data_gen", "--rows=9", "--format=parquet", "--pairs=1"]
    command += ["--truth", tmp_path / "truth"]
    done = subprocess.run(command, capture_output=True, check=True, cwd=Path(__file__).parents[1])
    log = Log(pairs=1)
    assert pq.read_table(pa.BufferReader(done.stdout)).equals(log.table(9))
    assert np.array_equal(np.loadtxt(tmp_path / "truth"), log.truth(9))
    assert done.stderr.decode() == "planted pair {}:{}\n".format(*log.planted_pairs[0])


@pytest.mark.parametrize("option", ["--click-rate=1", "--pairs=999", "--rows=0"])
def test_a_setting_out_of_range_is_a_usage_error(option):
    assert CliRunner().invoke(main, ["--rows=1", "--format=vw", option]).exit_code == 2


def test_the_example_files_replace_nothing(tmp_path):
    (tmp_path / "clicks.csv").write_text("mine")
    done = CliRunner().invoke(examples.main, [str(tmp_path)])
    assert (done.exit_code, "exists already" in done.output) == (1, True)
    assert (tmp_path / "clicks.csv").read_text() == "mine"
