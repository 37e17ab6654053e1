"""python -m bench.accuracy: untuned `auto` against VW's default and its best of a grid.

VW is given the very features that streamlearn hashes, by `streamlearn hash`.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import vowpalwabbit

import streamlearn as sl
from bench.checks import PUBLIC_DATA
from bench.process import run_python
from data_gen import Log, write

GRID = (
    *(f"-l {rate}" for rate in (0.5, 0.03, 0.1, 0.25, 1.5, 5)),  # the first is VW's default
    *(f"--adaptive --invariant -l {rate}" for rate in (0.01, 0.03, 0.1, 0.5, 3)),
    *(f"--sgd -l {rate}" for rate in (0.1, 1)),
    *(f"--ftrl --ftrl_alpha {alpha}" for alpha in (0.03, 0.1, 1)),
)
# VW reports the loss of scores clipped to the labels' range. This makes it a linear model's.
UNCLIPPED = "--min_prediction -1e9 --max_prediction 1e9"
GENERATED_ROWS = 100_000


class Sample(NamedTuple):
    name: str
    path: Path
    ignore: str = ""
    log_loss_target: float = 1.0


PUBLIC = (
    Sample("Criteo", PUBLIC_DATA / "clicks/criteo.tsv.gz", "", 0.4832),
    Sample("Avazu", PUBLIC_DATA / "clicks/avazu.csv.gz", "id", 0.4153),
    Sample(
        "Open Bandit",
        PUBLIC_DATA / "clicks/open-bandit.csv.gz",
        "timestamp,propensity_score",
        0.0279,
    ),
    Sample("a9a", PUBLIC_DATA / "a9a.libsvm.gz", "", 0.3322),
    Sample("RCV1", PUBLIC_DATA / "text/rcv1.vw.gz", "", 0.3548),
)
GENERATED: dict[str, dict[str, Any]] = {
    "Generated": {"seed": 11},
    "Generated, 1% clicks": {"seed": 12, "click_rate": 0.01},
    "Generated, drifting": {"seed": 13, "drift": 5},
}


def samples(folder: Path, generated: bool) -> Iterator[Sample]:
    for sample in PUBLIC:
        if sample.path.exists():
            yield sample
        else:
            print(f"skipped: no {sample.path}; set STREAMLEARN_DATA to the samples' folder")
    for name, options in GENERATED.items() if generated else ():
        write(Log(**options), GENERATED_ROWS, "parquet", folder / "log.parquet")
        yield Sample(name, folder / "log.parquet")


def write_for_vw(sample: Sample, path: Path, binary: bool) -> None:
    options = ["--unsigned", *["--ignore", sample.ignore] * bool(sample.ignore)]
    lines = run_python(["-m", "streamlearn", "hash", "-q", str(sample.path), *options]).stdout
    with path.open("w") as file:
        for line in lines.splitlines():
            label, _, features = line.partition(" ")
            print(1 if float(label) > 0 else -binary, "|", features, file=file)


def vw_losses(path: Path, loss: str, flags: str = "") -> list[float]:
    losses = []
    for setting in GRID:
        options = f"-d {path} -b 22 --quiet --loss_function {loss} {setting} {flags}"
        with vowpalwabbit.Workspace(options) as vw:
            losses.append(vw.get_sum_loss() / vw.get_weighted_examples())
    return losses


def our_loss(sample: Sample, loss: str, **settings: Any) -> float:
    model = sl.Learner(loss=loss, ignore=sample.ignore or None, **settings)
    found = model.learn(sample.path).loss
    assert found is not None
    return found


def compare(sample: Sample, loss: str, for_vw: Path) -> str:
    # Squared loss takes labels as they are, and RCV1's are ±1.
    write_for_vw(sample, for_vw, binary=loss != "squared" or sample.name == "RCV1")
    ours, own_terms = our_loss(sample, loss), vw_losses(for_vw, loss)
    if loss == "logistic":
        losses, limit, clipped = own_terms, sample.log_loss_target, ""
        factors = [our_loss(sample, loss, factors=4, field_aware=aware) for aware in (False, True)]
    else:
        losses, limit, clipped = vw_losses(for_vw, loss, UNCLIPPED), 1.0, f"{min(own_terms):.4f}"
        factors = []
    limit = min(losses) if limit == 1 else limit
    verdict = f"{ours / limit - 1:+.2%} of {limit:.4f}: {'met' if ours <= limit else 'MISSED'}"
    cells = [f"{value:.4f}" for value in (losses[0], min(losses))]
    cells += [clipped, f"{ours:.4f}", " / ".join(f"{value:.4f}" for value in factors)]
    return f"| {' | '.join([sample.name, loss, *cells, verdict])} |"


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.accuracy", description=__doc__)
    parser.add_argument("--losses", nargs="+", default=["logistic", "hinge", "squared"])
    parser.add_argument("--public-only", action="store_true", help="leave out the generated logs")
    options = parser.parse_args()
    print("| Sample | Loss | VW default | VW best | VW best, clipped | auto | FM / FFM | Target |")
    with tempfile.TemporaryDirectory() as folder:
        for sample in samples(Path(folder), not options.public_only):
            for loss in options.losses:
                print(compare(sample, loss, Path(folder, "rows.vw")), flush=True)


if __name__ == "__main__":
    main()
