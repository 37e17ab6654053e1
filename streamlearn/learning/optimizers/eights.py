"""Eight features at a time, for slots of four float32: each of the four becomes a vector."""

from streamlearn.compiled import Array, inline, int64
from streamlearn.compiled.functions import POSITIONS
from streamlearn.compiled.lanes import Lanes, bits, halves, join, where
from streamlearn.compiled.memory import load, prefetch, store
from streamlearn.compiled.transposition import transposed
from streamlearn.learning.optimizers.contract import Row

Columns = tuple[Lanes, Lanes, Lanes, Lanes]


@inline
def _place(row: Row, i: int) -> int:
    """Past the row's end, its last feature stands in."""
    return 4 * int64(row.slots[min(i, row.end - 1)])


@inline
def _pair(table: Array, row: Row, i: int) -> Lanes:
    return join(load(table, _place(row, i), 4), load(table, _place(row, i + 4), 4))


@inline
def read_eight(table: Array, row: Row, i: int) -> tuple[Lanes, Columns]:
    """The values from feature i on, which are 0 past the row's end, and their slots' numbers.

    This also fetches its half of a later row, as `fetch_ahead` does in a second walk.
    """
    ahead = (i + 2 * row.lookahead + row.end) >> 1
    for k in range(4):
        prefetch(table, 4 * int64(row.slots[min(ahead + k, row.end + row.lookahead - 1)]))
    values = where(load(POSITIONS, 0, 8) < row.end - i, load(row.values, i, 8), 0)
    first, second = _pair(table, row, i), _pair(table, row, i + 1)
    return values, transposed((first, second, _pair(table, row, i + 2), _pair(table, row, i + 3)))


@inline
def write_eight(table: Array, row: Row, i: int, columns: Columns) -> None:
    """Backwards, so that the row's last feature overwrites its stand-ins."""
    rows = transposed(columns)
    for k in range(7, -1, -1):
        store(table, _place(row, i + k), halves(rows[k & 3])[k >> 2])


@inline
def repeats_a_slot(row: Row, i: int) -> bool:
    """Whether two of the eight share a slot, so that they must be updated in turn."""
    slots, inside, found = load(row.slots, i, 8), (1 << min(row.end - i, 8)) - 1, 0
    for distance in range(1, 8):
        found |= bits(slots == load(row.slots, i + distance, 8)) & (inside >> distance)
    return found != 0
