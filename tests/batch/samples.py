"""Small seeded data sets."""

import numpy as np


def regression(rows=200, width=5, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    return X, X @ random.normal(size=width) + 3 + random.normal(0, 0.5, rows)


def classification(rows=300, width=5, classes=2, seed=0):
    """Classes that overlap."""
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=rows)
    return random.normal(size=(classes, width))[y] * 0.8 + random.normal(size=(rows, width)), y


def blobs(rows=600, width=3, centres=4, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(centres, size=rows)
    return random.normal(0, 20, (centres, width))[y] + random.normal(size=(rows, width)), y
