"""-c and --cache_file: where the cache is, and when it may stand for the data."""

import contextlib
import fcntl
import os
import select
import stat
import sys
import termios
from collections.abc import Sequence

from streamlearn.errors import UsageError, printable
from streamlearn.readers.inputs import STDIN, Input
from streamlearn.readers.schema import Schema
from streamlearn.running.cached_rows import CachedRows
from streamlearn.vw.flags import Flags
from streamlearn.vw.readable import is_vw_binary


def cache_path(flags: Flags) -> str | None:
    if "cache" in flags and "cache_file" not in flags and flags.get("data", STDIN) != STDIN:
        return f"{flags['data']}.cache"
    return flags.get("cache_file")


def is_only_input(flags: Flags) -> bool:
    """Whether no data is named, piped or redirected: stdin is a terminal or /dev/null."""
    is_wanted = "cache_file" in flags and not flags.keys() & {"data", "kill_cache"}
    return (
        is_wanted
        and stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)
        and os.path.isfile(flags["cache_file"])
    )


def _stdin_is_empty() -> bool:
    """Waits for the first byte or the end, and consumes nothing."""
    if stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode):
        return not sys.stdin.isatty()
    select.select([sys.stdin], [], [])
    return not any(fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4)))


def _stored_rows(schema: Schema, inputs: Sequence[Input], path: str) -> CachedRows:
    with contextlib.ExitStack() as stack, contextlib.suppress(UsageError):
        rows = stack.enter_context(CachedRows(schema, inputs, path, trusts_pipe=True))
        if len(rows.cache.index):  # raises unless the stored cache fits
            stack.pop_all()
            return rows
    raise UsageError(
        f"{printable(path, 400)} cannot stand for the data: only one that streamlearn made from "
        "stdin, for the same loss, features and -t, can. Add -d FILE, or pipe the data in"
    )


def cached_rows(flags: Flags, schema: Schema, inputs: Sequence[Input]) -> CachedRows:
    """Rows on stdin always replace the cache, since nothing shows that they are the same."""
    path = cache_path(flags)
    if path is None:
        return CachedRows(schema, inputs, None)
    if is_only_input(flags):
        return _stored_rows(schema, inputs, path)
    is_stdin = flags.get("data", STDIN) == STDIN
    if is_stdin and _stdin_is_empty():  # its writer may have failed
        raise UsageError(
            "stdin is empty; pipe the data in or add -d FILE. To read an earlier run's cache "
            f"alone, add < {os.devnull} and leave out -k"
        )
    rebuild = is_stdin or "kill_cache" in flags or (os.path.isfile(path) and is_vw_binary(path))
    return CachedRows(schema, inputs, path, rebuild, trusts_pipe=is_stdin)
