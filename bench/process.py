"""Running one Python process and measuring it."""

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
    """Run the interpreter from the project's folder, with extra environment variables.

    A child's peak memory starts at its parent's, so this package imports nothing large.
    """
    # Letting the warm-up run write bytecode keeps compiling it out of the timed runs.
    environment = os.environ | variables | {"PYTHONDONTWRITEBYTECODE": ""}
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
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
