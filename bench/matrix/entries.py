"""The ways to do a piece of work: streamlearn's command and library, and the peers."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bench.process import RunFailed, run_python, run_redirected
from bench.programs import read_vw
from bench.runner import Runner

SMALL = 1000  # rows; enough to load every kernel
_MODEL_ROWS = 1_000_000
_INFLATE = (
    "import shutil, sys, pyarrow; "
    "shutil.copyfileobj(pyarrow.input_stream(sys.argv[1]), sys.stdout.buffer, 1 << 20)"
)


class Timing(NamedTuple):
    seconds: float
    peak_mb: float
    rows: int  # fewer than asked, if `seconds` is scaled up from these
    start_up: float = 0  # the part of `seconds` that went before the work, where that is known

    @property
    def work(self) -> float:
        return self.seconds - self.start_up


class Files(Runner):
    """Inputs, which are kept from run to run, and models and outputs, which are not."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        super().__init__(folder, 0, 0)
        self._scratch, self.output = scratch, scratch / "output"

    def input(self, suffix: str, rows: int) -> Path:
        """The suffix is a format of the generator, or a shape and a format as in shapes.py."""
        path = self.folder / f"{rows}.{suffix}"
        if "." in suffix.removesuffix(".gz") and not path.exists():
            print(f"generating {path}", file=sys.stderr)
            self.folder.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_name(f"unfinished-{path.name}")
            run_python(["-m", "bench.matrix.shapes", suffix, str(rows), str(unfinished)])
            unfinished.rename(path)
        return super().input(suffix, rows)

    def warm(self, suffix: str, rows: int) -> str:
        """An input that is in the page cache."""
        with self.input(suffix, rows).open("rb") as file:
            while file.read(1 << 20):
                pass
        return file.name

    def model(self, suffix: str, rows: int, for_vw: bool = False) -> str:
        rows = min(rows, _MODEL_ROWS)
        path = self._scratch / f"{rows}.{suffix}.{'vw' if for_vw else 'npz'}"
        if not path.exists():
            trainer = Vw(suffix, f"-f {path}") if for_vw else Command(f"train -o {path}", suffix)
            trainer.time(self, rows)
        return str(path)

    def filled(self, text: str, suffix: str, rows: int, for_vw: bool = False) -> str:
        """With paths in place of MODEL and OUTPUT."""
        if "MODEL" in text:
            text = text.replace("MODEL", self.model(suffix, rows, for_vw))
        return text.replace("OUTPUT", str(self.output))


def _lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(part.count(b"\n") for part in iter(lambda: file.read(1 << 20), b""))


def _check(arguments: list[str], used: int, rows: int, output: str) -> None:
    if used != rows:
        raise RunFailed(arguments, f"used {used:,} of {rows:,} rows", output)


class Command(NamedTuple):
    """A whole process, whose stdout goes to a file."""

    words: str
    suffix: str
    is_piped: bool = False

    def time(self, files: Files, rows: int) -> Timing:
        words = files.filled(self.words, self.suffix, rows).split()
        has_summary = words[0] in ("train", "evaluate", "count")
        arguments = ["-m", "streamlearn", *words, "--quiet", *["--json"] * has_summary]
        path = files.warm(self.suffix, rows)
        feeder = ["cat", path] if self.is_piped else []
        arguments += [] if self.is_piped else [path]
        done = run_redirected(arguments, feeder, None if has_summary else files.output, {})
        used = json.loads(done.stdout)["rows"] if has_summary else _lines(files.output)
        _check(arguments, used, rows, done.stderr)
        return Timing(done.seconds, done.peak_mb, rows)


class Vw(NamedTuple):
    """A whole process. Compression other than gzip is undone by another, through a pipe."""

    suffix: str
    flags: str = ""
    name: str = "VW"

    def time(self, files: Files, rows: int) -> Timing:
        flags = files.filled(self.flags, self.suffix, rows, for_vw=True).split()
        flags += [] if "-b" in flags else ["-b", "22"]
        flags += [] if "--loss_function" in flags else ["--loss_function", "logistic"]
        path = files.warm(self.suffix, rows)
        feeder = [sys.executable, "-c", _INFLATE, path] if path.endswith((".zst", ".bz2")) else []
        arguments = ["-m", "vowpalwabbit", *flags, "-d", "/dev/stdin" if feeder else path]
        done = run_redirected(arguments, feeder, files.output if "--audit" in flags else None, {})
        _check(arguments, read_vw(done).rows, rows, done.stderr)
        start_up = run_python(["-c", "import vowpalwabbit"]).seconds
        return Timing(done.seconds, done.peak_mb, rows, min(start_up, 0.9 * done.seconds))


class Call(NamedTuple):
    """A function of calls.py or floors.py, in a process of its own."""

    name: str
    function: str
    suffix: str
    options: Mapping[str, Any] = {}
    most_rows: int = sys.maxsize  # a slow one is timed on these, and its time scaled up

    def time(self, files: Files, rows: int) -> Timing:
        timed = min(rows, self.most_rows)
        options = dict(self.options)
        if self.name == "library":
            options["warm"] = str(files.input(self.suffix, SMALL))
        text = files.filled(json.dumps(options), self.suffix, rows).replace('"ROWS"', str(timed))
        arguments = [
            "-m",
            "bench.matrix.calls",
            self.function,
            files.warm(self.suffix, timed),
            text,
        ]
        done = run_python(arguments)
        report = json.loads(done.stdout)
        _check(arguments, report["rows"], timed, done.stderr)
        start_up = done.seconds - report["seconds"]
        return Timing(start_up + report["seconds"] * rows / timed, done.peak_mb, timed, start_up)


Entry = Command | Vw | Call
