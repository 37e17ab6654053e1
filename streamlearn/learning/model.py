"""The model: resolved settings, the table, and the path from a batch to scores."""

import hashlib
import threading
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamlearn.compiled import Array
from streamlearn.compiled.scratch import Scratch
from streamlearn.errors import DataError, UsageError, printable
from streamlearn.hashing.fields import Fields, fold
from streamlearn.hashing.spaces import INTERCEPT, SlotMap, Space
from streamlearn.layout import Layout
from streamlearn.learning import linear, optimizers, table
from streamlearn.learning.crosses import Crosser
from streamlearn.learning.linear import Placed
from streamlearn.learning.losses import LOSSES
from streamlearn.learning.optimizers.contract import Optimizer, State
from streamlearn.rows import Batch, Features
from streamlearn.settings import FIXED_GROUPS, Settings, option

_FETCHES_IN_FLIGHT = 48


class DivergedError(DataError):
    """The weights have left the finite numbers, so the model is of no use."""

    def __init__(self, place: str) -> None:
        super().__init__(
            f"{place}: the model has diverged; train again with a lower --learning-rate, smaller "
            "values or --optimizer auto"
        )


class Chunk(NamedTuple):
    """The rows from `start` to `end` of a batch. Their features begin at entry 0."""

    start: int
    end: int
    features: Features
    is_placed: bool  # whether the hashes have become slots


