"""A run on a pipe: its memory, how soon it answers a row, and how soon it obeys a signal."""

import json
import re
import signal
import tempfile
import time
from pathlib import Path

from bench.faults.live import Live
from bench.faults.logs import generated

_BATCH_ROWS = 50_000
_WARM_UP_ROWS = 20


def _peak_mb(live: Live) -> float:
    status = Path(f"/proc/{live.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / 1e6


def peak_memory(rows: int) -> tuple[float, float]:
    """In MB, after a tenth of the rows and after all of them. The same rows are fed repeatedly."""
    batch_rows = min(_BATCH_ROWS, rows // 10)
    batch, peaks = generated(batch_rows, "tsv"), []
    with Live("train", "--json", "--quiet") as live:
        for _ in range(rows // batch_rows):
            live.send(batch)
            peaks.append(_peak_mb(live))
        live.process.stdin.close()
        if json.loads(live.line())["rows"] != len(peaks) * batch_rows:
            raise live.failure("did not learn every row")
        live.end()
    return peaks[len(peaks) // 10], peaks[-1]


def latencies(rows: int) -> list[float]:
    """Seconds from each row's newline to its prediction, in ascending order."""
    seconds = []
    with Live("train", "-p", "-", "--quiet") as live:
        for number, row in enumerate(generated(_WARM_UP_ROWS + rows, "vw").splitlines(True)):
            time.sleep(number % 7 * 0.01)  # so that rows meet every phase of the reader's wait
            start = time.perf_counter()
            live.send(row)
            live.line()
            seconds.append(time.perf_counter() - start)
    return sorted(seconds[_WARM_UP_ROWS:])


def seconds_to_exit(number: signal.Signals, rows: int) -> float:
    """From a signal on a stalled pipe, until the run has saved its default-sized table and gone."""
    with tempfile.TemporaryDirectory() as folder:
        model, predictions = Path(folder, "model.npz"), Path(folder, "p.txt")
        with Live("train", "-o", model, "-p", predictions) as live:
            live.send(generated(rows, "tsv"))
            live.wait_for(predictions.exists)
            live.wait_for(lambda: predictions.read_bytes().count(b"\n") == rows)
            start = time.perf_counter()
            if f"{rows:,} rows learned so far are saved" not in live.end(128 + number, number):
                raise live.failure("did not save what it had learned")
            return time.perf_counter() - start
