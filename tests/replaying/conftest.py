import pytest

from data_gen import Log


@pytest.fixture(scope="session")
def table():
    """Ten rows a second, from 2024-01-01."""
    return Log(seed=5, timestamps=True).table(3000)


@pytest.fixture(scope="session")
def log(table, tmp_path_factory):
    import pyarrow.csv

    path = tmp_path_factory.mktemp("replay") / "log.csv"
    pyarrow.csv.write_csv(table, path)
    return path
