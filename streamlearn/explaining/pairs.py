"""The factor term, split by pairs of features or by pairs of fields."""

from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, inline, int64, kernel
from streamlearn.fields import Fields
from streamlearn.learning.factor_terms import (
    HEADER,
    FactorTable,
    FieldColumns,
    Members,
    Sums,
    dot,
    find_members,
    gated_sum,
    pair_index,
    term_scale,
)
from streamlearn.learning.factors import Factors
from streamlearn.learning.linear import Placed
from streamlearn.rows import Features


class Pairs(NamedTuple):
    """For each row, its largest pairs in order; a part of 0 is no pair."""

    parts: Array
    firsts: Array  # entries
    seconds: Array
    counts: Array  # of all pairs that add something, listed or not
    terms: Array  # the sum of them all


@inline
def _keep_if_large(out: Pairs, row: int, part: float, first: int, second: int) -> None:
    at = out.parts.shape[1]
    while at > 0 and abs(out.parts[row, at - 1]) < abs(part):
        at -= 1
        if at + 1 < out.parts.shape[1]:
            out.parts[row, at + 1] = out.parts[row, at]
            out.firsts[row, at + 1] = out.firsts[row, at]
            out.seconds[row, at + 1] = out.seconds[row, at]
        out.parts[row, at], out.firsts[row, at], out.seconds[row, at] = part, first, second


@kernel
def _find_pairs(
    table: FactorTable,
    fields: FieldColumns,
    features: Features,
    start: int,
    members: Members,
    sums: Sums,
    out: Pairs,
) -> None:
    length, scale = table.length, term_scale(table)
    for row in range(len(out.terms)):
        count = find_members(table, fields, features, start + row, members)
        out.terms[row] = scale * gated_sum(table, members, count, sums)
        for b in range(count):
            for a in range(b):
                f, g = int64(members.columns[a]), int64(members.columns[b])
                size = scale * table.gates[pair_index(min(f, g), max(f, g))]
                size *= members.values[a] * members.values[b] * sums.scales[f] * sums.scales[g]
                if size:
                    one, other = members.starts[a] + g * length, members.starts[b] + f * length
                    part = size * dot(table.vectors, HEADER + one, HEADER + other, length)
                    out.counts[row] += part != 0
                    _keep_if_large(out, row, part, members.entries[a], members.entries[b])


@kernel
def _add_moments(
    table: FactorTable,
    fields: FieldColumns,
    features: Features,
    rows: Array,
    members: Members,
    sums: Sums,
    out: Array,
) -> None:
    for row in rows:
        gated_sum(table, members, find_members(table, fields, features, row, members), sums)
        for at in range(len(out)):
            part = term_scale(table) * table.gates[at] * sums.products[at]
            out[at, 0] += part
            out[at, 1] += part * part


def largest_pairs(factors: Factors, fields: Fields, placed: Placed, most: int) -> Pairs:
    rows, table = placed.end - placed.start, factors.table
    entries = np.zeros((2, rows, most), np.int64)
    out = Pairs(
        np.zeros((rows, most)), entries[0], entries[1], np.zeros(rows, np.int64), np.zeros(rows)
    )
    room = factors.members(int(placed.offsets[placed.end])), factors.sums(table)
    _find_pairs(table, factors.field_columns(fields), placed.features(), placed.start, *room, out)
    return out


def field_pair_moments(
    factors: Factors, fields: Fields, placed: Placed, rows: Array
) -> dict[str, Array]:
    """For each pair of fields that adds something, the sums of its part and of that squared."""
    table, names = factors.table, factors.names
    pairs = [sorted((f, g)) for end, g in enumerate(names, 1) for f in names[:end]]
    moments = np.zeros((len(pairs), 2))
    room = factors.members(int(placed.offsets[placed.end])), factors.sums(table)
    _add_moments(table, factors.field_columns(fields), placed.features(), rows, *room, moments)
    titles = map(" × ".join, pairs) if factors.is_field_aware else ["(factors)"]
    return {title: its for title, its in zip(titles, moments, strict=True) if its[1]}
