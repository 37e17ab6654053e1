"""python -m bench.matrix.calls NAME PATH OPTIONS: one call of a library, timed in its process.

Each function sets its work up, and returns the part to be timed, which gives its count of rows.
OPTIONS is JSON. With "warm" in it, the work is first done on that small file, which loads kernels.
"""

import csv
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import streamlearn as sl

Work = Callable[[], int]
COUNTED = ["c1", "c2", "c3", "c4", "c5"]


def _read_csv(path: str, *columns: str) -> Any:
    import pyarrow as pa
    from pyarrow.csv import ConvertOptions, read_csv

    types = dict.fromkeys(columns, pa.string())
    return read_csv(
        path, convert_options=ConvertOptions(include_columns=columns, column_types=types)
    )


def _dicts(path: str) -> Any:
    with open(path, newline="") as file:
        yield from csv.DictReader(file)


def train(path: str, settings: dict[str, Any]) -> Work:
    return lambda: sl.Learner(**settings).learn(path).rows


def predict(path: str, model: str) -> Work:
    return lambda: len(sl.load(model).predict(path))


def evaluate(path: str, model: str) -> Work:
    return lambda: sl.load(model).evaluate(path).rows


def explain(path: str, model: str) -> Work:
    return lambda: sl.load(model).contributions(path)["row"][-1].as_py() + 1


def count(path: str) -> Work:
    def work() -> int:
        table = _read_csv(path, *COUNTED)
        for column in table.columns:
            sl.CountMin.from_error(1e-4, 0.01).update(column)
        return len(table)

    return work


def hash(path: str) -> Work:
    return lambda: sl.FeatureHasher(22).transform(path).shape[0]


def minhash(path: str) -> Work:
    return lambda: len(sl.BBitMinHash(256, 8, words=1).signatures(_read_csv(path, "words")[0]))


def _kept(rows: int, action: Callable[[], Any]) -> Work:
    def work() -> int:
        action()
        return rows

    return work


def save(path: str, output: str) -> Work:
    learner = sl.Learner()
    return _kept(learner.learn(path).rows, lambda: learner.save(output))


def load(path: str, output: str) -> Work:
    return _kept(save(path, output)(), lambda: sl.load(output))


def pandas(path: str) -> Work:
    frame = _parquet(path).to_pandas()
    return lambda: sl.Learner().learn(frame).rows


def polars(path: str) -> Work:
    import polars

    frame = polars.read_parquet(path)
    return lambda: sl.Learner().learn(frame).rows


def _parquet(path: str) -> Any:
    import pyarrow.parquet as pq

    return pq.read_table(path)


def vw_save(path: str, output: str) -> Work:
    from vowpalwabbit import Workspace

    space = Workspace(arg_list=["-d", path, "-b", "22", "--loss_function", "logistic", "--quiet"])
    return _kept(int(space.get_weighted_examples()), lambda: space.save(output))


def vw_load(path: str, output: str) -> Work:
    from vowpalwabbit import Workspace

    return _kept(vw_save(path, output)(), lambda: Workspace(arg_list=["-i", output, "--quiet"]))


def _fit_ftrl(frame: Any) -> int:
    from datatable.models import Ftrl

    Ftrl(nbins=2**22).fit(frame[:, 1:], frame[:, 0])
    return frame.nrows


def datatable_frame(path: str) -> Work:
    import datatable

    frame = datatable.fread(path)
    return lambda: _fit_ftrl(frame)


def datatable_file(path: str) -> Work:
    import datatable

    return lambda: _fit_ftrl(datatable.fread(path))


def river(path: str) -> Work:
    from river.linear_model import LogisticRegression

    def work() -> int:
        model, rows = LogisticRegression(), 0
        for row in _dicts(path):
            click = row.pop("click") == "1"
            model.learn_one(dict.fromkeys(row.items(), 1), click)
            rows += 1
        return rows

    return work


def sklearn_sgd(path: str) -> Work:
    from sklearn.datasets import load_svmlight_file
    from sklearn.linear_model import SGDClassifier

    def work() -> int:
        x, y = load_svmlight_file(path)
        x.indices, x.indptr = x.indices.astype("int32"), x.indptr.astype("int32")
        SGDClassifier("log_loss", shuffle=False).partial_fit(x, y, classes=[0, 1])
        return len(y)

    return work


def sklearn_hasher(path: str) -> Work:
    """It is spared writing the rows out."""
    from sklearn.feature_extraction import FeatureHasher

    return lambda: FeatureHasher(2**22).transform(_dicts(path)).shape[0]


def datasketches(path: str) -> Work:
    from datasketches import count_min_sketch

    def work() -> int:
        table = _read_csv(path, *COUNTED)
        for column in table.columns:
            update = count_min_sketch(5, 27_183).update
            for key in column.to_pylist():
                update(key)
        return len(table)

    return work


def rensa(path: str) -> Work:
    """It is spared writing the rows out."""
    from rensa import RMinHash

    def work() -> int:
        texts = _read_csv(path, "words")["words"]
        for part in texts.chunks:
            RMinHash.digest_matrix_from_token_sets(list(map(str.split, part.to_pylist())), 256, 0)
        return len(texts)

    return work


def main(name: str, path: str, options: dict[str, Any]) -> None:
    from bench.matrix import floors

    set_up = globals().get(name) or getattr(floors, name)
    if warm := options.pop("warm", None):
        set_up(warm, **options)()
    work = set_up(path, **options)
    start = time.perf_counter()
    rows = work()
    print(json.dumps({"rows": rows, "seconds": time.perf_counter() - start}), flush=True)
    os._exit(0)  # tearing down would only take time


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
