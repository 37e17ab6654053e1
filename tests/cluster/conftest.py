import pytest

from data_gen import Log, write
from streamlearn.cluster import schedule, shards


@pytest.fixture(scope="session")
def logs(tmp_path_factory):
    """The same 6,000 rows in several formats."""
    folder = tmp_path_factory.mktemp("logs")
    for name in "log.csv", "log.vw", "log.jsonl", "log.parquet", "log.csv.gz":
        write(Log(seed=5), 6000, name.split(".")[1], folder / name)
    return folder


@pytest.fixture
def small_shards(monkeypatch):
    for module in schedule, shards:
        monkeypatch.setattr(module, "LEAST_ROWS", 50)
