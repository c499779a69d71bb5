"""What the table estimators share: their parameters, and the way to the recipe and back."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from clearprop.columns.schema import Kind
from clearprop.core.arrays import Array
from clearprop.estimators.plain import live_parameters, plain_parameters
from clearprop.estimators.table import lazy
from clearprop.explain.methods import Explainable
from clearprop.export.limits import COMPACT_WEIGHTS
from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.frames import as_array, frame_cells, is_missing
from clearprop.io.names import is_unnamed, unique_names
from clearprop.io.opening import is_lazy, open_table
from clearprop.model import Model, Target
from clearprop.problem.inputs import model_outputs, streamed_outputs, training_columns
from clearprop.problem.study import Roles
from clearprop.problem.table import Table, check_targets, group_numbers, warn_unanswered
from clearprop.recipe.options import FitOptions
from clearprop.storage.atomic import FilePath
from clearprop.storage.checkpoint import Checkpoint
from clearprop.storage.file import Saved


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

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Learn y from the table X. Rows without a target are left out, with a warning.

        Args:
            X: A pandas, Polars or Arrow table, or a (rows, columns) array. A Polars LazyFrame or
                a Dask DataFrame is streamed if it is large.
            y: (rows,) or (rows, targets). This and the next two may also be the name of a column
                of X, which is then no input, or be lazy if X is.
            sample_weight: (rows,) factors on each row's loss.
            groups: (rows,) values, such as customer ids. Rows that share one are held out
                together when the recipe validates its networks.
            checkpoint: A file in which a long fit keeps its progress, and from which it carries
                on if it is there. It is removed at the end.
        """
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        options = self._options()
        journal = None if checkpoint is None else Checkpoint(checkpoint, resume=True)
        arguments = {"y": y, "sample_weight": sample_weight, "groups": groups}
        joined = lazy.join(X, arguments, self.day_first)
        if isinstance(joined.table, Cells):
            cells, held = lazy.separate(joined, arguments)
            table, attributes = self._table(_filled(cells, X), **held)
            digest = table.digest() if journal else ""
        else:
            table, digest, attributes = self._streamed(joined.table, joined.columns, y, options)
        if journal:
            class_weight = getattr(self, "class_weight", None)
            journal.require(options.decisive | {"class_weight": str(class_weight), "table": digest})
        self._hold(table.fit(replace(options, journal=journal)), attributes)
        if journal:
            journal.remove()
        for name, reason in self.model_.about["left_out"].items():
            if "like an id" in reason:
                warnings.warn(f"Column {name!r} is left out, as it {reason}.", stacklevel=2)
        return self

    def _table(
        self, cells: Cells, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[Table, dict[str, Any]]:
        """The rows to learn from, and the attributes that their targets give."""
        rows = cells.frame.height
        given = as_array(y.toarray() if hasattr(y, "toarray") else y)
        if given.ndim not in (1, 2) or len(given) != rows or not given.size:
            raise ValueError(f"X has {rows} rows, so y cannot have the shape {given.shape}.")
        check_targets(given.size // rows)
        warn_unanswered(known := _known(given))

        weights = None
        if sample_weight is not None:
            weights = _check_sample_weight(sample_weight, given, ensure_non_negative=True)[known]
        target, answers, attributes = self._read_targets(given[known], _names(y, given, cells))
        weights = self._weigh(answers, weights, attributes)
        columns, values = training_columns(cells, (), self.kinds or {})
        if not known.all():
            values = [each.filter(known) for each in values]
        groups = None if groups is None else _groups(groups, rows)[known]
        names = tuple(cells.frame.columns)
        return Table(names, columns, values, target, answers, weights, groups), attributes

    def _streamed(
        self, parts: Any, columns: dict[str, list[str]], y: Any, options: FitOptions
    ) -> tuple[Table, str, dict[str, Any]]:
        """As `_table`, with the table's digest. `columns` hold the arguments of `fit`."""
        from clearprop.streaming.rows import as_labels
        from clearprop.streaming.study import reader_for, streamed_table
        from clearprop.streaming.survey import survey

        targets, others = columns["y"], [columns.get(at, []) for at in ("sample_weight", "groups")]
        check_targets(len(targets))
        if any(len(names) > 1 for names in others):
            raise ValueError("sample_weight and groups must each be one column.")
        weight, group = (names[0] if names else None for names in others)
        found, taken = survey(parts, targets, options), [*targets, *others[0], *others[1]]
        sample = replace(found.cells, frame=found.cells.frame.drop(taken))
        names = _names(y, found.cells.frame[targets].to_numpy(), sample)

        cells = pl.DataFrame(list(map(as_labels, found.targets.frame))).drop_nulls()
        if cells.is_empty():
            raise ValueError("no row has a target: all are missing or NaN")
        given = (cells.to_series() if lazy.is_flat(y, targets) else cells).to_numpy()
        target, answers, attributes = self._read_targets(given, names)
        reader = reader_for(found, Roles(targets, taken, group), target, self.kinds or {})
        reader = replace(reader, names=tuple(sample.frame.columns), weight=weight)
        if target.task == "classification":
            labels = cells.to_series()[np.unique(answers, return_index=True)[1]]
            reader = replace(reader, labels=labels)

        def weigh(totals: Array) -> Array:
            classes = np.arange(len(totals)) if len(totals) else answers
            return np.asarray(self._weigh(classes, totals, attributes) / np.maximum(totals, 1e-300))

        weighs = getattr(self, "class_weight", None) is not None
        return *streamed_table(found, reader, weigh if weighs else None), attributes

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

    def _outputs(self, X: Any) -> Array:
        model, streamed = self.to_model(), is_lazy(X)
        parts = open_table(X, ReadOptions(day_first=self.day_first)) if streamed else None
        cells = parts.header if parts else _filled(frame_cells(X, self.day_first), X)
        by_name = cells.options.header and hasattr(self, "feature_names_in_")
        if not by_name and cells.frame.width != self.n_features_in_:
            raise ValueError(
                f"X has {cells.frame.width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if parts:
            return streamed_outputs(model, parts, self.threads)
        return model_outputs(model, cells, self.threads)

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


def _filled(cells: Cells, X: Any) -> Cells:
    if cells.frame.is_empty():
        what = "sample" if cells.frame.width else "feature"
        shape = cells.frame.shape if is_lazy(X) else np.shape(X)
        raise ValueError(f"Found 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    return cells


def _known(y: Array) -> Array:
    """(rows,): whether the row has every target."""
    missing = np.frompyfunc(is_missing, 1, 1)(y) if y.dtype.kind == "O" else y != y
    return np.asarray(~np.asarray(missing, bool).reshape(len(y), -1).any(axis=1))


def _names(y: Any, values: Array, inputs: Cells) -> tuple[str, ...]:
    """The targets' names, unless some input has one of them too."""
    names = unique_names(lazy.target_names(y))
    for at, name in enumerate(names):
        own = values.reshape(len(values), -1)[:, at]
        if name in inputs.frame and np.array_equal(inputs.frame[name], own):
            raise ValueError(f"X holds the target {name!r} itself; drop it from X.")
    return () if set(names) & set(inputs.frame.columns) else tuple(names)


def _groups(groups: Any, rows: int) -> Array:
    given = as_array(groups)
    if given.shape != (rows,):
        raise ValueError(f"X has {rows} rows, so groups cannot have the shape {given.shape}.")
    return group_numbers(frame_cells(given[:, None]), 0)
