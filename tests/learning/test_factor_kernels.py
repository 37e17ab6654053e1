"""The factors' kernels, on rows of slots, against a NumPy twin and numerical gradients."""

import numpy as np
import pytest

from streamlearn.fields import CATEGORICAL, Fields
from streamlearn.learning.factor_terms import HEADER, TRUST
from streamlearn.learning.factors import Factors
from streamlearn.learning.linear import Placed
from streamlearn.learning.losses import LOSSES
from streamlearn.rows import Targets
from streamlearn.settings import Settings
from tests.learning.factor_twin import Twin, products

NAMES = ("a", "b", "c")
SHAPES = [(True, 4), (True, 5), (False, 3), (False, 8)]


class Machine:
    """`Factors` on rows that map (field number, slot) to a value."""

    def __init__(self, field_aware=True, factors=4, loss="logistic", factor_bits=12):
        self.loss, self.length = LOSSES[loss], factors
        given = {"field_aware": field_aware, "factors": factors, "factor_bits": factor_bits}
        self.factors = Factors(Settings(loss=loss, **given))
        self.fields = Fields(0, lambda name: CATEGORICAL, folds=True)
        for name in NAMES:
            self.fields.number(name)
        self.factors.meet_fields(NAMES, self.fields)
        self.columns = len(self.factors.names)

    def placed(self, rows):
        offsets = np.cumsum([0, *map(len, rows)])
        fields, slots = np.array([feature for row in rows for feature in row]).reshape(-1, 2).T
        values = np.array([value for row in rows for value in row.values()], np.float32)
        return Placed(offsets, slots.astype("u4"), values, 0, len(rows), 0, fields.astype("i4"))

    def learn(self, rows, labels=0.0, linear=0.0, weights=1.0):
        columns = (np.full(len(rows), its, np.float32) for its in (labels, weights, 0))
        targets, scores = (
            Targets(*columns, np.zeros(len(rows), np.uint8)),
            np.full(len(rows), linear),
        )
        self.factors.learn(self.loss, self.fields, self.placed(rows), targets, scores)
        return scores

    def terms(self, rows, context=None):
        context = None if context is None else self.placed([context]).features()
        found = self.factors.terms(self.fields, self.placed(rows).features(), 0, len(rows), context)
        return found[: len(rows)].copy()

    def vectors(self):
        """By home, column and place."""
        table, homes = self.factors.table, self.factors.snapshot().vectors[1:]
        padded = homes[:, HEADER : HEADER + self.columns * table.length]
        return padded.reshape(len(homes), self.columns, table.length)[:, :, : self.length].copy()

    def settle(self, row):
        """Give each feature its vectors, in order and untouched by learning."""
        self.learn([{feature: 1.0} for feature in row for _ in range(self.factors.rule.sightings)])

    def open_gates(self, rng):
        self.factors.table.gates[:] = rng.random(len(self.factors.table.gates))
        self.factors.table.shared[TRUST] = 1


def _random_row(rng, size):
    """Several features a field, with values of either sign."""
    return {(int(rng.integers(3)), slot): float(rng.choice([-2, 0.5, 1])) for slot in range(size)}


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared"])
@pytest.mark.parametrize(("field_aware", "length"), SHAPES)
def test_learning_agrees_with_the_twin(field_aware, length, loss):
    rng, rows, labels = np.random.default_rng(1), [], []
    for _ in range(500):
        a, b, c = rng.integers(2, size=3).tolist()
        rows.append({(0, a): 1.0, (1, 2 + b): -1.0, (2, 4 + c): 1.0})
        rows[-1] |= {(2, 9): float(np.float32(rng.normal(0, 30)))} if rng.random() < 0.5 else {}
        labels.append(float((a ^ b) != (rng.random() < 0.1)))
    linear, weights = rng.normal(0, 0.1, len(rows)), rng.choice([0.5, 1, 2], len(rows))

    def first_vectors(feature):
        fresh = Machine(field_aware, length)
        fresh.settle([feature[1]])
        return fresh.vectors()[0]

    machine = Machine(field_aware, length, loss)
    twin = Twin(machine.factors.rule, loss, machine.columns, first_vectors)
    named = [{(its[0] * field_aware, its): value for its, value in row.items()} for row in rows]
    expected = list(map(twin.learn, named, linear, labels, weights))
    scores = machine.learn(rows, labels, linear, weights)
    assert np.abs(scores - linear).max() > 0.3
    np.testing.assert_allclose(scores, expected, atol=2e-3)


