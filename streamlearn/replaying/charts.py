"""The report's charts, as inline SVG. No text of the log is drawn: lines go by colour and rank."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamlearn.compiled import Array
from streamlearn.replaying.figures import CONFIDENCE, Figures
from streamlearn.replaying.scoreboard import BIN_CENTRES

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#333333", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c8c00")
_GUIDE: dict[str, Any] = {"color": "#888888", "linewidth": 1, "linestyle": "--"}
_STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#ececec",
    "lines.linewidth": 1.4,
    "axes.axisbelow": True,
    "timezone": "UTC",
}
_CALIBRATION_POINTS, _MARKED_POINTS = 12, 40


def _svg(size: tuple[float, float], name: str, draw: Callable[[Axes], None]) -> str:
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": name}):
        figure = Figure(figsize=size, layout="constrained")
        draw(axes := figure.add_subplot())
        for place, line in enumerate(axes.lines):
            line.set_zorder(3 - place / 100)  # the best on top
        unwanted = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text := io.StringIO(), format="svg", metadata=unwanted)
    svg = text.getvalue()
    return re.sub(r' xmlns(:xlink)?="[^"]*"|(?<=<g) id="[^"]*"', "", svg[svg.index("<svg") :])


def _starts(axes: Axes, windows: list[Figures]) -> Array:
    starts = [window["start"] for window in windows]
    if not starts or isinstance(starts[0], int):
        axes.set_xlabel("row")
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        return np.array(starts)
    axes.set_xlabel("time (UTC)")
    calendar: Any = dates  # which has no types
    locator = calendar.AutoDateLocator(maxticks=8, minticks=3)
    axes.xaxis.set(major_locator=locator, major_formatter=calendar.ConciseDateFormatter(locator))
    return np.array([start.removesuffix("Z") for start in starts], "datetime64[us]")


def _marker(points: Sequence[object]) -> str:
    return "." if len(points) <= _MARKED_POINTS else ""


def _loss(axes: Axes, entries: list[Figures]) -> None:
    for entry, colour in zip(entries, COLOURS, strict=False):
        losses = [window["loss"] for window in entry["windows"]]
        axes.plot(_starts(axes, entry["windows"]), losses, color=colour, marker=_marker(losses))
    axes.set_ylabel("loss in each window")


def _difference(axes: Axes, entries: list[Figures]) -> None:
    for entry, colour in zip(entries, COLOURS, strict=False):
        if windows := [window for window in entry["windows"] if window["difference"]]:
            differences = [[*window["difference"].values()] for window in windows]
            change, low, high = np.array(differences, float).T
            starts = _starts(axes, windows)
            axes.fill_between(starts, low, high, color=colour, alpha=0.15, linewidth=0)
            axes.plot(starts, change, color=colour, marker=_marker(windows))
    axes.axhline(0, color=COLOURS[0], linewidth=1)
    axes.set_ylabel("loss minus the baseline's")


def _calibration(axes: Axes, histograms: list[Array | None]) -> None:
    most = 0.0
    for histogram, colour in zip(histograms, COLOURS, strict=False):
        if histogram is not None:
            weights = histogram.sum(axis=1)
            quantiles = (np.cumsum(weights) - weights / 2) / weights.sum()
            parts = (quantiles * _CALIBRATION_POINTS).astype(int)
            terms = weights, weights / (1 + np.exp(-BIN_CENTRES)), histogram[:, 1]
            totals, predicted, observed = (np.bincount(parts, its) for its in terms)
            x, y = (its[totals > 0] / totals[totals > 0] for its in (predicted, observed))
            axes.plot(x, y, color=colour, marker=".")
            most = max(most, x.max(), y.max())
    axes.plot([0, most], [0, most], **_GUIDE)
    axes.set(xlabel="predicted click rate", ylabel="observed click rate")


def _called(histogram: Array) -> Array:
    """The weights of non-clicks and of clicks above each threshold, from the highest."""
    return np.cumsum(histogram[histogram.any(axis=1)][::-1], axis=0).T


def _roc(axes: Axes, histograms: list[Array]) -> None:
    for (others, clicks), colour in zip(map(_called, histograms), COLOURS, strict=False):
        axes.plot([0, *others / others[-1]], [0, *clicks / clicks[-1]], color=colour)
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.set(xlabel="false positive rate", ylabel="true positive rate")


def _precision_recall(axes: Axes, histograms: list[Array], rate: float) -> None:
    for (others, clicks), colour in zip(map(_called, histograms), COLOURS, strict=False):
        recall, precision = clicks / clicks[-1], clicks / (others + clicks)
        axes.plot(recall[recall > 0.002], precision[recall > 0.002], color=colour)
    axes.axhline(rate, **_GUIDE)
    axes.set(xlabel="recall", ylabel="precision", ylim=(0, 1.02))


def over_time(entries: list[Figures]) -> Iterator[tuple[str, str]]:
    """Titles with their charts."""
    yield "Loss over time", _svg((6, 3), "loss", lambda axes: _loss(axes, entries))
    if any(entry["difference"] for entry in entries):
        title = f"Difference from the baseline, with its {CONFIDENCE:.0%} band"
        yield title, _svg((6, 3), "difference", lambda axes: _difference(axes, entries))


def by_score(entries: list[Figures], histograms: list[Array]) -> Iterator[tuple[str, str]]:
    if any(entry["auc"] is None for entry in entries):
        return
    of_probabilities = [
        None if entry["log_loss"] is None else histogram
        for entry, histogram in zip(entries, histograms, strict=True)
    ]
    size, rate = (4, 3), entries[0]["mean_label"]
    if any(its is not None for its in of_probabilities):
        yield "Calibration", _svg(size, "calibration", lambda a: _calibration(a, of_probabilities))
    yield "ROC", _svg(size, "roc", lambda axes: _roc(axes, histograms))
    yield "Precision and recall", _svg(size, "pr", lambda a: _precision_recall(a, histograms, rate))
