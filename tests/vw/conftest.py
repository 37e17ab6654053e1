import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest

from bench.vw_agreement import ours


@pytest.fixture
def vw(tmp_path, monkeypatch, capfd):
    """Runs a command line in this process, in a folder of its own, on the text in data.vw."""
    monkeypatch.chdir(tmp_path)

    def run(flags, text=None):
        if text is not None:
            Path("data.vw").write_text(text)
        stderr = ours(["data.vw", *shlex.split(flags)])
        stdout = capfd.readouterr().out
        loss = next((line[15:] for line in stderr.splitlines() if "average loss =" in line), None)
        return SimpleNamespace(stderr=stderr, stdout=stdout, lines=stdout.splitlines(), loss=loss)

    return run
