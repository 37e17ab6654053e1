"""python -m bench.hashing_studies: what hashing costs in accuracy, drawn into docs/images."""

import logging
import tarfile
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import streamlearn as sl
from bench.checks import PUBLIC_DATA
from bench.process import PROJECT

IMAGES = PROJECT / "docs" / "images"
SIZES, KEPT_BITS, HASH_SEEDS = (30, 100, 200, 500), (1, 2, 4, 8), range(3)
TABLE_BITS = range(8, 23, 2)
FIELDS = 39


def _accuracy(matrix: Any, labels: list[bool]) -> float:
    """Of a linear SVM on rows of length 1, in five folds."""
    matrix = normalize(matrix.astype(float))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return float(cross_val_score(LinearSVC(C=1), matrix, labels, cv=folds).mean())


def minhash_study() -> Figure:
    with tarfile.open(PUBLIC_DATA / "text" / "review-polarity.tar.gz") as archive:
        members = [member for member in archive if member.name.endswith(".txt")]
        texts = [file.read() for file in map(archive.extractfile, members) if file]
    labels = ["/pos/" in member.name for member in members]
    figure = Figure((9, 3.6), layout="constrained")
    for axes, words in zip(figure.subplots(1, 2, sharey=True), (1, 2), strict=True):
        exact = CountVectorizer(
            token_pattern=r"\w+", ngram_range=(words, words), binary=True, encoding="latin-1"
        )
        unhashed = exact.fit_transform(texts)
        best = _accuracy(unhashed, labels)
        print(
            f"{words}-word shingles, unhashed, {unhashed.nnz / len(texts):.0f} a review: {best:.3f}"
        )
        axes.axhline(best, color="black", linestyle="--", label="unhashed")
        for b in KEPT_BITS:
            hashers = (
                [sl.BBitMinHash(k, b, seed, words=words) for seed in HASH_SEEDS] for k in SIZES
            )
            found = [
                np.mean([_accuracy(h.transform(texts), labels) for h in its]) for its in hashers
            ]
            print(
                f"  b = {b}:", *(f"k = {k}: {its:.3f}" for k, its in zip(SIZES, found, strict=True))
            )
            axes.plot(SIZES, found, marker="o", label=f"b = {b}")
        axes.set(title=f"{words}-word shingles", xlabel="k", xticks=SIZES)
    figure.axes[0].set(ylabel="accuracy")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def _log_loss(bits: int, space: str, signed: bool, min_count: int) -> float:
    """Progressive, on Criteo. Per-field ranges get a 32nd of the table each: 39/32 in all."""
    size = {"bits": bits} if space == "shared" else {"field_bits": bits - 5}
    settings = {"hash_space": space, "signed": signed, "min_count": min_count, **size}
    path = PUBLIC_DATA / "clicks" / "criteo.tsv.gz"
    runs = (sl.Learner(hash_seed=seed, **settings).learn(path) for seed in HASH_SEEDS)
    return float(np.mean([run.log_loss or np.nan for run in runs]))


def table_study() -> Figure:
    figure = Figure((9, 3.6), layout="constrained")
    print("bits:", *TABLE_BITS)
    for axes, min_count in zip(figure.subplots(1, 2, sharey=True), (1, 5), strict=True):
        for space, colour in ("shared", "C0"), ("per-field", "C1"):
            bits = np.array(TABLE_BITS) + (np.log2(FIELDS / 32) if space == "per-field" else 0)
            for signed in True, False:
                label = f"{space}, {'signed' if signed else 'unsigned'}"
                losses = [_log_loss(size, space, signed, min_count) for size in TABLE_BITS]
                print(f"  {label}, min-count {min_count}:", *(f"{loss:.4f}" for loss in losses))
                axes.plot(bits, losses, "o-" if signed else "x--", color=colour, label=label)
        title = f"--min-count {min_count}" if min_count > 1 else "no --min-count"
        axes.set(title=title, xlabel="log₂ of the slots in all", xticks=TABLE_BITS)
    figure.axes[0].set(ylabel="progressive log loss")
    figure.axes[1].legend()
    return figure


if __name__ == "__main__":
    logging.getLogger("streamlearn").setLevel(logging.ERROR)  # small tables are the point
    IMAGES.mkdir(exist_ok=True)
    minhash_study().savefig(IMAGES / "minhash-accuracy.png", dpi=90)
    table_study().savefig(IMAGES / "table-size.png", dpi=90)
