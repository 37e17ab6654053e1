"""The command line: python -m bench."""

import argparse
import sys
import tempfile
from pathlib import Path

from bench.cases import CASES
from bench.process import RunFailed
from bench.runner import Runner

DESCRIPTION = """Run streamlearn and its peers in turn, as whole processes on the same rows, and
hold the results against their targets. Times are medians. A missed target is reported; a failed
run stops the benchmark with status 1."""


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench", description=DESCRIPTION)
    add = parser.add_argument
    add("--rows", type=int, default=10_000_000, help="rows in a full log (default %(default)s)")
    add("--only", nargs="+", choices=CASES, default=CASES, metavar="NAME", help="of %(choices)s")
    add("--repeats", type=int, default=1, help="timed runs of each program (default %(default)s)")
    folder = Path(tempfile.gettempdir(), "streamlearn-bench")
    add("--dir", type=Path, default=folder, help="keeps generated inputs (default %(default)s)")
    options = parser.parse_args()
    if options.rows < 10 or options.repeats < 1:
        parser.error("--rows must be at least 10, and --repeats at least 1")
    return options


def main() -> None:
    options = parse_options()
    runner = Runner(options.dir.resolve(), options.rows, options.repeats)
    verdicts = []
    for name in options.only:
        for result in CASES[name].check(runner):
            print(result.line(name, 15, 47), flush=True)
            verdicts.append(result.met)
    print(f"{verdicts.count(True)} met, {verdicts.count(False)} missed")


if __name__ == "__main__":
    try:
        main()
    except RunFailed as error:
        sys.exit(f"error: {error}")
