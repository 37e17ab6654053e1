"""Plots of the diagnostics. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from streamlearn.batch.diagnostics import Curve
from streamlearn.batch.inputs import Data
from streamlearn.errors import UsageError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _axes(ax: "Axes | None", x_label: str, y_label: str) -> "Axes":
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError:
            raise UsageError('plots need matplotlib: pip install ".[plot]"') from None
        _, ax = pyplot.subplots(figsize=(5, 3.2), layout="constrained")
    ax.set(xlabel=x_label, ylabel=y_label)
    return ax


def plot_curve(curve: Curve, ax: "Axes | None" = None) -> "Axes":
    """A learning or validation curve."""
    ax = _axes(ax, curve.name, "error")
    numeric = not any(value is None or isinstance(value, tuple | list) for value in curve.values)
    values = curve.values if numeric else [str(value) for value in curve.values]
    ax.plot(values, curve.train_error, "o-", label="training")
    ax.plot(values, curve.validation_error, "s-", label="validation")
    ax.legend()
    return ax


def plot_cost_history(history: Data, label: str | None = None, ax: "Axes | None" = None) -> "Axes":
    ax = _axes(ax, "iteration", "cost")
    ax.plot(history, label=label)
    if label:
        ax.legend()
    return ax


def plot_elbow(distortions: Mapping[int, float], ax: "Axes | None" = None) -> "Axes":
    """The result of `elbow_curve`."""
    ax = _axes(ax, "clusters", "distortion")
    ax.plot(list(distortions), list(distortions.values()), "o-")
    return ax
