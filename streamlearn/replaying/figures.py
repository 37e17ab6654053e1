"""From sums to metrics, and paired differences with their confidence intervals."""

import math
from typing import Any

import numpy as np

from streamlearn.compiled import Array
from streamlearn.replaying.plan import Outcome
from streamlearn.replaying.scoreboard import (
    CALLED,
    CALLED_RIGHT,
    LABEL,
    LOSS,
    LOSS_AT_ZERO,
    PREDICTION,
    ROWS,
    WEIGHT,
)
from streamlearn.settings import Settings

Figures = dict[str, Any]

CONFIDENCE = 0.95
_LEAST_BLOCKS = 5
# Of each label. Among a few clicks, the model that predicts less would seem surely the better.
_LEAST_LABELLED_BLOCKS = 8


def _ratio(above: float, below: float) -> float | None:
    return above / below if below else None


def _log(rate: float) -> float:
    return math.log(max(rate, 1e-300))


def figures(sums: Array, auc: float | None, settings: Settings) -> Figures:
    """The metrics of one set of sums. One that does not apply is None."""
    weight, clicks, called, right = sums[[WEIGHT, LABEL, CALLED, CALLED_RIGHT]].tolist()
    loss, rate = _ratio(float(sums[LOSS]), weight), _ratio(clicks, weight)
    is_logistic, is_binary = settings.loss == "logistic", settings.has_binary_labels
    entropy = None
    if is_logistic and loss is not None and rate and rate < 1:
        entropy = loss / -(rate * math.log(rate) + (1 - rate) * math.log1p(-rate))
    return {
        "labelled": int(sums[ROWS]),
        "mean_label": rate,
        "loss": loss,
        "log_loss": loss if is_logistic else None,
        "auc": auc if is_binary else None,
        "normalized_entropy": entropy,
        "calibration": _ratio(float(sums[PREDICTION]), clicks) if is_logistic else None,
        "precision": _ratio(right, called) if is_binary else None,
        "recall": _ratio(right, clicks) if is_binary else None,
        "f1": _ratio(2 * right, called + clicks) if is_binary else None,
    }


def overall_figures(outcome: Outcome) -> Figures:
    """A model that has diverged has no metrics."""
    totals, auc = (0 * outcome.totals, None) if outcome.failure else (outcome.totals, outcome.auc)
    return figures(totals, auc, outcome.configuration.settings)


def constant_sums(sums: Array, outcome: Outcome, threshold: float) -> Array:
    """What `sums` would be for the one prediction that is best over all rows, in hindsight."""
    totals, loss = outcome.totals, outcome.configuration.settings.loss
    rate, weights, labels = totals[LABEL] / totals[WEIGHT], sums[..., WEIGHT], sums[..., LABEL]
    out, prediction = sums.copy(), rate
    if loss == "logistic":
        others = np.maximum(weights - labels, 0)
        out[..., LOSS] = -labels * _log(rate) - others * _log(1 - rate)
    elif loss == "hinge":
        prediction = 1 if rate > 0.5 else -1
        out[..., LOSS] = 2 * (weights - labels if rate > 0.5 else labels)
    elif loss == "squared":
        out[..., LOSS] = sums[..., LOSS_AT_ZERO] + rate * (rate * weights - 2 * labels)
    elif loss == "poisson":
        change = (rate - 1) * weights - labels * _log(rate)
        out[..., LOSS] = sums[..., LOSS_AT_ZERO] + 2 * change
    else:
        out[..., LOSS] = outcome.quantile_floor * weights  # true of the total, not of each block
    out[..., PREDICTION] = prediction * weights
    is_called = prediction >= threshold
    out[..., CALLED], out[..., CALLED_RIGHT] = is_called * weights, is_called * labels
    return out


def difference(blocks: Array, baseline: Array, settings: Settings) -> Figures | None:
    """Mean loss less the baseline's, with an interval by batch means.

    Consecutive blocks of rows are the observations, so rows within one may depend on each other.
    Each mean is a ratio Σl/Σw, in which block k's share of the error is (lₖ − mean·wₖ)/Σw.
    """
    from scipy.special import stdtrit

    both = np.array([blocks, baseline])
    losses, weights = both[..., LOSS], both[..., WEIGHT]
    totals = weights.sum(axis=1, keepdims=True)
    if not totals.all():
        return None
    means = losses.sum(axis=1, keepdims=True) / totals
    errors = np.subtract(*(losses - means * weights) / totals)
    change, count = float(means[0, 0] - means[1, 0]), int(weights.any(axis=0).sum())
    clicks = blocks[:, LABEL]
    rarer = min(np.count_nonzero(clicks), np.count_nonzero(weights[0] - clicks))
    if count < _LEAST_BLOCKS or (settings.has_binary_labels and rarer < _LEAST_LABELLED_BLOCKS):
        return {"loss": change, "low": None, "high": None}
    spread = math.sqrt(errors @ errors * count / (count - 1))
    reach = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * spread
    return {"loss": change, "low": change - reach, "high": change + reach}


def verdict(found: Figures | None) -> str:
    if found is None or found["low"] is None:
        return ""
    if found["low"] == found["high"] == 0:
        return "same"
    return "better" if found["high"] < 0 else "worse" if found["low"] > 0 else "unclear"
