"""Factorization machines written plainly in NumPy, pair by pair and in float64."""

import itertools

import numpy as np


def products(vectors, columns, values, column_count):
    """c·c·φ for each pair of columns f ≤ g. vectors[i, g] is feature i's vector for column g."""
    norms = np.bincount(columns, np.square(values), column_count)
    scales = np.sqrt(64 / np.maximum(norms, 64))
    found = np.zeros((column_count, column_count))
    for i, j in itertools.combinations(range(len(columns)), 2):
        f, g = columns[i], columns[j]
        size = values[i] * values[j] * scales[f] * scales[g]
        found[max(f, g), min(f, g)] += size * (vectors[i, g] @ vectors[j, f])
    return found


def slope_and_curvature(loss, score, label, unit):
    if loss == "logistic":
        p = 1 / (1 + np.exp(-score))
        return label - p, p * (1 - p)
    if loss == "hinge":
        is_inside = score * (2 * label - 1) < 1
        return is_inside * (label - 0.5), is_inside / 4
    return np.clip((label - score) / unit, -30, 30), 1.0


class Twin:
    """A feature is (column, name). `first_vectors` gives those that a feature starts with."""

    def __init__(self, rule, loss, column_count, first_vectors):
        self.rule, self.loss, self.count, self.first_vectors = (
            rule,
            loss,
            column_count,
            first_vectors,
        )
        self.sightings, self.vectors, self.squares, self.sizes = {}, {}, {}, {}
        self.means = np.zeros((column_count, column_count))
        self.variances = np.full_like(self.means, rule.gate_variance)
        self.trust, self.trust_variance, self.unit, self.rows = 0.0, rule.trust_variance, 1.0, 0

    @property
    def gates(self):
        is_open = (self.means > 0) & (self.means**2 > self.variances)
        return np.where(is_open, self.means - self.variances / np.where(is_open, self.means, 1), 0)

    def learn(self, row, linear, label, weight):
        """`row` maps features to values. Returns the score from before."""
        known = [feature for feature in row if feature in self.vectors]
        columns = np.array([column for column, _ in known], int)
        values = np.clip([row[its] / self.sizes[its][0] for its in known], -8, 8)
        vectors = np.array([self.vectors[its] for its in known])
        found = products(vectors, columns, values, self.count)
        gated = (self.gates * found).sum()
        score = linear + self.trust * self.unit * gated

        down, bend = slope_and_curvature(self.loss, score, label, self.unit)
        variance = 1 / (1 / self.trust_variance + weight * bend * gated**2)
        self.trust = np.clip(self.trust + variance * gated * weight * down, 0, 1)
        self.trust_variance = min(variance + self.rule.trust_drift, self.rule.trust_variance)
        down, bend = slope_and_curvature(self.loss, linear + self.unit * gated, label, self.unit)
        if down:
            self._step_vectors(known, vectors, columns, values, weight * down)
            self._step_gates(found, weight * down, weight * bend)
        self._count(row, dict(zip(known, values, strict=True)))
        if self.loss == "squared":
            miss = min(abs(label - linear), 30 * self.unit if self.rows else np.inf)
            self.unit = np.sqrt(self.unit**2 + (miss**2 - self.unit**2) * 4 / (self.rows + 4))
        self.rows += 1
        return score

    def _step_vectors(self, known, vectors, columns, values, pull):
        rule, gates = self.rule, np.maximum(self.gates, self.gates.T)
        norms = np.bincount(columns, np.square(values), self.count)
        scales, steps = np.sqrt(64 / np.maximum(norms, 64)), np.zeros_like(vectors)
        for i, j in itertools.permutations(range(len(known)), 2):
            f, g = columns[i], columns[j]
            k = (1 - rule.lead + rule.lead * gates[f, g]) * 2 / np.clip(norms[g], 2, 64)
            steps[i, g] += pull * k * values[i] * values[j] * scales[f] * scales[g] * vectors[j, f]
        for feature, step in zip(known, steps, strict=True):
            self.squares[feature] += step**2
            rate = 1 / (rule.damping + rule.slowing * np.sqrt(self.squares[feature]))
            self.vectors[feature] += rate * step

    def _step_gates(self, found, pull, bend):
        gains = self.variances * found
        shrink = 1 / (1 + bend * (gains * found).sum())
        self.means += gains * shrink * (pull - bend * (self.means - self.gates) * found)
        self.means = np.clip(self.means, -4, 4)
        forgotten = (found != 0) * self.variances * self.rule.gate_forgetting
        self.variances += forgotten - gains**2 * bend * shrink
        self.variances = np.minimum(self.variances, self.rule.gate_variance)

    def _count(self, row, scaled):
        for feature, value in row.items():
            self.sightings[feature] = self.sightings.get(feature, 0) + 1
            if self.sightings[feature] == self.rule.sightings:
                self.vectors[feature] = self.first_vectors(feature).astype(float)
                self.squares[feature] = np.zeros_like(self.vectors[feature])
                self.sizes[feature] = abs(value), 0
            elif feature in scaled and abs(scaled[feature]) != 1:
                size, updates = self.sizes[feature]
                size *= 1 + (abs(scaled[feature]) - 1) * 2 / (updates + 5)
                self.sizes[feature] = size, updates + 1
