"""How large a model each database takes as inline SQL."""

COMPACT_WEIGHTS = 4_000
"""The count of weights and biases, over all of a model's networks, that fits every dialect."""
