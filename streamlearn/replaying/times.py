"""Reading the time column, and the clock that it drives. Times are microseconds since 1970."""

import logging
import math
import re

import numpy as np

from streamlearn.compiled import Array, inline, int64, kernel
from streamlearn.errors import DataError, UsageError, printable
from streamlearn.hashing.instants import NOT_AN_INSTANT, scan_instant
from streamlearn.hashing.numbers import POINT, scan_decimal, trim
from streamlearn.readers.targets import label_column
from streamlearn.replaying.spans import SECOND, Span
from streamlearn.rows import Aside, Batch, Spans

log = logging.getLogger("streamlearn")

NO_TIME = -(1 << 63)  # as NumPy stores NaT
_UNREADABLE = NO_TIME + 1
_EPOCH_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_FARTHEST = 2.5e17  # nearly the year 10000
_LETTERS = {"YYYY": "%Y", "YY": "%y", "MM": "%m", "DD": "%d", "HH": "%H", "mm": "%M", "SS": "%S"}
_DIGITS_OF_A_DATE = re.compile(
    rb"(?P<century>199|20[0-3])\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d([0-5]\d){0,2})?"
    rb"|\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d)?"
)
_SPREADSHEET_DAY = re.compile(rb"[34]\d{4}(\.\d+)?")  # 1982 to 2036
_TOLERATED, _TOLERATED_SHARE = 100, 0.01  # of unreadable times


@inline
def _epoch(value: float, unit: float) -> int:
    """Without a unit, the one that gives a date from 1973 to 5138; seconds for small numbers."""
    size = abs(value)
    if unit == 0:
        unit = 1e6 if size < 1e11 else 1e3 if size < 1e14 else 1.0 if size < 1e17 else 1e-3
    return int64(np.rint(value * unit)) if size * unit < _FARTHEST else _UNREADABLE


@kernel
def _read_times(text: Spans, unit: float, times: Array) -> None:
    for r in range(len(times)):
        if times[r] == NO_TIME or text.lengths[r] == 0:
            times[r] = NO_TIME
            continue
        start, end = trim(text.data, int64(text.starts[r]), int64(text.starts[r]) + text.lengths[r])
        number = scan_decimal(text.data, start, end, POINT)
        if start == end:
            times[r] = NO_TIME
        elif number.valid:
            times[r] = _epoch(number.value, unit)
        else:
            seconds, nanoseconds = scan_instant(text.data, start, end)
            is_dated = nanoseconds != NOT_AN_INSTANT and text.data[start + 2] != ord(":")
            times[r] = seconds * SECOND + nanoseconds // 1000 if is_dated else _UNREADABLE


@kernel
def _pack_runs(text: Spans, times: Array, offsets: Array, packed: Array, runs: Array) -> int:
    """Copy each run of equal cells once, since neighbours mostly share their time."""
    count = offsets[0] = 0
    for r in range(len(times)):
        start = int64(text.starts[r])
        start, end = trim(text.data, start, start + text.lengths[r] * (times[r] != NO_TIME))
        at, before = offsets[count], offsets[max(count - 1, 0)]
        is_new = count == 0 or at - before != end - start
        for k in range(end - start):
            packed[at + k] = min(text.data[start + k], 127)  # which keeps it valid UTF-8
            is_new |= packed[at + k] != packed[before + k]
        offsets[count + 1] = at + end - start
        count += is_new
        runs[r] = count - 1
    return count


def _read_patterned(text: Spans, pattern: str, times: Array) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc

    from streamlearn.readers.arrow_values import numbers, presence

    offsets, runs = np.empty(len(times) + 1, np.int32), np.empty(len(times), np.int64)
    packed = np.empty(text.lengths[: len(times)][times != NO_TIME].sum(), np.uint8)
    count = _pack_runs(text, times, offsets, packed, runs)
    cells = pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(packed))
    if "%f" in pattern:  # Arrow reads whole seconds only
        pattern = re.sub("[.,]%f", "", pattern)
        cells = pc.replace_substring_regex(cells, r"(:\d\d)[.,]\d+", r"\1")
    parsed = pc.strptime(cells, pattern, "us", error_is_null=True)
    failed = np.where(np.diff(offsets[: count + 1]), _UNREADABLE, NO_TIME)
    times[:] = np.where(presence(parsed), numbers(parsed), failed)[runs]


def iso(time: int) -> str:
    return str(
        np.datetime_as_string(np.datetime64(time, "us"), "us" if time % SECOND else "s", "UTC")
    )


