"""How full a model's table is, and how large it should be.

n features in m slots fill a share 1 − e^(−n/m) of them. That is also the chance that a feature
shares its slot with another, so the load is the collision rate.
"""

import math
from typing import NamedTuple

from streamlearn.compiled import tables
from streamlearn.errors import listing
from streamlearn.learning.model import Model

_ADVISED_LOAD, _TOO_FULL = 0.1, 0.5
_TOO_MANY_FALSE_ADMISSIONS = 0.1


class Load(NamedTuple):
    field: str | None  # None for the shared range
    bits: int
    share: float  # of the slots, in use

    @property
    def features(self) -> int:
        """An estimate of how many distinct ones there were; too low once every slot is in use."""
        slots = 1 << self.bits
        return round(-slots * math.log1p(-min(self.share, 1 - 0.5 / slots)))

    @property
    def advised_bits(self) -> int:
        return min(
            max(math.ceil(math.log2(max(self.features, 1) / -math.log1p(-_ADVISED_LOAD))), 8), 30
        )

    @property
    def advice(self) -> str:
        if self.field is None:
            return f"--bits {self.advised_bits}"
        return f"--field-bits {self.field}={self.advised_bits}"


def loads(model: Model, most_slots: int = 1 << 30) -> list[Load]:
    """Of each hashed range, judged by its first `most_slots`. MinHash ranges have no collisions."""
    space, found = model.space, []
    own = {name: its for name, its in space.ranges.items() if its not in space.minhash.values()}
    for field, (first, bits) in [(None, space.shared), *(own.items() if space.per_field else ())]:
        if bits:
            slots = model.slots[first : first + min(1 << bits, most_slots)]
            found.append(Load(field, bits, sum(map(len, tables.used_rows(slots))) / len(slots)))
    return found


def crowding(model: Model) -> list[str]:
    """Warnings about a table or sketch that is too full."""
    full = [load for load in loads(model, most_slots=1 << 14) if load.share > _TOO_FULL]
    warnings = []
    if full:
        warnings.append(
            f"the table is too full: {max(load.share for load in full):.0%} of features collide; "
            f"train again with {listing(load.advice for load in full)}, or with --min-count"
        )
    admission = model.encoder.admission
    if admission and admission.false_admissions() > _TOO_MANY_FALSE_ADMISSIONS:
        warnings.append(
            f"--min-count's sketch is too full: it admits {admission.false_admissions():.0%} of "
            "new features at once; train again with more --bits"
        )
    return warnings
