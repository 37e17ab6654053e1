"""A streamlearn process that is fed, watched and signalled while it runs."""

import contextlib
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from subprocess import PIPE
from typing import Any

from bench.process import PROJECT, RunFailed

PATIENCE = 300  # seconds: enough to compile every kernel on a busy machine


class Live:
    """Its stdin and stdout are pipes unless `options` say otherwise. Leaving `with` kills it."""

    def __init__(self, *arguments: object, **options: Any) -> None:
        self._arguments = ["-m", "streamlearn", *map(str, arguments)]
        self._stderr, self._unread = tempfile.TemporaryFile("a+b"), b""  # noqa: SIM115
        options = {"stdin": PIPE, "stdout": PIPE, "stderr": self._stderr, **options}
        environment = os.environ | {"PYTHONPATH": str(PROJECT), "PYTHONDONTWRITEBYTECODE": ""}
        self.process: Any = subprocess.Popen(
            [sys.executable, *self._arguments], bufsize=0, env=environment, **options
        )

    def __enter__(self) -> "Live":
        return self

    def __exit__(self, *error: Any) -> None:
        self.process.kill()
        self.process.__exit__(*error)
        self._stderr.close()

    @property
    def stderr(self) -> str:
        """So far."""
        return os.pread(self._stderr.fileno(), 1 << 24, 0).decode(errors="replace")

    def failure(self, problem: str) -> RunFailed:
        return RunFailed(self._arguments, problem, self.stderr)

    def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self.process.stdin.write(rest) :]

    def line(self) -> bytes:
        """The next line of stdout, without its newline."""
        while b"\n" not in self._unread:
            ready = select.select([self.process.stdout], [], [], PATIENCE)[0]
            if not (ready and (more := self.process.stdout.read(1 << 16))):
                raise self.failure("gave no further line")
            self._unread += more
        line, _, self._unread = self._unread.partition(b"\n")
        return line

    def runs_until(self, condition: Callable[[], object], pause: float = 0.002) -> bool:
        """False if the process ends first."""
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if self.process.poll() is not None:
                return False
            if time.monotonic() > deadline:
                raise self.failure("is stuck")
            time.sleep(pause)
        return True

    def wait_for(self, condition: Callable[[], object]) -> None:
        if not self.runs_until(condition):
            raise self.failure(f"ended early, with status {self.process.returncode}")

    def end(self, status: int = 0, signal: int | None = None) -> str:
        """Send the signal, if any, and check how the process ends. Returns its stderr."""
        if signal is not None:
            self.process.send_signal(signal)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(PATIENCE)
        if self.process.returncode != status or "Traceback" in self.stderr:
            raise self.failure(f"ended with status {self.process.returncode}, not {status}")
        return self.stderr


def complete(*arguments: object) -> None:
    with Live(*arguments, stdout=subprocess.DEVNULL) as live:
        live.end()
