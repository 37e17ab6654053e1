import io
import json
import math

import pandas as pd
import pytest
import scipy.sparse

import streamlearn as sl
from data_gen import Log
from streamlearn.errors import printable
from streamlearn.learning.optimizers import RECIPES
from tests import support

MODELS = [
    *({"optimizer": name} for name in RECIPES),
    {"loss": "squared", "numeric": "i2", "hash_space": "per-field", "field_bits": 6},
    {"crosses": ["c1:c2", "c2:c5:i1"], "min_count": 3, "per": "c9"},
    {"minhash": "c3", "minhash_size": 4, "crosses": "c3:c1", "min_count": 2},
]
ROW = {
    "Site": "a b",
    "age": 37,
    "debt": -0.3,
    "new": True,
    "price": 2.5,
    "body": "Buy, buy NOW",
    "tags": ["x", 7],
    "vector": [0.5, 0.0, -1.0],
}
NAMES = {
    *(
        "site=a b",
        "age=37",
        "age in [32, 64)",
        "debt in (-0.3105, -0.2973]",
        "debt in (-0.5, -0.25]",
    ),
    *("price", "body=buy", "body=now", "tags=x", "tags=7", "vector", "vector[2]", "new in [1, 2)"),
    *("site=a b & tags=x", "site=a b & tags=7", "(intercept)"),
}
ROLES = {"numeric": "price,vector", "text": "body", "crosses": "tags:site", "bits": 16}


@pytest.mark.parametrize("settings", MODELS, ids=lambda s: "-".join(map(str, s.values())))
def test_contributions_add_up_to_the_score(settings):
    table, model = Log(seed=1).table(1010), sl.Learner(bits=12, **settings)
    model.learn(table.slice(0, 1000))
    for row in table.slice(1000).to_pylist():
        total, prediction = sum(part for _, part in model.explain(row)), model.predict_one(row)
        score = prediction if "loss" in settings else math.log(prediction / (1 - prediction))
        assert total == pytest.approx(score, abs=1e-5)


def test_a_part_is_what_its_feature_adds():
    model = sl.Learner(optimizer="adagrad", loss="squared", label="y", bits=16)
    model.learn(
        [{"a": f"v{k % 3}", "b": f"v{k % 2}", "y": k % 3 + 5 * (k % 2)} for k in range(300)]
    )
    parts = model.explain({"a": "v2", "b": "v1"})
    assert [name for name, _ in parts] == ["b=v1", "a=v2", "(intercept)"]
    assert parts[0].contribution == pytest.approx(
        model.predict_one({"b": "v1"}) - model.predict_one({})
    )


@pytest.mark.parametrize("format", ["dict", "jsonl", "parquet"])
def test_every_kind_of_feature_has_its_name(format, tmp_path):
    model = sl.Learner(**ROLES)
    model.learn_one(ROW, 1)
    model.save(tmp_path / "model.npz")
    if format == "dict":
        names = {name for name, _ in model.explain(ROW)}
    else:
        frame = pd.DataFrame([ROW | {"tags": ["x", "7"]}])
        frame.to_json(tmp_path / "jsonl", orient="records", lines=True)
        frame.to_parquet(tmp_path / "parquet")
        found = support.summary("explain", "-m", tmp_path / "model.npz", tmp_path / format)
        names = {part["name"] for part in found["contributions"]}
    assert names - {"new=true", "new=1"} == NAMES


def test_rare_values_are_named_as_such():
    model = sl.Learner(min_count=3, crosses="a:b", bits=12)
    model.learn([{"a": "often", "b": f"v{k}", "click": k % 2} for k in range(10)])
    names = {name for name, _ in model.explain({"a": "often", "b": "v1"})}
    assert names == {"a=often", "b=(rare)", "a:b=(rare)", "(intercept)"}


