"""Kernels do not check bounds in use, so the tests, and the commands they start, turn checks on."""

import os

os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # commands start three times as fast with bytecode
