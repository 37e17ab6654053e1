"""What one row tells `bayes` about eight scores at once, each with a mean μ and a variance s.

Each loss gives a pull, by which a weight moves per unit of its variance, and the evidence h.

    logistic   pull = (y − p)/κ,  with p = σ(μ/κ) and κ = √(1 + πs/8)       h = p(1 − p)
    hinge      pull = ±min(1, reach/s), which stops at the margin            h is constant
    squared    pull = (y − μ)/(1 + s), with s in units of the noise          h = 1
"""

import math

import numpy as np

from streamlearn.compiled import inline
from streamlearn.compiled.functions import clamp, exp
from streamlearn.compiled.lanes import Lanes, lane, splat, sqrt, where
from streamlearn.compiled.memory import load

NAMES = "logistic", "hinge", "squared"
LOGISTIC, HINGE, SQUARED = range(3)
STACK = 6  # this lane carries the stack's score, which is not moderated
_IS_STACK = np.eye(8, dtype=np.float32)[STACK].copy()
_HINGE_EVIDENCE = 0.4


@inline
def moderation(likelihood: int, variances: Lanes) -> Lanes:
    """κ: an uncertain log-odds gives a probability nearer one half."""
    factor = math.pi / 8 if likelihood == LOGISTIC else 0.0
    return sqrt(1 + variances * ((1 - load(_IS_STACK, 0, 8)) * factor))


@inline
def _logistic(
    means: Lanes, variances: Lanes, base: float, label: float, weight: float
) -> tuple[Lanes, float]:
    """A heavy row is taken in parts of weight 1, 1, 2, 4, ..., as if it came so many times: in one
    step it would throw the score far past the label."""
    pull, left = splat(0, np.float32, 8), splat(1, np.float32, 8)  # the share of s that is left
    taken = evidence = 0.0
    while taken < weight:
        part = min(weight - taken, max(taken, 1.0))
        taken += part
        kappa = moderation(LOGISTIC, variances * left)
        odds = exp(clamp(((means + variances * pull) / kappa + base) * (2 * label - 1), -30, 30))
        miss = 1 / (1 + odds)  # |y − p|
        h = miss * (miss * odds)
        tightening = variances * left * h
        damped = load(_IS_STACK, 0, 8) * min(part, 1.0) + max(part - 1, 0.0)  # κ damps the rest
        pull += left * miss * (part * (2 * label - 1)) / (kappa + tightening * damped)
        left /= 1 + tightening * part
        evidence += lane(h, STACK) * part
    return pull, evidence


@inline
def observe(
    likelihood: int, means: Lanes, variances: Lanes, base: float, label: float, weight: float
) -> tuple[Lanes, float]:
    """The pull in each lane, and the evidence as the stack sees it; both for the row's weight."""
    if likelihood == LOGISTIC:
        return _logistic(means, variances, base, label, weight)
    if likelihood == SQUARED:
        return (label - base - means) / (variances + 1 / weight), weight
    sign = 2 * label - 1
    step = (1 - (means + base) * sign) / (variances + 1e-20)
    return where(step > 0, where(step < weight, step, weight), 0) * sign, _HINGE_EVIDENCE * weight
