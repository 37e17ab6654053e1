"""The files that a run writes row by row: predictions and rejects."""

import os
import select
import stat
import threading

import numpy as np

from streamlearn.compiled import Array
from streamlearn.compiled.scratch import Scratch
from streamlearn.errors import DataError
from streamlearn.learning.model import Model
from streamlearn.rows import Batch
from streamlearn.running.formatting import prediction_lines

STDOUT = ("-", "/dev/stdout")
APPEND = -1
_POLL_MILLISECONDS = 50


class LineFile:
    """Unbuffered, so that each batch is out at once."""

    def __init__(self, path: str, keep: int, stop: threading.Event) -> None:
        """`keep` is how many of an existing file's bytes stay, or APPEND for its whole lines."""
        self._name, self._stop = "stdout" if path in STDOUT else path, stop
        self._fd = 1 if path in STDOUT else os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
        self._is_regular = stat.S_ISREG(os.fstat(self._fd).st_mode)
        self._is_own = self._is_regular and path not in STDOUT
        if self._is_own:
            size = os.fstat(self._fd).st_size
            if keep == APPEND:
                with open(path, "rb") as file:
                    keep = file.seek(max(size - (1 << 20), 0)) + file.read().rfind(b"\n") + 1
            if size < keep:
                raise DataError(
                    f"{path} is shorter than it was at the checkpoint; "
                    "put it back, or delete the checkpoint to start again"
                )
            os.ftruncate(self._fd, keep)
            os.lseek(self._fd, keep, os.SEEK_SET)

    def write(self, data: memoryview) -> None:
        try:
            while data and self._wait_for_room():
                data = data[
                    os.write(self._fd, data if self._is_regular else data[: select.PIPE_BUF]) :
                ]
        except BrokenPipeError:
            raise
        except OSError as error:
            raise DataError(f"cannot write {self._name}: {error.strerror}") from None

    def _wait_for_room(self) -> bool:
        """A reader that has stalled must not keep a signal from ending the run."""
        if not self._is_regular:
            room = select.poll()
            room.register(self._fd, select.POLLOUT)
            while not room.poll(_POLL_MILLISECONDS):
                if self._stop.is_set():
                    return False
        return True

    def sync(self) -> int:
        """Put what is written on disk, and return its size."""
        if not self._is_own:
            return 0
        os.fsync(self._fd)
        return os.lseek(self._fd, 0, os.SEEK_CUR)


class PredictionFile(LineFile):
    _scratch = Scratch()

    def __call__(self, batch: Batch, model: Model, scores: Array) -> None:
        self.write(prediction_lines(model.predictions(scores), batch.tags, self._scratch))


class RejectFile(LineFile):
    def __call__(self, batch: Batch, model: Model, scores: Array) -> None:
        bad = np.flatnonzero(batch.targets.faults[: len(scores)]).tolist()
        self.write(memoryview(b"".join(batch.origin.raw(row) + b"\n" for row in bad)))
