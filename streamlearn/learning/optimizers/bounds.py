"""Bounds on the score. The loss and the update see the bounded score, as in Vowpal Wabbit."""

from typing import Any

from streamlearn.compiled import Array, inline
from streamlearn.errors import UsageError
from streamlearn.learning.optimizers.contract import Row, State, linear_parts
from streamlearn.settings import Settings

# How the bounds move, then where the lower and the upper one start.
Bounds = tuple[int, float, float]
_NONE, _FIXED, _LABELS, _SIGNED_LABELS = range(4)
UNBOUNDED = (_NONE, 0.0, 0.0)
_FAR = 1e30


def bounds_of(settings: Settings) -> Bounds:
    low, high = settings.min_prediction, settings.max_prediction
    if low is None and high is None:
        if settings.widen_to_labels:
            raise UsageError("--widen-to-labels needs --min-prediction or --max-prediction")
        return UNBOUNDED
    low, high = -_FAR if low is None else low, _FAR if high is None else high
    if low > high:
        raise UsageError(f"the least prediction, {low:g}, is above the greatest, {high:g}")
    moving = _SIGNED_LABELS if settings.has_binary_labels else _LABELS
    return moving if settings.widen_to_labels else _FIXED, low, high


def range_of(settings: Settings, labels: Array) -> tuple[float, float]:
    """The bounds of a model whose State.labels is `labels`."""
    return _limits(bounds_of(settings), *labels.tolist())


def _limits(bounds: Bounds, least: float, greatest: float) -> tuple[float, float]:
    """The bounds once the labels have reached from `least` to `greatest`."""
    kind, low, high = bounds
    if kind == _SIGNED_LABELS:
        least, greatest = 2 * least - 1, 2 * greatest - 1
    return (min(low, least), max(high, greatest)) if kind >= _LABELS else (low, high)


_inlined_limits = inline(_limits)


@inline
def bounded(bounds: Bounds, labels: Array, score: float) -> float:
    """`labels` is State.labels. NaN stays NaN."""
    if bounds[0] == _NONE:
        return score
    low, high = _inlined_limits(bounds, labels[0], labels[1])
    return low if score < low else high if score > high else score


@inline
def reported(optimizer: Any, state: State, raw: float) -> float:
    """`score`, for an optimizer with `bounds`. `streamlearn vw` applies them itself."""
    return raw if optimizer.as_vw else bounded(optimizer.bounds, state.labels, raw)


@inline
def bounded_parts(
    optimizer: Any, state: State, row: Row, parts: Array, raw: float
) -> tuple[float, float]:
    """`explain`, for such an optimizer. What the bounds take off counts with the base."""
    intercept, base = linear_parts(optimizer, state, row, parts)
    return intercept, base + (bounded(optimizer.bounds, state.labels, raw) - raw)