class TimeFormat:
    """None for epoch numbers and ISO 8601; an epoch unit; or a pattern, in letters or in %."""

    def __init__(self, spelling: str | None) -> None:
        self.spelling, self._unit = spelling, _EPOCH_UNITS.get(spelling or "", 0.0)
        self._pattern = None if self._unit else spelling
        if self._pattern is not None and "%" not in self._pattern:
            letters = re.sub(r"(HH\W?)MM", r"\1mm", self._pattern).replace("ss", "SS")
            self._pattern = re.sub("|".join(_LETTERS), lambda found: _LETTERS[found[0]], letters)
        if self._pattern is not None and not re.search("%[YyFDs]", self._pattern):
            raise UsageError(
                f"--time-format {printable(self._pattern)} has no year; give s, ms, us or ns for "
                "epoch times, or a pattern such as YYMMDDHH or '%d/%m/%Y %H:%M'"
            )

    def read(self, cells: Aside, is_good: Array) -> Array:
        """NO_TIME for an empty cell or a bad row."""
        if not isinstance(cells, Spans):
            if self.spelling:
                raise UsageError("the time column holds timestamps, so --time-format has no use")
            times = cells.view(np.int64)
            times = np.where((np.abs(times) < _FARTHEST), times, _UNREADABLE)
            return np.where(is_good, times, NO_TIME)
        times = np.where(is_good, 0, NO_TIME)
        if self._pattern:
            _read_patterned(cells, self._pattern, times)
        else:
            _read_times(cells, self._unit, times)
        return times

    def moment(self, option: str, text: str) -> int:
        """One time, written as in the column or in ISO 8601."""
        for format in self, TimeFormat(None):
            time = int(format.read(label_column(text), np.ones(1, bool))[0])
            if time > _UNREADABLE:
                return time
            if self._pattern and text.isdigit():
                break
        raise UsageError(
            f"{option} {printable(text)}: give a time as in the column or such as "
            "2024-01-31T12:00, a time after the first row such as 2d, or 5000rows"
        )


class Clock:
    """The latest time so far. It never runs backwards, and a row with no time leaves it alone."""

    def __init__(self, column: str, format: TimeFormat, strict: bool) -> None:
        self._column, self._format, self._strict = printable(column), format, strict
        self.first = self.now = NO_TIME
        self._rows = self._empty = self._unreadable = self._backwards = self._largest_step = 0
        self._first_unreadable = self._first_backwards = ""

    def _check_first(self, batch: Batch, cells: Aside, row: int) -> None:
        text = cells.text(row).strip() if isinstance(cells, Spans) else b""
        if not self._format.spelling and _SPREADSHEET_DAY.fullmatch(text):
            raise UsageError(
                f"{batch.origin.locate(row)}: the time {printable(text)} could be a spreadsheet's "
                "count of days; write such times in ISO 8601, or pass --time-format s for seconds"
            )
        if not self._format.spelling and (found := _DIGITS_OF_A_DATE.fullmatch(text)):
            letters = ("YY" * bool(found["century"]) + "YYMMDDHHMMSS")[: len(text)]
            raise UsageError(
                f"{batch.origin.locate(row)}: the time {printable(text)} could be a date or an "
                f"epoch time; pass --time-format {letters}, or --time-format s"
            )

    def _note_unreadable(self, batch: Batch, cells: Aside, times: Array) -> None:
        rows = np.flatnonzero(times == _UNREADABLE)
        row, counts = int(rows[0]), self._unreadable + 1 + np.arange(len(rows))
        is_first = self.first == NO_TIME and not (times[:row] > _UNREADABLE).any()
        too_many = counts > np.maximum(_TOLERATED, _TOLERATED_SHARE * (self._rows + rows))
        text = cells.text(row) if isinstance(cells, Spans) else str(cells[row])
        complaint = f"{batch.origin.locate(row)}: '{printable(text)}' in '{self._column}'"
        if is_first or self._strict or too_many.any():
            expected = self._format.spelling or "an epoch time or ISO 8601"
            raise DataError(
                f"{complaint} is not {printable(expected)}; mend it, or describe the times with "
                "--time-format, as in --time-format '%d/%m/%Y %H:%M'"
            )
        self._unreadable += len(rows)
        self._first_unreadable = self._first_unreadable or complaint

    def advance(self, batch: Batch, cells: Aside, times: Array) -> Array:
        """The clock at each row. Unreadable `times` become NO_TIME."""
        self._empty += int(((times == NO_TIME) & (batch.targets.faults[: batch.size] == 0)).sum())
        if (times == _UNREADABLE).any():
            self._note_unreadable(batch, cells, times)
            times[times == _UNREADABLE] = NO_TIME
        has_time = times != NO_TIME
        if self.first == NO_TIME and has_time.any():
            row = int(has_time.argmax())
            self._check_first(batch, cells, row)
            self.first = int(times[row])
        clock = np.maximum(np.maximum.accumulate(times), self.now)
        if len(late := np.flatnonzero(has_time & (times < clock))):
            self._backwards += len(late)
            self._largest_step = max(self._largest_step, int((clock[late] - times[late]).max()))
            self._first_backwards = self._first_backwards or batch.origin.locate(int(late[0]))
        self.now, self._rows = int(clock[-1]), self._rows + batch.size
        return clock

    def conclude(self) -> dict[str, int | float | str]:
        """Report what was odd about the times, and sum them up."""
        if self.first == NO_TIME:
            raise UsageError(f"--time {self._column}: no row has a time there; check the name")
        if self._unreadable:
            log.warning(f"{self._first_unreadable} is not a time; {self._unreadable:,} in all")
        if without := self._empty + self._unreadable:
            log.warning(f"{without:,} rows have no time, so each takes the latest before it")
        if self._backwards:
            step = Span(math.ceil(self._largest_step / 1000) * 1000, in_rows=False)
            log.warning(
                f"time runs backwards in {self._backwards:,} rows, by up to {step}, first at "
                f"{self._first_backwards}; they are learned in the log's order, so sort it by "
                f"'{self._column}' or the models may see the future"
            )
        return {
            "first": iso(self.first),
            "last": iso(self.now),
            "rows_without_time": without,
            "rows_backwards": self._backwards,
            "largest_step_back_seconds": self._largest_step / SECOND,
        }
