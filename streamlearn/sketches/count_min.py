"""`CountMin`: approximate counts of any number of keys in fixed memory, with the most frequent."""

import math
import numbers
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamlearn.compiled import Array, inline, kernel, tables
from streamlearn.compiled.lanes import convert, splat
from streamlearn.compiled.memory import store
from streamlearn.compiled.scratch import Scratch
from streamlearn.errors import DataError, UsageError, whole_number
from streamlearn.hashing.murmur import load_spans, murmur
from streamlearn.readers.arrow_values import as_text, presence
from streamlearn.rows import Spans
from streamlearn.sketches.counters import add, add_conservatively, estimate_all
from streamlearn.sketches.keys import Key, as_arrow, as_sequence, holds_keys, is_key, key_text
from streamlearn.storage import archive

FORMAT_VERSION = 1
_KIND = "Count-Min sketch"
_LARGEST = 2**63 - 1
_KEYS_A_PART = 1 << 17
_scratch = Scratch()
_KeysAt = Callable[[list[int]], list[Any]]


@kernel
def _identify(text: Spans, count: int, seed: int, ids: Array) -> None:
    """64 bits for each key: its hashes under the seed and under the seed's complement."""
    seeds = splat(seed, np.uint32, 8)
    for at in range(0, count, 8):
        starts, lengths = load_spans(text.starts, text.lengths, at, count)
        high = convert(murmur(text.data, starts, lengths, seeds), np.int64)
        store(ids, at, high << 32 | convert(murmur(text.data, starts, lengths, ~seeds), np.int64))


@inline
def _is_news(seen: Array, key: int) -> bool:
    """Put the key in an open-addressing set, and say whether it was missing."""
    at, entry = key & (len(seen) - 1), key | 1
    while seen[at] != entry:
        if seen[at] == 0:
            seen[at] = entry
            return True
        at = (at + 1) & (len(seen) - 1)
    return False


@kernel
def _count(
    counters: Array,
    conservative: bool,
    ids: Array,
    counts: Array,
    tracked: Array,
    bar: int,
    seen: Array,
    found: Array,
) -> int:
    """Count the keys, and list the untracked ones whose estimate passes the bar."""
    for key in tracked:
        _is_news(seen, key)
    news = 0
    for i in range(len(ids)):
        if conservative:
            estimate = add_conservatively(counters, ids[i], counts[i], _LARGEST)
        else:
            estimate = add(counters, ids[i], counts[i], _LARGEST)
        if estimate > bar and counts[i] and _is_news(seen, ids[i]):
            found[news] = i
            news += 1
    return news


