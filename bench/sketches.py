"""python -m bench.sketches: the sketches and the hasher beside their peers, in one process.

Each peer gets the input that suits it, Python lists; streamlearn gets Arrow, and the same lists.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import datasketches
import numpy as np
import pyarrow as pa
import rensa
from sklearn.feature_extraction import FeatureHasher

import streamlearn as sl
from data_gen import Log


class Race(NamedTuple):
    name: str
    items: int
    peer: Callable[[], Any]
    ours: Callable[[Any], Any]
    arrow: Any
    lists: Any
    target: float  # on Arrow input; on lists it is 1


def _tokens(count: int) -> pa.Array:
    """Zipf-distributed strings of about ten bytes."""
    ranks = np.random.default_rng(0).zipf(1.1, count) * 2_654_435_761 % 10**10
    return pa.array(ranks).cast(pa.string())


def _count_min(keys: pa.Array) -> Race:
    width, depth, lists = 27_183, 5, keys.to_pylist()

    def peer() -> None:
        update = datasketches.count_min_sketch(depth, width).update
        for key in lists:
            update(key)

    def ours(data: Any) -> None:
        sl.CountMin(width, depth).update(data)

    return Race(f"Count-Min, {keys.type} keys", len(keys), peer, ours, keys, lists, 5)


def _minhash(sets: pa.Array) -> Race:
    lists = sets.to_pylist()

    def peer() -> None:
        rensa.RMinHash.digest_matrix_from_token_sets(lists, 256, 0)

    name = f"MinHash, sets of {len(lists[0])}"
    return Race(name, len(sets), peer, sl.BBitMinHash(256, 8).signatures, sets, lists, 2)


def _hasher(name: str, data: Any, input_type: str) -> Race:
    lists = data.to_pylist()
    if input_type == "dict":  # scikit-learn cannot take None
        lists = [{key: value for key, value in row.items() if value is not None} for row in lists]

    def peer() -> None:
        FeatureHasher(2**22, input_type=input_type).transform(lists)

    return Race(name, len(lists), peer, sl.FeatureHasher(22).transform, data, lists, 10)


def races(scale: float) -> Iterator[Race]:
    tokens = _tokens(int(5_000_000 * scale))
    yield _count_min(tokens)
    yield _count_min(tokens.cast(pa.int64()))
    for size in 20, 200:
        sets = pa.ListArray.from_arrays(np.arange(0, len(tokens) + 1, size, dtype=np.int32), tokens)
        yield _minhash(sets)
        yield _hasher(f"FeatureHasher, {size} tokens", sets, "string")
    table = Log().table(int(200_000 * scale)).drop_columns("click")
    yield _hasher("FeatureHasher, 39 columns", table, "dict")


def _seconds(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.sketches", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every input's size")
    for race in races(parser.parse_args().scale):
        entries = [(race.peer,), (race.ours, race.arrow), (race.ours, race.lists)]
        _warm_up, *rounds = ([_seconds(*entry) for entry in entries] for _ in range(4))
        peer, *ours = map(statistics.median, zip(*rounds, strict=True))
        for form, seconds, target in zip(("Arrow", "lists"), ours, (race.target, 1), strict=True):
            speeds = (
                f"{race.items / seconds / 1e6:7.3f}M/s against {race.items / peer / 1e6:6.3f}M/s"
            )
            verdict = "met" if peer / seconds >= target else "MISSED"
            print(
                f"{race.name:<28} {form:<6} {speeds} {peer / seconds:5.1f}x  >= {target}x {verdict}"
            )


if __name__ == "__main__":
    main()
