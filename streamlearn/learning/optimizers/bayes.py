"""Six Bayesian linear models at once, which differ in their priors and in how fast they forget.

A slot holds the six means m, the evidence H = Σ h·(x/S)², and S, the feature's largest |x|. In
each lane, a weight's precision follows from those:

    τ = S²·(N/prior + min(H, √(H·N/(drift·t))))     μ = Σ m·x     s = Σ x²/τ     m += pull·x/τ

N is the usual Σ (x/S)² of a row, so a prior is the variance of a whole score. The root is where a
Kalman filter settles if that score wanders by `drift` in each of the t rows. An `absolute` lane
has the usual Σ x² in place of S²·N in its prior: there, larger values matter more, as tf-idf means
them to. likelihoods.py gives the pull and h, and stack.py combines the lanes.

The intercept's slot needs no S, and keeps a model without features in that place.
"""

from typing import Any, NamedTuple

import numpy as np

from streamlearn.compiled import Array, float32, float64, inline, int64, kernel
from streamlearn.compiled.lanes import Lanes, convert, lane, splat, sqrt, view, where
from streamlearn.compiled.memory import load, store
from streamlearn.hashing.spaces import INTERCEPT
from streamlearn.learning.losses import Loss
from streamlearn.learning.optimizers import likelihoods, stack
from streamlearn.learning.optimizers.contract import Recipe, Row, State, clip, fetch_ahead
from streamlearn.learning.optimizers.likelihoods import SQUARED, STACK, moderation, observe
from streamlearn.learning.optimizers.stack import LANES

EVIDENCE, SIZE, CONSTANT = 6, 7, 7  # places in a slot; the last is the intercept's
# State.shared goes on after the stack: the means of log N and log Σ x², and the noise's variance.
_LOG_NORM, _LOG_ABSOLUTE_NORM, _NOISE = range(stack.SIZE, stack.SIZE + 3)
_LANE = np.arange(8, dtype=np.int32)
_ONE = 0x3F800000  # a float32's bits rise with its logarithm; these are the bits of 1

_LEAST_SIZE, _GROWTH, _UNLIKE = float32(1e-12), float32(10), float32(1000)
_LEAST_DRIFT = 1e-10  # keeps steps large enough for float32
_LONGEST_TIME = 1 << 25  # about where a frequent feature's H stops growing in float32
_NORM_MEMORY, _NOISE_MEMORY = 1 << 16, 1000


class _Priors(NamedTuple):
    """The parts of τ. In the last two lanes τ is S² and 1, so s there is N and Σ x²."""

    relative: Lanes
    absolute: Lanes
    forgetting: Lanes


@inline
def _lanes(six: tuple[float, ...], rest: float) -> Lanes:
    lanes = splat(rest, np.float32, 8)
    for k in range(LANES):
        lanes = where(load(_LANE, 0, 8) == k, six[k], lanes)
    return lanes


@inline
def _rough_log(value: float) -> float:
    return float64(lane(view(splat(value, np.float32, 1), np.int32), 0) - _ONE)


@inline
def _rough_exp(value: float) -> float:
    return lane(view(splat(value + _ONE, np.int32, 1), np.float32), 0)


@inline
def _priors(optimizer: "Bayes", state: State) -> _Priors:
    index, norm = load(_LANE, 0, 8), _rough_exp(state.shared[_LOG_NORM])
    tightness, is_absolute = 1 / _lanes(optimizer.priors, 1), _lanes(optimizer.absolute, 0)
    absolute = tightness * is_absolute * _rough_exp(state.shared[_LOG_ABSOLUTE_NORM])
    time = float32(min(state.rows[0] + 1, _LONGEST_TIME))
    return _Priors(
        where(index < LANES, tightness * (1 - is_absolute) * norm, _where_lane(EVIDENCE)),
        absolute + _where_lane(SIZE),
        sqrt(norm / (_lanes(optimizer.drifts, _LEAST_DRIFT) * time)),
    )


@inline
def _where_lane(k: int) -> Lanes:
    return where(load(_LANE, 0, 8) == k, splat(1, np.float32, 8), 0)


@inline
def _remembered(evidence: float, forgetting: Lanes) -> Lanes:
    """Halving a float's bits takes its root to within 6%, which is close enough for a rate."""
    whole = splat(evidence, np.float32, 8)
    settled = view((view(whole, np.int32) >> 1) + (_ONE >> 1), np.float32) * forgetting
    return where(whole < settled, whole, settled)


@inline
def _precision(priors: _Priors, evidence: float, size: float) -> Lanes:
    remembered = _remembered(evidence, where(load(_LANE, 0, 8) < LANES, priors.forgetting, 0))
    return (priors.relative + remembered) * (size * size) + priors.absolute


@inline
def _intercept_precision(optimizer: "Bayes", priors: _Priors, evidence: float) -> Lanes:
    return _remembered(evidence, priors.forgetting) + 1 / optimizer.intercept_variance


