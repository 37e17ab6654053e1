"""`FeatureHasher`: rows as sparse matrices, with the learner's own slots and signs."""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from streamlearn.compiled.scratch import Scratch
from streamlearn.errors import UsageError, listing
from streamlearn.hashing.fields import fold
from streamlearn.hashing.sorting import sorted_rows
from streamlearn.layout import Layout
from streamlearn.learning.encoder import Encoder
from streamlearn.readers.schema import Purpose, Schema
from streamlearn.rows import Batch
from streamlearn.running.scan import Scan
from streamlearn.settings import LEARNING, Settings, option

log = logging.getLogger("streamlearn")

_TOKENS = "tokens"  # the field of rows that are given as lists of tokens
_MOST_COLUMNS = 2**31 - 1


class RowHasher:
    """Turns batches into CSR matrices. Column j is the learner's j-th slot for features."""

    def __init__(self, changes: Mapping[str, Any]) -> None:
        self.settings = Settings().updated(changes)
        for name in {"min_count", *self.settings.of_groups(LEARNING)} & changes.keys():
            raise UsageError(f"{option(name)} belongs to learning, not to hashing; leave it out")
        self.settings = self.settings.updated({"loss": "squared"})  # any number can be a label
        self.encoder, self.scratch = Encoder(self.settings), Scratch()
        self.layout = Layout(
            label=None if self.settings.label is None else fold(self.settings.label)
        )
        self.is_fixed = False  # if so, a field without a range gets none

    def schema(self, has_labels: bool) -> Schema:
        settings, space = self.settings, self.encoder.space
        if space.per_field and not self.is_fixed:
            settings = settings.updated({"threads": 1})  # ranges are given in the order of the rows
        return Schema(
            settings, self.layout, space.ranges, Purpose.TRAIN, not has_labels, self.scratch
        )

    def _check_size(self, slots: int) -> None:
        if slots > _MOST_COLUMNS:
            raise UsageError(f"the fields need over {_MOST_COLUMNS:,} columns; lower --field-bits")

    def matrix(self, batch: Batch) -> Any:
        """Features that share a column are summed."""
        encoder, parts = self.encoder, []
        for chunk in encoder.chunks(batch, self.scratch):
            if not self.is_fixed:
                encoder.meet_fields(
                    batch, chunk, batch.targets.faults[: chunk.end] == 0, self._check_size
                )
            encoder.place(batch, chunk)
            *arrays, is_sorted = sorted_rows(chunk.features, chunk.start, chunk.end, self.scratch)
            part = sparse.csr_matrix(tuple(arrays), (chunk.end - chunk.start, _MOST_COLUMNS))
            if not is_sorted:
                part.sum_duplicates()
                part.eliminate_zeros()
            parts.append(part)
        return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")


def _as_rows(data: Any) -> Any:
    """Lists of tokens become a table with one column of lists."""
    is_column = type(data).__name__ in ("Series", "ChunkedArray") or hasattr(
        data, "__arrow_c_array__"
    )
    if not is_column or hasattr(data, "schema"):
        if not isinstance(data, Iterable) or hasattr(data, "shape") or hasattr(data, "read"):
            return data
        if isinstance(data, str | Mapping) or hasattr(data, "__arrow_c_stream__"):
            return data
        data = list(data)
        if not data or isinstance(data[0], str | Mapping) or not isinstance(data[0], Iterable):
            return data
    import pyarrow as pa

    from streamlearn.sketches.keys import as_arrow

    chunks = as_arrow(data)
    if chunks is None:
        return ({_TOKENS: tokens} for tokens in data)
    return pa.table({_TOKENS: pa.chunked_array(chunks)})


class FeatureHasher:
    """Hashes tables, files, dicts or lists of tokens into a CSR matrix of float32.

    Other keywords are the learner's column and feature settings, such as `crosses` or `text`.
    With `space="per-field"`, the rows of `fit`, or else of the first `transform`, fix the fields.

    >>> FeatureHasher(bits=10).transform([{"site": "a", "ad": "b"}, {"site": "c"}]).getnnz(axis=1)
    array([2, 1], dtype=int32)
    """

    def __init__(
        self, bits: int = 22, signed: bool = True, space: str = "shared", **settings: Any
    ) -> None:
        self._changes = {
            "bits": bits,
            "signed": signed,
            "hash_space": space,
            "strict": True,
            **settings,
        }
        self._hasher = RowHasher(self._changes)

    @property
    def dimension(self) -> int:
        return self._hasher.encoder.space.dimension

    def fit(self, data: Any, y: Any = None) -> "FeatureHasher":
        self.fit_transform(data)
        return self

    def fit_transform(self, data: Any, y: Any = None) -> Any:
        self._hasher = RowHasher(self._changes)
        return self.transform(data)

    def transform(self, data: Any) -> Any:
        """A bad row raises DataError."""
        hasher, parts = self._hasher, [sparse.csr_matrix((0, _MOST_COLUMNS), dtype=np.float32)]

        def prepare(batch: Batch) -> Callable[[int], None]:
            part = hasher.matrix(batch)
            return lambda end: parts.append(part)

        scan = Scan(hasher.schema(has_labels=False), prepare)
        scan.read_data(_as_rows(data))
        scan.check_outcome()
        hasher.is_fixed |= scan.tally.rows > 0
        space = hasher.encoder.space
        if space.per_field and (new := scan.schema.feature_fields() - {*space.ranges}):
            log.warning(f"these fields have no range, and give no columns: {listing(sorted(new))}")
        whole = sparse.vstack(parts, format="csr")
        return sparse.csr_matrix(
            (whole.data, whole.indices, whole.indptr), (whole.shape[0], self.dimension)
        )
