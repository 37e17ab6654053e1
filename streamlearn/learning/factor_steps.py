"""How the factor term learns."""

import math
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, float32, float64, helper, inline, int64, kernel
from streamlearn.compiled.lanes import convert, splat, sqrt, view, where
from streamlearn.compiled.memory import load, prefetch, store
from streamlearn.hashing.murmur import avalanche
from streamlearn.learning import linear
from streamlearn.learning.factor_owners import BUCKET, HOMES, KEYS, WAYS, count_sighting
from streamlearn.learning.factor_terms import (
    HEADER,
    LABEL_MEAN,
    LABEL_SQUARES,
    LABEL_WEIGHT,
    TRUST,
    TRUST_VARIANCE,
    UNIT,
    UPDATES,
    USUAL_SIZE,
    FactorTable,
    FieldColumns,
    Members,
    Sums,
    find_members,
    gated_sum,
    pair_index,
    sum8,
    term_scale,
)
from streamlearn.learning.losses import Loss, slope
from streamlearn.learning.optimizers.contract import Optimizer, State, clip
from streamlearn.rows import Features, Targets

LOGISTIC, HINGE, SQUARED = range(3)
_LANE = np.arange(8, dtype=np.int32)


class FactorRule(NamedTuple):
    factors: int = 0
    seed: int = 0
    loss: int = LOGISTIC
    sightings: int = 4
    first_size: float = 0.1
    a: float = 3.0
    b: float = 5.0
    c: float = 0.0
    first_gate: float = 0.0
    gate_variance: float = 0.1
    gate_drift: float = 0.0
    least_gate: float = 0.0
    most_gate: float = 2.0
    mix: float = 0.0
    decay: float = 0.0
    first_trust: float = 0.0
    trust_variance: float = 0.1
    trust_drift: float = 1e-7


@helper
def _draw_vectors(rule: FactorRule, table: FactorTable, key: int, home: int, first: int) -> None:
    """First values, for the columns from `first` on: uniform, from the feature and column alone."""
    start = home * (HEADER + 2 * table.width) + HEADER
    size = rule.first_size * math.sqrt(3) / rule.factors**0.25 / 2**31
    own = avalanche(splat(key, np.uint32, 4) ^ rule.seed)
    for g in range(first, len(table.column_seeds)):
        pair = avalanche(own + table.column_seeds[g])
        for k in range(0, table.length, 4):
            places = load(_LANE, 0, 4) + k
            drawn = view(avalanche(pair + view(places, np.uint32) * 0x9E3779B1), np.int32)
            values = where(places < rule.factors, convert(drawn, np.float32) * size, 0)
            store(table.vectors, start + g * table.length + k, values)


@kernel
def draw_new_columns(rule: FactorRule, table: FactorTable, first: int) -> None:
    for bucket in range(0, len(table.owners), BUCKET):
        for place in range(bucket, bucket + WAYS):
            if table.owners[place + HOMES] > 0:
                key, home = table.owners[place + KEYS], table.owners[place + HOMES]
                _draw_vectors(rule, table, int64(key), int64(home), first)


@helper
def _count_members(
    rule: FactorRule, table: FactorTable, values: Array, members: Members, count: int
) -> None:
    """Follow each feature's usual size, and settle the features that have come often enough."""
    vectors, stride = table.vectors, HEADER + 2 * table.width
    for m in range(count):
        start = members.starts[m]
        if start and abs(members.values[m]) != 1:
            vectors[start + UPDATES] += 1
            change = (abs(members.values[m]) - 1) * 2 / (vectors[start + UPDATES] + 4)
            vectors[start + USUAL_SIZE] *= 1 + change
    for m in range(count):
        key = int64(members.keys[m])
        home = count_sighting(table.owners, table.homes_used, key, rule.sightings)
        if home:
            for at in range(home * stride, (home + 1) * stride, 8):
                store(vectors, at, splat(0, np.float32, 8))
            vectors[home * stride + USUAL_SIZE] = abs(values[members.entries[m]])
            _draw_vectors(rule, table, key, home, 0)


@inline
def _find_partners(rule: FactorRule, table: FactorTable, sums: Sums, partners: Array) -> None:
    """Row f of `partners` becomes c(f)·c(g)·S(g, f) for each g."""
    length, width, columns = table.length, table.width, len(table.column_seeds)
    for g in range(columns):
        store(partners, (g + 1) * width - 4, splat(0, np.float32, 4))
        for f in range(g + 1):
            scale = sums.scales[f] * sums.scales[g]
            scale *= float32(1 - rule.mix) + float32(rule.mix) * table.gates[pair_index(f, g)]
            one, other = f * width + g * length, g * width + f * length
            for k in range(0, length, 4):
                store(partners, one + k, load(sums.vectors, other + k, 4) * scale)
                store(partners, other + k, load(sums.vectors, one + k, 4) * scale)


