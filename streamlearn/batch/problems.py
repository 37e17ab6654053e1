"""What a fit can report, besides the package's `DataError` and `UsageError`."""

import warnings

from streamlearn.errors import StreamlearnError, UsageError


class NotFittedError(UsageError, AttributeError):
    """An estimator was used before `fit`."""


class DivergenceError(StreamlearnError, ArithmeticError):
    """The cost grew instead of falling."""


class ConvergenceWarning(UserWarning):
    """A solver stopped short of its tolerance; the model is usable but is not the optimum."""


def warn_unconverged(solver: str, iterations: int, remedy: str) -> None:
    message = f"{solver} did not converge in {iterations:,} iterations; {remedy}"
    warnings.warn(message, ConvergenceWarning, stacklevel=3)
