"""Running one Python process and measuring it."""

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).resolve().parent.parent


class RunFailed(Exception):
    """A program failed or did less than the whole job, so its time means nothing."""

    def __init__(self, arguments: Sequence[str], problem: str, output: str) -> None:
        super().__init__(f"python {shlex.join(arguments)} {problem}:\n{output.strip()[-2000:]}")


class Finished(NamedTuple):
    seconds: float
    peak_mb: float
    stdout: str
    stderr: str


def run_python(arguments: Sequence[str], **variables: str) -> Finished:
    """Run the interpreter from the project's folder, with extra environment variables."""
    return run_redirected(arguments, (), None, variables)


def run_redirected(
    arguments: Sequence[str], feeder: Sequence[str], output: Path | None, variables: dict[str, str]
) -> Finished:
    """As `feeder | python arguments > output`; either end may be left out.

    A child's peak memory starts at its parent's, so this package imports nothing large.
    """
    # Letting the warm-up run write bytecode keeps compiling it out of the timed runs.
    environment = os.environ | variables | {"PYTHONDONTWRITEBYTECODE": ""}
    with contextlib.ExitStack() as stack:
        stdout, stderr = (stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(2))
        sink = stack.enter_context(output.open("w")) if output else stdout
        start = time.perf_counter()
        source = None
        if feeder:
            source = stack.enter_context(subprocess.Popen(feeder, stdout=subprocess.PIPE)).stdout
        with subprocess.Popen(
            [sys.executable, *arguments],
            stdin=source or subprocess.DEVNULL,
            stdout=sink,
            stderr=stderr,
            cwd=PROJECT,
            env=environment,
        ) as child:
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        stdout.seek(0)
        stderr.seek(0)
        finished = Finished(seconds, usage.ru_maxrss * 1024 / 1e6, stdout.read(), stderr.read())
    if code := os.waitstatus_to_exitcode(status):
        raise RunFailed(arguments, f"ended with status {code}", finished.stdout + finished.stderr)
    return finished
