"""The factor term of a score.

Fields have columns: one each under FFM, and one for them all under FM. Feature i has a vector
v(i, g) for every column g. With u its value over its usual size:

    S(f, g) = Σ u·v(i, g) over the row's features in column f
    φ(f, g) = S(f, g)·S(g, f)        φ(f, f) = (|S(f, f)|² − Σ |u·v(i, f)|²)/2
    term = trust · unit · Σ γ(f, g)·c(f)·c(g)·φ(f, g) over f ≤ g

So φ sums u·u′·v·v′ over pairs of features. The gates γ and the trust are learned. c is 1, except in
a column with Σ u² above 64, such as a long text, which it scales down to that. The unit is 1,
except under squared loss.
"""

import math
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, float32, float64, helper, inline, int64, kernel
from streamlearn.compiled.functions import lane_sum
from streamlearn.compiled.lanes import halves, lane, splat
from streamlearn.compiled.memory import load, prefetch, store
from streamlearn.learning.factor_owners import fetch_bucket, home_of, key_of
from streamlearn.learning.optimizers.contract import clip
from streamlearn.rows import Features

# A home holds a header, a feature's vectors for all columns, and their sums of squared gradients.
USUAL_SIZE, SIZE_UPDATES, HEADER = 0, 1, 8
TRUST, TRUST_VARIANCE, UNIT, UNIT_UPDATES = range(4)  # in FactorTable.shared
_LARGEST_VALUE = float32(8)  # of u
LARGEST_NORM = float32(64)


class FactorTable(NamedTuple):
    owners: Array
    homes_used: Array  # one number
    vectors: Array
    gates: Array  # by `pair_index`
    gate_means: Array
    gate_variances: Array
    shared: Array
    column_seeds: Array
    length: int  # of a vector, with zeros up to a multiple of 4
    width: int  # of a feature's vectors together, with zeros up to a multiple of 8


class FieldColumns(NamedTuple):
    """By field number."""

    columns: Array  # −1 for a field without factors
    seeds: Array


class Members(NamedTuple):
    """A row's features in the fields with factors."""

    entries: Array
    keys: Array
    columns: Array
    starts: Array  # of their homes in the table; 0 for a feature that has none
    values: Array  # u


class Sums(NamedTuple):
    vectors: Array  # S(f, ·) for each column f
    squares: Array  # Σ |u·v(i, f)|²
    norms: Array  # Σ u²
    scales: Array  # c
    products: Array  # c·c·φ by `pair_index`, then zeros up to a multiple of 8


@inline
def pair_index(f: int, g: int) -> int:
    """For f ≤ g. A new column only adds pairs at the end."""
    return (g * (g + 1) >> 1) + f


@inline
def dot(numbers: Array, first: int, second: int, length: int) -> float:
    total = load(numbers, first, 4) * load(numbers, second, 4)
    for k in range(4, length, 4):
        total += load(numbers, first + k, 4) * load(numbers, second + k, 4)
    low, high = halves(total)
    return lane(low + high, 0) + lane(low + high, 1)


@helper
def find_members(
    table: FactorTable, fields: FieldColumns, features: Features, row: int, out: Members
) -> int:
    """Returns their count. `features` are placed."""
    count, stride = 0, HEADER + 2 * table.width
    for i in range(features.offsets[row], features.offsets[row + 1]):
        field = features.fields[i]
        column = fields.columns[field] if 0 <= field < len(fields.columns) else -1
        if 0 <= column < len(table.column_seeds) and features.values[i] != 0:
            key = key_of(int64(features.hashes[i]), int64(fields.seeds[field]))
            out.entries[count], out.keys[count], out.columns[count] = i, key, column
            fetch_bucket(table.owners, key)
            count += 1
    for m in range(count):
        start = out.starts[m] = max(home_of(table.owners, int64(out.keys[m])), 0) * stride
        for at in range(start, start + HEADER + table.width if start else 0, 16):
            prefetch(table.vectors, at)
    for m in range(count):
        size = table.vectors[out.starts[m] + USUAL_SIZE]  # 0 in home 0, which is nobody's
        value = features.values[out.entries[m]]
        out.values[m] = clip(value / size, _LARGEST_VALUE) if size > 0 else float32(0)
    return count


