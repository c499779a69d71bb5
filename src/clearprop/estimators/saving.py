"""`save` and `load`, for a `Network` and for every estimator."""

from pkgutil import resolve_name
from typing import Any

from clearprop.model import as_model
from clearprop.network import Network
from clearprop.storage.atomic import FilePath
from clearprop.storage.file import Saved, read, write
from clearprop.training.state import State

_ESTIMATORS = {
    "MLPClassifier": "mlp.classifier",
    "MLPRegressor": "mlp.regressor",
    "TableClassifier": "table.classifier",
    "TableRegressor": "table.regressor",
}
"""Their modules, which load scikit-learn and so are imported only when needed."""


def save(model: Any, path: FilePath) -> None:
    """Write a network or a fitted estimator to one safetensors file.

    Whatever happens, a file that is already at `path` is either replaced whole or left alone.
    """
    if isinstance(model, Network):
        saved = Saved(model.to_model(), "Network", model.state)
    else:
        saved = model._to_saved() if hasattr(model, "_to_saved") else Saved(as_model(model))
    write(saved, path)


def load(path: FilePath) -> Any:
    """The network or estimator that was saved at `path`. Nothing in the file is run as code.

    Raises:
        ValueError: If the file is no model, is damaged, or needs a newer clearprop.
    """
    saved = read(path)
    if saved.kind == "Model":
        return saved.model
    if saved.kind == "Network":
        return Network.around(saved.model.networks[0], saved.state or State(0))
    if saved.kind not in _ESTIMATORS:
        raise ValueError(f"{path} holds a {saved.kind!r}, which this clearprop does not know")
    estimator = resolve_name(f"clearprop.estimators.{_ESTIMATORS[saved.kind]}:{saved.kind}")
    try:
        return estimator._from_saved(saved)
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise ValueError(f"{path} is damaged: its estimator is invalid ({error})") from None
