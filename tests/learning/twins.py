"""The losses and optimizers again, as plain dense NumPy in float64. Entry 0 is the intercept."""

import io

import mmh3
import numpy as np

LOSSES = {
    "logistic": (lambda s, y: np.logaddexp(0, -s * (2 * y - 1)), lambda s, y: sigmoid(s) - y),
    "hinge": (
        lambda s, y: max(0, 1 - s * (2 * y - 1)),
        lambda s, y: (1 - 2 * y) * (s * (2 * y - 1) < 1),
    ),
    "squared": (lambda s, y: (s - y) ** 2, lambda s, y: 2 * (s - y)),
}


def sigmoid(score):
    return 1 / (1 + np.exp(-score))


def soft(w, amount):
    return np.sign(w) * np.maximum(np.abs(w) - amount, 0)


def sample(loss, rows=300, features=12, seed=0):
    """Sparse rows with a leading 1, labels, and weights (some of them 0 or large)."""
    random = np.random.default_rng(seed)
    x = random.uniform(0.2, 1, (rows, features)) * random.choice([-1, 0, 0, 1], (rows, features))
    x = np.column_stack([np.ones(rows), x.round(3)])
    score = x @ random.normal(size=features + 1) + random.normal(size=rows) / 2
    labels = score.round(3) if loss == "squared" else (score > 0).astype(float)
    return x, labels, random.choice([0, 0.5, 1, 1, 1, 3], rows)


def as_vw(x, labels, weights):
    lines = (
        f"{y} {h} |f " + " ".join(f"x{j}:{value}" for j, value in enumerate(row) if j and value)
        for row, y, h in zip(x, labels, weights, strict=True)
    )
    return io.StringIO("\n".join(lines))


def hash_of(field, name):
    return mmh3.hash(name, mmh3.hash(field, 0, signed=False), signed=False)


class Twin:
    def __init__(self, size, loss, l1=0.0, l2=0.0, **constants):
        self.loss, self.slope, self.c = loss, LOSSES[loss][1], constants
        self.w, self.a, self.b = np.zeros((3, size))
        spared = np.arange(size) > 0
        self.l1, self.l2, self.t = l1 * spared, l2 * spared, 0

    def score(self, x):
        return self.w @ x

    def run(self, x, labels, weights):
        """The progressive loss."""
        total = 0
        for row, y, h in zip(x, labels, weights, strict=True):
            if h:
                total += h * LOSSES[self.loss][0](self.score(row), y)
                self.learn(row, y, h)
                self.t += 1
        return total / weights.sum()


class Sgd(Twin):
    def learn(self, x, y, h):
        rate = (
            self.c["learning_rate"] / (1 + self.t / self.c["decay_rows"]) ** self.c["decay_power"]
        )
        gradient = h * self.slope(self.score(x), y) * x
        self.w = soft((1 - rate * self.l2) * self.w - rate * gradient, rate * self.l1)


class AdaGrad(Twin):
    def learn(self, x, y, h):
        g = h * self.slope(self.score(x), y) * x
        on = g != 0
        self.a += g * g
        rate = self.c["learning_rate"] / np.sqrt(self.a[on])
        self.w[on] = soft(self.w[on] - rate * g[on], rate * self.l1[on]) / (1 + rate * self.l2[on])


class Ftrl(Twin):
    def learn(self, x, y, h):
        g, alpha = h * self.slope(self.score(x), y) * x, self.c["learning_rate"]
        self.a += g - self.w * (np.sqrt(self.b + g * g) - np.sqrt(self.b)) / alpha
        self.b += g * g
        self.w = -soft(self.a, self.l1) / (
            self.l2 + (self.c["ftrl_beta"] + np.sqrt(self.b)) / alpha
        )


class Normalized(Twin):
    """For values within a factor of ten of each other, where the guards against outliers rest."""

    weights = norms = recent = 0.0

    def learn(self, x, y, h):
        if self.slope(self.score(x), y) == 0:
            return
        on, scale = x != 0, np.maximum(self.b, np.abs(x))
        self.w[on] *= (self.b / np.where(on, scale, 1))[on]
        self.a[on] *= (self.b / np.where(on, scale, 1))[on] ** 2
        self.b, score = scale, self.score(x)
        g, u = self.slope(score, y), x[on] / scale[on]
        self.a[on] += h * (g * u) ** 2
        r = 1 / np.sqrt(self.a[on] + 1e-20)
        self.weights, self.norms = self.weights + h, self.norms + h * u @ u
        self.recent += (abs(g) - self.recent) / min(self.t + 1, 1000)
        rate = self.c["learning_rate"] * np.sqrt(self.weights / self.norms)
        rate *= self.recent if self.loss == "squared" else 1
        reach = {
            "logistic": np.inf,
            "hinge": LOSSES["hinge"][0](score, y),
            "squared": abs(score - y),
        }
        delta = min(rate * h * abs(g), reach[self.loss] / (r @ u**2))
        scaled = self.w[on] * scale[on] - np.sign(g) * delta * r * u
        self.w[on] = soft(scaled, rate * r * self.l1[on]) / (1 + rate * r * self.l2[on]) / scale[on]


def moderated(mean, variance):
    return mean / np.sqrt(1 + np.pi * variance / 8)


def parts(weight):
    """1, 1, 2, 4, ... up to the weight."""
    taken = 0
    while taken < weight:
        yield (part := min(weight - taken, max(taken, 1)))
        taken += part


def observe(mean, covariance, x, y, weight):
    """Full-covariance updates, one for each part of the weight."""
    for part in parts(weight):
        spread = covariance @ x
        p = sigmoid(moderated(mean @ x, spread @ x))
        h = part * p * (1 - p)
        d = 1 + spread @ x * h
        mean, covariance = (
            mean + spread * part * (y - p) / d,
            covariance - np.outer(spread, spread) * h / d,
        )
    return mean, covariance


class Bayes(Twin):
    def __init__(self, size, loss):
        super().__init__(size, loss)
        self.m, self.v = np.zeros((4, size)), np.outer([0.003, 0.03, 0.3, 3], np.ones(size))
        self.v[:, 0] = 4
        self.stack = np.array([0.25] * 4 + [0]), 0.1 * np.eye(5)

    def inputs(self, x):
        return np.append(moderated(self.m @ x, self.v @ x**2), 1)

    def score(self, x):
        z = self.inputs(x)
        return moderated(self.stack[0] @ z, z @ self.stack[1] @ z)

    def learn(self, x, y, h):
        self.stack = observe(*self.stack, self.inputs(x), y, h)
        for lane in range(4):
            self.m[lane], covariance = observe(self.m[lane], np.diag(self.v[lane]), x, y, h)
            self.v[lane] = np.diag(covariance)


TWINS = {"sgd": Sgd, "adagrad": AdaGrad, "ftrl": Ftrl, "normalized": Normalized, "bayes": Bayes}
