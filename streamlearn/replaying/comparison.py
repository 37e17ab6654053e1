"""A whole replay: checking the request, running it, and the result."""

import dataclasses
import importlib.util
import logging
import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamlearn.archives.atomic import replacing
from streamlearn.errors import DataError, UsageError, printable, whole_number
from streamlearn.replaying import ranking, tables, variants
from streamlearn.replaying.configurations import Configuration
from streamlearn.replaying.figures import Figures
from streamlearn.replaying.plan import Outcome, Plan
from streamlearn.replaying.running import each_message_once, plan_passes
from streamlearn.replaying.schedule import Schedule
from streamlearn.replaying.spans import parse_bytes, parse_span, span_text
from streamlearn.replaying.times import TimeFormat
from streamlearn.settings import DECLARED, VW_COMMAND, option

log = logging.getLogger("streamlearn")

Runner = Callable[[Sequence[Configuration], Plan], list[Outcome]]
FileName = str | os.PathLike[str]


@dataclass
class Request:
    """The options of `streamlearn replay` that are not settings of a model, as given."""

    time: str | None = None
    time_format: str | None = None
    window: Any = None
    by: str | Sequence[str] = ()
    threshold: float | None = None
    memory: int | str | None = None
    ablate: bool = False
    suggest_crosses: int = 0
    output: FileName | None = None
    predictions: FileName | None = None
    report: FileName | None = None
    chose_order: bool = False  # whether --shuffle or --no-shuffle was given

    @property
    def has_variants(self) -> bool:
        return self.ablate or bool(self.suggest_crosses)

    def numbered(self, configurations: Sequence[Configuration]) -> list[Configuration]:
        """Each with the file for its predictions."""
        folder = None if self.predictions is None else os.fspath(self.predictions)
        return [
            dataclasses.replace(its, predictions=folder and os.path.join(folder, f"{k}.txt"))
            for k, its in enumerate(configurations, 1)
        ]

    def make_folder(self) -> None:
        try:
            if self.predictions is not None:
                Path(self.predictions).mkdir(exist_ok=True)
        except OSError as error:
            raise DataError(
                f"-p {self.predictions}: {error.strerror}; name a folder, which gets a file for "
                "each configuration"
            ) from None

    def plan(self, configurations: Sequence[Configuration]) -> Plan:
        """Refuse now whatever would otherwise fail after a pass."""
        if self.report is not None and not importlib.util.find_spec("matplotlib"):
            raise UsageError('--report needs matplotlib: pip install ".[plot]"')
        has_time = self.time is not None
        if self.time_format is not None and not has_time:
            raise UsageError("--time-format needs --time COL")
        window = None
        if self.window is not None:
            window = parse_span("--window", span_text(self.window), has_time)
            if not window.size:
                raise UsageError("--window must be longer than 0")
        format = TimeFormat(self.time_format) if has_time else None
        for its in configurations:
            Schedule(its.label_delay, its.freeze_after, format)
        whole_number("--suggest-crosses", self.suggest_crosses, 0, 100)
        self._check_threshold(configurations)
        self._check_reading(configurations)
        by = self.by.split(",") if isinstance(self.by, str) else self.by
        memory = None if self.memory is None else parse_bytes("--memory", self.memory)
        plan_passes(configurations, memory)
        return Plan(
            time=None if self.time is None else self.time.strip(),
            time_format=self.time_format,
            window=window,
            by=tuple(dict.fromkeys(name.strip() for name in by)),
            threshold=self.threshold,
            memory=memory,
            ranks_by_auc=_ranks_by_auc(configurations),
            keeps_winner=self.output is not None,
            refuses_sorted=self.output is not None and not self.chose_order,
            screened=configurations[0] if self.suggest_crosses else None,
        )

    def _check_reading(self, configurations: Sequence[Configuration]) -> None:
        first = configurations[0]
        for name in *first.settings.of_groups(VW_COMMAND), "passes", "holdout_period", "patience":
            if getattr(first.settings, name) != DECLARED[name].default:
                raise UsageError(f"replay learns each row once, as it is; leave out {option(name)}")
        if first.settings.cache and any(its.reading != first.reading for its in configurations):
            raise UsageError("--cache holds one hashing of the rows, but these need several")
        in_order = {"--time": self.time, "--by": self.by, "-p": self.predictions}
        for name in (name for name, given in in_order.items() if given and first.settings.shuffle):
            raise UsageError(f"{name} needs the rows in their own order; leave it or --shuffle out")

    def _check_threshold(self, configurations: Sequence[Configuration]) -> None:
        if self.threshold is None:
            return
        losses = {its.settings.loss for its in configurations}
        if losses not in ({"logistic"}, {"hinge"}):
            raise UsageError(
                "--threshold needs every configuration to have logistic loss, or hinge"
            )
        if not (0 < self.threshold < 1 if "logistic" in losses else math.isfinite(self.threshold)):
            raise UsageError("--threshold must be a probability between 0 and 1, or a hinge score")


