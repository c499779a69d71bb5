"""How large a model may be as SQL, in weights and biases."""

SQL_WEIGHTS = 1_000_000

COMPACT_WEIGHTS = 10_000
"""A compact model's query is short, and runs several times as fast as a default model's."""
