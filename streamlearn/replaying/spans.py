"""Lengths of the log, in time or in rows, and sizes of memory, as users write them."""

import datetime
import re
from typing import Any, NamedTuple

from streamlearn.errors import UsageError, printable

SECOND = 10**6  # times are whole microseconds
UNITS = {"w": 604_800 * SECOND, "d": 86_400 * SECOND, "h": 3600 * SECOND, "m": 60 * SECOND}
UNITS |= {"s": SECOND, "ms": 1000}
_SPAN = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(UNITS)})|(\d+) ?(rows)?")
_BYTES = re.compile(r"(\d+(?:\.\d+)?) ?([KMGT])i?B?", re.IGNORECASE)
_LONGEST = 1 << 58


class Span(NamedTuple):
    size: int  # rows or microseconds
    in_rows: bool

    def __str__(self) -> str:
        if self.in_rows:
            return f"{self.size:,} rows"
        unit = next((unit for unit, size in UNITS.items() if self.size % size == 0), "ms")
        return f"{self.size / UNITS[unit]:.15g}{unit}"


def span_text(value: Any) -> str:
    """The command line's spelling of what the library was given."""
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds():f}s"
    return value.isoformat() if isinstance(value, datetime.date) else str(value).strip()


def has_unit(text: str) -> bool:
    return bool(_SPAN.fullmatch(text)) and not text.isdigit()


def parse_span(option: str, text: str, has_time: bool) -> Span:
    found, shown = _SPAN.fullmatch(text), f"{option} {printable(text)}"
    if not found:
        raise UsageError(f"{shown}: give a time such as 90s, 30m, 12h, 1d or 2w, or 5000rows")
    amount, unit, rows, says_rows = found.groups()
    if unit and not has_time:
        raise UsageError(f"{shown} needs --time COL; without it, give a number of rows")
    if rows and has_time and not says_rows and int(rows):
        raise UsageError(f"{shown} could be seconds or rows; write {rows}s or {rows}rows")
    return Span(min(int(rows) if rows else round(float(amount) * UNITS[unit]), _LONGEST), not unit)


def parse_bytes(option: str, value: Any) -> int:
    if isinstance(value, int) and value > 0:
        return value
    if not (found := _BYTES.fullmatch(str(value).strip())) or not float(found[1]):
        raise UsageError(
            f"{option} must be a size such as 500M or 8G, not {printable(repr(value))}"
        )
    return round(float(found[1]) * 1024 ** (1 + "KMGT".index(found[2].upper())))