@pytest.mark.parametrize("size", [7, 90])  # the longer is scaled down
@pytest.mark.parametrize(("field_aware", "length"), SHAPES)
def test_steps_follow_the_numerical_gradient(field_aware, length, size):
    rng, machine = np.random.default_rng(2), Machine(field_aware, length)
    row = _random_row(rng, size)
    machine.settle(row)
    machine.open_gates(rng)
    # Plain gradient descent on the gated sum, which is the term.
    machine.factors.rule = machine.factors.rule._replace(damping=1.0, slowing=0.0, lead=1.0)
    columns, values = np.array([field * field_aware for field, _ in row]), np.array([*row.values()])
    gates, lower = machine.factors.table.gates.copy(), np.tril_indices(machine.columns)

    def term(vectors):
        found = products(vectors, columns, values, machine.columns)[lower]
        return found @ gates[: len(found)]

    before = machine.vectors().astype(float)
    assert machine.terms([row])[0] == pytest.approx(term(before), abs=1e-5)
    machine.learn([row], labels=1.0)
    calms = 2 / np.clip(np.bincount(columns, values**2, machine.columns), 2, 64)
    steps = (machine.vectors() - before) / calms[:, None]
    for _ in range(3):
        nudge = rng.normal(0, 1e-5, before.shape)
        up, down = (np.log1p(np.exp(-term(before + sign * nudge))) for sign in (1, -1))
        assert -(steps * nudge).sum() == pytest.approx((up - down) / 2, rel=2e-3, abs=1e-9)


@pytest.mark.parametrize(("field_aware", "length"), SHAPES)
def test_a_context_summed_once_gives_the_terms_of_whole_rows(field_aware, length):
    rng, machine = np.random.default_rng(3), Machine(field_aware, length)
    features = list(_random_row(rng, 150).items())
    machine.settle(dict(features))
    machine.open_gates(rng)
    context = dict(features[:5])
    candidates = [dict(features[5 + at :][:size]) for at, size in enumerate([1, 0, 3, 140, 2, 1])]
    whole = machine.terms([context | candidate for candidate in candidates])
    assert len(set(whole)) == len(whole)
    np.testing.assert_allclose(machine.terms(candidates, context), whole, atol=1e-5)


def test_a_flood_of_one_off_features_takes_no_vectors_from_common_ones():
    machine, common = Machine(factor_bits=8), [(0, slot) for slot in range(20)]
    machine.settle(common)
    before = machine.vectors()
    machine.learn([{its: 1.0} for n in range(20_000) for its in (common[n % 20], (1, 100 + n))])
    np.testing.assert_array_equal(machine.vectors(), before)


def test_features_that_stop_coming_give_way():
    rng, machine = np.random.default_rng(4), Machine(factor_bits=8)
    old, new = [(0, slot) for slot in range(2000)], [(1, slot) for slot in range(10)]
    machine.settle(old)
    assert len(machine.vectors()) == 256
    for _ in range(5):
        machine.settle(new)
    fresh = Machine(factor_bits=8)
    fresh.settle(new)
    machine.open_gates(rng)
    fresh.open_gates(np.random.default_rng(4))
    row = dict.fromkeys(new, 1.0)
    assert machine.terms([row]) == fresh.terms([row]) != 0
