"""A disk cache for kernels that cannot serve stale or foreign code.

Numba's own cache watches only the kernel's file and numbers a kernel's variants without a lock.
Here each variant has a file of its own, named for every compiled source and its argument types.
"""

import contextlib
import functools
import hashlib
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache

log = logging.getLogger("streamlearn")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@functools.cache
def _sources_digest(package: str) -> str:
    """Kernels inline helpers and constants from other files, so all of them count."""
    folders = {Path(__file__).parents[1], *map(Path, getattr(sys.modules[package], "__path__", []))}
    files = sorted(file for folder in folders for file in folder.rglob("*.py"))
    return _digest(b"".join(file.read_bytes() for file in files))


@functools.cache
def _say_once(level: int, message: str) -> None:
    log.log(level, message)


class VariantCache(NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _prefix(self) -> str:
        package = self._function.__module__.partition(".")[0]
        return f"{self._function.__qualname__}.{_sources_digest(package)}"

    def _cache_of(self, signature: Any, context: Any) -> FunctionCache:
        """Numba names cache files after the function, so give it a renamed copy."""
        config: Any = numba.config
        variant = (signature, context.codegen().magic_tuple(), config.BOUNDSCHECK)
        copy = FunctionType(self._function.__code__, self._function.__globals__)
        copy.__qualname__ = f"{self._prefix()}.{_digest(repr(variant).encode())}"
        return FunctionCache(copy)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # A damaged file can raise anything while it is unpickled; compiling again repairs it.
        with contextlib.suppress(Exception):
            # Unlike load_overload, this does not spend 0.15 s importing Numba's compiler.
            compiled = self._cache_of(sig, target_context)._load_overload(sig, target_context)
            if compiled is not None:
                return compiled
        _say_once(logging.INFO, "compiling kernels for this machine; later runs start at once")
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        try:
            cache = self._cache_of(sig, cres.target_context)
            cache.flush()
            cache.save_overload(sig, cres)
            self._prune(Path(cache.cache_path))
        except (OSError, RuntimeError):
            _say_once(
                logging.WARNING,
                "compiled kernels cannot be stored, so every run starts slowly; "
                "set NUMBA_CACHE_DIR to a writable folder",
            )

    def _prune(self, folder: Path) -> None:
        """Remove this kernel's files that were compiled from other sources."""
        module = Path(self._function.__code__.co_filename).stem
        for file in folder.glob(f"{module}.{self._function.__qualname__}.*.nb[ic]"):
            if not file.name.startswith(f"{module}.{self._prefix()}."):
                file.unlink(missing_ok=True)
