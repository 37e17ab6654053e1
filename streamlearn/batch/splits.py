"""Splitting rows at random into training, validation and test sets."""

import numpy as np

from streamlearn.batch import inputs
from streamlearn.batch.inputs import Data, Seed
from streamlearn.errors import UsageError


def _split(arrays: tuple[Data, ...], shares: dict[str, float], random_state: Seed) -> list[Data]:
    rows = inputs.row_count(*arrays)
    sizes = [round(rows * inputs.positive(name, share)) for name, share in shares.items()]
    if min(sizes) < 1 or sum(sizes) >= rows:
        raise UsageError(f"splitting {rows} rows by {shares} would leave a part empty")
    order = np.random.default_rng(random_state).permutation(rows)
    parts = np.split(order, np.cumsum([rows - sum(sizes), *sizes[:-1]]))
    return [inputs.take(data, part) for data in arrays for part in parts]


def train_test_split(*arrays: Data, test_size: float = 0.3, random_state: Seed = 0) -> list[Data]:
    """Shuffle, and split 70/30: X_train, X_test, y_train, y_test."""
    return _split(arrays, {"test_size": test_size}, random_state)


def train_validation_test_split(
    *arrays: Data, validation_size: float = 0.2, test_size: float = 0.2, random_state: Seed = 0
) -> list[Data]:
    """Shuffle, and split 60/20/20: X_train, X_validation, X_test, then the same of y."""
    shares = {"validation_size": validation_size, "test_size": test_size}
    return _split(arrays, shares, random_state)
