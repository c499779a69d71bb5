"""Fully connected neural networks, trained by backpropagation."""

from clearprop.core.optimizers import LBFGS, RPROP, SGD, Adam, AdamW
from clearprop.network import Network, train_many
from clearprop.training.history import DivergenceError, History

__all__ = [
    "LBFGS",
    "RPROP",
    "SGD",
    "Adam",
    "AdamW",
    "DivergenceError",
    "History",
    "Network",
    "train_many",
]
