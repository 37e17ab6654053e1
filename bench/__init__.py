"""Whole-process benchmarks against Vowpal Wabbit. Run `python -m bench --help`."""
