"""The rows of the table: each feature, its peers and its target."""

from typing import Any, NamedTuple

from bench.matrix.entries import Call, Command, Vw
from streamlearn.settings import option

Peer = Vw | Call


class Feature(NamedTuple):
    command: Command | None
    library: Call | None
    peers: tuple[Peer, ...]
    target: float = 2  # times the fastest peer's speed, from 10⁶ rows on
    floors: tuple[Call, ...] = ()
    divisor: int = 1  # for rows that are at least so many times the usual work

    @property
    def is_headline(self) -> bool:
        return bool(self.floors)


def _library(function: str, suffix: str, **options: Any) -> Call:
    return Call("library", function, suffix, options)


def _train(suffix: str, *peers: Peer, **settings: Any) -> Feature:
    words = " ".join(["train", *(f"{option(name)} {its}" for name, its in settings.items())])
    return Feature(Command(words, suffix), _library("train", suffix, settings=settings), peers)


def _headline(feature: Feature, suffix: str) -> Feature:
    floors = {"reading the bytes": "read_bytes", "Arrow's decoding": "arrow_decode"}
    if suffix != "parquet":
        del floors["Arrow's decoding"]
    calls = [Call(name, its, suffix, {"rows": "ROWS"}) for name, its in floors.items()]
    table = Call("random access to the table", "table_access", "vw", {"rows": "ROWS"})
    return feature._replace(target=10, floors=(*calls, table))


def _with_model(name: str, suffix: str, peer: Peer, flags: str = "") -> Feature:
    command = Command(f"{name} -m MODEL {flags}", suffix)
    return Feature(command, _library(name, suffix, model="MODEL"), (peer,))


def _datatable(suffix: str) -> Call:
    return Call("datatable", "datatable_file", suffix)


def _shape(name: str, **settings: Any) -> Feature:
    return _train(f"{name}.csv", Vw(f"{name}.vw"), _datatable(f"{name}.csv"), **settings)


def _stored(action: str) -> Feature:
    peer = Call("VW", f"vw_{action}", "vw", {"output": "OUTPUT"})
    return Feature(None, _library(action, "vw", output="OUTPUT"), (peer,))


def _frame(kind: str) -> Feature:
    peer = Call("datatable", "datatable_frame", "csv")
    return Feature(None, _library(kind, "parquet"), (peer,), target=3)


# VW is given its own text of the same rows, and is not charged for converting to it.
VW = Vw("vw")
_VW_PREDICTING = Vw("vw", "-t -i MODEL -p OUTPUT")
_RIVER = Call("River", "river", "csv", most_rows=10_000)
_VW_AUDITING = Vw("narrow.vw", "-t -i MODEL --audit")

FEATURES: dict[str, Feature] = {
    **{name: _headline(_train(name, VW), name) for name in ("vw", "tsv", "parquet")},
    **{
        f"predict-{name}": _headline(_with_model("predict", name, _VW_PREDICTING), name)
        for name in ("vw", "tsv", "parquet")
    },
    "csv": _train("csv", VW, _datatable("csv"), _RIVER),
    "jsonl": _train("jsonl", VW),
    "libsvm": _train("libsvm", VW, Call("scikit-learn", "sklearn_sgd", "libsvm", {}, 100_000)),
    "gzip": _train("vw.gz", Vw("vw.gz")),
    "zstd": _train("plain.vw.zst", Vw("plain.vw.zst")),
    "bzip2": _train("narrow.vw.bz2", Vw("narrow.vw.bz2")),
    **{
        loss: _train("vw", Vw("vw", f"--loss_function {loss}"), loss=loss)
        for loss in ("hinge", "squared", "quantile")
    },
    "poisson": _train(
        "plain.counts.vw", Vw("plain.counts.vw", "--loss_function poisson"), loss="poisson"
    ),
    "sgd": _train("vw", Vw("vw", "--sgd"), optimizer="sgd"),
    "adagrad": _train("vw", Vw("vw", "--adaptive"), optimizer="adagrad"),
    "ftrl": _train("vw", Vw("vw", "--ftrl"), optimizer="ftrl"),
    "normalized": _train("vw", VW, optimizer="normalized"),
    "invariant": _train("vw", VW, optimizer="invariant"),
    "per-field": _train("vw", VW, hash_space="per-field"),
    "28-bits": _train("vw", Vw("vw", "-b 28"), bits=28),
    "one-cross": _train("vw-letters", Vw("vw-letters", "-q no"), format="vw", crosses="n:o"),
    "all-pairs": _train(
        "vw-letters", Vw("vw-letters", "-q :: -b 24"), format="vw", crosses="*:*", bits=24
    )._replace(divisor=10),
    "min-count": _train("vw", VW, min_count=3),
    "text": _train("words.csv", Vw("words.vw"), text="words"),
    "train-p": Feature(Command("train -p OUTPUT", "vw"), None, (Vw("vw", "-p OUTPUT"),)),
    "evaluate": _with_model("evaluate", "vw", Vw("vw", "-t -i MODEL")),
    "explain": _with_model("explain", "narrow.csv", _VW_AUDITING, "--json"),
    "count": Feature(
        Command("count", "narrow.csv"),
        _library("count", "narrow.csv"),
        (Call("datasketches", "datasketches", "narrow.csv"),),
    ),
    "hash": Feature(
        Command("hash", "csv"),
        _library("hash", "csv"),
        (Call("scikit-learn", "sklearn_hasher", "csv", most_rows=100_000),),
    ),
    "minhash": Feature(
        Command("hash --minhash words", "words.csv"),
        _library("minhash", "words.csv"),
        (Call("rensa", "rensa", "words.csv"),),
    ),
    "save": _stored("save"),
    "load": _stored("load"),
    "pandas": _frame("pandas"),
    "polars": _frame("polars"),
    "5-columns": _shape("narrow"),
    "500-columns": _shape("wide")._replace(divisor=10),
    "urls": _shape("urls"),
    "unique-ids": _shape("unique"),
    "floats": _train("floats.vw2", Vw("floats.vw2"), format="vw"),
    "quoted-csv": _train("plain.quoted.csv", VW, _datatable("plain.quoted.csv")),
    "tiny-groups": _train("plain.groups.parquet", VW),
}
