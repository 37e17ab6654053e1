"""python -m bench.drift: `auto` on a stream that changes, one that does not, and a long one."""

import argparse
import copy
import math
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

import streamlearn as sl

CATEGORIES = (3, 10, 20, 30, 100, 300, 1000, 5000, 30_000, 200_000)
CHANGES = {  # the share of each old effect that is left, and the shift in log-odds
    "click rate": (1.0, -1.0),
    "effects": (0.0, 0.0),
    "effects, a little": (0.9, 0.0),
}
HORIZONS = (10_000, 100_000, 1_000_000)
RIVALS: dict[str, dict[str, Any]] = {
    f"sgd {rate}": {"optimizer": "sgd", "learning_rate": rate, "decay_power": 0}
    for rate in (0.003, 0.01, 0.03, 0.1)
} | {
    f"adagrad {rate}": {"optimizer": "adagrad", "learning_rate": rate} for rate in (0.1, 0.3, 1, 3)
}
CHUNK_ROWS = 1_000_000


class Stream:
    """Ten Zipf-distributed fields, each value with an effect before the change and one after."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._effects = [0.4 * self._random.standard_normal((2, n + 2)) for n in CATEGORIES]

    def rows(self, count: int, change: str | None = None) -> pa.Table:
        left, shift = CHANGES[change] if change else (1.0, 0.0)
        log_odds, columns = np.full(count, shift - 1.4), {}
        for field, (size, (old, new)) in enumerate(zip(CATEGORIES, self._effects, strict=True)):
            ids = np.exp(self._random.random(count) * math.log(size + 1)).astype(np.int32)
            effects = (left * old + math.sqrt(1 - left**2) * new)[ids]
            log_odds += effects - effects.mean()
            names = pa.array(np.arange(size + 2)).cast(pa.string())
            columns[f"f{field}"] = pa.DictionaryArray.from_arrays(ids, names)
        clicks = self._random.random(count) < 1 / (1 + np.exp(-log_odds))
        return pa.table(columns | {"click": clicks})


def learner(**settings: Any) -> sl.Learner:
    return sl.Learner(categorical=[f"f{k}" for k in range(len(CATEGORIES))], **settings)


def never_forgetting() -> sl.Learner:
    """`auto` with all its means of following a change turned off."""
    plain = learner()
    optimizer: Any = plain._model.optimizer
    off = {"drifts": (1e-25,) * 6, "stack_drift": 0.0, "stack_threshold": 1e300}
    plain._model.optimizer = optimizer._replace(**off)
    return plain


def loss_of(model: sl.Learner, rows: pa.Table) -> float:
    loss = model.learn(rows).log_loss
    assert loss is not None
    return loss


def report(measured: str, excess: float, limit: float) -> None:
    print(f"{measured:<86} {excess:+.3%}  <= {limit:.1%}  {'met' if excess <= limit else 'MISSED'}")


def recovery(change_at: int) -> None:
    stream, unforgetting = Stream(), never_forgetting()
    models = {"auto": learner()} | {name: learner(**its) for name, its in RIVALS.items()}
    stationary = []
    for start in range(0, change_at, CHUNK_ROWS):
        rows = stream.rows(min(CHUNK_ROWS, change_at - start))
        losses = [loss_of(model, rows) for model in (unforgetting, *models.values())]
        stationary.append(losses[1] / losses[0] - 1)
    report("stationary, against never forgetting: all rows", float(np.mean(stationary)), 0.001)
    report("stationary, against never forgetting: the last million", stationary[-1], 0.001)

    for change in CHANGES:
        rows, totals = stream.rows(HORIZONS[-1], change), {}
        spans = list(zip((0, *HORIZONS), HORIZONS, strict=False))
        for name, model in models.items():
            model = copy.deepcopy(model)
            parts = [loss_of(model, rows[start:end]) * (end - start) for start, end in spans]
            totals[name] = np.cumsum(parts) / HORIZONS
        ours = totals.pop("auto")
        for k, horizon in enumerate(HORIZONS):
            best = min(totals, key=lambda name: totals[name][k])
            measured = (
                f"{horizon:>9,} rows after a change of {change}: {ours[k]:.4f}, against {best}"
            )
            report(measured, ours[k] / totals[best][k] - 1, 0)


def stall(updates: int) -> None:
    """Two slots share the rows, and each sees `updates` of them; then their click rates swap."""
    ids = np.arange(CHUNK_ROWS) % 2
    rows = sparse.csr_matrix((np.ones(CHUNK_ROWS, np.float32), ids, np.arange(CHUNK_ROWS + 1)))
    random, model = np.random.default_rng(0), sl.Learner(bits=10)
    for rates, count in ((0.002, 0.2), 2 * updates), ((0.2, 0.002), CHUNK_ROWS):
        for _ in range(0, count, CHUNK_ROWS):
            model.learn(rows, random.random(CHUNK_ROWS) < np.take(rates, ids))
        found = model.predict(rows[:2])
        measured = f"after {model.rows_learned:,} rows, rates {rates} are found as {found.round(5)}"
        report(measured, float(np.abs(found / rates - 1).max()), 0.2)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.drift", description=__doc__)
    parser.add_argument("--change-at", type=int, default=50_000_000, metavar="ROW")
    parser.add_argument("--updates", type=int, default=10**9, help="of one slot")
    options = parser.parse_args()
    if options.change_at:
        recovery(options.change_at)
    if options.updates:
        stall(options.updates)


if __name__ == "__main__":
    main()