class Model:
    def __init__(
        self, settings: Settings, space: Space | None = None, optimizer: Optimizer | None = None
    ) -> None:
        """A model that has learned nothing. A model file supplies the other arguments."""
        self.settings = optimizers.resolve(settings)
        if settings.field_bits and settings.hash_space != "per-field":
            raise UsageError("--field-bits has a use only with --hash-space per-field; add that")
        self.optimizer = optimizers.build(self.settings) if optimizer is None else optimizer
        self.loss = LOSSES[settings.loss]
        self.space = space or Space(self.settings)
        self.layout = Layout(label=None if settings.label is None else fold(settings.label))
        recipe = optimizers.RECIPES[self.settings.optimizer]
        self.width = self.optimizer.width()
        self.state = State(
            table.allocate(self.space.slots, self.width, recipe.dtype),
            np.array(recipe.shared, np.float64),
            np.zeros(1, np.int64),
            np.array([np.inf, -np.inf]),
        )
        self.has_diverged = False
        self._maps: weakref.WeakKeyDictionary[Fields, tuple[SlotMap, Crosser | None]]
        self._maps = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    def reconfigure(self, changes: Mapping[str, Any]) -> None:
        """Take new settings for reading and running. The model's own may only be repeated."""
        wanted = self.settings.updated(changes)
        if wanted.optimizer == "auto":
            wanted = wanted.updated({"optimizer": optimizers.automatic(wanted)})
        for name, stored in self.settings.of_groups(*FIXED_GROUPS).items():
            if name == "label" and fold(wanted.label or "") == self.layout.label:
                self.layout.label_guessed = False
            elif getattr(wanted, name) != stored:
                stored = self.layout.label if name == "label" else stored
                raise UsageError(
                    f"the model was trained with {option(name)} {printable(repr(stored))}, which "
                    "cannot change; leave the option out, or train a new model"
                )
        self.settings = wanted

    @property
    def rows_learned(self) -> int:
        return int(self.state.rows[0])

    @property
    def slots(self) -> Array:
        """The table, one slot a row."""
        return self.state.table[: self.space.slots * self.width].reshape(-1, self.width)

    def _map_of(self, fields: Fields) -> tuple[SlotMap, Crosser | None]:
        with self._lock:
            if fields not in self._maps:
                proxy, crosses = weakref.proxy(fields), self.settings.crosses
                crosser = Crosser(crosses, proxy) if crosses else None
                self._maps[fields] = SlotMap(self.space, proxy), crosser
            slot_map, crosser = self._maps[fields]
            slot_map.refresh()
            if crosser:
                crosser.refresh()
            return slot_map, crosser

    def _place(self, fields: Fields, chunk: Chunk) -> Placed:
        start, end, features, is_placed = chunk
        count = int(features.offsets[end])
        if not is_placed:
            self._map_of(fields)[0].place(features, count)
        lookahead = _FETCHES_IN_FLIGHT + count // max(end - start, 1) // 2
        lookahead = min(lookahead, len(features.hashes) - count)
        return Placed(features.offsets, features.hashes, features.values, start, end, lookahead)

    def chunks(self, batch: Batch, scratch: Scratch) -> Iterator[Chunk]:
        """The batch's rows, scaled and crossed: one chunk or more. This uses the batch up.

        It may run while another thread learns. Crossing can find more rows to be bad.
        """
        if batch.has_values and self.settings.value_scale == "log":
            linear.compress_values(batch.features.values, batch.features.offsets[batch.size])
        slot_map, crosser = self._map_of(batch.fields)
        whole = [(0, batch.size, batch.features)]
        for start, end, features in (
            crosser.chunks(batch, scratch) if crosser and batch.size else whole
        ):
            if not self.space.per_field:  # there, rows before these may yet add ranges
                slot_map.place(features, int(features.offsets[end]))
            yield Chunk(start, end, features, not self.space.per_field)

    def score(self, batch: Batch, scratch: Scratch) -> Array:
        """NaN for a bad row."""
        scores = scratch.array("scores", np.float64, batch.size)[: batch.size]
        for chunk in self.chunks(batch, scratch):
            placed = self._place(batch.fields, chunk)
            reached = linear.score_rows(self.optimizer, self.state, placed, batch.targets, scores)
            if reached < chunk.end:
                raise DivergedError(batch.origin.locate(reached))
        return scores

    def learn(self, batch: Batch, chunk: Chunk, scores: Array) -> None:
        """Learn a chunk's rows, writing the score that each had just before."""
        slot_map, targets = self._map_of(batch.fields)[0], batch.targets
        with self._lock:
            if names := slot_map.new_fields(batch.features, targets, chunk.start, chunk.end):
                self._add_fields(names, batch.fields)
        placed = self._place(batch.fields, chunk)
        reached = linear.learn_rows(self.optimizer, self.loss, self.state, placed, targets, scores)
        if reached < chunk.end:
            self.has_diverged = True
            raise DivergedError(batch.origin.locate(reached))

    def _add_fields(self, names: list[str], fields: Fields) -> None:
        sizes = {name: self.space.bits_for(name, fields) for name in names}
        old = self.slots
        needed = len(old) + self.space.per_field * sum(1 << bits for bits in sizes.values())
        if needed * self.width > len(self.state.table):
            grown = table.allocate(max(needed, len(old) * 5 // 4), self.width, old.dtype.type)
            grown[: old.size] = old.ravel()
            self.state = self.state._replace(table=grown)
        for name, bits in sizes.items():
            self.space.add(name, bits)

    def predictions(self, scores: Array) -> Array:
        """Probabilities under logistic loss; otherwise the scores."""
        out = np.empty(len(scores))
        linear.predict_rows(self.loss, scores, out)
        return out

    def used_slots(self) -> Iterator[Array]:
        """The indices of the slots that have learned, a stretch of the table at a time."""
        slots = self.slots
        for start in range(0, len(slots), 1 << 16):
            words = slots[start : start + (1 << 16)].view(np.uint64)
            used = words[:, 0].copy()
            for column in words.T[1:]:
                used |= column
            yield (np.flatnonzero(used) + start).astype(np.uint32)

    def table_use(self) -> tuple[int, int]:
        """How many of the features' slots have learned, and how many hold a weight other than 0."""
        used = nonzero = 0
        for slots in self.used_slots():
            slots = slots[slots != INTERCEPT]
            weights = np.empty(len(slots))
            linear.read_coefficients(self.optimizer, self.state, slots, weights)
            used, nonzero = used + len(slots), nonzero + int(np.count_nonzero(weights))
        return used, nonzero

    def digest(self) -> str:
        """Equal for two models of the same settings only if they have learned the same."""
        digest = hashlib.sha256(self.state.shared.tobytes() + self.state.rows.tobytes())
        for slots in self.used_slots() if self.rows_learned else ():
            digest.update(slots.tobytes() + self.slots.take(slots, axis=0).tobytes())
        return digest.hexdigest()[:32]
