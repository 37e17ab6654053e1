"""python -m bench.cache: one pass from the row cache, beside VW reading its own cache."""

import argparse
import tempfile
from pathlib import Path

from bench.programs import STREAMLEARN, VW
from bench.runner import Runner, median

TARGET = 8


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.cache", description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument(
        "--dir", type=Path, default=Path(tempfile.gettempdir(), "streamlearn-bench")
    )
    options = parser.parse_args()
    rows = options.rows
    log = Runner(options.dir.resolve(), rows, options.repeats).input("vw", rows)
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours"), Path(folder, "theirs")
        jobs = {
            "VW, writing its cache": (VW, f"-b 22 --cache_file {theirs}"),
            "VW": (VW, f"-b 22 --cache_file {theirs}"),
            "writing the cache": (STREAMLEARN, f"--cache {ours}"),
            "default optimizer": (STREAMLEARN, f"--cache {ours}"),
            "AdaGrad": (STREAMLEARN, f"--cache {ours} --optimizer adagrad"),
            "shuffled": (STREAMLEARN, f"--cache {ours} --shuffle"),
        }
        small = Runner(options.dir.resolve(), 1000, 1).input("vw", 1000)
        for program, flags in jobs.values():  # compiles bytecode and kernels
            program.run(small, 1000, flags)
        theirs.unlink()
        seconds = {}
        for name, (program, flags) in jobs.items():
            repeats = 1 if "writing" in name else options.repeats
            run = median([program.run(log, rows, flags) for _ in range(repeats)])
            seconds[name] = run.seconds
            line = f"{name:<22} {run.seconds:7.2f} s {run.peak_mb:6.0f} MB  loss {run.loss:.5f}"
            if program is STREAMLEARN:
                ratio = (
                    seconds["VW, writing its cache" if "writing" in name else "VW"] / run.seconds
                )
                line += f" {ratio:5.1f}x"
                if name in ("default optimizer", "AdaGrad"):
                    line += f"  >= {TARGET}x {'met' if ratio >= TARGET else 'MISSED'}"
            print(line, flush=True)
        sizes = (f"{path.stat().st_size / rows:.0f}" for path in (ours, theirs, log))
        print("bytes a row: cache {}, VW's cache {}, text {}".format(*sizes))


if __name__ == "__main__":
    main()
