"""Fully connected neural networks, trained by backpropagation."""

from importlib import import_module
from typing import TYPE_CHECKING

from clearprop.core.optimizers import LBFGS, RPROP, SGD, Adam, AdamW
from clearprop.network import Network, train_many
from clearprop.training.history import DivergenceError, History

if TYPE_CHECKING:
    from clearprop.columns.typed_table import read_table
    from clearprop.estimators.mlp.classifier import MLPClassifier
    from clearprop.estimators.mlp.regressor import MLPRegressor
    from clearprop.estimators.saving import load, load_predictor, save
    from clearprop.estimators.search.cv import SearchCV
    from clearprop.estimators.table.classifier import TableClassifier
    from clearprop.estimators.table.regressor import TableRegressor
    from clearprop.export.onnx import to_onnx
    from clearprop.export.sql.prediction import to_sql

_LAZY = {
    "MLPClassifier": "clearprop.estimators.mlp.classifier",
    "MLPRegressor": "clearprop.estimators.mlp.regressor",
    "SearchCV": "clearprop.estimators.search.cv",
    "TableClassifier": "clearprop.estimators.table.classifier",
    "TableRegressor": "clearprop.estimators.table.regressor",
    "load": "clearprop.estimators.saving",
    "load_predictor": "clearprop.estimators.saving",
    "read_table": "clearprop.columns.typed_table",
    "save": "clearprop.estimators.saving",
    "to_onnx": "clearprop.export.onnx",
    "to_sql": "clearprop.export.sql.prediction",
}
"""Names whose modules load heavy libraries, and so are imported when first used."""

__all__ = [
    "LBFGS",
    "RPROP",
    "SGD",
    "Adam",
    "AdamW",
    "DivergenceError",
    "History",
    "MLPClassifier",
    "MLPRegressor",
    "Network",
    "SearchCV",
    "TableClassifier",
    "TableRegressor",
    "load",
    "load_predictor",
    "read_table",
    "save",
    "to_onnx",
    "to_sql",
    "train_many",
]


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _LAZY:
        raise AttributeError(f"module 'clearprop' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_LAZY[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
