"""What a model makes of a log: its strongest features by name, and each field's importance."""

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from streamlearn.compiled import Array
from streamlearn.compiled.scratch import Scratch
from streamlearn.explaining import texts
from streamlearn.explaining.contributions import Explained, explain_batch
from streamlearn.explaining.pairs import field_pair_moments
from streamlearn.learning.model import Model
from streamlearn.rows import Batch


class Survey:
    def __init__(self, model: Model, top: int) -> None:
        self._model, self._top, self._scratch = model, top, Scratch()
        self._rows = 0
        self._moments: dict[str, Array] = {}  # by field: the sums of its part and of that squared
        self._strongest: dict[int, Counter[tuple[str, float]]] = {}  # by slot: who is seen in it

    def _field_moments(self, explained: Explained, is_good: Array) -> dict[str, Array]:
        _, firsts, groups = np.unique(explained.groups, return_index=True, return_inverse=True)
        shape = len(explained.offsets) - 1, len(firsts)
        by_row = sparse.csr_matrix(
            (explained.parts * is_good, groups, explained.offsets), shape, copy=True
        )
        by_row.sum_duplicates()
        sums = [np.bincount(by_row.indices, by_row.data**power, len(firsts)) for power in (1, 2)]
        return dict(zip(explained.group_names(firsts), np.transpose(sums), strict=True))

    def _strong_features(
        self, explained: Explained, is_good: Array
    ) -> list[tuple[int, str, float, int]]:
        """The strongest slots, each with the feature seen most in it, its weight and its count."""
        entries = np.flatnonzero(is_good)
        _, firsts, counts = np.unique(
            explained.hashes[entries], return_index=True, return_counts=True
        )
        entries = entries[firsts]
        slots = explained.slots[entries]
        is_negative = explained.hashes[entries] & self._model.space.sign_bit != 0
        weights = np.where(is_negative, -1, 1) * self._model.coefficients(slots)
        order = np.lexsort((-counts, slots, -np.abs(weights)))
        order = order[(np.diff(slots[order], prepend=0) != 0) & (weights[order] != 0)][: self._top]
        names = texts.decoded(*explained.names(entries[order]))
        columns = slots[order].tolist(), names, weights[order].tolist()
        return list(zip(*columns, counts[order].tolist(), strict=True))

    def prepare(self, batch: Batch) -> Callable[[int], None]:
        found = []
        for explained in explain_batch(self._model, batch, self._scratch):
            good_rows = batch.targets.faults[explained.start : explained.end] == 0
            is_good = np.repeat(good_rows, np.diff(explained.offsets))
            moments = self._field_moments(explained, is_good)
            if factors := self._model.factors:
                rows = explained.start + np.flatnonzero(good_rows)
                moments |= field_pair_moments(factors, batch.fields, explained.placed, rows)
            found.append((int(good_rows.sum()), moments, self._strong_features(explained, is_good)))
        return functools.partial(self._add, found)

    def _add(self, found: list[Any], end: int) -> None:
        for rows, moments, features in found:
            self._rows += rows
            for field, sums in moments.items():
                self._moments[field] = self._moments.get(field, 0) + sums
            for slot, name, weight, count in features:
                self._strongest.setdefault(slot, Counter())[name, weight] += count
        ranked = sorted(
            self._strongest.items(), key=lambda its: (-abs(next(iter(its[1]))[1]), its[0])
        )
        self._strongest = {
            slot: Counter(dict(seen.most_common(8))) for slot, seen in ranked[: self._top]
        }

    def strongest(self) -> list[dict[str, Any]]:
        most_seen = (seen.most_common(1)[0] for seen in self._strongest.values())
        return [
            {"name": name, "weight": weight, "rows": rows} for (name, weight), rows in most_seen
        ]

    def importance(self) -> dict[str, float]:
        """The standard deviation, over the rows, of each field's part of the score."""
        means = {field: sums / max(self._rows, 1) for field, sums in self._moments.items()}
        spreads = {
            field: max(square - mean**2, 0) ** 0.5 for field, (mean, square) in means.items()
        }
        return {
            field: float(spreads[field]) for field in sorted(spreads, key=lambda f: -spreads[f])
        }
