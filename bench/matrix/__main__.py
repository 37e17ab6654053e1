"""The command line: python -m bench.matrix."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from bench.matrix.entries import SMALL, Files
from bench.matrix.features import FEATURES
from bench.matrix.table import BULK, FULL, HEADING, LEGEND, Table, scaling
from bench.process import RunFailed, run_python

DESCRIPTION = """Time each feature through the command, a pipe and the library, beside the fastest
peer. A missed target is only reported; after a failed run the status is 1."""
STAGES, SINGLE_ROWS = "serial-share", "single-rows"
NAMES = [*FEATURES, STAGES, SINGLE_ROWS]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.matrix", description=DESCRIPTION)
    add = parser.add_argument
    add("--only", nargs="+", choices=NAMES, default=NAMES, metavar="NAME", help="of %(choices)s")
    add(
        "--rows",
        nargs="+",
        type=lambda text: int(float(text)),
        help="sizes (default 1e3 and 1e6, and 1e7 for the headline features)",
    )
    add("--repeats", type=int, default=1, help="timed runs of each entry (default %(default)s)")
    folder = Path(tempfile.gettempdir(), "streamlearn-bench")
    add("--dir", type=Path, default=folder, help="keeps generated inputs (default %(default)s)")
    add("--json", type=Path, metavar="FILE", help="also write every timing here")
    add("--prepare", action="store_true", help="only generate the inputs and compile kernels")
    options = parser.parse_args()
    if min(options.rows or [SMALL]) < SMALL or options.repeats < 1:
        parser.error(f"--rows must be at least {SMALL}, and --repeats at least 1")
    return options


def time_feature(table: Table, name: str, options: argparse.Namespace, found: Any) -> None:
    feature, bulk = FEATURES[name], None
    table.warm_up(feature)
    for size in sorted(options.rows or [SMALL, BULK, *[FULL] * feature.is_headline]):
        table.generate(feature, size)
        if options.prepare:
            continue
        row = table.row(name, feature, size)
        print(*row.lines(), sep="\n", flush=True)
        found["rows"].append(row.as_dict())
        if bulk and (growth := scaling(bulk, row)):
            print(f"    against {bulk.rows:,} rows: {growth[0]}", flush=True)
            found["scaling"].append({"feature": name, "growth": growth[0], "met": growth[1]})
        bulk = row if size >= BULK else None


def time_stages(table: Table, rows: int, found: Any) -> None:
    print(f"\nProcessor seconds for {rows:,} rows. Reading and learning are serial, side by side.")
    for suffix in "vw", "tsv", "parquet", "vw.gz":
        found["stages"][suffix] = its = table.stages(suffix, rows)
        print(
            f"{suffix:<8} reading {its['reading']:.2f}, preparing {its['preparing']:.2f}, learning "
            f"{its['learning']:.2f}: serial share {its['serial_share']:.0%}, so more cores give "
            f"at most {its['ceiling']:.1f}x one",
            flush=True,
        )


def time_single_rows(rows: int, found: Any) -> None:
    arguments = ["-m", "bench.single_rows", "--only", "rows", "rank", "--rows", str(rows)]
    found["single_rows"] = run_python(arguments).stdout.splitlines()
    print("", *found["single_rows"], sep="\n", flush=True)


def main() -> int:
    options = parse_options()
    sample = min(max(options.rows or [BULK]), BULK)
    found: dict[str, Any] = {"rows": [], "scaling": [], "stages": {}, "failed": []}
    print("" if options.prepare else f"{LEGEND}\n\n{HEADING}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        table = Table(Files(options.dir.resolve(), Path(scratch)), options.repeats)
        for name in options.only:
            try:
                if name in FEATURES:
                    time_feature(table, name, options, found)
                elif name == STAGES and not options.prepare:
                    time_stages(table, sample, found)
                elif not options.prepare:
                    time_single_rows(sample, found)
            except RunFailed as error:
                print(f"{name:<16}FAILED: {error}", flush=True)
                found["failed"].append(name)
            if options.json:
                options.json.write_text(json.dumps(found, indent=1))
    verdicts = [its["met"] for its in found["rows"] + found["scaling"]]
    verdicts += ["MISSED" not in line for line in found.get("single_rows", ()) if ">=" in line]
    print(f"\n{verdicts.count(True)} met, {verdicts.count(False)} missed", end="")
    print(f", {len(found['failed'])} failed")
    return 1 if found["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
