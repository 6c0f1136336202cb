"""Learned values: a network that gives a row's ASVs at once, and its training in ``fit``."""
