"""Outcomes as plain data: the ranked configurations, each with its windows and segments."""

import logging
from collections.abc import Sequence

from streamlearn.errors import DataError, printable
from streamlearn.evaluation.auc import area
from streamlearn.replaying.figures import (
    Figures,
    constant_sums,
    difference,
    figures,
    overall_figures,
)
from streamlearn.replaying.plan import Log, Outcome, Plan
from streamlearn.replaying.scoreboard import ROWS, WEIGHT, Groups, threshold_of
from streamlearn.replaying.times import iso
from streamlearn.settings import FIXED_GROUPS

log = logging.getLogger("streamlearn")


def _is_comparable(outcome: Outcome, baseline: Outcome) -> bool:
    ours, theirs = (its.configuration.settings for its in (outcome, baseline))
    is_alike = (ours.loss, ours.quantile_tau) == (theirs.loss, theirs.quantile_tau)
    return is_alike and outcome is not baseline and not (outcome.failure or baseline.failure)


def overall_difference(outcome: Outcome, baseline: Outcome) -> Figures | None:
    if not _is_comparable(outcome, baseline) or outcome.log.block_rows != baseline.log.block_rows:
        return None
    return difference(outcome.whole.sums[0], baseline.whole.sums[0], outcome.configuration.settings)


def _window_keys(seen: Log) -> list[Figures]:
    size, in_rows = seen.window
    return [
        {"start": start + 1, "end": min(start + size, seen.rows)}
        if in_rows
        else {"start": iso(start), "end": iso(start + size)}
        for start in seen.window_starts
    ]


def _breakdown(
    keys: list[Figures], groups: Groups, base_keys: list[Figures], base: Groups, outcome: Outcome
) -> list[Figures]:
    """A line for each group that has labelled rows. Groups are paired by key."""
    lines, partners = [], {tuple(key.values()): k for k, key in enumerate(base_keys)}
    settings = outcome.configuration.settings
    for key, blocks, histogram in zip(keys, groups.sums, groups.histograms, strict=False):
        if blocks[:, ROWS].any():
            partner = partners.get(tuple(key.values()))
            found = figures(blocks.sum(axis=0), area(*histogram.T), settings)
            change = None if partner is None else difference(blocks, base.sums[partner], settings)
            lines.append(key | found | {"difference": change})
    return lines


def _breakdowns(outcome: Outcome, baseline: Outcome) -> Figures:
    is_paired = _is_comparable(outcome, baseline)
    keys, base_keys = _window_keys(outcome.log), _window_keys(baseline.log) * is_paired
    windows = _breakdown(keys, outcome.windows, base_keys, baseline.windows, outcome)
    starts = {key["start"]: at for key, at in zip(keys, outcome.log.window_starts, strict=True)}
    windows.sort(key=lambda line: starts[line["start"]])
    segments = {}
    for k, column in enumerate(outcome.log.segments):
        keys, base_keys = (
            [{"value": value} for value in its.log.segments[column]] for its in (outcome, baseline)
        )
        ours, theirs = outcome.segments[k], baseline.segments[k]
        lines = _breakdown(keys, ours, base_keys * is_paired, theirs, outcome)
        segments[column] = sorted(lines, key=lambda line: -line["labelled"])
    return {"windows": windows, "segments": segments}


def _entry(outcome: Outcome, baseline: Outcome) -> Figures:
    configuration, skipped = outcome.configuration, sum(outcome.skipped.values())
    return {
        "name": configuration.name,
        "baseline": outcome is baseline,
        "settings": configuration.settings.of_groups(*FIXED_GROUPS),
        "label_delay": configuration.label_delay,
        "freeze_after": configuration.freeze_after,
        "error": outcome.failure,
        "rows": outcome.log.rows - skipped,
        "skipped": skipped,
        **overall_figures(outcome),
        "difference": overall_difference(outcome, baseline),
        "seconds": outcome.seconds,
        "memory_bytes": outcome.table_bytes,
        "predictions": configuration.predictions,
        **({"windows": [], "segments": {}} if outcome.failure else _breakdowns(outcome, baseline)),
    }


def _constant(outcome: Outcome, baseline: Outcome, plan: Plan) -> Figures:
    settings, blocks = outcome.configuration.settings, outcome.whole.sums[0]
    sums = constant_sums(blocks, outcome, threshold_of(settings, plan.threshold))
    found = figures(sums.sum(axis=0), None if outcome.auc is None else 0.5, settings)
    change = difference(sums, blocks, settings) if outcome is baseline else None
    if change and settings.loss == "quantile":
        change |= {"low": None, "high": None}
    return {"name": "constant", **found, "difference": change}


def below_floor(summary: Figures) -> str | None:
    """A complaint if even the winner has a higher loss than the constant."""
    best, constant = summary["configurations"][0]["loss"], summary["constant"]["loss"]
    if summary["ranked_by"] == "loss" and best > constant:
        return "no configuration beats a constant prediction"
    return None


def check_same_rows(outcomes: Sequence[Outcome]) -> None:
    first = outcomes[0]
    for outcome in outcomes[1:]:
        configuration = outcome.configuration
        reads_alike = configuration.reading == first.configuration.reading
        if reads_alike and outcome.log.rows != first.log.rows:
            raise DataError(
                f"the input had {first.log.rows:,} rows in one pass and {outcome.log.rows:,} in "
                "another; replay files that are no longer being written"
            )
        ours, theirs = (its.totals[[ROWS, WEIGHT]].tolist() for its in (outcome, first))
        if not (outcome.failure or first.failure or ours == theirs):
            log.warning(
                f"{printable(configuration.name)} was measured on other rows or weights than "
                "the baseline, which is part of their difference"
            )


def rank(outcomes: Sequence[Outcome], plan: Plan) -> tuple[list[Outcome], Figures]:
    """The outcomes with the best first, and the summary. The first one given is the baseline."""
    baseline = outcomes[0]
    order = sorted(range(len(outcomes)), key=lambda k: outcomes[k].cost(plan.ranks_by_auc))
    best = outcomes[order[0]]
    if best.failure:
        raise DataError(best.failure)
    entries = [
        {"rank": place, "number": k + 1, **_entry(outcomes[k], baseline)}
        for place, k in enumerate(order, 1)
    ]
    return [outcomes[k] for k in order], {
        "rows": baseline.log.rows - sum(baseline.skipped.values()),
        "skipped": sum(baseline.skipped.values()),
        "skipped_by_reason": baseline.skipped,
        "ranked_by": "auc" if plan.ranks_by_auc else "loss",
        "window": str(baseline.log.window),
        "time": baseline.log.time,
        "configurations": entries,
        "constant": _constant(best if baseline.failure else baseline, baseline, plan),
    }
