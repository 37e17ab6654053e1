"""How good predictions are. A ratio whose denominator is zero counts as zero."""

from typing import Any

import numpy as np
from scipy.special import rel_entr

from streamlearn.batch import inputs
from streamlearn.batch.inputs import Data
from streamlearn.compiled import Array
from streamlearn.errors import DataError, UsageError, listing


def _labels(y_true: Data, y_pred: Data) -> tuple[Array, Array]:
    truth = inputs.column(y_true, name="y_true")
    predicted = inputs.column(y_pred, len(truth), "y_pred")
    if isinstance(truth[0], str) != isinstance(predicted[0], str):
        raise DataError("one of y_true and y_pred holds text and the other does not")
    return truth, predicted


def _confusion(y_true: Data, y_pred: Data) -> tuple[list[Any], Array]:
    both = np.stack(_labels(y_true, y_pred))
    classes = inputs.distinct(both, "y")
    truth, predicted = np.searchsorted(classes, both)
    size = len(classes)
    counts = np.bincount(truth * size + predicted, minlength=size**2)
    return classes.tolist(), counts.reshape(size, size)


def confusion_matrix(y_true: Data, y_pred: Data, labels: Data = None) -> Array:
    """Counts by true class (rows) and predicted class (columns), sorted or as in `labels`."""
    classes, counts = _confusion(y_true, y_pred)
    if labels is None:
        return counts
    order = [classes.index(label) if label in classes else len(classes) for label in labels]
    return np.pad(counts, (0, 1))[np.ix_(order, order)]


def _hit_rate(y_true: Data, y_pred: Data, weight: float, label: Any, average: str | None) -> Any:
    """Hits / (weight · actual + (1 − weight) · predicted), for one class or all."""
    classes, counts = _confusion(y_true, y_pred)
    totals = weight * counts.sum(axis=1) + (1 - weight) * counts.sum(axis=0)
    rates = counts.diagonal() / np.where(totals > 0, totals, 1)
    if average is None:
        return rates
    if inputs.choice("average", average, ("binary", "macro")) == "macro":
        return float(rates.mean())
    if len({*classes, label}) > 2:
        raise UsageError(
            f"the classes are {listing(map(str, classes))}; name one of two as pos_label, "
            "or pass average='macro' or None"
        )
    return float(rates[classes.index(label)]) if label in classes else 0.0


def precision_score(
    y_true: Data, y_pred: Data, *, pos_label: Any = 1, average: str | None = "binary"
) -> Any:
    """TP / (TP + FP) of `pos_label`; `average=None` gives each class's, "macro" their mean."""
    return _hit_rate(y_true, y_pred, 0, pos_label, average)


def recall_score(
    y_true: Data, y_pred: Data, *, pos_label: Any = 1, average: str | None = "binary"
) -> Any:
    """TP / (TP + FN)."""
    return _hit_rate(y_true, y_pred, 1, pos_label, average)


def f1_score(
    y_true: Data, y_pred: Data, *, pos_label: Any = 1, average: str | None = "binary"
) -> Any:
    """The harmonic mean of precision and recall."""
    return _hit_rate(y_true, y_pred, 0.5, pos_label, average)


def accuracy_score(y_true: Data, y_pred: Data) -> float:
    """The share of rows predicted exactly; a row may be a label or a row of indicators."""
    if np.ndim(y_pred) == 2 and np.shape(y_true) == np.shape(y_pred):
        return float((np.asarray(y_true) == np.asarray(y_pred)).all(axis=1).mean())
    truth, predicted = _labels(y_true, y_pred)
    return float((truth == predicted).mean())


def squared_error(y_true: Data, y_pred: Data) -> float:
    """Σ(h − y)² / 2m: half the mean squared error, as in the cost of linear regression."""
    truth = inputs.targets(y_true, name="y_true")
    return float(np.mean((inputs.targets(y_pred, len(truth), "y_pred") - truth) ** 2) / 2)


def r2_score(y_true: Data, y_pred: Data) -> float:
    """The share of variance explained."""
    error, variance = 2 * squared_error(y_true, y_pred), inputs.targets(y_true).var()
    return float(1 - error / variance if variance else error == 0)


def kl_divergence(p: Data, q: Data) -> float:
    """Σ p ln(p/q) in nats, of probabilities or counts; infinite if q rules out what p allows."""
    p = inputs.targets(p, name="p")
    q = inputs.targets(q, len(p), "q")
    if min(p.min(), q.min()) < 0 or not (p.any() and q.any()):
        raise DataError("p and q must be non-negative, and neither may be all zero")
    return float(rel_entr(p / p.sum(), q / q.sum()).sum())
