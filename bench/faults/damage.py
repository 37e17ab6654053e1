"""Model files cut short or with a bit flipped: each is refused by name, or predicts as before."""

import io
import random
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import streamlearn
from bench.faults.logs import generated
from streamlearn.errors import ModelFileError

_EDGE_BYTES = 2000  # at either end, where the settings and the archive's index are


def _damaged(data: bytes, dice: random.Random) -> bytes:
    at = dice.choice([dice.randrange(len(data)), dice.randrange(-_EDGE_BYTES, _EDGE_BYTES)])
    if dice.random() < 0.3:
        return data[:at]
    flipped = bytearray(data)
    flipped[at] ^= 1 << dice.randrange(8)
    return bytes(flipped)


def damage_models(files: int, seed: int = 0) -> Counter[str]:
    """How many were `refused`, were `harmless`, and gave `wrong` predictions."""
    outcomes, dice, rows = Counter[str](), random.Random(seed), generated(300, "vw")
    model = streamlearn.Learner(bits=10, threads=1)
    model.learn(io.BytesIO(rows))
    expected = model.predict(io.BytesIO(rows))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.npz")
        model.save(path)
        whole = path.read_bytes()
        for _ in range(files):
            path.write_bytes(_damaged(whole, dice))
            try:
                predictions = streamlearn.load(path).predict(io.BytesIO(rows))
            except ModelFileError as error:
                outcomes["refused" if str(path) in str(error) else "wrong"] += 1
            else:
                outcomes["harmless" if np.array_equal(predictions, expected) else "wrong"] += 1
    return outcomes
