"""Generated rows, and a log that is rotated as logrotate would."""

import functools
import gzip
import shutil
import tempfile
from pathlib import Path

from data_gen import Log, write


@functools.cache
def generated(rows: int, format: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write(Log(), rows, format, Path(folder, "log"))
        return Path(folder, "log").read_bytes()


class RotatingLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.write_bytes(b"")

    def append(self, data: bytes) -> None:
        with self.path.open("ab") as file:
            file.write(data)

    def rotated(self, number: int, suffix: str = "") -> Path:
        return self.path.with_name(f"{self.path.name}.{number}{suffix}")

    def _make_room(self) -> Path:
        for number in range(len(list(self.path.parent.glob(f"{self.path.name}.*"))), 0, -1):
            for suffix in "", ".gz":
                if self.rotated(number, suffix).exists():
                    self.rotated(number, suffix).rename(self.rotated(number + 1, suffix))
        return self.rotated(1)

    def rename(self) -> None:
        self.path.rename(self._make_room())
        self.path.touch()

    def copytruncate(self) -> None:
        shutil.copyfile(self.path, self._make_room())
        self.path.write_bytes(b"")

    def compress(self) -> None:
        """Rename, then replace the renamed file by its gzip."""
        self.rename()
        plain, packed = self.rotated(1), self.rotated(1, ".gz")
        with gzip.open(packed, "wb", compresslevel=1) as file:
            file.write(plain.read_bytes())
        shutil.copystat(plain, packed)
        plain.unlink()
