"""One set of factors from those of several shards.

Features are matched by key, and columns by name. A bucket keeps its eight commonest features.
Each number of a vector is the shards' mean, weighted by the squared gradients that each shard added
to it, so a feature that only one shard saw keeps all that it learned. Gates are weighted by their
precisions.
"""

from collections.abc import Sequence

import numpy as np

from streamlearn.compiled import Array
from streamlearn.learning.factor_owners import COUNTS, HOMES, KEYS, WAYS
from streamlearn.learning.factor_terms import HEADER
from streamlearn.learning.factors import Snapshot, gate_count, table_width

_TINY = 1e-20


def _places(snapshot: Snapshot) -> tuple[Array, Array, Array]:
    """The keys, counts and homes of the places that are taken."""
    keys, counts, homes = (snapshot.owners[:, at : at + WAYS] for at in (KEYS, COUNTS, HOMES))
    return keys[keys != 0], counts[keys != 0], homes[keys != 0]


def _merged_owners(shards: Sequence[Snapshot]) -> Array:
    keys, counts, homes = map(np.concatenate, zip(*map(_places, shards), strict=True))
    keys, copies = np.unique(keys, return_inverse=True)
    most = np.zeros(len(keys), np.int32)
    np.maximum.at(most, copies, counts)
    is_settled = np.bincount(copies, homes > 0, len(keys)) > 0
    owners = np.zeros_like(shards[0].owners)
    buckets = (keys >> 1) & (len(owners) - 1)
    order = np.lexsort((-most, ~is_settled, buckets))
    ways = np.arange(len(order)) - np.searchsorted(buckets[order], buckets[order])
    kept, ways = order[ways < WAYS], ways[ways < WAYS]
    buckets, is_settled = buckets[kept], is_settled[kept]
    owners[buckets, KEYS + ways], owners[buckets, COUNTS + ways] = keys[kept], most[kept]
    owners[buckets, HOMES + ways] = is_settled.cumsum() * is_settled
    return owners


def _homes_of(keys: Array, snapshot: Snapshot) -> tuple[Array, Array]:
    """Which of the keys have vectors in the snapshot, and their homes there."""
    own_keys, _, homes = _places(snapshot)
    _, found, places = np.intersect1d(keys, own_keys[homes > 0], True, return_indices=True)
    return found, homes[homes > 0][places]


def _aligned(snapshot: Snapshot, keys: Array, names: list[str]) -> tuple[Array, Array, Array]:
    """Where a snapshot's features and numbers go in the merged table, and those numbers."""
    found, homes = _homes_of(keys, snapshot)
    length, columns = snapshot.length, np.array([names.index(name) for name in snapshot.names], int)
    places = (columns[:, None] * length + np.arange(length)).ravel()
    halves = snapshot.vectors[homes, HEADER:].reshape(len(homes), 2, -1)
    return found, places, halves[:, :, : len(places)]


def _merged_vectors(
    shards: Sequence[Snapshot], start: Snapshot | None, keys: Array, names: list[str]
) -> Array:
    """Where no shard has both a feature and a column, the vector starts from zero."""
    width = table_width(len(names), shards[0].length)
    merged = np.zeros((len(keys) + 1, HEADER + 2 * width), np.float32)
    header, means, squares = np.split(merged[1:], [HEADER, HEADER + width], axis=1)
    weights = np.zeros_like(means)
    if start is not None and len(_homes_of(keys, start)[0]):
        found, places, halves = _aligned(start, keys, names)
        squares[np.ix_(found, places)] = halves[:, 1]
    before = squares.copy()
    for shard in (shard for shard in shards if len(_homes_of(keys, shard)[0])):
        found, places, halves = _aligned(shard, keys, names)
        at = np.ix_(found, places)
        added = np.maximum(halves[:, 1] - before[at], 0)
        squares[at] += added
        weights[at] += added + _TINY
        means[at] += (halves[:, 0] - means[at]) * ((added + _TINY) / weights[at])
        header[found] = shard.vectors[_homes_of(keys, shard)[1], :HEADER]
    return merged


def _merged_gates(shards: Sequence[Snapshot], names: list[str]) -> tuple[Array, Array, Array]:
    gates, means, precisions, voters = np.zeros((4, gate_count(len(names))))
    for shard in shards:
        columns = np.array([names.index(name) for name in shard.names], int)
        low, high = np.sort(columns[np.array(np.tril_indices(len(columns)))], axis=0)
        at, precision = high * (high + 1) // 2 + low, 1.0 / shard.gate_variances[: len(low)]
        gates[at] += shard.gates[: len(at)] * precision
        means[at] += shard.gate_means[: len(at)] * precision
        precisions[at] += precision
        voters[at] += 1
    precisions[voters == 0] = voters[voters == 0] = 1
    merged = np.array([gates, means, voters]) / precisions
    return tuple(merged.astype(np.float32))


def merge(shards: Sequence[Snapshot], start: Snapshot | None = None) -> Snapshot:
    """`start` is what every shard began from, if that was not nothing."""
    names = list(dict.fromkeys(name for shard in shards for name in shard.names))
    owners = _merged_owners(shards)
    keys, _, homes = _places(shards[0]._replace(owners=owners))
    vectors = _merged_vectors(shards, start, keys[homes > 0][np.argsort(homes[homes > 0])], names)
    shared = np.mean([shard.shared for shard in shards], axis=0)
    gates = _merged_gates(shards, names)
    return Snapshot(tuple(names), shards[0].length, owners, vectors, *gates, shared)
