"""How large a model each database takes as inline SQL, in weights and biases."""

SQL_WEIGHTS = {"postgres": 20_000, "duckdb": 1_000_000, "sqlite": 10_000}
"""Planning a query of this size takes one to four seconds, and half a gigabyte in PostgreSQL.

Beyond it the time grows with the square of the size in SQLite, and nearly so in PostgreSQL.
"""

COMPACT_WEIGHTS = min(SQL_WEIGHTS.values())
"""The count, over all of a model's networks, that fits every dialect.

One network may have more inputs or neurons than a select list holds. Several networks need all of
their shared inputs as columns at once, so a model with over a thousand inputs should be just one.
"""
