import io

import numpy as np
import pytest

import streamlearn as sl
from tests.learning.twins import hash_of

# After one row x with label 1, this model predicts 1 + ⟨hashed x, hashed z⟩ for any z.
INNER_PRODUCT = {"loss": "hinge", "optimizer": "sgd", "learning_rate": 1}


def inner_products(x, others, **settings):
    model = sl.Learner(**INNER_PRODUCT, **settings)
    model.learn(io.StringIO(f"1 {x}"))
    return model.predict(io.StringIO("\n".join(others))) - 1


def test_the_low_bits_give_the_slot_and_the_top_bit_the_sign():
    names = [f"n{k}" for k in range(200)]
    hashes = np.array([hash_of("f", name) for name in names])
    expected = (hashes % 8 == hashes[0] % 8) * np.where(hashes >> 31 == hashes[0] >> 31, 1, -1)
    rows = [f"|f {name}" for name in names]
    assert (inner_products(rows[0], rows, bits=3) == expected).all()
    assert (inner_products(rows[0], rows, bits=3, signed=False) == abs(expected)).all()


def test_signed_hashing_preserves_inner_products_without_bias():
    x, z = (f"|f {' '.join(f'w{k}' for k in range(at, at + 40))}" for at in (0, 30))
    signed, unsigned = (
        np.ravel([inner_products(x, [z], bits=6, hash_seed=seed, signed=s) for seed in range(150)])
        for s in (True, False)
    )
    assert abs(signed.mean() - 10) < 3 * signed.std() / np.sqrt(len(signed))
    assert unsigned.mean() == pytest.approx(10 + (40 * 40 - 10) / 64, rel=0.05)


def test_fields_never_collide_in_spaces_of_their_own():
    x = "|a " + " ".join(f"w{k}" for k in range(101))
    others = [f"|{field} w{k}" for field in "bc" for k in range(50)]
    model = sl.Learner(**INNER_PRODUCT, hash_space="per-field", field_bits=2, signed=False)
    model.learn(io.StringIO(f"1 |b u:1e-30\n1 1 -5 {x}"))  # b has a range, and c has none
    assert len(set(model.predict(io.StringIO("\n".join([*others, "|b"]))))) == 1
    assert inner_products(f"{x} |b u |c u", others, bits=2, signed=False).all()


def test_ranges_are_sized_by_name_and_survive_saving(tmp_path):
    rows = [{"Site": k % 7, "ad": k % 5, "click": k % 2} for k in range(50)] + [
        {"late": 1, "click": 1}
    ]
    model = sl.Learner(hash_space="per-field", field_bits=[6, "SITE=9"], crosses="site:ad", bits=10)
    model.learn(rows)
    model.save(tmp_path / "model.npz")
    loaded = sl.load(tmp_path / "model.npz")
    assert loaded._model.space.dimension == 2**10 + 2**9 + 2**6 + 2**6
    assert (loaded.predict(rows) == model.predict(rows)).all()
