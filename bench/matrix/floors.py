"""What no learner can go below, each timed alone. The functions are as those of calls.py."""

import mmap
from collections.abc import Callable

Work = Callable[[], int]


def read_bytes(path: str, rows: int) -> Work:
    def work() -> int:
        buffer = mmap.mmap(-1, 2 << 20)  # aligned, or some processors copy slowly
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
        return rows

    return work


def arrow_decode(path: str, rows: int) -> Work:
    """On all cores, with strings left in their dictionaries."""
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path, read_dictionary=pq.read_schema(path).names)
    return lambda: sum(len(file.read_row_group(group)) for group in range(file.num_row_groups))


def table_access(path: str, rows: int) -> Work:
    from bench.matrix.inside import touching_slots

    return touching_slots(rows)
