import json
import os
import pickle

import numpy as np
import pytest

import streamlearn as sl
from bench.faults.damage import damage_models
from streamlearn.errors import ModelFileError
from tests.running.support import learned, rows


class Unpickled:
    """Shows by a new folder that it was unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.fixture
def path(tmp_path):
    learned(rows(0, 100)).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, **members):
    with np.load(path) as stored:
        members = {**stored, **members}
    np.savez(path, **members)


def test_truncated_and_bit_flipped_files_are_refused_or_harmless():
    outcomes = damage_models(300, seed=1)
    assert outcomes["wrong"] == 0 and outcomes["refused"] > 200


@pytest.mark.parametrize("kind", ["empty", "text", "other arrays", "pickle", "pickled member"])
def test_a_foreign_file_is_refused_and_never_unpickled(kind, path):
    witness = Unpickled(path.with_name("unpickled"))
    if kind == "other arrays":
        np.savez(path, weights=np.ones(3))
    elif kind == "pickled member":
        rewrite(path, meta=np.array([witness]))
    else:
        path.write_bytes({"empty": b"", "text": rows(0, 9), "pickle": pickle.dumps(witness)}[kind])
    with pytest.raises(ModelFileError, match=r"model\.npz is damaged or not a streamlearn model"):
        sl.load(path)
    assert not os.path.exists(witness.path)


@pytest.mark.parametrize("version", ["format", "hashing"])
def test_a_file_from_a_later_version_asks_for_an_upgrade(version, path):
    with np.load(path) as stored:
        meta = json.loads(stored["meta"].tobytes()) | {version: 999, "written_by": "9.0"}
    rewrite(path, meta=np.frombuffer(json.dumps(meta).encode(), np.uint8))
    with pytest.raises(ModelFileError, match=r"written by streamlearn 9\.0; upgrade"):
        sl.load(path)
