"""Variants of the baseline: without each field (`--ablate`), and with one more cross."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence

from streamlearn.errors import UsageError, printable
from streamlearn.fields import fold
from streamlearn.learning.factors import FACTOR_OPTIONS
from streamlearn.replaying.configurations import Configuration
from streamlearn.replaying.figures import Figures, constant_sums, overall_figures
from streamlearn.replaying.pairs import MOST_FIELDS
from streamlearn.replaying.plan import Outcome
from streamlearn.replaying.ranking import overall_difference
from streamlearn.replaying.scoreboard import LOSS, WEIGHT

log = logging.getLogger("streamlearn")

_MOST_ABLATED = 500
_BITS_OF_ONE_FIELD = 18
# No honest field of a click log halves the loss, but one may well explain most of a quantity.
_LEAK_RATIO, _LEAK_RATIO_OF_QUANTITIES = 2, 20
_SPARE_CANDIDATES = 5


def _variant(baseline: Outcome, name: str, **changes: object) -> Configuration:
    """Without the cache, which other crosses or columns would replace."""
    changed = baseline.configuration.changed(name, {**changes, "cache": None})
    return dataclasses.replace(changed, predictions=None)


def ablations(baseline: Outcome) -> list[Configuration]:
    """For each field: the baseline without it, then a model of it alone."""
    if len(baseline.fields) > _MOST_ABLATED:
        raise UsageError(
            f"--ablate takes up to {_MOST_ABLATED} fields, not {len(baseline.fields):,}; "
            "leave some out with --ignore"
        )
    bits, found = min(baseline.configuration.settings.bits, _BITS_OF_ONE_FIELD), []
    no_factors = dict.fromkeys(("factors", *FACTOR_OPTIONS))
    for name in baseline.fields:
        alone = _variant(baseline, f"{name} alone", bits=bits, crosses=(), **no_factors)
        found.append(dataclasses.replace(_variant(baseline, f"without {name}"), without=name))
        found.append(dataclasses.replace(alone, only=name))
    return found


def _line(outcome: Outcome, baseline: Outcome) -> Figures:
    found, change = overall_figures(outcome), overall_difference(outcome, baseline)
    return {"loss": found["loss"], "auc": found["auc"], "difference": change}


def _change(line: Figures) -> float:
    return line["difference"]["loss"] if line["difference"] else float("inf")


def rank_fields(outcomes: Sequence[Outcome], baseline: Outcome) -> list[Figures]:
    """Two fields that leak hide each other when one is left out, but not when each is alone."""
    constant, lines = constant_sums(baseline.totals, baseline, 0.0), []
    is_binary = baseline.configuration.settings.has_binary_labels
    ratio = _LEAK_RATIO if is_binary else _LEAK_RATIO_OF_QUANTITIES
    floor = constant[LOSS] / constant[WEIGHT]
    for without, only in zip(outcomes[::2], outcomes[1::2], strict=True):
        name, alone = without.configuration.without or "", only.cost(by_auc=False)
        is_needed = not without.failure and without.cost(False) > ratio * baseline.cost(False)
        leaks = bool(is_needed or ratio * alone < floor)
        loss_alone = None if only.failure else float(alone)
        lines.append(
            {"field": name, **_line(without, baseline), "loss_alone": loss_alone, "leak": leaks}
        )
        if leaks:
            log.warning(
                f"'{printable(name)}' seems to give the label away, since it more than halves the "
                "loss; if it is not known when the prediction is made, leave it out with --ignore"
            )
    return sorted(lines, key=lambda line: (not line["leak"], -_change(line)))


def _key(cross: Sequence[str]) -> list[str]:
    return sorted(map(fold, cross))


def cross_candidates(baseline: Outcome, wanted: int) -> list[Configuration]:
    """The pairs that the screen favours, with some to spare, since it only estimates."""
    if len(baseline.fields) > MOST_FIELDS:
        log.warning(f"--suggest-crosses looks only at the first {MOST_FIELDS} fields")
    crosses = baseline.configuration.settings.crosses
    new = (pair for pair in baseline.pairs if _key(pair) not in map(_key, crosses))
    pairs = itertools.islice(new, 2 * wanted + _SPARE_CANDIDATES)
    return [_variant(baseline, ":".join(pair), crosses=(*crosses, pair)) for pair in pairs]


def rank_crosses(outcomes: Sequence[Outcome], baseline: Outcome, wanted: int) -> list[Figures]:
    lines = [{"cross": its.configuration.name, **_line(its, baseline)} for its in outcomes]
    return sorted(lines, key=_change)[:wanted]
