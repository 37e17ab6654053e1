"""The best constant under quantile loss, which unlike the other losses' is no function of sums."""

import numpy as np

from streamlearn.compiled import Array

_BINS, _NEGATIVE = 1 << 16, 1 << 15


class QuantileFloor:
    """Labels are binned by the top 16 bits of their float32 distance from the first label.

    The loss is linear between labels, so each bin's weight and sum give it exactly at every edge.
    """

    def __init__(self, tau: float) -> None:
        self._tau, self._weights, self._sums = tau, np.zeros(_BINS), np.zeros(_BINS)
        self._first: float | None = None

    def add(self, labels: Array, weights: Array) -> None:
        self._first = float(labels[0]) if self._first is None else self._first
        distances = labels.astype(np.float64) - self._first
        bins = np.clip(distances, -3e38, 3e38).astype(np.float32).view(np.uint32) >> 16
        np.add.at(self._weights, bins, weights)
        np.add.at(self._sums, bins, weights * distances)

    def loss(self) -> float | None:
        """The least mean loss of a constant at the edge of a bin."""
        if self._first is None:
            return None
        used = np.flatnonzero(self._weights)
        used = np.concatenate([used[used >= _NEGATIVE][::-1], used[used < _NEGATIVE]])  # ascending
        weights, sums = (np.cumsum([0, *its[used]]) for its in (self._weights, self._sums))
        edges = ((used + np.array([[0], [1]])) << 16).astype(np.uint32).view(np.float32)
        constants = np.concatenate([edges.min(axis=0), edges.max(axis=0)])
        below = np.concatenate([np.arange(len(used)), np.arange(len(used)) + 1])
        # Σ τ·(label − c) over all rows, plus Σ (c − label) over those below c
        over_all = self._tau * (sums[-1] - constants * weights[-1])
        return float((over_all + constants * weights[below] - sums[below]).min() / weights[-1])
