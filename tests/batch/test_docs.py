import re

import pytest

from tests.support import ROOT


def test_the_examples_run_and_draw_the_pages_images(tmp_path, monkeypatch):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "batch.md").read_text(encoding="utf-8")
    exec("".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)), {})
    pyplot.close("all")
    shown = set(re.findall(r"\(images/(.*?)\)", page))
    assert shown == {file.name for file in tmp_path.iterdir()}
    assert shown == {file.name for file in (ROOT / "docs" / "images").glob("batch-*.png")}
