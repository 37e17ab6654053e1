"""Replacing a file so that readers, and a crash, see either the old one or the whole new one."""

import contextlib
import glob
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_ABANDONED_SECONDS = 600
_NAME_LENGTH = 50  # of the target's name in the temporary one, which must stay within 255 bytes


def _remove_abandoned(path: Path) -> None:
    """Remove temporary files of writers that were killed."""
    for leftover in path.parent.glob(f".{glob.escape(path.name[:_NAME_LENGTH])}.*.tmp"):
        with contextlib.suppress(OSError, ValueError, OverflowError):
            try:
                os.kill(int(leftover.name.split(".")[-3]), 0)
            except ProcessLookupError:
                leftover.unlink()
            else:  # the number may belong to another process by now
                if time.time() - leftover.stat().st_mtime > _ABANDONED_SECONDS:
                    leftover.unlink()


@contextlib.contextmanager
def replacing(target: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    if os.path.exists(target) and not os.path.isfile(target):  # such as /dev/null or a pipe
        with open(target, "wb") as file:
            yield file
        return
    path = Path(target).resolve()
    _remove_abandoned(path)
    name = f".{path.name[:_NAME_LENGTH]}.{os.getpid()}.{secrets.token_hex(4)}.tmp"
    temporary = path.with_name(name)
    try:
        with open(temporary, "xb") as file:
            if path.exists():
                shutil.copymode(path, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # some folders cannot be opened, or synced
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