@inline
def _held(table: Array, at: int, x: float, is_learning: bool) -> tuple[float, float, bool]:
    """x as the model takes it, S, and whether S is out of date.

    A score follows x beyond S only as far as there is evidence for the weight.
    """
    size, known = max(abs(x), _LEAST_SIZE), table[at + SIZE]
    if (size - known) * known == 0:
        return x, size, False
    evidence = table[at + EVIDENCE]
    is_stale = size > known or _was_wild(x, known, evidence)
    return clip(x, known if is_learning else known * (float32(2) + evidence)), known, is_stale


@inline
def _was_wild(x: float, known: float, evidence: float) -> bool:
    return evidence < 1.5 and 0 < abs(x) * _UNLIKE < known


@inline
def _resize(table: Array, row: Row) -> None:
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
def _feature_sums(
    optimizer: "Bayes", state: State, row: Row, is_learning: bool
) -> tuple[Lanes, Lanes, bool]:
    """The features' μ and s, and whether any S is out of date."""
    table, priors, any_stale = state.table, _priors(optimizer, state), False
    means = variances = splat(0, np.float32, 8)
    for i in range(row.start, row.end):
        fetch_ahead(optimizer, state, row, i, 0)
        at = 8 * int64(row.slots[i])
        x, size, is_stale = _held(table, at, row.values[i], is_learning)
        means += load(table, at, 8) * x
        variances += x * x / _precision(priors, table[at + EVIDENCE], size)
        any_stale |= is_stale
    return means, variances, any_stale


@inline
def _with_intercept(
    optimizer: "Bayes", state: State, means: Lanes, variances: Lanes
) -> tuple[Lanes, Lanes]:
    at, is_model = 8 * INTERCEPT, load(_LANE, 0, 8) < LANES
    precision = _intercept_precision(
        optimizer, _priors(optimizer, state), state.table[at + EVIDENCE]
    )
    return (
        where(is_model, means, 0) + load(state.table, at, 8),
        where(is_model, variances, 0) + 1 / precision,
    )


@inline
def _stacked(optimizer: "Bayes", state: State, means: Lanes, variances: Lanes) -> tuple[Any, ...]:
    """The score without its base, and the stack's inputs. Under squared loss a 1 has no unit."""
    z, index = means / moderation(optimizer.likelihood, variances), load(_LANE, 0, 8)
    one = _where_lane(STACK) * (0 if optimizer.likelihood == SQUARED else 1)
    inputs = convert(where(index < LANES, z - lane(z, CONSTANT), one), np.float64)
    return lane(z, CONSTANT) + stack.lead(state.shared, inputs), inputs


@inline
def _score(optimizer: "Bayes", state: State, row: Row, means: Lanes, variances: Lanes) -> float:
    means, variances = _with_intercept(optimizer, state, means, variances)
    return row.base + _stacked(optimizer, state, means, variances)[0]


@inline
def _note_norms(state: State, variances: Lanes) -> None:
    """Geometric means, which one wild row hardly moves."""
    shared, share = state.shared, 1 / min(state.rows[0] + 1, _NORM_MEMORY)
    shared[_LOG_NORM] += (_rough_log(1 + lane(variances, EVIDENCE)) - shared[_LOG_NORM]) * share
    if lane(variances, SIZE) > _LEAST_SIZE * _LEAST_SIZE:
        absolute = _rough_log(lane(variances, SIZE))
        shared[_LOG_ABSOLUTE_NORM] += (absolute - shared[_LOG_ABSOLUTE_NORM]) * share


@inline
def _noise(optimizer: "Bayes", state: State, error: float) -> float:
    """The recent variance of the stack's error, this row's included; 1 if labels have no unit."""
    if optimizer.likelihood != SQUARED:
        return 1.0
    share = max(3 / (state.rows[0] + 3), 1 / _NOISE_MEMORY)
    state.shared[_NOISE] += (error * error + 1e-60 - state.shared[_NOISE]) * share
    return state.shared[_NOISE]


@inline
def _update(optimizer: "Bayes", state: State, row: Row, pull: Lanes, h: float) -> None:
    table, priors, index = state.table, _priors(optimizer, state), load(_LANE, 0, 8)
    at = 8 * INTERCEPT
    step = pull / _intercept_precision(optimizer, priors, table[at + EVIDENCE])
    store(table, at, load(table, at, 8) + where(index == EVIDENCE, h, step))
    pull, evidence = where(index < LANES, pull, 0), _where_lane(EVIDENCE) * h
    for i in range(row.start, row.end):
        fetch_ahead(optimizer, state, row, i, 1)
        at = 8 * int64(row.slots[i])
        x, size, _ = _held(table, at, row.values[i], True)
        step = x / _precision(priors, table[at + EVIDENCE], size) * (pull + evidence * x)
        store(table, at, where(index == SIZE, size, load(table, at, 8) + step))


