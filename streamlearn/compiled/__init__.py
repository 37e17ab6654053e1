"""The only package that knows Numba's internals: kernel decorators and vector intrinsics."""

from typing import Any

from numpy.typing import NDArray

from streamlearn.compiled.kernels import helper, inline, kernel, method

Array = NDArray[Any]

__all__ = ["Array", "helper", "inline", "kernel", "method"]
