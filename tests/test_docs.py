"""The manual, followed as a new user would. docs/structure.md gives the rules for its examples."""

import argparse
import contextlib
import importlib.util
import itertools
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from matplotlib import pyplot

from data_gen.__main__ import main as generator
from data_gen.examples import write_examples
from streamlearn.cli.main import main
from streamlearn.vw.flags import FLAGS
from tests.support import ENVIRONMENT, ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
NOT_RUN = re.compile(r"(pip|make|python -m bench)\b|.*# needs ")
OPTION = re.compile(r"(?<![\w-])--?[a-z][\w-]*")
PROGRAMS = f"""set -euo pipefail
python() {{ {shlex.quote(sys.executable)} "$@"; }}
streamlearn() {{ python -m streamlearn "$@"; }}
vw() {{ python -m vowpalwabbit "$@"; }}
"""


def text_of(page):
    return page.read_text(encoding="utf-8")


def lines_of(script):
    return script.replace("\\\n", "").splitlines()


def run_shell(script):
    """The next block starts in the folder where this one ends."""
    script = "\n".join(line for line in lines_of(script) if not NOT_RUN.match(line))
    assert "://" not in script, "a line with an address must end in '# needs ...'"
    if re.search(r"^vw ", script, re.M):
        pytest.importorskip("vowpalwabbit")
    done = subprocess.run(
        ["bash", "-c", f"{PROGRAMS}{script}\necho; pwd"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env=ENVIRONMENT,
        timeout=600,
    )
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    assert not re.search("^warning:|^Traceback", done.stderr, re.M), f"{script}\n{done.stderr}"
    os.chdir(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    write_examples(folder := tmp_path_factory.mktemp("docs") / "examples")
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(text_of(page))], ids=lambda page: page.name
)
def test_the_examples_run_in_order(page, example_files, tmp_path, monkeypatch):
    text, names = text_of(page), {}
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    if "(generator.md#example-files)" in text:
        shutil.copytree(example_files, tmp_path, dirs_exist_ok=True)
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "sh":
            run_shell(code)
        elif language == "python":
            lines_above = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(lines_above + code, page, "exec"), names)
        else:
            assert language == "toml"
            Path(re.match(r"# (\S+)\n", code)[1]).write_text(code)
    pyplot.close("all")
    drawn = {file.name for file in tmp_path.glob("*.png")}
    assert drawn == set(re.findall(rf"\(images/({page.stem}-.*?)\)", text)) or not drawn


def benchmark_parser(module):
    """Starts the benchmark, and stops it where it would read its options."""
    with (
        mock.patch.object(
            argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
        ) as parse_args,
        mock.patch.dict(os.environ),
        contextlib.suppress(SystemExit),
    ):
        runpy.run_path(source_of(module), run_name="__main__")
    return parse_args.call_args.args[0]


def source_of(module):
    return importlib.util.find_spec(module).origin.replace("__init__", "__main__")


def words_of(command):
    """Up to any redirection or comment."""
    return list(itertools.takewhile(lambda word: word not in "<>|", shlex.split(command, True)))


@every_page
def test_commands_that_are_not_run_are_accepted_by_their_parsers(page):
    text = text_of(page)
    scripts = [code for language, code in BLOCK.findall(text) if language == "sh"]
    commands = [line for script in scripts for line in lines_of(script) if NOT_RUN.match(line)]
    commands += re.findall(r"(?:`|^    )((?:make|pip|python -m bench)\b[^`\n]*)", text, re.M)
    for command in commands:
        match words_of(re.sub(r" \[.*\]", "", command)):
            case ["streamlearn", name, *words]:
                main.commands[name].make_context(name, words)
            case ["python", "-m", module, *words]:
                assert Path(source_of(module)).exists()
                if words:
                    benchmark_parser(module).parse_args(words)
            case ["make", target]:
                assert f"\n{target}:" in text_of(ROOT / "Makefile")
            case ["pip", "install", package]:
                for extra in re.findall(r"\w+", package):
                    assert f"\n{extra} = [" in text_of(ROOT / "pyproject.toml")


def options_of(command):
    if command.name == "vw":
        return {word for name, flag in FLAGS.items() for word in (f"--{name}", f"-{flag.short}")}
    return {"--help", *(word for its in command.params for word in its.opts + its.secondary_opts)}


@every_page
def test_every_option_in_the_prose_exists(page):
    """In the command that it follows; alone, in any command or a benchmark that the page names."""
    text = text_of(page)
    anywhere = set().union(*map(options_of, [generator, *main.commands.values()]))
    for module in re.findall(r"python -m (bench[\w.]*)", text):
        anywhere |= set(OPTION.findall(text_of(Path(source_of(module)))))
    for spans in re.findall(r"`([^`]+)`|^    (\S.*)", BLOCK.sub("", text), re.M):
        span = "".join(spans).removeprefix("streamlearn ")
        command = main.commands.get(span.split(" ")[0])
        if command or span.startswith(("--", "python -m")):
            assert set(OPTION.findall(span)) <= (options_of(command) if command else anywhere), span


@every_page
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text_of(target)).lower(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", its).replace(" ", "-") for its in headings}


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"^\| \[.*?\]\((.*?)\)", text_of(ROOT / "README.md"), re.M))
    assert listed == {str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")}
