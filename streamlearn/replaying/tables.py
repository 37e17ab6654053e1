"""A replay's summary as tables of text, for the terminal and for the report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamlearn.errors import printable
from streamlearn.replaying.figures import CONFIDENCE, Figures, verdict

_METRICS = {
    "loss": "loss",
    "auc": "AUC",
    "normalized_entropy": "NE",
    "calibration": "calib.",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
}
_CHANGE = ["difference", f"{CONFIDENCE:.0%} interval", ""]
_SEGMENTS_SHOWN, _CONFIGURATIONS_SHOWN = 20, 8


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    names: int = 1  # how many columns at the left hold names


def _number(value: float | None, digits: int = 4) -> str:
    return "-" if value is None else f"{value:.{digits}{'f' if abs(value) < 1e6 else 'e'}}"


def _change(found: Figures | None) -> list[str]:
    if found is None:
        return ["", "", ""]
    interval = "" if found["low"] is None else f"{found['low']:+.5f} to {found['high']:+.5f}"
    return [f"{found['loss']:+.5f}", interval, verdict(found)]


def ranked_table(summary: Figures) -> Table:
    entries = [*summary["configurations"], summary["constant"]]
    others = [key for key in [*_METRICS][1:] if any(its[key] is not None for its in entries)]
    rows = []
    for entry in entries:
        change = _change(entry["difference"])
        if entry.get("error"):
            change[2] = "diverged"
        elif entry.get("baseline"):
            change[2] = "baseline"
        costs = ["", ""]
        if "seconds" in entry:
            costs = [f"{entry['seconds']:.2f}", f"{entry['memory_bytes'] / 2**20:,.1f}"]
        name = [str(entry.get("rank", "")), printable(entry["name"])]
        metrics = [_number(entry[key]) for key in others]
        rows.append([*name, _number(entry["loss"], 5), *change, *metrics, *costs])
    is_logistic = all(its["settings"]["loss"] == "logistic" for its in summary["configurations"])
    loss = "log loss" if is_logistic else "loss"
    header = ["#", "configuration", loss, *_CHANGE, *(_METRICS[k] for k in others), "CPU s", "MiB"]
    skipped = f", {summary['skipped']:,} skipped" * bool(summary["skipped"])
    order = "AUC" if summary["ranked_by"] == "auc" else loss
    return Table(f"{summary['rows']:,} rows{skipped}, ranked by {order}", header, rows, names=2)


def shown(summary: Figures) -> list[Figures]:
    """The baseline, then the best of the others."""
    sound = (entry for entry in summary["configurations"] if not entry["error"])
    return sorted(sound, key=lambda entry: not entry["baseline"])[:_CONFIGURATIONS_SHOWN]


def _breakdown(title: str, key: str, entries: list[Figures], lines: list[list[Figures]]) -> Table:
    first, *others = lines
    by_key = [{line[key]: line for line in its} for its in others]
    rows = []
    for line in first:
        name = printable(str(line[key]), 40) or "(empty)"
        row = [name, f"{line['labelled']:,}", _number(line["mean_label"]), _number(line["loss"], 5)]
        row += (_number(line[metric]) for metric in ("auc", "calibration"))
        for other in (its.get(line[key]) for its in by_key):
            change = other and other["difference"]
            mark = "*" if verdict(change) in ("better", "worse") else " "
            row.append(f"{change['loss']:+.5f}{mark}" if change else "- ")
        rows.append(row)
    header = [key, "rows", "mean label", f"#{entries[0]['rank']} loss", "AUC", "calib."]
    note = " (others as differences in loss; * where the interval excludes 0)" * bool(others)
    return Table(title + note, [*header, *(f"#{its['rank']} " for its in entries[1:])], rows)


def window_table(summary: Figures) -> Table:
    entries = shown(summary)
    lines = [entry["windows"] for entry in entries]
    return _breakdown(f"Windows of {summary['window']}", "start", entries, lines)


def segment_tables(summary: Figures) -> Iterator[Table]:
    entries = shown(summary)
    for column, segments in entries[0]["segments"].items():
        lines = [segments[:_SEGMENTS_SHOWN], *(its["segments"][column] for its in entries[1:])]
        part = f", the largest {_SEGMENTS_SHOWN} of {len(segments):,}"
        title = f"By {printable(column)}{part * (len(segments) > _SEGMENTS_SHOWN)}"
        yield _breakdown(title, "value", entries, lines)


def variant_tables(summary: Figures) -> Iterator[Table]:
    if (fields := summary["ablation"]) is not None:
        rows = [
            [
                printable(line["field"]) or "(default namespace)",
                _number(line["loss"], 5),
                *_change(line["difference"]),
                _number(line["loss_alone"], 5),
                "LEAK?" * line["leak"],
            ]
            for line in fields
        ]
        header = ["field", "loss without", *_CHANGE, "loss alone", ""]
        yield Table("The baseline without each field", header, rows)
    if (crosses := summary["suggested_crosses"]) is not None:
        rows = [
            [printable(line["cross"]), _number(line["loss"], 5), *_change(line["difference"])]
            for line in crosses
        ]
        yield Table("The baseline with one more cross", ["cross", "loss", *_CHANGE], rows)


def as_text(tables: Sequence[Table]) -> str:
    parts = []
    for title, header, rows, names in tables:
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        lines = [
            "  ".join(
                cell.ljust(width) if k < names else cell.rjust(width)
                for k, (cell, width) in enumerate(zip(row, widths, strict=True))
                if width
            ).rstrip()
            for row in (header, *rows)
        ]
        parts.append("\n".join([title, *lines]))
    return "\n\n".join(parts)