def _ranks_by_auc(configurations: Sequence[Configuration]) -> bool:
    """Different losses cannot be held against each other."""
    losses = {(its.settings.loss, its.settings.quantile_tau) for its in configurations}
    if len(losses) > 1 and not all(its.settings.has_binary_labels for its in configurations):
        raise UsageError(
            "only logistic and hinge loss can be ranked together; replay the others apart"
        )
    return len(losses) > 1


@dataclass(repr=False)
class Replay:
    """What `streamlearn.replay` found. Printing it gives the tables of the command line."""

    summary: Figures
    outcomes: list[Outcome]  # ranked
    shows_windows: bool

    @property
    def configurations(self) -> list[Figures]:
        """Each one's `settings` and metrics, the best first."""
        return self.summary["configurations"]

    def as_dict(self) -> Figures:
        """What `--json` prints."""
        return self.summary

    def __repr__(self) -> str:
        summary = self.summary
        windows = [tables.window_table(summary)] if self.shows_windows else []
        others = [*tables.segment_tables(summary), *tables.variant_tables(summary)]
        return tables.as_text([tables.ranked_table(summary), *windows, *others])

    def save_report(self, path: FileName) -> None:
        from streamlearn.replaying.report import page

        _write(path, page(self.summary, self.outcomes).encode())


def _write(path: FileName, content: bytes) -> None:
    try:
        with replacing(path) as file:
            file.write(content)
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror}; write elsewhere") from None


def _run_variants(baseline: Outcome, request: Request, plan: Plan, run: Runner) -> Figures:
    if request.has_variants and baseline.failure:
        raise DataError(f"the baseline has no variants to compare, for {baseline.failure}")
    fields = variants.ablations(baseline) if request.ablate else []
    wanted = request.suggest_crosses
    crosses = variants.cross_candidates(baseline, wanted) if wanted else []
    outcomes = []
    if fields or crosses:
        log.info(f"replaying {len(fields) + len(crosses)} variants of the baseline")
        plain = Plan(plan.time, plan.time_format, memory=plan.memory)
        outcomes = run([*fields, *crosses], plain)
        ranking.check_same_rows([baseline, *outcomes])
    without, crossed = outcomes[: len(fields)], outcomes[len(fields) :]
    return {
        "ablation": variants.rank_fields(without, baseline) if request.ablate else None,
        "suggested_crosses": variants.rank_crosses(crossed, baseline, wanted) if wanted else None,
    }


def compare(
    configurations: Sequence[Configuration], request: Request, plan: Plan, run: Runner
) -> Replay:
    started = time.perf_counter()
    with each_message_once():
        outcomes = run(configurations, plan)
        ranking.check_same_rows(outcomes)
        ranked, summary = ranking.rank(outcomes, plan)
        if complaint := ranking.below_floor(summary):
            log.warning(complaint)
        if request.output is not None and ranked[0].model:
            _write(request.output, ranked[0].model)
            log.info(f"saved {printable(ranked[0].configuration.name)} in {request.output}")
        for outcome in outcomes:
            outcome.model = None
        summary |= _run_variants(outcomes[0], request, plan, run)
    summary["seconds"] = time.perf_counter() - started
    return Replay(summary, ranked, shows_windows=(request.window, request.time) != (None, None))
