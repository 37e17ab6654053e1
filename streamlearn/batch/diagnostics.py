"""What to try next: bias or variance, which settings, which rows, which stage of a pipeline.

These take any estimator or scikit-learn pipeline, and fit copies. Errors carry no penalty term.
"""

import copy
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamlearn.batch import inputs
from streamlearn.batch.inputs import Data, Seed
from streamlearn.batch.metrics import accuracy_score, squared_error
from streamlearn.compiled import Array
from streamlearn.errors import DataError, UsageError

Metric = Callable[[Any, Any], float]  # of the truth and the predictions
Labelled = tuple[Data, Data]  # X and y


class Curve(NamedTuple):
    name: str
    values: list[Any]
    train_error: Array
    validation_error: Array


class Selection(NamedTuple):
    model: Any  # fitted on the training rows
    params: dict[str, Any]
    validation_error: float
    test_error: float | None
    trials: list[tuple[dict[str, Any], float]]


class Mistakes(NamedTuple):
    rows: Array
    actual: Array
    predicted: Array
    loss: Array


class Ceiling(NamedTuple):
    stage: str
    score: float
    gain: float


def _error(model: Any, data: Labelled, error: Metric | None) -> float:
    X, y = data
    if error is not None:
        return float(error(y, model.predict(X)))
    if hasattr(model, "classes_"):
        return 1 - accuracy_score(y, model.predict(X))
    return squared_error(y, model.predict(X))


def _fitted(estimator: Any, params: Mapping[str, Any], train: Labelled) -> Any:
    return copy.deepcopy(estimator).set_params(**copy.deepcopy(params)).fit(*train)


def learning_curve(
    estimator: Any,
    train: Labelled,
    validation: Labelled,
    sizes: Iterable[int] | None = None,
    *,
    error: Metric | None = None,
    random_state: Seed = 0,
) -> Curve:
    """Errors after training on growing random subsets; by default 10%, 20%, ... of the rows.

    `error` defaults to the share misclassified, or to `squared_error` for a regressor.
    """
    rows = inputs.row_count(*train)
    if sizes is None:
        sizes = np.unique(np.ceil(np.arange(1, 11) * rows / 10).astype(int))
    counts = [inputs.count("a size", size) for size in sizes]
    if not counts or max(counts) > rows:
        raise UsageError(f"sizes must be counts from 1 to the {rows:,} training rows")
    order = np.random.default_rng(random_state).permutation(rows)
    errors = []
    for count in counts:
        subset = inputs.take(train[0], order[:count]), inputs.take(train[1], order[:count])
        model = _fitted(estimator, {}, subset)
        errors.append([_error(model, data, error) for data in (subset, validation)])
    return Curve("training rows", counts, *np.transpose(errors))


def validation_curve(
    estimator: Any,
    train: Labelled,
    validation: Labelled,
    param_name: str,
    param_range: Iterable[Any],
    *,
    error: Metric | None = None,
) -> Curve:
    """Errors for each value of one parameter."""
    values = list(param_range)
    if not values:
        raise UsageError("param_range is empty")
    models = (_fitted(estimator, {param_name: value}, train) for value in values)
    errors = [[_error(model, data, error) for data in (train, validation)] for model in models]
    return Curve(param_name, values, *np.transpose(errors))


def select_model(
    estimator: Any,
    param_grid: Mapping[str, Iterable[Any]],
    train: Labelled,
    validation: Labelled,
    test: Labelled | None = None,
    *,
    error: Metric | None = None,
) -> Selection:
    """The combination of parameters with the least validation error.

    The test rows play no part in the choice: only the winner sees them, once.
    """
    if test is not None and test[0] is validation[0]:
        raise UsageError("the test rows are the validation rows, so their error would be biased")
    best, trials = None, []
    for values in itertools.product(*param_grid.values()):
        params = dict(zip(param_grid, values, strict=True))
        model = _fitted(estimator, params, train)
        found = _error(model, validation, error)
        if np.isnan(found):
            raise DataError(f"the validation error is NaN for {params}")
        trials.append((params, found))
        if best is None or found < best[2]:
            best = model, params, found
    if best is None:
        raise UsageError("param_grid has a parameter with no values")
    return Selection(*best, None if test is None else _error(best[0], test, error), trials)


def worst_predictions(model: Any, X: Data, y: Data, n: int = 10) -> Mistakes:
    """The `n` rows that a fitted model predicts worst, worst first.

    A regressor's loss is |h − y|. A classifier's is how far the best wrong class's score exceeds
    the true class's, which is positive where the row is misclassified.
    """
    predicted = model.predict(X)
    if predicted.ndim == 2:  # rows of indicators
        actual = np.asarray(y)
        inputs.require_shape(actual, predicted.shape, "y")
        loss = np.abs(model.predict_proba(X) - actual).max(axis=1)
    elif hasattr(model, "classes_"):
        actual = inputs.column(y, len(predicted))
        scores = (getattr(model, "decision_function", None) or model.predict_proba)(X)
        scores = np.c_[np.zeros(len(scores)), scores] if scores.ndim == 1 else scores
        true = actual[:, None] == model.classes_
        loss = np.where(true, -np.inf, scores).max(1) - np.where(true, scores, -np.inf).max(1)
    else:
        actual = inputs.targets(y, len(predicted))
        loss = np.abs(predicted - actual)
    rows = np.argsort(-loss, kind="stable")[: inputs.count("n", n)]
    return Mistakes(rows, actual[rows], predicted[rows], loss[rows])


def ceiling_analysis(
    stages: Sequence[tuple[str, Callable[[Any], Any], Data]],
    X: Data,
    y: Data,
    metric: Metric = accuracy_score,
) -> list[Ceiling]:
    """What perfecting each stage of a pipeline would gain.

    A stage is (name, function, its ideal output for X). The first result is the pipeline as it is;
    each later one replaces one more stage's output by the ideal and runs the stages after it.
    """
    results: list[Ceiling] = []
    starts = [("as it is", X), *((name, ideal) for name, _, ideal in stages)]
    for done, (name, data) in enumerate(starts):
        for _, function, _ in stages[done:]:
            data = function(data)
        score = float(metric(y, data))
        results.append(Ceiling(name, score, score - results[-1].score if results else 0.0))
    return results