def _checked_counts(counts: Any, size: int) -> Array:
    given = np.asarray(1 if counts is None else counts)
    if given.shape not in ((), (size,)):
        raise DataError(f"there are {size:,} keys but {given.size:,} counts; give one for each")
    is_whole = given.dtype.kind in "iub" or (
        given.dtype.kind == "f" and (given == given // 1).all()
    )
    if not is_whole or (
        given.size and not 0 <= given.min().item() <= given.max().item() <= _LARGEST
    ):
        raise DataError("counts must be whole numbers from 0 to 2**63 - 1")
    return np.broadcast_to(given.astype(np.int64), size)


class CountMin:
    """An estimate is never below the true count. With probability 1 − e^(−depth) it is at most
    `error_bound` = total·e/width above it.

    `conservative` updates err less, but rule out `inner_product`. The `track` most frequent keys
    are kept for `top`. With a `half_life`, all counts are halved after every so many keys.

    >>> sketch = CountMin.from_error(epsilon=0.001, delta=0.01)
    >>> sketch.update(["a", "b", "a"])
    >>> sketch.estimate("a"), sketch.top(1)
    (2, [('a', 2)])
    """

    def __init__(
        self,
        width: int,
        depth: int,
        seed: int = 0,
        *,
        conservative: bool = False,
        track: int = 1000,
        half_life: int | None = None,
    ) -> None:
        self.width = whole_number("width", width, 1, 2**31 - 1)
        self.depth = whole_number("depth", depth, 1, 64)
        self.seed = whole_number("seed", seed, 0, 2**32 - 1)
        self.conservative = bool(conservative)
        self.track = whole_number("track", track, 1, 10**7)
        self.half_life = (
            None if half_life is None else whole_number("half_life", half_life, 1, _LARGEST)
        )
        flat = tables.allocate(self.width, self.depth, np.int64, "allow a larger error")
        self._counters = flat.reshape(self.depth, self.width)
        self._total = self._since_ageing = 0
        self._ids: Array = np.zeros(0, np.int64)  # of the tracked keys
        self._keys: list[Key] = []
        self._waiting: tuple[list[Key], list[int]] = [], []  # single updates, applied in bulk

    @classmethod
    def from_error(cls, epsilon: float, delta: float, seed: int = 0, **options: Any) -> "CountMin":
        """A sketch that errs by more than epsilon·total with a probability of at most delta."""
        if not (0 < epsilon < 1 and 0 < delta < 1):
            raise UsageError(
                f"epsilon and delta must lie between 0 and 1, not {epsilon} and {delta}"
            )
        return cls(math.ceil(math.e / epsilon), math.ceil(-math.log(delta)), seed, **options)

    @property
    def total(self) -> int:
        """The sum of all counts."""
        self._catch_up()
        return self._total

    @property
    def error_bound(self) -> float:
        return math.e / self.width * self.total

    def _parts(self, keys: Any) -> Iterator[tuple[Array, Array, _KeysAt]]:
        """The keys' ids, which of them are not null, and a way back to each key."""
        chunks = as_arrow(keys)
        is_plain = chunks is not None and all(holds_keys(chunk.type) for chunk in chunks)
        is_plain &= not (
            isinstance(keys, list) and any(c.type == pa.binary() for c in chunks or ())
        )
        if not is_plain:
            keys = keys.to_pylist() if hasattr(keys, "to_pylist") else list(keys)
            chunks = [pa.array(list(map(key_text, keys)), pa.large_binary())]
        for chunk in chunks or ():
            for at in range(0, len(chunk), _KEYS_A_PART):
                part = chunk.slice(at, _KEYS_A_PART)
                ids = _scratch.array("ids", np.int64, len(part))
                _identify(as_text(part, _scratch, "keys"), len(part), self.seed, ids)

                def keys_at(places: list[int], part: pa.Array = part, at: int = at) -> list[Key]:
                    return [part[i].as_py() if is_plain else keys[at + i] for i in places]

                yield ids[: len(part)], presence(part), keys_at

    def update(self, keys: Any, counts: Any = None) -> None:
        """Count one key, or a list, NumPy or Arrow array of them. Nulls are passed over."""
        if is_key(keys):
            is_usual = counts is None or (type(counts) is int and 0 <= counts <= _LARGEST)
            count = (1 if counts is None else counts) if is_usual else _checked_counts(counts, 1)[0]
            self._waiting[0].append(keys)
            self._waiting[1].append(count)
            if len(self._waiting[0]) == _KEYS_A_PART:
                self._catch_up()
            return
        self._catch_up()
        keys = as_sequence(keys, "a key or a sequence of keys")
        counts, done = _checked_counts(counts, len(keys)), 0
        for ids, present, keys_at in self._parts(keys):
            self.update_ids(ids, counts[done : done + len(ids)] * present, keys_at)
            done += len(ids)

    def _catch_up(self) -> None:
        (keys, counts), self._waiting = self._waiting, ([], [])
        if keys:
            self.update(keys, counts)

    def update_ids(self, ids: Array, counts: Array, keys_at: _KeysAt) -> None:
        """Count keys that are hashed already. `keys_at` is asked for the few that get tracked."""
        start = 0
        while start < len(ids):
            end = min(len(ids), start + (self.half_life or _LARGEST) - self._since_ageing)
            is_full = len(self._ids) == self.track
            bar = int(self._estimates(self._ids).min()) if is_full else 0
            size = 1 << (2 * (len(self._ids) + end - start)).bit_length()
            seen, found = (
                _scratch.array("seen", np.int64, size)[:size],
                np.empty(end - start, np.int64),
            )
            seen[:] = 0
            part = ids[start:end], counts[start:end]
            news = _count(self._counters, self.conservative, *part, self._ids, bar, seen, found)
            self._track(ids[start + found[:news]], start + found[:news], keys_at)
            halves = int((part[1] >> 32).sum()), int((part[1] & 0xFFFFFFFF).sum())  # cannot wrap
            self._total += (halves[0] << 32) + halves[1]
            self._since_ageing += end - start if self.half_life else 0
            if self._since_ageing == self.half_life:
                self._since_ageing = 0
                self.age(0.5)
            start = end

    def _estimates(self, ids: Array) -> Array:
        out = np.empty(len(ids), np.int64)
        estimate_all(self._counters, ids, out)
        return out

    def _track(self, ids: Array, places: Array, keys_at: _KeysAt) -> None:
        """Keep the most frequent among the tracked keys and these new ones."""
        if len(ids):
            old, ids = len(self._ids), np.concatenate([self._ids, ids])
            kept = np.sort(np.argsort(-self._estimates(ids), kind="stable")[: self.track])
            self._keys = [self._keys[i] for i in kept[kept < old].tolist()]
            self._keys += keys_at(places[kept[kept >= old] - old].tolist())
            self._ids = ids[kept]

    def estimate(self, keys: Any) -> Any:
        """An int for one key; a NumPy array for many."""
        self._catch_up()
        if is_key(keys):
            return int(self.estimate([keys])[0])
        parts = self._parts(as_sequence(keys, "a key or a sequence of keys"))
        found = [self._estimates(ids) * present for ids, present, _ in parts]
        return np.concatenate([np.zeros(0, np.int64), *found])

    def top(self, n: int = 10) -> list[tuple[Key, int]]:
        """The n most frequent keys with their estimates, the most frequent first."""
        if whole_number("n", n, 0, _LARGEST) > self.track:
            raise UsageError(f"this sketch tracks {self.track:,} keys; make it with track={n}")
        self._catch_up()
        estimates = self._estimates(self._ids)
        order = np.lexsort((self._ids, -estimates))[:n].tolist()
        return [(self._keys[i], int(estimates[i])) for i in order if estimates[i]]

    def age(self, factor: float = 0.5) -> None:
        """Multiply every count by `factor`, rounding down, so that recent keys weigh more."""
        if not 0 <= factor <= 1:
            raise UsageError(f"the factor must be from 0 to 1, not {factor}")
        self._catch_up()
        if factor < 1:
            np.multiply(self._counters, factor, out=self._counters, casting="unsafe")
            self._total = int(self._total * factor)

    def _match(self, other: "CountMin", action: str) -> None:
        mine, theirs = (
            (s.width, s.depth, s.seed) if isinstance(s, CountMin) else s for s in (self, other)
        )
        if mine != theirs:
            raise UsageError(
                f"cannot {action} sketches of width, depth and seed {mine} and {theirs}; "
                "make them alike"
            )
        self._catch_up()
        other._catch_up()

    def merge(self, other: "CountMin") -> "CountMin":
        """Add another sketch's counts to this one, which is returned."""
        self._match(other, "merge")
        self._counters[:] = np.minimum(self._counters, _LARGEST - other._counters) + other._counters
        self._total += other._total
        self.conservative |= other.conservative
        places = np.flatnonzero(~np.isin(other._ids, self._ids))
        self._track(other._ids[places], places, lambda at: [other._keys[i] for i in at])
        return self

    def inner_product(self, other: "CountMin") -> int:
        """An estimate of Σ count·other's count over all keys, never below the truth."""
        self._match(other, "compare")
        if self.conservative or other.conservative:
            raise UsageError("a conservative sketch has no inner product; use conservative=False")
        exact = np.int64 if self._total * other._total <= _LARGEST else object
        rows = zip(self._counters, other._counters, strict=True)
        return min(int(a.astype(exact) @ b.astype(exact)) for a, b in rows)

    def save(self, path: archive.FilePath) -> None:
        self._catch_up()
        names = "width", "depth", "seed", "conservative", "track", "half_life"
        keys = [
            [key.hex()]
            if isinstance(key, bytes)
            else int(key)
            if isinstance(key, numbers.Integral)
            else key
            for key in self._keys
        ]
        meta = {
            "settings": {name: getattr(self, name) for name in names},
            "total": self._total,
            "since_ageing": self._since_ageing,
            "keys": keys,
        }
        archive.write(
            path, _KIND, FORMAT_VERSION, meta, {"counters": self._counters, "ids": self._ids}
        )

    @classmethod
    def load(cls, path: archive.FilePath) -> "CountMin":
        def build(file: archive.Archive) -> "CountMin":
            sketch, keys = cls(**file.meta["settings"]), file.meta["keys"]
            sketch._keys = [bytes.fromhex(key[0]) if isinstance(key, list) else key for key in keys]
            sketch._ids = np.zeros(len(keys), np.int64)
            sketch._total, sketch._since_ageing = file.meta["total"], file.meta["since_ageing"]
            file.fill("counters", sketch._counters)
            file.fill("ids", sketch._ids)
            return sketch

        return archive.read(path, _KIND, FORMAT_VERSION, build)
