"""VW's bookkeeping, row by row: clipping, links, losses, holdout sums and the progress table."""

import math
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, float64, inline, kernel
from streamlearn.learning import losses
from streamlearn.learning.losses import Loss
from streamlearn.learning.optimizers.bounds import Bounds, bounded
from streamlearn.rows import Targets

LINKS = ("identity", "logistic", "glf1", "poisson")
_IDENTITY, _LOGISTIC, _GLF1, _POISSON = range(4)
EVENT_WIDTH = 8  # a line of the progress table: its seven numbers, and whether it is of holdout

SUMS = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("rows", "features", "unlabelled_weight", "label_sum"),
            *("loss", "weight", "held_loss", "held_weight"),  # of labelled rows
            *("shown_loss", "shown_weight", "shown_held_loss", "shown_held_weight"),  # last line
            *("next_line", "first_label", "second_label", "more_labels"),
        )
    ]
)


class Rules(NamedTuple):
    bounds: Bounds
    link: int
    binary: bool
    signs_labels: bool  # the rows' 0 and 1 stand for −1 and 1
    learns: bool
    # With --ftrl or --classweight, VW shows a prediction as clipped before its label came.
    clips_late: bool
    decides_late: bool  # with --classweight, that holds under --binary too
    shows_holdout: bool
    progress: float  # what the weight grows by between lines: a sum if negative, else a factor


class Entries(NamedTuple):
    """A batch's rows. The last three are outputs."""

    is_held: Array
    features: Array
    clipped: Array
    predictions: Array
    events: Array


def new_sums(progress: float) -> Array:
    sums = np.zeros(1, SUMS)
    sums["next_line"] = -progress if progress < 0 else 1
    sums["first_label"] = sums["second_label"] = math.nan
    return sums


@inline
def _linked(link: int, score: float) -> float:
    if link == _IDENTITY:
        return score
    if link == _POISSON:
        return math.exp(min(score, 88.0))  # float32 holds no more
    return losses.sigmoid(score) if link == _LOGISTIC else 2 * losses.sigmoid(score) - 1


@inline
def _note_label(sums: Array, label: float) -> None:
    its = sums[0]
    if (label != its.first_label) & (label != its.second_label):
        if math.isnan(its.first_label):
            its.first_label = label
        elif math.isnan(its.second_label):
            its.second_label = label
        else:
            its.more_labels = 1


@inline
def _add_line(rules: Rules, sums: Array, event: Array) -> None:
    its = sums[0]
    if rules.shows_holdout:
        event[0] = its.held_loss / its.held_weight
        event[1] = (its.held_loss - its.shown_held_loss) / (its.held_weight - its.shown_held_weight)
        its.shown_held_loss, its.shown_held_weight = its.held_loss, its.held_weight
    else:
        event[0] = its.loss / its.weight
        event[1] = (its.loss - its.shown_loss) / (its.weight - its.shown_weight)
    its.shown_loss, its.shown_weight = its.loss, its.weight
    total = its.weight + its.unlabelled_weight
    event[2], event[3], event[7] = its.rows, total, rules.shows_holdout
    its.next_line = total - rules.progress if rules.progress < 0 else total * rules.progress


@kernel
def enter_rows(
    loss: Loss,
    rules: Rules,
    scores: Array,
    targets: Targets,
    entries: Entries,
    labels: Array,
    sums: Array,
) -> int:
    """`labels` follows State.labels through the rows. Returns how many lines are due."""
    its, lines = sums[0], 0
    for r in range(len(scores)):
        if targets.faults[r]:
            entries.predictions[r] = math.nan
            continue
        label, weight = float64(targets.labels[r]), float64(targets.weights[r])
        is_labelled = not math.isnan(label)
        is_held = entries.is_held[r] and is_labelled
        score = shown = bounded(rules.bounds, labels, scores[r])
        if rules.learns and is_labelled and not is_held:
            labels[0], labels[1] = min(labels[0], label), max(labels[1], label)
            score = bounded(rules.bounds, labels, scores[r])
            shown = shown if rules.clips_late else score
        decision = 1.0 if (shown if rules.decides_late else score) > 0 else -1.0
        prediction = decision if rules.binary else _linked(rules.link, shown)
        entries.clipped[r], entries.predictions[r] = shown, prediction

        signed = 2 * label - 1 if rules.signs_labels else label
        cost = 0.0
        if is_labelled:
            is_wrong = (score > 0) != (signed > 0)
            cost = is_wrong if rules.binary else losses.value(loss, score, label)
            _note_label(sums, signed)
        if is_held:
            its.held_loss += weight * cost
            its.held_weight += weight
        else:
            its.rows += 1
            its.features += entries.features[r]
            if is_labelled:
                its.loss += weight * cost
                its.weight += weight
                its.label_sum += weight * signed
            else:
                its.unlabelled_weight += weight
        if its.weight + its.unlabelled_weight >= its.next_line:
            event = entries.events[EVENT_WIDTH * lines :]
            event[4], event[5], event[6] = signed, prediction, entries.features[r]
            _add_line(rules, sums, event)
            lines += 1
    return lines
