"""Vowpal Wabbit's flags translated to settings, and its outputs. docs/vw.md is the manual."""
