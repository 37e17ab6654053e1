"""Where and how a run is spread. This imports nothing heavy, so that --help stays quick."""

import math
from dataclasses import dataclass
from typing import Any

from streamlearn.errors import UsageError, printable, whole_number


@dataclass(frozen=True)
class Spread:
    cluster: Any = None  # a scheduler's address, or a Dask client
    workers: int | None = None  # of a local cluster, to start and stop
    shards: int | None = None  # at a time; if not given, it follows the workers' threads
    round_growth: float | None = None

    def __post_init__(self) -> None:
        if self.cluster is not None and self.workers is not None:
            raise UsageError("--cluster and --workers do not go together; choose one")
        if self.cluster is None and self.workers is None:
            raise UsageError("--shards and --round-growth need --cluster, --workers or a client")
        for name, count in ("--workers", self.workers), ("--shards", self.shards):
            if count is not None:
                whole_number(name, count, 1, 4096)
        if self.round_growth is not None and not 0 < self.round_growth < math.inf:
            given = printable(repr(self.round_growth))
            raise UsageError(f"--round-growth must be a number above 0, not {given}")


def spread_of(client: Any, shards: int | None, round_growth: float | None = None) -> Spread | None:
    """From the library's keywords."""
    if client is None and shards is None and round_growth is None:
        return None
    return Spread(client, None, shards, round_growth)
