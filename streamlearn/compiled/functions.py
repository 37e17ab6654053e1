"""Elementary functions on lanes; exp and log2 to float32 precision."""

import math

import numpy as np

from streamlearn.compiled.kernels import inline
from streamlearn.compiled.lanes import Lanes, convert, halves, lane, view, where

POSITIONS = np.arange(8, dtype=np.int32)  # to load as lanes that hold their own index
_LN2 = math.log(2)


@inline
def lane_sum(eight: Lanes) -> float:
    low, high = halves(eight)
    low, high = halves(low + high)
    return lane(low + high, 0) + lane(low + high, 1)


@inline
def clamp(x: Lanes, low: float, high: float) -> Lanes:
    x = where(x < low, low, x)
    return where(x > high, high, x)


@inline
def exp(x: Lanes) -> Lanes:
    """eˣ = 2ⁿ·eʳ with |r| ≤ ln(2)/2, for x within ±80; eʳ by its Taylor series."""
    exponent = convert(x * (1 / _LN2) + 127.5, np.int32)
    r = x - convert(exponent - 127, np.float32) * _LN2
    square = r * r
    tail = (1 / 24 + r * (1 / 120)) + square * (1 / 720)
    series = (1 + r) + square * ((1 / 2 + r * (1 / 6)) + square * tail)
    return series * view(exponent << 23, np.float32)


@inline
def log2(x: Lanes) -> Lanes:
    """log₂x = n + 2·atanh((m − 1)/(m + 1))/ln 2, where x = 2ⁿ·m and √½ ≤ m < √2."""
    pattern = view(x, np.int32)
    n = (pattern - 0x3F3504F3) >> 23  # the constant is √½
    m = view(pattern - (n << 23), np.float32)
    t = (m - 1) / (m + 1)
    square = t * t
    series = 1 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7)))
    return convert(n, np.float32) + t * series * (2 / _LN2)
