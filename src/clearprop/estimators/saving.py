"""`save` and `load`, for a `Network` and for every estimator."""

from pkgutil import resolve_name
from typing import Any

import numpy as np

from clearprop.core.arrays import Array
from clearprop.export.answers import label_array
from clearprop.model import Model, as_model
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


class SavedPredictor:
    """A table model that only predicts, as its estimator would. It needs no scikit-learn."""

    def __init__(self, model: Model, day_first: bool | None = None) -> None:
        from clearprop.tabular.serving import TableServer

        self.model_, self._server, self._day_first = model, TableServer(model), day_first
        self.classes_ = label_array(model.target) if model.target.labels else None

    def predict(self, X: Any) -> Array:
        """(rows,) labels or numbers, or (rows, targets). A dict of cells is one row."""
        answers = self.model_.decide(self._server.outputs(X, self._day_first))
        if self.classes_ is not None:
            return np.asarray(self.classes_[answers])
        if self.model_.target.task == "multilabel":
            return answers.astype(int)
        return answers[:, 0] if answers.shape[1] == 1 else answers

    def predict_proba(self, X: Any) -> Array:
        """(rows, labels) probabilities, in the order of `classes_`."""
        if self.model_.target.task == "regression":
            raise ValueError("This model predicts numbers, so it has no probabilities.")
        return self._server.outputs(X, self._day_first)

    def to_model(self) -> Model:
        """The model as plain data."""
        return self.model_


def load_predictor(path: FilePath) -> SavedPredictor:
    """A saved table model, for serving. It starts sooner than `load`, and takes less memory."""
    if (saved := read(path)).model.encoder is None:
        raise ValueError(f"{path} holds a {saved.kind}, not a table model; use `load`")
    return SavedPredictor(saved.model, saved.estimator.get("parameters", {}).get("day_first"))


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
