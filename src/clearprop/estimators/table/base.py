"""What the table estimators share: their parameters, and the way to the recipe and back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from clearprop.columns.schema import Kind
from clearprop.core.arrays import Array
from clearprop.core.checks import require_number
from clearprop.core.messages import Note
from clearprop.estimators.plain import live_parameters, plain_classes, plain_parameters
from clearprop.estimators.table import arguments
from clearprop.explain.methods import Explainable
from clearprop.explain.report import report_page
from clearprop.export.limits import COMPACT_WEIGHTS
from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.forks import is_forked, safe_from_fork
from clearprop.io.names import is_unnamed, unique_names
from clearprop.io.opening import is_file
from clearprop.io.table import Table
from clearprop.model import Model
from clearprop.storage.atomic import FilePath, require_writable
from clearprop.storage.checkpoint import Checkpoint
from clearprop.storage.file import Saved
from clearprop.tabular.fit import fit_table
from clearprop.tabular.options import FitOptions, Roles, TargetOptions
from clearprop.tabular.parsing import ParsedTable
from clearprop.tabular.serving import TableServer

type Attributes = dict[str, Any]
"""What an estimator knows of y beyond what its `Model` does."""


@dataclass(eq=False, repr=False, kw_only=True)
class TableEstimator(Explainable, BaseEstimator, ABC):  # type: ignore[misc]
    effort: str = "medium"
    tune: bool = False
    time_limit: float | None = None
    layers: Sequence[int] | None = None
    epochs: int | None = None
    compact: bool = False
    ensemble: bool = False
    holdout: float | Literal["auto"] | None = None
    refit: bool | None = None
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
        *,
        time: Any = None,
        drop: Sequence[str] | str = (),
        report: FilePath | None = None,
    ) -> Self:
        """Learn y from the table X. Rows without a target are left out, with a warning.

        Args:
            X: The path of a file or a folder; a pandas, Polars, Arrow or Dask table; or a
                (rows, columns) array. A file or a lazy table is streamed if it is large.
            y: (rows,) or (rows, targets). This, `sample_weight`, `groups` and `time` may also be
                the name of a column of X, or be lazy if X is.
            sample_weight: (rows,) factors on each row's loss.
            groups: (rows,) values, such as customer ids. Rows that share one are held out
                together for the score and for validation.
            checkpoint: A file in which a long fit keeps its progress, and from which it carries
                on if it is there. It is removed at the end.
            time: (rows,) dates or numbers. The latest rows are held out for the score.
            drop: Columns of X to leave out.
            report: Where to write an HTML page about how the model does on held-out rows.
        """
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        if is_forked():
            keywords = {"time": time, "drop": drop, "report": report}
            fitted = _fitted(self, X, y, sample_weight, groups, checkpoint, **keywords)
            self._hold(fitted.model_, fitted._attributes)
            return self
        options = self._options(scored=time is not None, reported=report is not None)
        if report is not None:
            require_writable(report)
        if isinstance(sample_weight, Real):  # Then every row counts the same.
            require_number("sample_weight", sample_weight, positive=True)
            sample_weight = None

        values, attributes = y, dict[str, Any]()
        if not arguments.is_deferred(y):
            values, attributes = self._encode_y(arguments.as_columns("y", y))
        given = {"y": values, "sample_weight": sample_weight, "groups": groups, "time": time}
        codes = [str(name) for name, kind in (self.kinds or {}).items() if kind == "category"]
        codes += [each for each in (groups, is_classifier(self) and y) if isinstance(each, str)]
        joined = arguments.join(X, given, ReadOptions(day_first=self.day_first, as_text=(*codes,)))
        target = TargetOptions(joined.columns["y"], exact=not (is_file(X) and isinstance(y, str)))
        target = replace(self._target(target, attributes), names=_target_names(y, joined))
        roles = self._roles(joined, target, [drop] if isinstance(drop, str) else drop)

        def describe_y(parsed: ParsedTable) -> None:
            attributes.update(self._describe_y(y, parsed.parser.target.classes) | attributes)

        with Checkpoint(checkpoint, resume=True) if checkpoint else nullcontext() as progress:
            result = fit_table(
                joined.table, roles, replace(options, checkpoint=progress), describe_y
            )
        self._hold(result.model, attributes)
        for column, reason, is_id in result.unused:
            if is_id:
                Note(f"Column {column!r} is left out, as it {reason}.", column).warn()
        if report is not None:
            report_page(result).save(report)
        return self

    def to_model(self) -> Model:
        """The fitted model as plain data."""
        check_is_fitted(self)
        return self.model_

    @abstractmethod
    def _encode_y(self, y: Array) -> tuple[Array, Attributes]:
        """A y in memory as numbers, with NaN where it is missing."""

    @abstractmethod
    def _target(self, options: TargetOptions, attributes: Attributes) -> TargetOptions:
        """The options with the task, and with the labels if `_encode_y` found them."""

    @abstractmethod
    def _describe_y(self, y: Any, classes: pl.Series | None) -> Attributes:
        """The attributes of a y that was named or lazy, once its `classes` are known."""

    def _roles(self, joined: arguments.Joined, target: TargetOptions, drop: Sequence[str]) -> Roles:
        header, single = joined.table.header, []
        for argument in "sample_weight", "groups", "time":
            if len(names := joined.columns.get(argument, [])) > 1:
                raise ValueError(f"{argument} must be one column, not {len(names)}.")
            single.append(names[0] if names else None)
        weight, group, time = single
        dropped = [_find(header, name) for name in drop]
        kinds = {_find(header, name): kind for name, kind in (self.kinds or {}).items()}
        hidden = [*joined.added, *filter(None, [weight, group])]
        return Roles(target, weight, group, time, dropped, kinds, hidden)

    def _options(self, scored: bool, reported: bool) -> FitOptions:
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
            ensemble=self.ensemble,
            holdout="auto" if self.holdout is None and (scored or reported) else self.holdout or 0,
            needs_score=reported,
            refit=self.refit,
            class_weight=getattr(self, "class_weight", None),
            seed=int(seed),
            threads=self.threads,
            progress=self.progress,
            device=self.device,
            precision=self.precision,
        )

    def _outputs(self, X: Any) -> Array:
        if not hasattr(self, "_server"):  # This is far quicker than scikit-learn's check.
            check_is_fitted(self)
        return self._server.outputs(X, self.day_first, self.threads, self._open)

    def _open(self, X: Any, options: ReadOptions) -> Table:
        header = (table := arguments.open_rows(X, options)).header
        named = hasattr(self, "feature_names_in_") or header.frame.columns[0].isdecimal()
        by_name = is_file(X) or (named and (header.options.header or hasattr(X, "columns")))
        if not by_name and header.frame.width != self.n_features_in_:
            raise ValueError(
                f"X has {header.frame.width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return table

    def _hold(self, model: Model, attributes: Attributes) -> None:
        """Only a fit that succeeded gets here, so a failed one leaves the estimator as it was."""
        names = [name for name in model.input_names if name not in model.target.names]
        self.model_, self._attributes, self.n_features_in_ = model, attributes, len(names)
        self._server = TableServer(model)
        self.scores_, self.baseline_ = model.about.get("scores"), model.about.get("baseline")
        self.__dict__.pop("feature_names_in_", None)
        if not is_unnamed(model.input_names):
            self.feature_names_in_ = np.array(names, object)

    def _to_saved(self) -> Saved:
        kind = "TableClassifier" if is_classifier(self) else "TableRegressor"
        model = self.to_model()
        attributes = {name: plain_classes(each) for name, each in self._attributes.items()}
        estimator = {"parameters": plain_parameters(self), "attributes": attributes}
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


def _find(header: Cells, name: object) -> str:
    """A number is a position, unless a column has it as its name."""
    by_position = isinstance(name, int) and str(name) not in header.frame.columns
    return header.series(name if isinstance(name, int) and by_position else str(name)).name


@safe_from_fork
def _fitted(estimator: TableEstimator, *arguments: Any, **keywords: Any) -> TableEstimator:
    return estimator.fit(*arguments, **keywords)


def _target_names(y: Any, joined: arguments.Joined) -> tuple[str, ...]:
    """The targets' names, unless some input has one of them too."""
    if isinstance(y, str):
        return tuple(joined.columns["y"])
    names = unique_names(arguments.target_names(y))
    if not (shared := set(names) & {*joined.table.header.frame.columns} - {*joined.added}):
        return tuple(names)
    first = joined.table[0].read().frame
    values = first[joined.columns["y"]] if arguments.is_deferred(y) else y
    values = arguments.as_columns("y", values)[: len(first)].reshape(len(first), -1)
    for name, own in zip(names, values.T, strict=True):
        if name in shared and np.array_equal(first[name], own):
            raise ValueError(f"X holds the target {name!r} itself; drop it from X.")
    return ()
