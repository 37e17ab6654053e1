"""The files of a run, which must be such that workers can open them."""

from collections.abc import Sequence
from typing import Any

from streamlearn.errors import UsageError
from streamlearn.readers.inputs import Input, find_inputs
from streamlearn.running.scan import files_in, with_paths_listed


def file_inputs(data: Any, y: Any, filesystem: Any) -> list[Input]:
    files = files_in(with_paths_listed(data))
    if files is None or y is not None:
        raise UsageError("a cluster reads only files, which hold their labels; pass their paths")
    return find_inputs(files, filesystem)


def require_files(inputs: Sequence[Input]) -> None:
    for input in inputs:
        if input.size is None:
            raise UsageError(f"{input.name} is not a file that workers can open; name files")
