"""Observed ratings, from a matrix or from (user, item) pairs with ids of any type."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from streamlearn.batch import inputs
from streamlearn.batch.inputs import Data, Matrix
from streamlearn.compiled import Array
from streamlearn.errors import DataError


class Ratings(NamedTuple):
    users: Array  # for each rating, a position in `user_ids`
    items: Array
    values: Array
    user_ids: Array
    item_ids: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.user_ids), len(self.item_ids)


def id_pairs(X: Data) -> list[Array]:
    """The two columns, each with a type of its own."""
    if hasattr(X, "columns"):
        columns = [X[name] for name in X.columns]
    else:
        table = X if isinstance(X, np.ndarray) else np.asarray(X, object)
        columns = list(table.T) if table.ndim == 2 else []
    if len(columns) != 2:
        raise DataError("X must hold (user, item) pairs, one a row")
    ids = [inputs.column(values, name="X") for values in columns]
    return [np.array(values.tolist()) if values.dtype == object else values for values in ids]


def positions(known: Array, ids: Array) -> Array:
    """Where each id is among the sorted `known` ones, or −1."""
    if (known.dtype.kind == "U") != (ids.dtype.kind == "U"):
        raise DataError(f"the ids in training were like {known[0]!r}, and not like {ids[0]!r}")
    places = np.minimum(known.searchsorted(ids), len(known) - 1)
    return np.where(known[places] == ids, places, -1)


def read_ratings(X: Data, y: Data = None) -> Ratings:
    """Every stored entry of a sparse matrix is a rating, zeros too; in a dense one NaN is none."""
    if y is not None:
        numbered = (np.unique(ids, return_inverse=True) for ids in id_pairs(X))
        (user_ids, users), (item_ids, items) = numbered
        return Ratings(users, items, inputs.targets(y, len(users)), user_ids, item_ids)
    if hasattr(X, "columns") and len(X.columns) == 3:
        raise DataError(
            "X looks like rows of user, item and rating; pass the first two columns as X and the "
            "ratings as y, or X.to_numpy() if it is a matrix of three items"
        )
    table: Matrix = X.tocoo() if scipy.sparse.issparse(X) else inputs.floats(X, "X")
    if table.ndim != 2:
        raise DataError(f"X must be a users × items matrix, but has shape {table.shape}")
    if scipy.sparse.issparse(X):
        (users, items), values = table.coords, table.data
    else:
        users, items = np.nonzero(~np.isnan(table))
        values = table[users, items]
    if not len(values):
        raise DataError("X holds no ratings")
    values = inputs.targets(values, name="the list of ratings")
    user_ids, item_ids = map(np.arange, table.shape)
    return Ratings(users.astype(np.intp), items.astype(np.intp), values, user_ids, item_ids)
