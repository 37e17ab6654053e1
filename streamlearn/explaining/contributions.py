"""Scores split into the named parts that add up to them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array
from streamlearn.compiled.scratch import Scratch
from streamlearn.explaining.names import find_texts, name_of
from streamlearn.explaining.pairs import largest_pairs
from streamlearn.hashing.spaces import CROSS, minhash_range_bits
from streamlearn.learning import linear
from streamlearn.learning.encoder import Chunk
from streamlearn.learning.model import Model
from streamlearn.rows import Batch
from streamlearn.vw_groups import CONSTANT_FIELD

_USUAL_PAIRS, _MOST_PAIRS = 100, 1000  # named in a row: without `top`, and with it


class Contribution(NamedTuple):
    name: str
    contribution: float


class _Parts(NamedTuple):
    """The parts that can be named: features, and pairs of them."""

    rows: Array
    sizes: Array
    firsts: Array  # entries
    seconds: Array  # −1 but for pairs
    counts: Array  # by row, of all parts, even those that are not listed
    totals: Array  # likewise


def _keys(offsets: Array, hashes: Array) -> Array:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)) << 32 | hashes


class Explained:
    """A chunk, scored, with the way back from each of its entries to the cells that made it."""

    def __init__(self, model: Model, batch: Batch, chunk: Chunk, scratch: Scratch) -> None:
        assert chunk.stand_ins is not None
        self._model, self._batch, self._parents = model, batch, chunk.parents
        self.start, self.end, features = chunk.start, chunk.end, chunk.features
        self.offsets = features.offsets[chunk.start : chunk.end + 1]
        traced_offsets, traced = self.offsets.copy(), slice(0, chunk.entries)
        self._fields, self._hashes = features.fields[traced].copy(), features.hashes[traced].copy()

        model.settle(batch, chunk, scratch)
        self.hashes = features.hashes[: chunk.entries].copy()
        self._traced = np.arange(chunk.entries)  # each entry's place before admission
        if model.encoder.admission:
            before = self._hashes, chunk.stand_ins[traced]
            keys = np.concatenate([_keys(traced_offsets, hashes) for hashes in before])
            order = np.argsort(keys, kind="stable")
            found = order[np.searchsorted(keys[order], _keys(self.offsets, self.hashes))]
            self._traced = found % max(traced.stop, 1)
        self.groups = chunk.stand_ins[self._traced]  # equal for the entries of one field or cross

        self.placed = placed = model.placed(batch, chunk)
        self.slots = placed.slots[: chunk.entries]
        self.scores, self.fixed = np.empty(chunk.end), np.empty((chunk.end, 2))
        self.parts = np.empty(chunk.entries)
        model.score_chunk(batch, placed, self.scores)
        linear.explain_rows(
            model.optimizer, model.state, placed, batch.targets, self.parts, self.fixed
        )

    def _ancestors(self, entries: Array) -> list[list[int]]:
        """For each entry, the plain features that it stands for."""
        traced = self._traced[entries]
        if not len(self._parents):
            return traced[:, None].tolist()
        parents = np.where(self._fields[traced] == CROSS, self._parents[:, traced], -1)
        parents[0] = np.where(self._fields[traced] == CROSS, parents[0], traced)
        return [[parent for parent in column if parent >= 0] for column in parents.T.tolist()]

    def group_names(self, entries: Array) -> list[str]:
        """Such as site, or ad:site."""
        names = self._batch.fields.names
        return [":".join(names[self._fields[i]] for i in its) for its in self._ancestors(entries)]

    def _plain_names(self, traced: Array) -> list[str]:
        known, settings = self._batch.fields, self._model.settings
        fields, hashes = self._fields[traced], self._hashes[traced]
        column_mask, names = (1 << minhash_range_bits(settings)) - 1, []
        texts = find_texts(self._batch, fields, hashes)
        for field, hash, text in zip(fields.tolist(), hashes.tolist(), texts, strict=True):
            if text is None and known.names[field] not in map(known.canonical, settings.minhash):
                is_constant = known.names[field] == CONSTANT_FIELD
                names.append(known.names[field] + ("" if is_constant else " n-gram"))
            elif text is None:
                number, bits = divmod(hash & column_mask, 1 << settings.minhash_bits)
                names.append(f"{known.names[field]} minhash {number}={bits}")
            else:
                names.append(name_of(known.names[field], int(known.seeds[field]), hash, text))
        return names

    def names(self, entries: Array) -> list[str]:
        keys = self.groups[entries].astype(np.int64) << 32 | self.hashes[entries]
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        distinct = entries[firsts]
        ancestors = self._ancestors(distinct)
        needed = np.unique(np.array([i for its in ancestors for i in its], np.int64))
        plain = dict(zip(needed.tolist(), self._plain_names(needed), strict=True))
        names = [" & ".join(plain[i] for i in its) for its in ancestors]
        rare = np.flatnonzero(self.hashes[distinct] != self._hashes[self._traced[distinct]])
        for at, group in zip(rare.tolist(), self.group_names(distinct[rare]), strict=True):
            names[at] = f"{group}=(rare)"
        return [names[copy] for copy in copies.tolist()]

    def _parts(self, top: int | None) -> _Parts:
        counts = np.diff(self.offsets)
        rows, entries = np.repeat(np.arange(len(counts)), counts), np.arange(len(self.parts))
        totals = np.bincount(rows, self.parts, len(counts))
        own = _Parts(rows, self.parts, entries, np.full(len(rows), -1), counts, totals)
        if not self._model.factors:
            return own
        most = _USUAL_PAIRS if top is None else min(top, _MOST_PAIRS)
        pairs = largest_pairs(self._model.factors, self._batch.fields, self.placed, most)
        found = np.nonzero(pairs.parts)
        more = found[0], pairs.parts[found], pairs.firsts[found], pairs.seconds[found]
        rows, sizes, firsts, seconds = map(np.concatenate, zip(own, more, strict=False))
        return _Parts(rows, sizes, firsts, seconds, counts + pairs.counts, totals + pairs.terms)

    def _part_names(self, firsts: Array, seconds: Array) -> list[str]:
        paired = np.flatnonzero(seconds >= 0)
        names = self.names(np.concatenate([firsts, seconds[paired]]))
        for at, second in zip(paired.tolist(), names[len(firsts) :], strict=True):
            names[at] = f"{names[at]} × {second}"
        return names[: len(firsts)]

    def tables(self, top: int | None) -> Iterator[tuple[float, list[str], list[float]]]:
        """Each row's score with its parts' names and sizes, the largest first.

        Past `top`, the rest are summed.
        """
        rows, sizes, firsts, seconds, counts, totals = self._parts(top)
        order = np.argsort(-np.abs(sizes), kind="stable")
        order = order[np.argsort(rows[order], kind="stable")]
        rows, listed = rows[order], np.bincount(rows, minlength=len(counts))
        ranks = np.arange(len(order)) - (np.cumsum(listed) - listed)[rows]
        is_shown = ranks < (len(order) if top is None else top)
        is_shown &= self._batch.targets.faults[self.start :][rows] == 0
        shown, rows = order[is_shown], rows[is_shown]
        names, parts = self._part_names(firsts[shown], seconds[shown]), sizes[shown].tolist()
        listed = np.bincount(rows, minlength=len(counts))
        rests = totals - np.bincount(rows, sizes[shown], len(counts))
        columns = self.scores[self.start :], self.fixed[self.start :], counts - listed, rests
        by_row = zip(*(its.tolist() for its in (*columns, listed, np.cumsum(listed))), strict=True)
        for score, (intercept, base), others, rest, count, end in by_row:
            last = {f"({others:,} others)": rest} if others else {}
            last |= {"(base)": base} if base else {}
            last["(intercept)"] = intercept
            own = slice(end - count, end)
            yield score, [*names[own], *last], [*parts[own], *last.values()]

    def rows(self, top: int | None) -> Iterator[tuple[float, list[Contribution]]]:
        for score, names, parts in self.tables(top):
            yield score, list(map(Contribution, names, parts))


def explain_batch(model: Model, batch: Batch, scratch: Scratch) -> Iterator[Explained]:
    """Each is valid until the next."""
    model.encoder.silence_untrained(batch)
    for chunk in model.encoder.chunks(batch, scratch, traced=True):
        yield Explained(model, batch, chunk, scratch)
