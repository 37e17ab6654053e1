"""The true model: P(click) = σ(intercept + SPREAD · signal), with a standardised signal."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from data_gen.fields import COUNTS, IDS, Column, Floats, scramble

SPREAD = 1.32  # the log-odds' standard deviation; gives an AUC near 0.79
EFFECTS = 1 << 16  # a value's effect is looked up by its hash among this many normal draws

# Fields small enough that most of their value pairs recur, so that a cross can learn them.
PAIR_CANDIDATES = tuple(
    combinations([f.name for f in IDS if 10 <= f.categories <= 1000 and not f.empty], 2)
)

Columns = Mapping[str, Column]


class LowRankPairs:
    """The sum over pairs of fields of u(value)·v(other value), with vectors of length `rank`.

    The vectors are centred on a sample of rows, so a linear model can learn none of it.
    """

    def __init__(
        self, rng: np.random.Generator, pairs: Sequence[tuple[str, str]], rank: int, sample: Columns
    ) -> None:
        def vectors(name: str) -> tuple[str, Floats]:
            drawn = rng.standard_normal((sample[name].categories + 1, rank))
            return name, drawn - drawn[sample[name].codes].mean(axis=0)

        self._pairs = [(vectors(first), vectors(second)) for first, second in pairs]

    def __call__(self, columns: Columns) -> Floats:
        products = [
            np.einsum("ij,ij->i", *(its.take(columns[name].codes, axis=0) for name, its in pair))
            for pair in self._pairs
        ]
        total: Floats = np.sum(products, axis=0)
        return total


class Signal:
    """A random sum of effects, scaled to mean 0 and variance 1 on a sample of rows.

    With a `rank`, the pairs' effects have that rank and carry half of the variance.
    """

    def __init__(
        self, rng: np.random.Generator, pairs: Sequence[tuple[str, str]], rank: int, sample: Columns
    ) -> None:
        self._effects = rng.standard_normal(EFFECTS)
        self._slopes = {f.name: rng.choice([-0.8, 0.8]) / f.sigma for f in COUNTS}
        # Rare values cannot be learned, so fields with many values matter less.
        terms: list[tuple[tuple[str, ...], float]] = [
            ((f.name,), 1.0 if f.categories < 20_000 else 0.5) for f in IDS
        ]
        terms += [(pair, 5 / len(pairs) ** 0.5) for pair in pairs if not rank]
        self._terms = [
            (names, size, rng.integers(1 << 32, dtype=np.uint32)) for names, size in terms
        ]
        self._low_rank: LowRankPairs | None = None
        if rank:
            low_rank = LowRankPairs(rng, pairs, rank, sample)
            self._low_rank_size = self._sum(sample).std() / low_rank(sample).std()
            self._low_rank = low_rank
        sums = self._sum(sample)
        self._mean, self._deviation = float(sums.mean()), float(sums.std())

    def __call__(self, columns: Columns) -> Floats:
        return (self._sum(columns) - self._mean) / self._deviation

    def _sum(self, columns: Columns) -> Floats:
        total = np.zeros(len(columns[COUNTS[0].name].codes))
        for name, slope in self._slopes.items():
            total += slope * columns[name].codes
        for names, size, salt in self._terms:
            keys = np.array(salt)
            for name in names:
                keys = scramble(columns[name].codes + keys)
            total += size * self._effects.take(keys >> 16)
        if self._low_rank:
            total += self._low_rank_size * self._low_rank(columns)
        return total


def probabilities(signal: Floats, intercept: float) -> Floats:
    odds_against: Floats = np.exp(-intercept - SPREAD * signal)
    return 1 / (1 + odds_against)


def intercept_for(click_rate: float, signal: Floats) -> float:
    """Bisect for the intercept at which the mean probability is the click rate."""
    low, high = -40.0, 40.0
    while high - low > 1e-6:
        middle = (low + high) / 2
        if probabilities(signal, middle).mean() < click_rate:
            low = middle
        else:
            high = middle
    return low
