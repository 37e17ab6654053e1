import pytest

from data_gen import Log


@pytest.fixture(scope="session")
def clicks():
    """Rows without their labels, and the labels."""
    rows = Log(seed=5).table(300).to_pylist()
    return rows, [row.pop("click") for row in rows]
