"""Formulas as SQL, for PostgreSQL, DuckDB and SQLite."""
