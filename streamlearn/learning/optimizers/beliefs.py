"""A slot of `bayes`: six means m, the evidence H = Σ h·(x/S)², and S, the feature's largest |x|.

In each lane, a weight's precision follows from those:

    τ = S²·(N/prior + min(H, √(H·N/(drift·t))))     μ = Σ m·x     s = Σ x²/τ     m += pull·x/τ

N is the usual Σ (x/S)² of a row, so a prior is the variance of a whole score. The root is where a
Kalman filter settles if that score wanders by `drift` in each of the t rows. An absolute lane has
the usual Σ x² in place of S²·N in its prior: there, larger values matter more, as tf-idf means
them to. The intercept's slot needs no S, and keeps a model without features in that place.
"""

from typing import Any, NamedTuple

import numpy as np

from streamlearn.compiled import Array, float32, helper, inline, int64
from streamlearn.compiled.lanes import Lanes, splat, view, where
from streamlearn.compiled.memory import load, store
from streamlearn.hashing.spaces import INTERCEPT
from streamlearn.learning.optimizers.contract import Optimizer, Row, State, clip, fetch_ahead

LANES = 6
EVIDENCE, SIZE, CONSTANT = 6, 7, 7  # places in a slot; the last is the intercept's
KEPT_GAINS = 1024  # features whose x/τ is kept from scoring to learning
ONE = 0x3F800000  # a float32's bits rise with its logarithm; these are the bits of 1
_INDEX = np.arange(8, dtype=np.int32)
_GROWTH, _UNLIKE = float32(10), float32(1000)


class Priors(NamedTuple):
    """The parts of τ. In the last two lanes τ is S² and 1, so s there is N and Σ x²."""

    relative: Lanes
    absolute: Lanes
    forgetting: Lanes
    intercept: float
    intercept_forgetting: Lanes


@inline
def is_lane(k: int) -> Lanes:
    return load(_INDEX, 0, 8) == k


@inline
def of_models(lanes: Lanes, otherwise: Any) -> Lanes:
    return where(load(_INDEX, 0, 8) < LANES, lanes, otherwise)


@inline
def _remembered(evidence: float, forgetting: Lanes) -> Lanes:
    """Halving a float's bits takes its root to within 6%, which is close enough for a rate."""
    whole = splat(evidence, np.float32, 8)
    settled = view((view(whole, np.int32) >> 1) + (ONE >> 1), np.float32) * forgetting
    return where(whole < settled, whole, settled)


@inline
def precision(priors: Priors, evidence: float, size: Lanes) -> Lanes:
    remembered = _remembered(evidence, priors.forgetting)
    return (priors.relative + remembered) * (size * size) + priors.absolute


@inline
def intercept_precision(priors: Priors, evidence: float) -> Lanes:
    return _remembered(evidence, priors.intercept_forgetting) + priors.intercept


@inline
def _is_plain(x: float, size: float) -> bool:
    """Whether S is |x| or unset, as it always is for an indicator. Integers keep this cheap."""
    pattern = int64(view(size, np.int32))
    return min(pattern, pattern ^ (view(x, np.int32) & 0x7FFFFFFF)) == 0


@inline
def _was_wild(x: float, size: float, evidence: float) -> bool:
    return (evidence < 1.5) & (x != 0) & (abs(x) * _UNLIKE < size)


@inline
def held(x: float, size: float, evidence: float) -> float:
    """A score follows x beyond S only as far as there is evidence for the weight."""
    return clip(x, size * (float32(2) + evidence)) if size else x


@inline
def feature_sums(
    optimizer: Optimizer, priors: Priors, state: State, row: Row, gains: Any, is_resized: bool
) -> tuple[Lanes, Lanes, bool]:
    """The features' μ and s, and whether any S is out of date.

    `gains` is None, or is given each feature's x/τ in the models' lanes, then (x/S)² and ±S.
    """
    table, is_stale = state.table, False
    means = variances = splat(0, np.float32, 8)
    for i in range(row.start, row.end):
        fetch_ahead(optimizer, state, row, i, 0)
        at, value = 8 * int64(row.slots[i]), row.values[i]
        known, evidence = table[at + SIZE], table[at + EVIDENCE]
        x = size = splat(value, np.float32, 8)
        if not _is_plain(value, known):
            size = splat(known, np.float32, 8)
            if (abs(value) > known) | _was_wild(value, known, evidence):
                value = clip(value, known) if is_resized else held(value, known, evidence)
                is_stale, x = True, splat(value, np.float32, 8)
        gain = x / precision(priors, evidence, size)
        means += load(table, at, 8) * x
        variances += gain * x
        if gains is not None:
            kept = of_models(gain, where(is_lane(SIZE), size, gain * x))
            store(gains, 8 * ((i - row.start) & (KEPT_GAINS - 1)), kept)
    return means, variances, is_stale


@helper
def sums_again(
    optimizer: Optimizer, priors: Priors, state: State, row: Row, gains: Array
) -> tuple[Lanes, Lanes, bool]:
    return feature_sums(optimizer, priors, state, row, gains, True)


@inline
def with_intercept(
    priors: Priors, table: Array, means: Lanes, variances: Lanes
) -> tuple[Lanes, Lanes]:
    own_variances = 1 / intercept_precision(priors, table[8 * INTERCEPT + EVIDENCE])
    return (
        of_models(means, 0) + load(table, 8 * INTERCEPT, 8),
        of_models(variances, 0) + own_variances,
    )


@helper
def resize(table: Array, row: Row) -> None:
    """Bring each S up to date. One wild value must not silence a feature: S grows at most tenfold
    a row, and a feature whose only value so far dwarfs this one starts afresh."""
    for i in range(row.start, row.end):
        at, x = 8 * int64(row.slots[i]), row.values[i]
        known, evidence = table[at + SIZE], table[at + EVIDENCE]
        if _was_wild(x, known, evidence):
            store(table, at, splat(0, np.float32, 8))
        elif abs(x) > known > 0:
            size = min(abs(x), known * _GROWTH)
            squared = (size / known) * (size / known)
            # The prior tightens as S grows, and m·τ stays.
            store(table, at, load(table, at, 8) * ((1 + evidence) / (squared + evidence)))
            table[at + EVIDENCE], table[at + SIZE] = evidence / squared, size


@inline
def update(
    optimizer: Optimizer, priors: Priors, state: State, row: Row, gains: Array, pull: Lanes, h: float
) -> None:
    table, at = state.table, 8 * INTERCEPT
    step = pull / intercept_precision(priors, table[at + EVIDENCE])
    store(table, at, load(table, at, 8) + where(is_lane(EVIDENCE), h, step))
    pull = of_models(pull, h)
    for start in range(row.start, row.end, KEPT_GAINS):
        end = min(start + KEPT_GAINS, row.end)
        part = Row(row.slots, row.values, start, end, row.base, row.lookahead)
        if row.end - row.start > KEPT_GAINS:
            sums_again(optimizer, priors, state, part, gains)
        for i in range(start, end):
            fetch_ahead(optimizer, state, part, i, 1)
            at, kept = 8 * int64(row.slots[i]), load(gains, 8 * (i - start), 8)
            size = view(view(kept, np.int32) & 0x7FFFFFFF, np.float32)
            store(table, at, where(is_lane(SIZE), size, load(table, at, 8) + kept * pull))