@helper
def _step_vectors(
    rule: FactorRule,
    table: FactorTable,
    members: Members,
    count: int,
    sums: Sums,
    partners: Array,
    pull: float,
) -> None:
    vectors, width, length = table.vectors, table.width, table.length
    for m in range(count):
        start = members.starts[m] + HEADER + width
        for at in range(start, start + width if members.starts[m] else 0, 16):
            prefetch(vectors, at)
    _find_partners(rule, table, sums, partners)
    a, b, c = float32(rule.a), float32(rule.b), float32(rule.c)
    for m in range(count):
        u, f, start = members.values[m], int64(members.columns[m]), members.starts[m] + HEADER
        if u != 0:
            factor, itself = float32(pull * u), u * sums.scales[f] * sums.scales[f]
            itself *= float32(1 - rule.mix) + float32(rule.mix) * table.gates[pair_index(f, f)]
            places = view(load(_LANE, 0, 8) - f * length, np.uint32)
            for j in range(0, width, 8):
                v = load(vectors, start + j, 8)
                others = load(partners, f * width + j, 8) - where(places < length, v * itself, 0)
                step = others * factor
                squares = load(vectors, start + width + j, 8) + step * step
                store(vectors, start + width + j, squares)
                step -= v * float32(rule.decay * pull * pull)
                store(vectors, start + j, v + step / (sqrt(squares) * b + a + squares * c))
                places += 8


@helper
def _step_gates(
    rule: FactorRule, table: FactorTable, products: Array, pull: float, bend: float
) -> None:
    gates, variances = table.gates, table.gate_variances
    spread = splat(0, np.float32, 8)
    for at in range(0, len(gates), 8):
        x = load(products, at, 8)
        spread += load(variances, at, 8) * (x * x)
    damping = 1 / (1 + sum8(spread) * bend)
    move, tighten = float32(pull * damping), float32(bend * damping)
    drift = float32(rule.gate_drift)
    for at in range(0, len(gates), 8):
        variance = load(variances, at, 8)
        gain = variance * load(products, at, 8)
        gate = load(gates, at, 8) + gain * move
        gate = where(gate > rule.most_gate, rule.most_gate, gate)
        store(gates, at, where(gate > rule.least_gate, gate, rule.least_gate))
        variance += where(gain != 0, splat(drift, np.float32, 8), 0) - gain * gain * tighten
        store(variances, at, where(variance > 1e-12, variance, 1e-12))


@inline
def _step_trust(rule: FactorRule, shared: Array, x: float, pull: float, bend: float) -> None:
    variance = shared[TRUST_VARIANCE] / (1 + shared[TRUST_VARIANCE] * x * x * bend)
    shared[TRUST] = min(max(shared[TRUST] + variance * x * pull, 0.0), 1.0)
    shared[TRUST_VARIANCE] = min(variance + rule.trust_drift, rule.trust_variance)


@inline
def _follow_labels(shared: Array, label: float, weight: float) -> None:
    """Under squared loss the term's unit is the labels' standard deviation."""
    shared[LABEL_WEIGHT] += weight
    miss = label - shared[LABEL_MEAN]
    shared[LABEL_MEAN] += miss * weight / shared[LABEL_WEIGHT]
    shared[LABEL_SQUARES] += weight * miss * (label - shared[LABEL_MEAN])
    shared[UNIT] = math.sqrt(max(shared[LABEL_SQUARES], 0.0) / shared[LABEL_WEIGHT])


@inline
def _pull_and_bend(
    rule: FactorRule, loss: Loss, unit: float, score: float, label: float, weight: float
) -> tuple[float, float]:
    """The loss's downhill slope and its curvature, on about the scale of logistic loss."""
    down = -slope(loss, score, label)
    if rule.loss == LOGISTIC:
        return weight * down, weight * max(abs(down) * (1 - abs(down)), abs(down) * 0.01)
    if rule.loss == HINGE:
        return weight * down / 2, weight * abs(down) / 4
    return weight * clip(down / (2 * unit), 4.0) if unit > 0 else 0.0, weight


@kernel
def learn_rows(
    optimizer: Optimizer,
    loss: Loss,
    state: State,
    placed: linear.Placed,
    targets: Targets,
    scores: Array,
    rule: FactorRule,
    table: FactorTable,
    fields: FieldColumns,
    members: Members,
    sums: Sums,
    partners: Array,
) -> int:
    """As `linear.learn_rows`, with the factor term in each row's base."""
    features = Features(placed.offsets, placed.slots, placed.values, placed.fields)
    shared = table.shared
    for r in range(placed.start, placed.end):
        if targets.faults[r]:
            scores[r] = math.nan
            continue
        count = find_members(table, fields, features, r, members)
        gated = gated_sum(table, members, count, sums)
        term, unit = term_scale(table) * gated, shared[UNIT]
        base = float32(targets.bases[r] + term)
        scores[r] = score = linear.learn_row(optimizer, loss, state, placed, targets, r, base)
        if not abs(score) < linear.DIVERGED:
            return r
        if linear.teaches(targets, r):
            label, weight = float64(targets.labels[r]), float64(targets.weights[r])
            pull, bend = _pull_and_bend(rule, loss, unit, score, label, weight)
            _step_trust(rule, shared, gated, pull, bend)
            pull, bend = _pull_and_bend(
                rule, loss, unit, score - term + unit * gated, label, weight
            )
            if pull:
                _step_vectors(rule, table, members, count, sums, partners, pull)
                _step_gates(rule, table, sums.products, pull, bend)
            _count_members(rule, table, placed.values, members, count)
            if rule.loss == SQUARED:
                _follow_labels(shared, label, weight)
    return placed.end
