"""Which features own factor vectors: those that recur, as far as the table has room.

A feature's key picks a bucket of eight places. Each bucket is a Misra-Gries summary: a newcomer
takes a place whose count is 0, and otherwise all eight counts fall by one. So no two features share
a vector, and a flood of one-off ids cannot displace a common feature.

A bucket holds eight keys, their counts, and their homes. A home is a row of the vectors' table,
handed out in order from 1. It is negated while its place's feature has yet to earn it.
"""

import numpy as np

from streamlearn.compiled import Array, inline, int64
from streamlearn.compiled.lanes import bits, lane, splat, view
from streamlearn.compiled.memory import load, prefetch, store, trailing_zeros
from streamlearn.hashing.murmur import murmur_of_code

WAYS = 8
KEYS, COUNTS, HOMES, BUCKET = 0, WAYS, 2 * WAYS, 3 * WAYS
MOST_COUNT = 1000  # so that a feature that has stopped coming gives way in time


@inline
def key_of(slot: int, field_seed: int) -> int:
    """An int32 that is never 0, which marks an empty place."""
    hashed = murmur_of_code(splat(slot, np.uint32, 1), splat(field_seed, np.uint32, 1))
    return int64(lane(view(hashed | 1, np.int32), 0))


@inline
def bucket_of(owners: Array, key: int) -> int:
    return BUCKET * ((key >> 1) & (len(owners) // BUCKET - 1))


@inline
def fetch_bucket(owners: Array, key: int) -> None:
    prefetch(owners, bucket_of(owners, key))
    prefetch(owners, bucket_of(owners, key) + HOMES)


@inline
def home_of(owners: Array, key: int) -> int:
    """Above 0 if the feature has vectors."""
    bucket = bucket_of(owners, key)
    found = bits(load(owners, bucket + KEYS, 8) == key)
    return int64(owners[bucket + HOMES + trailing_zeros(found)]) if found else 0


@inline
def count_sighting(owners: Array, homes_used: Array, key: int, needed: int) -> int:
    """Returns the feature's home if it has earned one just now, and otherwise 0."""
    bucket = bucket_of(owners, key)
    found = bits(load(owners, bucket + KEYS, 8) == key)
    if found:
        place = bucket + trailing_zeros(found)
    else:
        counts = load(owners, bucket + COUNTS, 8)
        free = bits(counts == 0)
        if not free:
            store(owners, bucket + COUNTS, counts - 1)
            return 0
        unsettled = free & bits(load(owners, bucket + HOMES, 8) <= 0)
        place = bucket + trailing_zeros(unsettled if unsettled else free)
        owners[place + KEYS], owners[place + HOMES] = key, -abs(owners[place + HOMES])
    count = owners[place + COUNTS] = min(owners[place + COUNTS] + 1, MOST_COUNT)
    if owners[place + HOMES] > 0 or count < needed:
        return 0
    if owners[place + HOMES] == 0:
        homes_used[0] += 1
        owners[place + HOMES] = -homes_used[0]
    owners[place + HOMES] = -owners[place + HOMES]
    return int64(owners[place + HOMES])
