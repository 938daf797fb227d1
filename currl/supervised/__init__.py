"""Curricula and example selection for data sets."""
