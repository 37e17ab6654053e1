from tests.running.conftest import here

__all__ = ["here"]
