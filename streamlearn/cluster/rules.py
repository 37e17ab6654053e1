"""How each optimizer's slots are merged, after shards have learned apart from one starting model.

Shard k has moved a weight by Δₖ and gained the evidence eₖ (precision, or squared gradients):

    Δ = Σ I(eₖ)·Δₖ / I(Σ eₖ)           I(e) = (what holds the weight back) + ρ·e

With ρ = 1 and I the precision, this is Bayes' rule with the starting model counted once. But
features that come together all correct the same error, and every shard does so again, so the sum
overshoots. ρ, the stiffness, counts the evidence as if ρ features moved as one: the result goes
from the shards' sum, where a round adds little evidence, to their average, where it adds much.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamlearn.compiled import Array
from streamlearn.errors import UsageError
from streamlearn.hashing.spaces import INTERCEPT
from streamlearn.learning.optimizers import bayes
from streamlearn.learning.optimizers.beliefs import EVIDENCE, SIZE, after_growth
from streamlearn.learning.optimizers.contract import State
from streamlearn.settings import Settings

_LEAST_STIFFNESS = 4.0  # ids that imply each other, such as an ad's and its campaign's
_MOST_GAIN = 1.8  # an error that a round corrects twice over would never shrink
_COARSE_ROWS = 1 << 22  # float32 rounds away what one row adds to the evidence of so many
_TINY = np.float32(1e-18)


def put(table: Array, places: Array, rows: Array) -> None:
    """As table[places] = rows, several times faster."""
    row = np.dtype((np.void, math.prod(table.shape[1:]) * table.itemsize))
    table.ravel().view(row)[places] = np.ascontiguousarray(rows, table.dtype).ravel().view(row)


class Round(NamedTuple):
    """What the rules need to know about the learning that they merge."""

    optimizer: Any
    state: State  # merged, without its table
    shards: int
    growth: float  # its rows over those learned before
    features: float  # in a row
    loss: float  # the mean over its rows
    has_scale: bool  # whether the loss is in the labels' units

    @property
    def curvature(self) -> float:
        """Of the loss, over its squared slope."""
        return 1 / max(self.loss, 1e-30) if self.has_scale else 1.0

    @property
    def evidence_of_a_row(self) -> float:
        """Roughly, and rather too little."""
        return 0.5 if self.has_scale else self.loss / 8


class Overlap(NamedTuple):
    """The slots that several shards have changed."""

    slots: Array
    start: Array  # their rows in the starting model
    changes: Sequence[tuple[Array, Array]]  # for each shard, places among `slots` and its rows

    def total(self, term: Callable[[Array, Array], Array], add: np.ufunc = np.add) -> Array:
        """For each slot, the terms of (places, rows) added up in the shards' order."""
        total = None
        for places, rows in self.changes:
            its = term(places, rows)
            if total is None:
                total = np.zeros((len(self.slots), *its.shape[1:]), its.dtype)
            put(total, places, add(total.take(places, axis=0), its))
        assert total is not None
        return total


def _stable_stiffness(round: Round, growth: float) -> float:
    """The least under which an error that all of a row's features share still shrinks."""
    shards, growth = round.shards, min(growth, 1e6)
    gain = -shards * math.expm1(-round.features * growth / shards)  # of the plain sum
    if gain <= _MOST_GAIN:
        return _LEAST_STIFFNESS
    share = _MOST_GAIN / gain  # solve (1 + ρ·growth/shards)/(1 + ρ·growth) = share
    return max(_LEAST_STIFFNESS, (1 - share) / (growth * (share - 1 / shards)))


def _at_size(rows: Array, sizes: Array, is_intercept: Array) -> Array:
    """Rows of bayes as they would be had their S grown to `sizes`."""
    grows = np.flatnonzero((rows[:, SIZE] < sizes) & (rows[:, SIZE] > 0) & ~is_intercept)
    rows, growth = rows.copy(), (sizes[grows] / rows[grows, SIZE]).astype(np.float64)
    factors, evidence = after_growth(rows[grows, EVIDENCE], growth)
    rows[grows] *= factors[:, None]
    rows[grows, EVIDENCE] = evidence
    np.copyto(rows[:, SIZE], sizes, where=~is_intercept)
    return rows


