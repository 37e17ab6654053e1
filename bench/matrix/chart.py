"""python -m bench.matrix.chart TIMINGS.json PICTURE: the headline rows, for the README."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

from bench.matrix.table import FULL

FORMATS = {"vw": "VW text", "tsv": "TSV", "parquet": "Parquet"}


def main(timings: str, picture: str) -> None:
    ratios = {}
    for row in json.loads(Path(timings).read_text())["rows"]:
        job, _, format = row["feature"].rpartition("-")
        if row["rows"] == FULL and format in FORMATS:
            ratios[f"{job or 'train'}, {FORMATS[format]}"] = row["ratios"]["command"]
    figure = Figure(figsize=(7, 2.6), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(ratios), list(ratios.values()), color="#2a6fb0")
    axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.axvline(1, color="#222222", linewidth=1)
    axes.set_xlabel("Times the speed of Vowpal Wabbit, whole process, 10 million rows, two cores")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