def test_the_command_explains_vw_text_line_by_line(tmp_path):
    model = sl.Learner(bits=16)
    model.learn(io.StringIO("1 |a x y:2 |b c:red | 7\n0 |a z\n" * 20))
    model.save(tmp_path / "m.npz")
    rows = "1 1 0.5 'id\x7f|a x x y:2 |b c:red | 7\n|a x:1,5\n|a z\n"
    explain = "explain", "-m", tmp_path / "m.npz"
    first, bad, last = map(
        json.loads, support.run(*explain, "--json", stdin=rows).stdout.splitlines()
    )
    parts = {part["name"]: part["contribution"] for part in first["contributions"]}
    assert set(parts) == {"a=x", "a=y", "b=c:red", "7", "(base)", "(intercept)"}
    assert sum(parts.values()) == pytest.approx(first["score"], abs=1e-5)
    predictions = model.predict(io.StringIO(rows))[::2]
    assert [first["prediction"], last["prediction"]] == pytest.approx(predictions, rel=1e-8)
    assert (first["tag"], last["tag"], last["row"]) == ("id\x7f", None, "stdin, line 3")
    assert (bad["score"], bad["contributions"]) == (None, [])

    text = support.run(*explain, "--top", 1, stdin=rows).stdout
    title, *lines = text.split("\n\n")[0].splitlines()
    assert "(id\\x7f)" in text
    assert "(3 others)" in lines[1]
    total = sum(float(line.split()[0]) for line in lines)
    assert total == pytest.approx(float(title.split()[-1]), abs=1e-4)


@pytest.mark.parametrize(
    "settings", [*MODELS[-3:], {"factors": 2, "crosses": "*:*"}], ids=lambda s: "-".join(s)
)
def test_a_whole_table_is_explained_as_its_rows_are(settings):
    table, model = Log(seed=2).table(230), sl.Learner(bits=12, block_size=20_000, **settings)
    model.learn(table.slice(30))
    found = model.contributions(table.slice(0, 30)).to_pandas()
    for number, row in enumerate(table.slice(0, 30).to_pylist()):
        its = found[found["row"] == number]
        assert list(zip(its["name"], its["contribution"], strict=True)) == model.explain(row)


def test_a_sparse_matrix_is_explained_as_its_libsvm_lines_are():
    matrix, model = scipy.sparse.csr_array([[0, 2.0, 0, 1], [3, 0, 0, 0]]), sl.Learner(bits=12)
    model.learn(matrix, [1, 0])
    found = model.contributions(matrix)
    assert set(found["name"].to_pylist()) == {"0", "1", "3", "(intercept)"}
    assert found == model.contributions(io.StringIO("1 1:2 3:1\n0 0:3\n"))


def test_bad_rows_keep_their_numbers_and_top_sums_the_rest():
    model = sl.Learner(bits=12)
    model.learn(io.StringIO("1 |a x y z\n0 |a w\n" * 9))
    rows = "|a x y z\n|a x:1,5\n|a w\n"
    found = model.contributions(io.StringIO(rows), top=1).to_pandas()
    assert found["row"].tolist() == [0, 0, 0, 2, 2]
    assert found["name"].tolist()[1:] == ["(2 others)", "(intercept)", "a=w", "(intercept)"]
    sums = found.groupby("row")["contribution"].sum().tolist()
    assert sums == pytest.approx(model.scores(io.StringIO(rows))[::2].tolist(), abs=1e-6)
    assert model.contributions([]).num_rows == 0


def test_lines_are_as_python_would_write_them_and_odd_text_stays_text(tmp_path):
    values = [b'q"\\', b"\x1b[2J", "é☃".encode(), b"\xff\xfe", b"x" * 400, b" 12 ", b"7.0"]
    log = b"y\ta\n" + b"".join(b"%d\t%b\n" % (k * 10**k, its) for k, its in enumerate(values))
    (tmp_path / "log.tsv").write_bytes(log)
    model = sl.Learner(bits=12, loss="squared")
    model.learn(tmp_path / "log.tsv")
    model.save(tmp_path / "m.npz")
    found = model.contributions(tmp_path / "log.tsv").to_pydict()
    expected = ['a=q"\\', "a=\x1b[2J", "a=é☃", "a=\\xff\\xfe", "a=" + "x" * 400, "a=12", "a=7"]
    assert [name for name in found["name"] if "=" in name] == expected
    explain = "explain", "-m", tmp_path / "m.npz", tmp_path / "log.tsv"
    records = map(json.loads, support.run(*explain, "--json").stdout.splitlines())
    assert [part["name"] for its in records for part in its["contributions"]] == found["name"]
    lines = [its for its in support.run(*explain).stdout.splitlines() if its and "line" not in its]
    pairs = zip(found["contribution"], found["name"], strict=True)
    assert lines == [f"{size:+12.6f}  {printable(name, 300)}" for size, name in pairs]
