"""Estimators for scikit-learn. Nothing outside this folder imports it."""
