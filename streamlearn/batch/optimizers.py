"""Minimise any differentiable cost J(θ): by gradient descent, θ ← θ − αₜ∇J, or by SciPy's methods.

αₜ = learning_rate / (1 + decay · t), where t counts the steps taken.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import scipy.sparse

from streamlearn.batch import inputs
from streamlearn.batch.estimator import Estimator
from streamlearn.batch.inputs import Data, Matrix, Seed
from streamlearn.batch.problems import DivergenceError, warn_unconverged
from streamlearn.batch.threads import serial_blas
from streamlearn.compiled import Array
from streamlearn.errors import DataError, UsageError

Cost = Callable[[Array], tuple[float, Array]]

_TOLERANCES = {"gd": 1e-4, "minibatch": 1e-2, "sgd": 1e-2, "cg": 1e-6, "bfgs": 1e-6, "lbfgs": 1e-6}
_SCIPY_METHODS = {"cg": "CG", "bfgs": "BFGS", "lbfgs": "L-BFGS-B"}
SOLVERS = tuple(_TOLERANCES)


class Objective:
    """A cost: calling it with θ gives its value and gradient. Only that is required."""

    n_rows = 0  # with `batch_gradient`, this opens the cost to the stochastic solvers
    unit = 1.0  # the cost's natural size is unit²
    resolution = 1e-6  # below this gradient, rounding can hide any further fall in the cost

    def __call__(self, theta: Array) -> tuple[float, Array]:
        raise NotImplementedError

    def batch_gradient(self, theta: Array, rows: Array) -> Array:
        """The gradient as estimated from some of the rows."""
        raise NotImplementedError

    def sweep(self, theta: Array, order: Array, batch_size: int, rates: Array) -> None:
        """Update θ once for each batch of the rows in `order`."""
        for step, rate in enumerate(rates):
            rows = order[step * batch_size : (step + 1) * batch_size]
            theta -= rate * len(rows) / batch_size * self.batch_gradient(theta, rows)

    def basis(self, size: int) -> Matrix:
        """P such that J(P·u) curves about equally in every direction of u.

        SciPy's methods search in u, and every solver applies `tol` to the gradient in u.
        """
        return scipy.sparse.eye_array(size, format="csr")


@dataclass
class _Function(Objective):
    function: Cost

    def __call__(self, theta: Array) -> tuple[float, Array]:
        value, gradient = self.function(theta)
        return float(value), np.asarray(gradient, np.float64)


class Solution(NamedTuple):
    theta: Array
    cost_history: Array  # at the start, then after each iteration or pass over the rows
    converged: bool


def minimize(
    objective: Cost,
    start: Data,
    solver: str = "lbfgs",
    *,
    max_iter: int = 1000,
    tol: float | None = None,
    learning_rate: float = 0.01,
    decay: float | None = None,
    batch_size: int = 32,
    random_state: Seed = None,
) -> Solution:
    """Minimise an `Objective`, or a function that returns a value and a gradient.

    It stops when no component of the gradient exceeds `tol`, and warns if `max_iter` comes first.
    `tol=0` asks for all `max_iter` iterations.

    >>> minimize(lambda t: ((t - 3) @ (t - 3), 2 * (t - 3)), [0.0]).theta.round(6)
    array([3.])
    """
    inputs.choice("solver", solver, SOLVERS)
    max_iter = inputs.count("max_iter", max_iter)
    tol = _TOLERANCES[solver] if tol is None else inputs.number("tol", tol)
    cost = objective if isinstance(objective, Objective) else _Function(objective)
    theta = inputs.targets(start, name="start").copy()
    with np.errstate(over="ignore", invalid="ignore"), serial_blas():
        if solver in _SCIPY_METHODS:
            solution = _search(cost, theta, _SCIPY_METHODS[solver], max_iter, tol)
            remedy = "raise max_iter or tol, or normalise the features"
        else:
            rate = inputs.positive("learning_rate", learning_rate)
            decay = 1e-3 * (solver != "gd") if decay is None else inputs.number("decay", decay)
            size = {"gd": 0, "sgd": 1}.get(solver, inputs.count("batch_size", batch_size))
            schedule = _Schedule(rate, decay, size, np.random.default_rng(random_state))
            solution = _descend(cost, theta, schedule, max_iter, tol)
            remedy = "raise max_iter or tol, change learning_rate, or normalise the features"
    history = solution.cost_history
    if not solution.converged and (tol > 0 or history[-1] > history[0]):
        warn_unconverged(solver, len(history) - 1, remedy)
    return solution


def _search(cost: Objective, start: Array, method: str, max_iter: int, tol: float) -> Solution:
    basis, unit = cost.basis(len(start)), cost.unit
    transposed = basis.T
    history: list[float] = []

    def rescaled(u: Array) -> tuple[float, Array]:
        value, gradient = cost(start + unit * (basis @ u))
        if not history:
            history.append(value)
        return value / unit**2, transposed @ gradient / unit

    def record(intermediate_result: Any) -> None:
        history.append(intermediate_result.fun * unit**2)

    options = {"maxiter": max_iter, "gtol": tol}
    if method == "L-BFGS-B":
        options |= {"ftol": 0, "maxfun": 50 * max_iter}  # only the gradient says when to stop
    origin = np.zeros(basis.shape[1])
    found = scipy.optimize.minimize(
        rescaled, origin, jac=True, method=method, callback=record, options=options
    )
    if not (math.isfinite(found.fun) and np.isfinite(found.jac).all()):
        raise DivergenceError(f"{method} reached a cost or gradient that is not finite")
    enough = max(tol, cost.resolution) if found.nit < max_iter else tol
    converged = bool(np.abs(found.jac).max() <= enough)
    return Solution(start + unit * (basis @ found.x), np.array(history), converged)


class _Schedule(NamedTuple):
    learning_rate: float
    decay: float
    batch_size: int  # 0: all rows at once
    random: np.random.Generator

    def rates(self, sweep: int, steps: int) -> Array:
        return self.learning_rate / (1 + self.decay * (sweep * steps + np.arange(steps)))


def _descend(cost: Objective, theta: Array, plan: _Schedule, max_iter: int, tol: float) -> Solution:
    if plan.batch_size and not cost.n_rows:
        raise UsageError("sgd and minibatch need an Objective with n_rows and batch_gradient")
    size = min(plan.batch_size, cost.n_rows)
    transposed = cost.basis(len(theta)).T
    value, gradient = cost(theta)
    history, converged = [value], False
    ceiling = value + abs(value) + cost.unit**2  # well above what the steps' noise can explain
    for sweep in range(max_iter):
        if size:
            rates = plan.rates(sweep, math.ceil(cost.n_rows / size))
            cost.sweep(theta, plan.random.permutation(cost.n_rows), size, rates)
        else:
            theta -= plan.rates(sweep, 1) * gradient
        value, gradient = cost(theta)
        history.append(value)
        converged = bool(np.abs(transposed @ gradient).max() <= tol * cost.unit)
        if (converged and tol > 0) or not math.isfinite(value):
            break
    if not -math.inf < value <= ceiling:
        raise DivergenceError(
            f"gradient descent diverged: the cost went from {history[0]:.4g} to {value:.4g} in "
            f"{len(history) - 1:,} iterations; lower learning_rate or normalise the features"
        )
    return Solution(theta, np.array(history), converged)


def numerical_gradient(objective: Cost, theta: Data, step: float = 1e-5) -> Array:
    """(J(θ + ε) − J(θ − ε)) / 2ε along each axis."""
    theta = inputs.targets(theta, name="theta")
    step = inputs.positive("step", step)
    gradient = np.empty(len(theta))
    for axis in range(len(theta)):
        nudge = step * np.eye(1, len(theta), axis)[0]
        gradient[axis] = (objective(theta + nudge)[0] - objective(theta - nudge)[0]) / (2 * step)
    return gradient


def check_gradient(objective: Cost, theta: Data, step: float = 1e-5) -> float:
    """‖numerical − analytic‖ / (‖numerical‖ + ‖analytic‖): under 1e-7 or so if it is right."""
    numerical = numerical_gradient(objective, theta, step)
    analytic = np.asarray(objective(inputs.targets(theta))[1])
    if analytic.shape != numerical.shape:
        raise DataError(f"the gradient has shape {analytic.shape}, and theta {numerical.shape}")
    size = np.linalg.norm(numerical) + np.linalg.norm(analytic)
    return float(np.linalg.norm(numerical - analytic) / size) if size else 0.0


@dataclass(eq=False, kw_only=True)
class Optimized(Estimator):
    """An estimator that is fitted by `minimize`, and takes its settings."""

    max_iter: int = 1000
    tol: float | None = None
    learning_rate: float = 0.01
    decay: float | None = None
    batch_size: int = 32
    random_state: Seed = None

    def _minimize(self, cost: Objective, start: Array, solver: str) -> Solution:
        settings = {field.name: getattr(self, field.name) for field in fields(Optimized)}
        return minimize(cost, start, solver, **settings)

    def _record(self, *solutions: Solution) -> None:
        """With several binary problems, the history is of the sum of their costs."""
        histories = [solution.cost_history for solution in solutions]
        longest = max(map(len, histories))
        padded = [np.pad(history, (0, longest - len(history)), "edge") for history in histories]
        self.cost_history_: Array = np.sum(padded, axis=0)
        self.n_iter_ = longest - 1
        self.converged_ = all(solution.converged for solution in solutions)
