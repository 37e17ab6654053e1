from pathlib import Path

import pytest


def pytest_collection_modifyitems(items):
    """Here a warning that a test does not expect, such as non-convergence, fails it."""
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.filterwarnings("error"), append=False)
