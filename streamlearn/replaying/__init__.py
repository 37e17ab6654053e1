"""Offline replay: many configurations over one log, compared row for row."""
