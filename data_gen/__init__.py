"""Seeded Criteo-shaped click logs whose true click probabilities are known."""

from data_gen.formats import FORMATS, write
from data_gen.log import Chunk, Log

__all__ = ["FORMATS", "Chunk", "Log", "write"]