def _bayes(round: Round, overlap: Overlap) -> Array:
    """Evidence adds up. A lane that forgets holds less, so a round adds more in proportion."""
    is_intercept = overlap.slots == INTERCEPT
    sizes = np.where(is_intercept, 1, overlap.total(lambda _, rows: rows[:, SIZE], np.maximum))
    start = _at_size(overlap.start, sizes, is_intercept)
    known = start[:, EVIDENCE].copy()
    held = bayes.precisions(round.optimizer, round.state, overlap.slots, start)
    held /= np.maximum(sizes * sizes, _TINY**2)[:, None]
    usual = _stable_stiffness(round, round.growth)
    most = max(_stable_stiffness(round, round.growth * 2**k) for k in range(20))
    forgotten = np.maximum(1 - held / np.maximum(known, 1)[:, None], 0)
    stiffness = (usual + (most - usual) * forgotten) / held  # ρ/τ
    # Where gains may have been rounded away, shards are averaged.
    unseen = known * (known > _COARSE_ROWS * round.evidence_of_a_row)

    def terms(places: Array, rows: Array) -> Array:
        moves = _at_size(rows, sizes[places], is_intercept[places]) - start.take(places, axis=0)
        gained = np.maximum(moves[:, EVIDENCE], 0)
        moves *= 1 + stiffness.take(places, axis=0) * (gained + unseen[places])[:, None]
        moves[:, EVIDENCE] = gained
        return moves

    pulls, shards = overlap.total(terms), overlap.total(lambda places, _: unseen[places])
    merged = start + pulls / (1 + stiffness * (pulls[:, EVIDENCE] + shards)[:, None])
    merged[:, EVIDENCE] = known + pulls[:, EVIDENCE]
    return merged


def _averaged(start: Array, shards: Sequence[Array]) -> Array:
    return np.mean(shards, axis=0)


def _by_gradient(
    round: Round,
    overlap: Overlap,
    read: Callable[[Array | slice, Array], tuple[Array, Array]],
    rate: Array | float,
    damping: float = 0.0,
) -> tuple[Array, Array]:
    """For steps of g/(damping + √G/rate). `read` gives the weights and G of (places, rows)."""
    weights, squares = read(slice(None), overlap.start)
    rates = np.broadcast_to(np.float64(rate), squares.shape)
    stiffness = round.curvature * max(round.features / 2, _LEAST_STIFFNESS)

    def inertia(places: Array | slice, gained: Array) -> Array:
        roots = np.sqrt(squares[places]) + np.sqrt(squares[places] + gained)
        return damping + roots / (2 * rates[places]) + stiffness * gained

    def terms(places: Array, rows: Array) -> Array:
        its_weights, its_squares = read(places, rows)
        gained = np.maximum(its_squares - squares[places], _TINY).astype(np.float64)
        return np.column_stack([gained, inertia(places, gained) * (its_weights - weights[places])])

    gained, pull = overlap.total(terms).T
    return weights + pull / inertia(slice(None), gained), squares + gained


def _adagrad(round: Round, overlap: Overlap) -> Array:
    rate = round.optimizer.learning_rate
    merged = _by_gradient(round, overlap, lambda _, rows: (rows[:, 0], rows[:, 1]), rate)
    return np.column_stack(merged)


