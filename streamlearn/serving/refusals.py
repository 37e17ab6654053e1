"""A request has no next row to go on with, so a bad row is an error."""

import numpy as np

from streamlearn.errors import DataError, printable
from streamlearn.rows import REASONS, Batch


def refuse_bad_rows(batch: Batch) -> None:
    faults = batch.targets.faults[: batch.size]
    if faults.any():
        row = int(np.flatnonzero(faults)[0])
        raise DataError(f"{REASONS[faults[row]]}: {printable(batch.origin.raw(row))}")
