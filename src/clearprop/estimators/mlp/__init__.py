"""Replacements for scikit-learn's multi-layer perceptrons, which give the same numbers."""
