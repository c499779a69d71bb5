"""Training inside stock PostgreSQL, and its tables as a source and a destination."""

from clearprop.postgres.script import training_script
from clearprop.postgres.training import load_network, train

__all__ = ["load_network", "train", "training_script"]
