"""Runs, comparisons and reproductions."""
