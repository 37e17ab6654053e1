"""The only package that knows Numba's internals: kernel decorators and vector intrinsics."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from streamlearn.compiled.kernels import helper, inline, kernel, method

Array = NDArray[Any]

# Casts for kernels, where an int is an int64 and a float may be either width.
int64: Callable[[Any], int] = cast(Any, np.int64)
float32: Callable[[Any], float] = cast(Any, np.float32)
float64: Callable[[Any], float] = cast(Any, np.float64)

__all__ = ["Array", "float32", "float64", "helper", "inline", "int64", "kernel", "method"]