def _ftrl(round: Round, overlap: Overlap) -> Array:
    """The weights are merged as they are before L1 shrinks them, and z follows from those."""
    optimizer, is_penalised = round.optimizer, overlap.slots != INTERCEPT
    l1, l2 = optimizer.l1 * is_penalised, optimizer.l2 * is_penalised

    def hold(places: Array | slice, squares: Array) -> Array:
        return l2[places] + (optimizer.ftrl_beta + np.sqrt(squares) + _TINY) / rate

    def read(places: Array | slice, rows: Array) -> tuple[Array, Array]:
        return -rows[:, 1] / hold(places, rows[:, 2]), rows[:, 2]

    rate = optimizer.learning_rate
    damping = optimizer.l2 + optimizer.ftrl_beta / rate
    unshrunk, squares = _by_gradient(round, overlap, read, rate, damping)
    held = hold(slice(None), squares)
    z = -unshrunk * held
    weights = (np.clip(z, -l1, l1) - z) / held - optimizer.initial_weight
    return np.column_stack([weights, z, squares, np.sqrt(squares)])


def _normalized(round: Round, overlap: Overlap) -> Array:
    """In the units of the largest scale that has settled; rows with none count for nothing."""
    optimizer, (weight, norms, slope) = round.optimizer, round.state.shared
    scales = overlap.total(lambda _, rows: rows[:, 2], np.maximum)
    unsettled = overlap.total(lambda _, rows: rows[:, 2], np.minimum)
    scales = np.where(scales > 0, scales, unsettled)
    sizes = np.maximum(abs(scales), _TINY)

    def read(places: Array | slice, rows: Array) -> tuple[Array, Array]:
        share = abs(rows[:, 2]) / sizes[places]
        share *= (share <= 1) & ((rows[:, 2] > 0) | (share > 0.01))
        return rows[:, 0] * sizes[places] * share, rows[:, 1] * share**2

    rate = optimizer.learning_rate * math.sqrt(weight / norms)
    rate *= slope if optimizer.follows_label_scale else 1.0
    weights, squares = _by_gradient(round, overlap, read, rate)
    return np.column_stack([weights / sizes, squares, scales, 1 / np.sqrt(squares)])


def _normalized_shared(start: Array, shards: Sequence[Array]) -> Array:
    return np.append(_added(start, shards)[:2], np.mean([shared[2] for shared in shards]))


def _invariant(round: Round, overlap: Overlap) -> Array:
    optimizer, (_, updated, norms, _, _) = round.optimizer, round.state.shared
    scales = overlap.total(lambda _, rows: rows[:, 2], np.maximum)
    sizes = np.maximum(scales, _TINY)

    def read(places: Array | slice, rows: Array) -> tuple[Array, Array]:
        return rows[:, 0] * np.where(rows[:, 2] > 0, rows[:, 2] / sizes[places], 1), rows[:, 1]

    rate = optimizer.learning_rate * (math.sqrt(updated / norms) / sizes if norms else 1.0)
    weights, squares = _by_gradient(round, overlap, read, rate)
    return np.column_stack([weights, squares, scales, np.zeros(len(scales))])


def _sgd(round: Round, overlap: Overlap) -> Array:
    """It keeps no evidence, so a weight is the mean among the shards that changed it."""
    return overlap.total(lambda _, rows: rows) / overlap.total(lambda _, rows: np.ones_like(rows))


def _added(start: Array, shards: Sequence[Array]) -> Array:
    return start + sum(shared - start for shared in shards)


class Rule(NamedTuple):
    slots: Callable[[Round, Overlap], Array]
    shared: Callable[[Array, Sequence[Array]], Array] = _added
    takes_penalties: bool = True  # not those that shrink every weight at every row


RULES = {
    "bayes": Rule(_bayes, _averaged),
    "adagrad": Rule(_adagrad),
    "ftrl": Rule(_ftrl),
    "normalized": Rule(_normalized, _normalized_shared),
    "invariant": Rule(_invariant, takes_penalties=False),
    "sgd": Rule(_sgd, takes_penalties=False),
}


def rule_for(settings: Settings) -> Rule:
    name = settings.optimizer
    if name not in RULES:
        raise UsageError(f"models of the {name} optimizer cannot be merged; choose another")
    if (settings.l1 or settings.l2) and not RULES[name].takes_penalties:
        raise UsageError(
            f"models of the {name} optimizer with --l1 or --l2 cannot be merged; "
            "choose --optimizer ftrl"
        )
    return RULES[name]
