"""How large a model each database takes as inline SQL, in weights and biases."""

SQL_WEIGHTS = {"postgres": 10**9, "duckdb": 10**9, "sqlite": 10**9}

COMPACT_WEIGHTS = 4_000
"""The count of weights and biases, over all of a model's networks, that fits every dialect."""