class Bayes(NamedTuple):
    likelihood: int = likelihoods.LOGISTIC
    priors: tuple[float, ...] = (0.03, 0.3, 3.0, 20.0, 150.0, 100.0)
    drifts: tuple[float, ...] = (1e-6, _LEAST_DRIFT, _LEAST_DRIFT, _LEAST_DRIFT, 1e-5, 1e-3)
    absolute: tuple[float, ...] = (0.0, 1.0, 0.0, 1.0, 0.0, 0.0)
    intercept_variance: float = 16.0

    def width(self) -> int:
        return 8

    def coefficient(self, state: State, slot: int) -> float:
        means = convert(load(state.table, 8 * slot, 8), np.float64)
        if slot != INTERCEPT:
            return stack.lead(state.shared, where(load(_LANE, 0, 8) < LANES, means, 0))
        one = convert(_where_lane(STACK), np.float64)
        leads = where(load(_LANE, 0, 8) < LANES, means - lane(means, CONSTANT), one)
        return lane(means, CONSTANT) + stack.lead(state.shared, leads)

    def score(self, state: State, row: Row) -> float:
        means, variances, _ = _feature_sums(self, state, row, False)
        return _score(self, state, row, means, variances)

    def gather(self, state: State, row: Row) -> Any:
        return _feature_sums(self, state, row, False)

    def score_with(self, state: State, row: Row, gathered: Any) -> float:
        means, variances, _ = _feature_sums(self, state, row, False)
        return _score(self, state, row, means + gathered[0], variances + gathered[1])

    def explain(self, state: State, row: Row, parts: Array) -> tuple[float, float]:
        """Once the row's variances are known, the score is linear in each lane's μ."""
        means, variances, _ = _feature_sums(self, state, row, False)
        kappa = moderation(self.likelihood, _with_intercept(self, state, means, variances)[1])
        for i in range(row.start, row.end):
            at = 8 * int64(row.slots[i])
            leads = where(load(_LANE, 0, 8) < LANES, load(state.table, at, 8) / kappa, 0)
            x = _held(state.table, at, row.values[i], False)[0]
            parts[i] = stack.lead(state.shared, convert(leads, np.float64)) * x
        return _score(self, state, row, splat(0, np.float32, 8), variances) - row.base, row.base

    def learn(self, loss: Loss, state: State, row: Row, label: float, weight: float) -> float:
        index, is_first = load(_LANE, 0, 8), state.rows[0] == 0
        sums, squares, is_stale = _feature_sums(self, state, row, False)
        means, variances = _with_intercept(self, state, sums, squares)
        score, inputs = _stacked(self, state, means, variances)
        predicted = row.base + score
        if is_first or is_stale:
            if is_first:  # there is nothing yet to set the priors by, nor the labels' level
                _note_norms(state, squares)
                level = (label - row.base) * (self.likelihood == SQUARED)
                store(state.table, 8 * INTERCEPT, (1 - _where_lane(EVIDENCE)) * level)
            _resize(state.table, row)
            sums, squares, _ = _feature_sums(self, state, row, True)
            means, variances = _with_intercept(self, state, sums, squares)
            score, inputs = _stacked(self, state, means, variances)

        noise = _noise(self, state, label - row.base - score)
        spread = stack.spread_of(state.shared, inputs)
        uncertainty = min(max(stack.total(spread * inputs), 0.0) / noise, 1e20)
        means = where(index == STACK, score, means)
        variances = where(index == STACK, uncertainty, variances)
        pull, h = observe(self.likelihood, means, variances, row.base, label, weight)
        _update(self, state, row, pull, h)
        stack.update(state.shared, inputs, spread, lane(pull, STACK) / noise, h / noise, weight)
        _note_norms(state, squares)
        return predicted


def constants(loss: str) -> dict[str, Any]:
    """Under squared loss no lane is absolute, so the features' units do not matter at all."""
    chosen: dict[str, Any] = {"likelihood": likelihoods.NAMES.index(loss)}
    return chosen | ({"absolute": (0.0,) * LANES} if loss == "squared" else {})


@kernel
def _fill_precisions(optimizer: Bayes, state: State, slots: Array, rows: Array, out: Array) -> None:
    priors = _priors(optimizer, state)
    for i in range(len(slots)):
        evidence, size = rows[8 * i + EVIDENCE], max(rows[8 * i + SIZE], _LEAST_SIZE)
        if slots[i] == INTERCEPT:
            store(out, 8 * i, _intercept_precision(optimizer, priors, evidence))
        else:
            store(out, 8 * i, _precision(priors, evidence, size))


def precisions(optimizer: Bayes, state: State, slots: Array, rows: Array) -> Array:
    """τ in each lane of these slots, were `rows` their contents."""
    out = np.empty((len(slots), 8), np.float32)
    flat = np.ascontiguousarray(rows, np.float32).ravel()
    _fill_precisions(optimizer, state, slots.astype(np.int64), flat, out.ravel())
    return out


RECIPE = Recipe(Bayes, np.float32, (*stack.prior(), 0.0, 0.0, 0.0), losses=likelihoods.NAMES)