@helper
def _add_members(table: FactorTable, members: Members, count: int, sums: Sums) -> None:
    vectors, width, totals = table.vectors, table.width, sums.vectors
    for m in range(count):
        u, f, start = members.values[m], int64(members.columns[m]), members.starts[m] + HEADER
        if u != 0:
            for j in range(0, width, 8):
                at = f * width + j
                store(totals, at, load(totals, at, 8) + load(vectors, start + j, 8) * u)
            own = start + f * table.length
            sums.squares[f] += dot(vectors, own, own, table.length) * (u * u)
            sums.norms[f] += u * u


@inline
def _column_scale(sums: Sums, f: int) -> float:
    if sums.norms[f] > LARGEST_NORM:
        return math.sqrt(LARGEST_NORM / sums.norms[f])
    return float32(1)


@inline
def _product(sums: Sums, width: int, length: int, f: int, g: int) -> float:
    """c·c·φ."""
    both = dot(sums.vectors, f * width + g * length, g * width + f * length, length)
    if f == g:
        both = (both - sums.squares[f]) * float32(0.5)
    return both * (sums.scales[f] * sums.scales[g])


@inline
def _find_products(sums: Sums, columns: int, width: int, length: int) -> None:
    for g in range(columns):
        sums.scales[g] = _column_scale(sums, g)
        for f in range(g):
            sums.products[pair_index(f, g)] = _product(sums, width, length, f, g)
        sums.products[pair_index(g, g)] = _product(sums, width, length, g, g)


@helper
def gated_sum(table: FactorTable, members: Members, count: int, sums: Sums) -> float:
    """Fill `sums` for a row, and return Σ γ·c·c·φ."""
    columns = len(table.column_seeds)
    for at in range(0, columns * table.width, 8):
        store(sums.vectors, at, splat(0, np.float32, 8))
    for f in range(columns):
        sums.squares[f] = sums.norms[f] = 0
    _add_members(table, members, count, sums)
    if table.length == 4:  # the commonest, compiled without its inner loop
        _find_products(sums, columns, table.width, 4)
    else:
        _find_products(sums, columns, table.width, table.length)
    for at in range(pair_index(0, columns), len(table.gates)):
        sums.products[at] = 0
    total = splat(0, np.float32, 8)
    for at in range(0, len(table.gates), 8):
        total += load(table.gates, at, 8) * load(sums.products, at, 8)
    return float64(lane_sum(total))


@inline
def term_scale(table: FactorTable) -> float:
    return table.shared[TRUST] * table.shared[UNIT]


@kernel
def row_terms(
    table: FactorTable,
    fields: FieldColumns,
    features: Features,
    start: int,
    end: int,
    members: Members,
    sums: Sums,
    out: Array,
) -> None:
    for row in range(start, end):
        count = find_members(table, fields, features, row, members)
        out[row] = term_scale(table) * gated_sum(table, members, count, sums)


@inline
def _copy_column(table: FactorTable, source: Sums, f: int, out: Sums) -> None:
    for at in range(f * table.width, (f + 1) * table.width, 8):
        store(out.vectors, at, load(source.vectors, at, 8))
    out.squares[f], out.norms[f] = source.squares[f], source.norms[f]
    out.scales[f] = source.scales[f]


@kernel
def candidate_terms(
    table: FactorTable,
    fields: FieldColumns,
    context: Features,
    candidates: Features,
    start: int,
    end: int,
    members: Members,
    alone: Sums,
    joint: Sums,
    out: Array,
) -> None:
    """The term of the context's one row with each candidate. Only changed pairs are redone."""
    columns = len(table.column_seeds)
    common = gated_sum(table, members, find_members(table, fields, context, 0, members), alone)
    is_changed = joint.products  # by column; the joint products are not kept
    for f in range(columns):
        _copy_column(table, alone, f, joint)
        is_changed[f] = 0
    for row in range(start, end):
        count, total = find_members(table, fields, candidates, row, members), common
        _add_members(table, members, count, joint)
        for m in range(count):
            f = int64(members.columns[m])
            is_changed[f], joint.scales[f] = 1, _column_scale(joint, f)
        for f in range(columns):
            for g in range(columns if is_changed[f] else 0):
                if g >= f or not is_changed[g]:
                    at = pair_index(min(f, g), max(f, g))
                    product = _product(joint, table.width, table.length, f, g)
                    total += table.gates[at] * (product - alone.products[at])
        for f in range(columns):
            if is_changed[f]:
                _copy_column(table, alone, f, joint)
                is_changed[f] = 0
        out[row] = term_scale(table) * total
