"""Noticing rows that are sorted by label. The model then follows the latest label: its progressive
loss is excellent, and it has learned little else.
"""

import logging
import math

import numpy as np

from streamlearn.compiled import Array, kernel
from streamlearn.errors import DataError
from streamlearn.rows import Targets
from streamlearn.settings import Settings

log = logging.getLogger("streamlearn")

_ROWS, _CLICKS, _RISES, _FALLS, _STREAK, _FIRST, _LAST = range(7)
_TELLING_ROWS = 100
_TELLING_CHANGES = 20  # that a random order would have; one change is then beyond chance
_SORTED_CHANGES = 10  # at most; a few sorted files may have been joined
_BLOCK_SHARE = 0.1  # of the rows; a label with fewer may just come in bursts
_SURPRISE = 50  # −ln of the chance of the last streak


@kernel
def _count(targets: Targets, rows: int, counts: Array) -> None:
    seen, clicks, rises, falls, streak, last = counts[0], 0, 0, 0, counts[_STREAK], counts[_LAST]
    for r in range(rows):
        label = np.float64(targets.labels[r])
        if targets.faults[r] == 0 and targets.weights[r] > 0 and not math.isnan(label):
            if seen == 0:
                counts[_FIRST] = label
            rises, falls = rises + (label > last), falls + (label < last)
            streak = streak * (label == last) + 1
            seen, clicks, last = seen + 1, clicks + (label == 1), label
    counts[_ROWS], counts[_STREAK], counts[_LAST] = seen, streak, last
    counts[_CLICKS] += clicks
    counts[_RISES] += rises
    counts[_FALLS] += falls


class OrderWatch:
    def __init__(self, settings: Settings) -> None:
        self._is_binary = settings.has_binary_labels
        self._counts = np.array([0, 0, 0, 0, 0, math.nan, math.nan])
        self.refuses = False  # whether `check` fails where the order is beyond doubt

    def look(self, targets: Targets, rows: int) -> None:
        _count(targets, rows, self._counts)

    def state(self) -> Array:
        return self._counts

    def merge(self, state: Array) -> None:
        """Add the rows of another's `state`, which come next."""
        if state[_ROWS]:
            counts, step = self._counts, state[_FIRST] - self._counts[_LAST]
            goes_on = state[_STREAK] == state[_ROWS] and step == 0
            counts[_STREAK] = state[_STREAK] + counts[_STREAK] * goes_on
            counts[_FIRST] = counts[_FIRST] if counts[_ROWS] else state[_FIRST]
            counts[:_STREAK] += state[:_STREAK]
            counts[_RISES] += step > 0
            counts[_FALLS] += step < 0
            counts[_LAST] = state[_LAST]

    def _finding(self) -> tuple[str, bool] | None:
        """What is wrong, and whether the model is surely spoiled."""
        rows, clicks, rises, falls, streak = map(int, self._counts[:_FIRST])
        if rows < _TELLING_ROWS:
            return None
        changes = rises + falls
        if not self._is_binary:
            is_sorted = changes and not (rises and falls) and rows - streak > _TELLING_CHANGES
            return ("the rows are sorted by label", False) if is_sorted else None
        expected = 2 * clicks * (rows - clicks) / rows  # Wald and Wolfowitz's runs test
        if expected >= _TELLING_CHANGES and changes <= expected / 10:
            # Sorted rows end with another label than they begin with. Bursts of a rare one do not.
            is_rare = min(clicks, rows - clicks) < max(_TELLING_ROWS, _BLOCK_SHARE * rows)
            may_be_bursts = is_rare and rises == falls
            return (
                f"the rows are sorted or grouped by label (changes of label: {changes:,}; "
                f"in a random order: about {expected:,.0f})",
                changes <= _SORTED_CHANGES and not may_be_bursts,
            )
        alike = clicks if self._counts[_LAST] else rows - clicks
        if streak >= _TELLING_ROWS and streak * math.log(rows / alike) > _SURPRISE:
            return f"the last {streak:,} rows all have the same label", False
        return None

    def complaint(self) -> str | None:
        finding = self._finding()
        return finding and (
            f"{finding[0]}, so the loss flatters a model that leans to the last rows' label; "
            "pass --shuffle"
        )

    def check(self) -> None:
        if finding := self._finding():
            if finding[1] and self.refuses:
                raise DataError(f"{self.complaint()}, or --no-shuffle to keep this model")
            log.warning(self.complaint())
