"""Counting and showing bad rows, and deciding when there are too many to go on."""

import logging

import numpy as np

from streamlearn.compiled import Array
from streamlearn.errors import DataError, printable
from streamlearn.rows import OTHER_HEADER, REASONS, Batch
from streamlearn.settings import Settings

log = logging.getLogger("streamlearn")

_SHOWN = 10
_WINDOW = 100_000  # rows
_ALWAYS_TOLERATED = 100  # bad rows in a window
_SHARE, _SHARE_OF_ALL = 0.01, 0.5


def complaint(batch: Batch, row: int) -> str:
    reason = REASONS[batch.targets.faults[row]]
    return f"{batch.origin.locate(row)}: {reason}: {printable(batch.origin.raw(row))}"


class BadRows:
    _rows_before = 0  # taken to be good

    def __init__(self, settings: Settings) -> None:
        self._strict, self._max_bad = settings.strict, settings.max_bad
        self._counts = np.zeros(max(REASONS) + 1, np.int64)
        self._seen = np.zeros(1, np.int64)  # rows, good and bad
        self._recent: Array = np.zeros(0, np.int64)  # the numbers of the bad rows in the window

    @property
    def total(self) -> int:
        return int(self._counts.sum())

    def by_reason(self) -> dict[str, int]:
        order = np.argsort(-self._counts, kind="stable").tolist()
        return {REASONS[fault]: int(self._counts[fault]) for fault in order if self._counts[fault]}

    def _too_many(self, numbers: Array) -> tuple[Array, Array]:
        """For each new bad row: whether it is one too many, and how many its window then holds."""
        recent = np.concatenate([self._recent, numbers])
        ordinals = np.arange(1, len(numbers) + 1)
        in_window = (
            len(self._recent) + ordinals - np.searchsorted(recent, numbers - _WINDOW, "right")
        )
        if isinstance(self._max_bad, int):
            return self.total + ordinals > self._max_bad, in_window
        share = _SHARE if self._max_bad is None else self._max_bad
        rows = np.minimum(self._rows_before + numbers, _WINDOW)
        return in_window > np.maximum(share * rows, _ALWAYS_TOLERATED * (share > 0)), in_window

    def _note(self, numbers: Array) -> None:
        recent = np.concatenate([self._recent, numbers])
        self._recent = recent[recent > self._seen[0] - _WINDOW]

    def review(self, batch: Batch, start: int, end: int) -> tuple[int, DataError | None]:
        """Count the rows from `start` to `end`. Returns where the run must stop, and why."""
        faults, failure = batch.targets.faults, None
        bad = np.flatnonzero(faults[start:end]) + start
        if len(bad):
            numbers = self._seen[0] + 1 + bad - start
            too_many, in_window = self._too_many(numbers)
            fatal = too_many | self._strict | (faults[bad] == OTHER_HEADER)
            if fatal.any():
                k = int(fatal.argmax())
                end, bad = int(bad[k]), bad[:k]
                if faults[end] == OTHER_HEADER:
                    advice = "Give the files separately instead of joining them."
                elif self._strict:
                    advice = "Mend the row, or leave --strict out to skip it."
                else:
                    advice = (
                        f"That makes {in_window[k]:,} bad rows in the last "
                        f"{min(numbers[k], _WINDOW):,}. Mend the input, or raise --max-bad."
                    )
                failure = DataError(f"{complaint(batch, end)}\n{advice}")
            for row in bad[: max(_SHOWN - self.total, 0)].tolist():
                log.warning(f"skipped {complaint(batch, row)}")
            self._counts += np.bincount(faults[bad], minlength=len(self._counts))
            self._note(numbers[: len(bad)])
        self._seen += end - start
        return end, failure

    def check_whole(self) -> None:
        """A short input can be mostly bad without ever filling the window's allowance."""
        share = _SHARE_OF_ALL if self._max_bad is None else self._max_bad
        if self.total > (share * self._seen[0] if isinstance(share, float) else share):
            raise DataError(
                f"{self.total:,} of {self._seen[0]:,} rows are bad, most often because "
                f"{next(iter(self.by_reason()))}. Mend the input, or raise --max-bad."
            )

    def state(self) -> dict[str, Array]:
        return {"bad_counts": self._counts, "bad_seen": self._seen, "bad_recent": self._recent}

    def restore(self, state: dict[str, Array]) -> None:
        self._counts[: len(state["bad_counts"])] = state["bad_counts"]
        self._seen[:], self._recent = state["bad_seen"], state["bad_recent"]

    def merge(self, shard: "ShardBadRows") -> None:
        """Count the rows of a shard that comes next, and stop if one pass over both would have."""
        numbers = np.concatenate(shard.numbers) + self._seen[0]
        too_many, in_window = self._too_many(numbers)
        self._counts += shard._counts
        self._seen += shard._seen
        self._note(numbers)
        if too_many.any():
            k = int(too_many.argmax())
            raise DataError(
                f"row {numbers[k]:,} of the input makes {in_window[k]:,} bad rows in the last "
                f"{min(numbers[k], _WINDOW):,}, most often because {next(iter(self.by_reason()))}. "
                "Mend the input, or raise --max-bad."
            )


class ShardBadRows(BadRows):
    """Unless the shard is the first, it stops only where it would after any number of good rows."""

    def __init__(self, settings: Settings, is_first: bool) -> None:
        super().__init__(settings)
        self._rows_before = 0 if is_first else _WINDOW
        self.numbers = [np.zeros(0, np.int64)]

    def _note(self, numbers: Array) -> None:
        super()._note(numbers)
        self.numbers.append(numbers)
