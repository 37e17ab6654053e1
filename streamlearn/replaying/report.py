"""The report: one HTML page with no script, which loads nothing else."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

from streamlearn.errors import printable
from streamlearn.replaying import charts, tables
from streamlearn.replaying.figures import CONFIDENCE, Figures, verdict
from streamlearn.replaying.plan import Outcome
from streamlearn.replaying.ranking import below_floor

_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>streamlearn replay</title><style>
body { font: 14px/1.45 system-ui, sans-serif; color: #222; background: #fff; }
body { max-width: 1200px; margin: 20px auto; padding: 0 20px; }
h1 { font-size: 22px; margin: 0 0 4px; } p { margin: 4px 0; }
h2, figcaption, summary { font-size: 14px; font-weight: 600; margin: 18px 0 4px; }
.scroll { overflow-x: auto; } .note { color: #666; } .warning { color: #a33a00; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 8px; text-align: right; white-space: pre; border-bottom: 1px solid #e6e6e6; }
th { color: #666; font-weight: 500; } .name { text-align: left; }
.better { color: #00704f; font-weight: 600; } .worse { color: #b34400; font-weight: 600; }
i { display: inline-block; width: 16px; height: 4px; margin: 0 6px 3px 0; }
.charts { display: flex; flex-wrap: wrap; gap: 0 16px; }
figure { flex: 1 1 320px; max-width: 700px; margin: 0; } svg { width: 100%; height: auto; }
</style></head><body><h1>Replay</h1>"""
_CLASSES = {"better": "better", "worse": "worse", "diverged": "worse", "LEAK?": "worse"}
_TIMING_NOTES = {"label_delay": "Labels arrive after", "freeze_after": "Learning stops after"}


def _table(table: tables.Table, colours: Mapping[int, str] = {}) -> str:
    """`colours` mark rows, by their index."""

    def row(tag: str, cells: Sequence[str], colour: str | None) -> str:
        marks = {table.names - 1: f'<i style="background: {colour}"></i>' * bool(colour)}
        parts = (
            f'<{tag} class="{"name" if k < table.names else _CLASSES.get(cell, "")}">'
            f"{marks.get(k, '')}{escape(cell)}</{tag}>"
            for k, cell in enumerate(cells)
        )
        return f"<tr>{''.join(parts)}</tr>\n"

    body = "".join(row("td", cells, colours.get(k)) for k, cells in enumerate(table.rows))
    return f'<div class="scroll"><table>{row("th", table.header, None)}{body}</table></div>'


def _section(table: tables.Table, colours: Mapping[int, str] = {}) -> str:
    return f"<h2>{escape(table.title)}</h2>{_table(table, colours)}"


def _charts(found: Iterable[tuple[str, str]]) -> str:
    figures = (f"<figure><figcaption>{title}</figcaption>{svg}</figure>" for title, svg in found)
    return f'<div class="charts">{"".join(figures)}</div>'


def _finding(summary: Figures) -> str:
    best = summary["configurations"][0]
    name, change = f"<b>{escape(printable(best['name']))}</b>", best["difference"]
    if best["baseline"]:
        return f"The baseline, {name}, ranks first."
    if not verdict(change):
        return f"{name} ranks first."
    is_sure = "" if verdict(change) == "better" else " That could be chance."
    return (
        f"{name} ranks first. Its loss differs from the baseline's by {change['loss']:+.5f} "
        f"({CONFIDENCE:.0%} interval {change['low']:+.5f} to {change['high']:+.5f}).{is_sure}"
    )


def _notes(summary: Figures, drawn: int) -> str:
    notes = ["Every row was predicted before it was learned."]
    if floor := below_floor(summary):
        notes.append(f'<span class="warning">{floor.capitalize()}.</span>')
    if time := summary["time"]:
        notes.append(f"The log runs from {time['first']} to {time['last']}.")
        if time["rows_backwards"]:
            backwards = f"Time runs backwards in {time['rows_backwards']:,} rows."
            notes.append(f'<span class="warning">{backwards}</span>')
    for key, words in _TIMING_NOTES.items():
        values = {entry[key] for entry in summary["configurations"]}
        if len(values) == 1 and (value := values.pop()):
            notes.append(f"{words} {escape(printable(value))}.")
    if drawn < len(summary["configurations"]):
        notes.append(f"The charts show the {drawn} configurations that have a colour.")
    return " ".join(notes)


def page(summary: Figures, ranked: Sequence[Outcome]) -> str:
    entries = tables.shown(summary)
    places = [entry["rank"] - 1 for entry in entries]
    histograms = [ranked[place].whole.histograms[0] for place in places]
    windows = tables.window_table(summary)
    parts = [
        _HEAD,
        f'<p>{_finding(summary)}</p><p class="note">{_notes(summary, len(entries))}</p>',
        _section(tables.ranked_table(summary), dict(zip(places, charts.COLOURS, strict=False))),
        _charts(charts.over_time(entries)),
        _charts(charts.by_score(entries, histograms)),
        *map(_section, tables.segment_tables(summary)),
        *map(_section, tables.variant_tables(summary)),
        f"<details><summary>{escape(windows.title)}</summary>{_table(windows)}</details>",
        "</body></html>\n",
    ]
    return "\n".join(parts)
