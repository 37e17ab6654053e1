"""Files of every released format must go on opening. They are never written again."""

import json
from pathlib import Path

import pytest

import streamlearn as sl

FOLDER = Path(__file__).with_name("version_1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_model_predicts_and_learns_as_when_it_was_written(name):
    model = sl.load(FOLDER / f"{name}.npz")
    assert model.predict(FOLDER / "log.csv").tolist() == pytest.approx(
        EXPECTED[name]["before"], abs=1e-5
    )
    assert model.learn(FOLDER / "log.csv").loss == pytest.approx(EXPECTED[name]["loss"], rel=1e-4)


def test_a_sketch_counts_as_when_it_was_written():
    sketch = sl.CountMin.load(FOLDER / "count_min.npz")
    sketch.update(["a", 7])
    assert sketch.top() == [("a", 6), (7, 4), (b"\xff", 1)]


def test_minhash_signatures_stay_comparable():
    assert (
        sl.BBitMinHash(8, 8, seed=1).signatures([["a", "b", 3]]).tobytes().hex()
        == "00ff34e251dd8a0a"
    )
