import pytest

from tests.running.support import learned, rows


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The current folder, holding log.vw and a model.npz that has learned 100 of its 1,000 rows."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.vw").write_bytes(rows(0, 1000))
    learned(rows(0, 100)).save("model.npz")
    return tmp_path
