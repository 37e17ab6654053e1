"""Losses, as functions of the score and the label. Binary labels are 0 or 1."""

import math
from typing import NamedTuple, Protocol

from streamlearn.compiled import inline, method


class Loss(Protocol):
    def value(self, score: float, label: float) -> float: ...

    def slope(self, score: float, label: float) -> float:
        """The derivative by the score."""

    def reach(self, score: float, label: float) -> float:
        """How far the score can move downhill before the loss stops falling."""

    def predict(self, score: float) -> float:
        """What users are given."""


@method
def value(self: Loss, score: float, label: float) -> float:
    return self.value(score, label)


@method
def slope(self: Loss, score: float, label: float) -> float:
    return self.slope(score, label)


@method
def reach(self: Loss, score: float, label: float) -> float:
    return self.reach(score, label)


@method
def predict(self: Loss, score: float) -> float:
    return self.predict(score)


@inline
def sigmoid(score: float) -> float:
    return 1 / (1 + math.exp(-score))


class Logistic(NamedTuple):
    """ln(1 + e^(−m)), with the margin m = ±score."""

    def value(self, score: float, label: float) -> float:
        margin = score * (2 * label - 1)
        return math.log(1 + math.exp(-abs(margin))) + max(-margin, 0.0)

    def slope(self, score: float, label: float) -> float:
        return sigmoid(score) - label

    def reach(self, score: float, label: float) -> float:
        return math.inf

    def predict(self, score: float) -> float:
        return sigmoid(score)


class Hinge(NamedTuple):
    """max(0, 1 − m), with the margin m = ±score."""

    def value(self, score: float, label: float) -> float:
        return max(1 - score * (2 * label - 1), 0.0)

    def slope(self, score: float, label: float) -> float:
        return 1.0 - 2 * label if score * (2 * label - 1) < 1 else 0.0

    def reach(self, score: float, label: float) -> float:
        return max(1 - score * (2 * label - 1), 0.0)

    def predict(self, score: float) -> float:
        return score


class Squared(NamedTuple):
    """(score − label)²."""

    def value(self, score: float, label: float) -> float:
        return (score - label) * (score - label)

    def slope(self, score: float, label: float) -> float:
        return 2 * (score - label)

    def reach(self, score: float, label: float) -> float:
        return abs(score - label)

    def predict(self, score: float) -> float:
        return score


LOSSES: dict[str, Loss] = {"logistic": Logistic(), "hinge": Hinge(), "squared": Squared()}
