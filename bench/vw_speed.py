"""Time `streamlearn vw` beside Vowpal Wabbit, with the same flags: python -m bench.vw_speed."""

import argparse
import sys
import tempfile
from pathlib import Path

from bench.checks import Speed
from bench.process import RunFailed
from bench.programs import Program, read_vw
from bench.runner import WARM_UP_ROWS, Job, Runner

TARGET = 6
OURS = Program("streamlearn", ("-m", "streamlearn", "vw", "-d"), read_vw)
WHEEL = Program("VW", ("-m", "vowpalwabbit", "-d"), read_vw)
CASES = {
    "default": "--loss_function logistic",
    "sgd": "--loss_function logistic --sgd -l 0.1",
    "ftrl": "--loss_function logistic --ftrl",
    "hinge": "--loss_function hinge",
    "test": "--loss_function logistic -t",
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.vw_speed", description=__doc__)
    add = parser.add_argument
    add("--rows", type=int, default=10_000_000, help="rows in the log (default %(default)s)")
    add("--only", nargs="+", choices=CASES, default=CASES, metavar="NAME", help="of %(choices)s")
    add("--repeats", type=int, default=1, help="timed runs of each program (default %(default)s)")
    add("--bits", type=int, default=18, help="for -b (default %(default)s, as in VW)")
    add("--dir", type=Path, default=Path(tempfile.gettempdir(), "streamlearn-bench"))
    options = parser.parse_args()
    runner = Runner(options.dir.resolve(), options.rows, options.repeats)
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            jobs = []
            for program in OURS, WHEEL:
                flags, model = f"-b {options.bits} {CASES[name]}", Path(folder, program.name)
                if name == "test":
                    rows = min(options.rows, WARM_UP_ROWS)
                    program.run(runner.input("vw", rows), rows, f"{flags[:-3]} -f {model}")
                    flags += f" -i {model}"
                jobs.append(Job(program, "vw", flags))
            for result in Speed(jobs[0], jobs[1], TARGET).check(runner):
                print(result.line(name, 8, 47), flush=True)


if __name__ == "__main__":
    try:
        main()
    except RunFailed as error:
        sys.exit(f"error: {error}")
