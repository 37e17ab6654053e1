"""Faults inflicted on real runs, counted. The tests use the same code at a small size."""
