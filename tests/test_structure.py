"""Imports follow the table in docs/structure.md."""

import ast
import re
from pathlib import Path

from tests.support import ROOT

PACKAGE = Path(ROOT, "streamlearn")


def imported_parts(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module == "streamlearn":
            yield from (alias.name for alias in node.names if alias.name != "__version__")
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("streamlearn."):
            yield node.module.split(".")[1]


def test_each_part_imports_only_from_the_lines_above_it():
    lines = re.findall(r"^\| (`.*?) \|", Path(ROOT, "docs/structure.md").read_text(), re.M)
    level = {name: k for k, line in enumerate(lines) for name in re.findall(r"`(\w+)`", line)}
    upward = set()
    for file in PACKAGE.rglob("*.py"):
        part = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if not part.startswith("__"):
            others = set(imported_parts(file)) - {part}
            upward |= {(file.name, other) for other in others if level[other] >= level[part]}
    assert not upward


def test_no_kernel_calls_ord():
    """Loading such a kernel imports Numba's strings, which adds a tenth to every start."""
    kernels = [
        node
        for file in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.FunctionDef)
        and {"kernel", "helper", "inline", "brief"} & {*map(ast.unparse, node.decorator_list)}
    ]
    assert len(kernels) > 100
    assert [its.name for its in kernels if re.search(r"\bord\(", ast.unparse(its))] == []
