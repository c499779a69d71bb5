"""What the table estimators share: their parameters, and the way to the recipe and back."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from clearprop.core.arrays import Array
from clearprop.estimators.plain import live_parameters, plain_parameters
from clearprop.explain.methods import Explainable
from clearprop.export.limits import COMPACT_WEIGHTS
from clearprop.model import Model, Target
from clearprop.problem.inputs import model_outputs, training_columns
from clearprop.problem.table import Table, check_targets, group_numbers, warn_unanswered
from clearprop.recipe.options import FitOptions
from clearprop.storage.file import Saved
from clearprop.tables.cells import Cells
from clearprop.tables.columns import Kind
from clearprop.tables.frames import as_array, frame_cells, is_missing
from clearprop.tables.names import is_unnamed, unique_names


@dataclass(eq=False, repr=False, kw_only=True)
class TableEstimator(Explainable, BaseEstimator, ABC):  # type: ignore[misc]
    effort: str = "medium"
    tune: bool = False
    time_limit: float | None = None
    layers: Sequence[int] | None = None
    epochs: int | None = None
    compact: bool = False
    kinds: Mapping[str | int, Kind] | None = None
    day_first: bool | None = None
    random_state: int | np.random.RandomState | None = 0
    threads: int | None = None
    progress: bool | None = None
    device: str = "cpu"
    precision: str = "tf32"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn y from the table X. Rows without a target are left out, with a warning.

        Args:
            X: A pandas, Polars or Arrow table, or a (rows, columns) array.
            y: (rows,) or (rows, targets).
            sample_weight: (rows,) factors on each row's loss.
            groups: (rows,) values, such as customer ids. Rows that share one are held out
                together when the recipe validates its networks.
        """
        options, cells = self._options(), self._cells(X)
        rows = cells.frame.height
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        given = as_array(y.toarray() if hasattr(y, "toarray") else y)
        if given.ndim not in (1, 2) or len(given) != rows or not given.size:
            raise ValueError(f"X has {rows} rows, so y cannot have the shape {given.shape}.")
        check_targets(given.size // rows)
        known = np.asarray(~_missing(given).reshape(rows, -1).any(axis=1))
        warn_unanswered(known)

        weights = None
        if sample_weight is not None:
            weights = _check_sample_weight(sample_weight, given, ensure_non_negative=True)[known]
        names = _names_of(y)
        if shared := set(names) & set(cells.frame.columns):
            for name in shared:
                if np.array_equal(cells.frame[name], given.reshape(rows, -1)[:, names.index(name)]):
                    raise ValueError(f"X holds the target {name!r} itself; drop it from X.")
            names = ()
        target, answers, attributes = self._read_targets(given[known], names)
        weights = self._weigh(answers, weights, attributes)
        columns, values = training_columns(cells, (), self.kinds or {})
        if not known.all():
            values = [each.filter(known) for each in values]
        groups = None if groups is None else _groups(groups, rows)[known]
        table = Table(tuple(cells.frame.columns), columns, values, target, answers, weights, groups)
        self._hold(table.fit(options), attributes)
        for name, reason in self.model_.about["left_out"].items():
            if "like an id" in reason:
                warnings.warn(f"Column {name!r} is left out, as it {reason}.", stacklevel=2)
        return self

    def to_model(self) -> Model:
        """The fitted model as plain data."""
        check_is_fitted(self)
        return self.model_

    @abstractmethod
    def _read_targets(
        self, y: Array, names: tuple[str, ...]
    ) -> tuple[Target, Array, dict[str, Any]]:
        """The target, the answers as the recipe takes them, and the attributes that they give."""

    def _weigh(
        self, answers: Array, weights: Array | None, attributes: dict[str, Any]
    ) -> Array | None:
        """Each row's weight in all."""
        return weights

    def _options(self) -> FitOptions:
        seed, layers = self.random_state, self.layers
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        return FitOptions(
            effort=self.effort,
            tune=self.tune,
            time_limit=self.time_limit,
            layers=None if layers is None else tuple(np.ravel(layers).tolist()),
            epochs=self.epochs,
            max_weights=COMPACT_WEIGHTS if self.compact else None,
            seed=int(seed),
            threads=self.threads,
            progress=self.progress,
            device=self.device,
            precision=self.precision,
        )

    def _cells(self, X: Any) -> Cells:
        cells = frame_cells(X, self.day_first)
        if cells.frame.is_empty():
            what = "sample" if cells.frame.width else "feature"
            raise ValueError(
                f"Found 0 {what}(s) (shape={np.shape(X)}) while a minimum of 1 is required."
            )
        return cells

    def _outputs(self, X: Any) -> Array:
        model, cells = self.to_model(), self._cells(X)
        by_name = cells.options.header and hasattr(self, "feature_names_in_")
        if not by_name and cells.frame.width != self.n_features_in_:
            raise ValueError(
                f"X has {cells.frame.width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return model_outputs(model, cells)

    def _hold(self, model: Model, attributes: dict[str, Any]) -> None:
        """Only a fit that succeeded gets here, so a failed one leaves the estimator as it was."""
        names = [name for name in model.input_names if name not in model.target.names]
        self.model_, self._attributes, self.n_features_in_ = model, attributes, len(names)
        self.__dict__.pop("feature_names_in_", None)
        if not is_unnamed(model.input_names):
            self.feature_names_in_ = np.array(names, object)

    def _to_saved(self) -> Saved:
        kind = "TableClassifier" if is_classifier(self) else "TableRegressor"
        model = self.to_model()
        estimator = {"parameters": plain_parameters(self), "attributes": self._attributes}
        return Saved(model, kind, estimator=estimator)

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        estimator = cls(**live_parameters(saved.estimator.get("parameters", {})))
        estimator._hold(saved.model, saved.estimator.get("attributes", {}))
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _missing(y: Array) -> Array:
    if y.dtype.kind == "O":
        return np.asarray(np.frompyfunc(is_missing, 1, 1)(y), bool)
    return np.asarray(y != y)


def _names_of(y: Any) -> tuple[str, ...]:
    """The names of a series or a frame, if they are text."""
    names = list(getattr(y, "column_names", getattr(y, "columns", [getattr(y, "name", None)])))
    named = all(isinstance(name, str) and name for name in names)
    return tuple(unique_names(names)) if named else ()


def _groups(groups: Any, rows: int) -> Array:
    given = as_array(groups)
    if given.shape != (rows,):
        raise ValueError(f"X has {rows} rows, so groups cannot have the shape {given.shape}.")
    return group_numbers(frame_cells(given[:, None]), 0)
