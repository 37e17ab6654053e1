"""Vowpal Wabbit's crosses: of groups, in order, each feature with itself too."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from streamlearn import limits
from streamlearn.errors import UsageError
from streamlearn.fields import Fields
from streamlearn.learning.crosses import Crosser, plan_of
from streamlearn.settings import Settings
from streamlearn.vw_groups import CONSTANT_FIELD, group_of, groups_in, spell_groups

_ANY = ord(":")


def _distinct(terms: Iterable[bytes]) -> list[bytes]:
    """In order, without rearrangements of an earlier term. One that repeats a group is sorted."""
    found: dict[bytes, bytes] = {}
    for term in sorted(terms, key=lambda term: (len(term), term)):
        ordered = bytes(sorted(term))
        found.setdefault(ordered, term if len({*term}) == len(term) else ordered)
    return [*found.values()]


def _expanded(term: bytes, groups: Collection[int]) -> Iterator[bytes]:
    wild = term.count(_ANY)
    choices = sorted((group for group in groups if 32 <= group <= 126), reverse=wild > 2)
    if wild and math.comb(len(choices) + wild - 1, wild) > limits.CROSSED_FEATURES:
        raise UsageError(
            f"the interaction {spell_groups(term)} over {len(choices)} groups passes the limit of "
            f"{limits.CROSSED_FEATURES:,} features a row; name the groups to cross"
        )
    for chosen in map(iter, itertools.combinations_with_replacement(choices, wild)):
        yield bytes(next(chosen) if group == _ANY else group for group in term)


class Interactor(Crosser):
    def __init__(self, settings: Settings, fields: Fields) -> None:
        super().__init__([], fields)
        self._terms = _distinct(map(groups_in, settings.interactions))
        self.order = max(map(len, self._terms))

    def refresh(self) -> None:
        names = self._fields.names[:]
        if len(names) == len(self.plan.ranks) and self.plan.as_vw:
            return
        groups = [-1 if name == CONSTANT_FIELD else group_of(name) for name in names]
        met = {*groups} - {-1}
        terms = _distinct(its for term in self._terms for its in _expanded(term, met))
        terms = [term for term in terms if {*term} <= met]
        rank = {group: k for k, group in enumerate(sorted({*b"".join(terms)}))}
        ranked = [[rank[group] for group in term] for term in terms]
        self.plan = plan_of(
            np.array([rank.get(group, -1) for group in groups], np.int64),
            [(term[:-1], (term[-1], term[-1] + 1)) for term in ranked],
            as_vw=True,
        )
