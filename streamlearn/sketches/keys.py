"""Keys and set elements: strings, bytes and integers. Each stands for its text, so 3 is "3"."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from streamlearn.errors import DataError, printable
from streamlearn.readers.arrow_values import is_text

Key = str | bytes | int


def is_key(value: object) -> bool:
    return isinstance(value, str | bytes | numbers.Integral)


def key_text(key: object) -> bytes | None:
    if key is None or isinstance(key, bytes):
        return key
    if isinstance(key, float) and math.isnan(key):
        return None
    if not is_key(key):
        raise DataError(
            f"a key must be a string, bytes or an integer, not {printable(repr(key))}; convert it"
        )
    text = str(int(key) if isinstance(key, numbers.Integral) else key)
    return text.encode(errors="surrogatepass")


def holds_keys(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_integer(kind) or pa.types.is_null(kind) or is_text(kind)


def as_arrow(values: Any) -> list[pa.Array] | None:
    """A column's chunks; None if Arrow cannot hold the values, as when their types are mixed."""
    try:
        if hasattr(values, "__arrow_c_stream__"):
            column = pa.chunked_array(values)
        else:
            column = values if isinstance(values, pa.Array) else pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        return None
    if isinstance(column, pa.ChunkedArray):
        return (
            [column.combine_chunks()] if column.num_chunks > len(column) // 1024 else column.chunks
        )
    return [column]


def as_sequence(values: Any, what: str) -> Any:
    """Something with a length that can be walked twice."""
    is_table = hasattr(type(values), "columns")
    if is_table or not isinstance(values, Iterable) or isinstance(values, Mapping | str | bytes):
        advice = "; pass one of its columns" * is_table
        raise DataError(f"expected {what}, not a {type(values).__name__}{advice}")
    if isinstance(values, np.ndarray) and values.dtype.kind in "SU":
        return values.tolist()  # Arrow would cut these at their first NUL
    is_column = isinstance(values, list | np.ndarray | pa.Array) or hasattr(
        values, "__arrow_c_stream__"
    )
    return values if is_column else list(values)
