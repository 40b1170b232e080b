"""Evals: cases that are run, checked and compared, and that cost nothing to repeat."""
