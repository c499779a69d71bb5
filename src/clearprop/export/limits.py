"""How large a model each database takes as inline SQL, in weights and biases."""

SQL_WEIGHTS = {"postgres": 20_000, "duckdb": 1_000_000, "sqlite": 10_000}
"""Planning a query of this size takes a second or two, and half a gigabyte in PostgreSQL.

Beyond it the time grows with the square of the size in SQLite, and nearly so in PostgreSQL.
"""

COMPACT_WEIGHTS = min(SQL_WEIGHTS.values())
"""The count, over all of a model's networks, that fits every dialect.

One network of this size may have any width or depth, with up to about 1,600 outputs. Several need
all their inputs at once, so they may have up to about 1,300, less their widest layers.
"""
