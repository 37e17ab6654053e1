import contextlib
import fcntl
import itertools
import os
import pty
import re
import select
import struct
import termios
import time

from bench.faults.live import Live
from tests.running.support import SMALL, rows
from tests.support import run


def test_the_table_has_a_line_each_time_the_rows_double(here):
    done = run("train", "log.vw", *SMALL, "--block-size", 200)
    header, *lines = (line for line in done.stderr.splitlines() if not line.startswith("note"))
    assert header.split() == ["rows", "loss", "since", "last", "skipped", "rows/s"]
    counts = [int(line.split()[0].replace(",", "")) for line in lines]
    assert len(counts) >= 5 and all(b >= 2 * a for a, b in itertools.pairwise(counts))
    assert "\r" not in done.stderr
    assert run("train", "log.vw", *SMALL, "--quiet").stderr == ""


def test_a_terminal_gets_a_bar_that_is_cleared_at_the_end(here):
    (here / "log.vw").write_bytes(rows(0, 20_000))
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    command = "predict", "-m", "model.npz", "log.vw", "--block-size", 10_000
    with Live(*command, stderr=terminal) as live:
        os.close(terminal)
        live.line()
        time.sleep(0.5)  # the unread predictions hold the run past the bar's delay
        live.process.stdout.read()
        live.end()
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as file:
        while select.select([file], [], [], 0)[0] and (more := file.read(1 << 16)):
            shown += more
    assert re.search(rb"\d+%\|.*\| [\d.]+k/\d+k", shown) and shown.endswith(b" \r")


def test_a_note_says_that_kernels_are_being_compiled(here, monkeypatch):
    note = "note: compiling kernels"
    run("train", "log.vw", *SMALL)
    assert note not in run("train", "log.vw", *SMALL).stderr
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(here / "empty"))
    with Live("train", "log.vw", *SMALL) as live:
        live.wait_for(lambda: note in live.stderr)
