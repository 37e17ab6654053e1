"""How many rows and shards each round of training takes."""

from streamlearn.cluster.shards import LEAST_ROWS, MOST_ROWS, Cutter, Shard

_OPENING, _CLOSING = 1 / 16, 1 / 32  # shares of the rows that one shard learns alone
_SETTLED_ROWS = 1 << 21  # after which a few shards can go further apart


def safe_growth(shards: int, learned: int) -> float:
    """A round's rows over those learned before it, up to which merging loses next to nothing."""
    return max(0.4 / shards, 0.04, 2 / shards**2 if learned >= _SETTLED_ROWS else 0)


def next_round(cutter: Cutter, learned: int, most_shards: int, growth: float | None) -> list[Shard]:
    """One shard opens the run. Rounds then grow with the rows learned, and shrink at the end,
    so that the newest rows are learned last, as they are on one machine.
    """
    if cutter.is_done:
        return []
    left, least = cutter.rows_left(), cutter.least_rows()
    opening = min((learned + left) * _OPENING, MOST_ROWS)
    closing = min((learned + left) * _CLOSING, MOST_ROWS / 16)
    if most_shards == 1 or left <= 2 * max(closing, LEAST_ROWS):
        return [cutter.take(MOST_ROWS)[0]]
    if 2 * learned < opening:
        return [cutter.take(max(opening - learned, LEAST_ROWS))[0]]
    for count in range(most_shards, 1, -1):
        rows = min(
            (growth or safe_growth(count, learned)) * learned,
            left * (7 / 8 if learned >= _SETTLED_ROWS else 2 / 3),
            count * max(MOST_ROWS, least),
        )
        if rows >= count * least:
            shards: list[Shard] = []
            room = rows
            while len(shards) < count and not cutter.is_done:
                if shards and cutter.least_rows() > room + rows / 2:
                    break
                shard, taken = cutter.take(rows / count)
                shards.append(shard)
                room -= taken
            return shards
    return [cutter.take(max(least, learned / 2))[0]]
