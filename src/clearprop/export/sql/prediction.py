"""A model as one SELECT over a table's raw columns."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from clearprop.columns.schema import Column
from clearprop.core.expression import Expr
from clearprop.core.messages import InputError, Option
from clearprop.export import computation
from clearprop.export.answers import label_array, titles
from clearprop.export.limits import SQL_WEIGHTS
from clearprop.export.sql.arithmetic import Terms, arithmetic_for
from clearprop.export.sql.bounds import Bounds
from clearprop.export.sql.cells import ColumnSQL
from clearprop.export.sql.dialects import POSTGRES, STORED_COLUMNS, Dialect, dialect_named
from clearprop.export.sql.terms import Term, joined, select, sql, tree
from clearprop.io.names import listed
from clearprop.model import Model, as_model


def to_sql(
    model: Any,
    table: str,
    dialect: str = "postgres",
    *,
    keep: Sequence[str] = (),
    inputs: Sequence[str] | None = None,
    view: str | None = None,
    schema: str | None = None,
) -> str:
    """A SELECT that predicts for each row of `table`. Names are taken literally, case included.

    Args:
        model: A `Network` or a fitted estimator.
        dialect: "postgres", "duckdb" or "sqlite".
        keep: Columns of the table, such as its key, to give beside the predictions.
        inputs: The table's columns, in the order of the model's. By default they have the names
            that they had in training, or else x0, x1 and so on.
        view: Give a CREATE VIEW statement for a view of this name.
        schema: That of the table and of the view.
    """
    model, chosen = as_model(model), dialect_named(dialect)
    _require_printable(model, chosen)
    lateral = chosen is POSTGRES

    def cell(name: str) -> Term:
        return Term([f"source.{chosen.identifier(name)}"], from_source=not lateral)

    backend = _Backend(model, [cell(name) for name in _input_names(model, inputs, chosen)], chosen)
    answers = _answers(model, computation.outputs(model, backend), backend)
    kept = [(name, cell(name)) for name in ([keep] if isinstance(keep, str) else keep)]
    _require_distinct([name for name, _ in kept + answers], chosen)
    most = STORED_COLUMNS if view and chosen is POSTGRES else chosen.columns
    if (count := len(kept + answers)) >= most:
        raise ValueError(
            f"The result has {count:,} columns, and {chosen.title} takes fewer than {most:,}."
        )
    outputs = {chosen.identifier(name): term for name, term in answers}
    source = f"{chosen.identifier(table, schema)} AS source"
    if lateral:
        query = _for_each_row(outputs, [str(term) for _, term in kept], source)
    else:
        carried = {chosen.identifier(name): term for name, term in kept}
        query = select(carried | outputs, source, chosen)
    return (
        query if view is None else f"CREATE VIEW {chosen.new_identifier(view, schema)} AS\n{query}"
    )


def _for_each_row(outputs: dict[str, Term], kept: list[str], source: str) -> str:
    """In PostgreSQL the stages are a lateral subquery, so a filter on the view can use an index.

    Asking for only the first of a million copies divides the planner's estimate of their cost by
    as much. At the true cost it would call its JIT compiler, which takes far longer than it saves.
    """
    stages = select(outputs | {"copy": Term(["generate_series(1, 1000000)"])}, None, POSTGRES)
    columns = ", ".join([*kept, *(f"model.{name}" for name in outputs)])
    return f"SELECT {columns}\nFROM {source}, LATERAL (\n{stages} LIMIT 1\n) AS model"


def _require_printable(model: Model, dialect: Dialect) -> None:
    if not all(np.isfinite(network.buffer).all() for network in model.networks):
        raise ValueError("The model's weights hold NaN or infinity, which SQL cannot spell.")
    count = sum(array.size for each in model.networks for array in (*each.weights, *each.biases))
    if count > (limit := SQL_WEIGHTS):
        raise InputError(
            t"The model has {count:,} weights, and SQL for {dialect.title} takes {limit:,} at "
            t"most. For one that fits, train with {Option('compact', True)}; or export to ONNX."
        )


def _input_names(model: Model, given: Sequence[str] | None, dialect: Dialect) -> Sequence[str]:
    width = model.networks[0].architecture.sizes[0]
    names = [column.name for column in model.encoder.columns] if model.encoder else []
    names = names or list(model.input_names) or [f"x{at}" for at in range(width)]
    if given is None:
        return dialect.fitted(names)
    given = [given] if isinstance(given, str) else given
    if len(given) != len(names):
        raise InputError(
            t"The model takes {len(names)} columns, but {Option('inputs')} names {len(given)}. "
            t"In order, they are {listed(names, most=100)}."
        )
    return given


def _require_distinct(names: list[str], dialect: Dialect) -> None:
    name, count = Counter(map(dialect.folded, names)).most_common(1)[0]
    if count > 1:
        raise ValueError(f"The result would have {count} columns named {name!r}.")


def _answers(model: Model, outputs: Terms, backend: _Backend) -> list[tuple[str, Term]]:
    """The result's columns, with their names."""
    target, dialect = model.target, backend.dialect
    if backend.conditions:
        usable = tree("(", " AND ", backend.conditions, early=True)
        outputs = [sql(t"CASE WHEN {usable} THEN {output} END") for output in outputs]
    decided = outputs
    if target.task == "classification":
        labels = zip(outputs, map(dialect.literal, label_array(target).tolist()), strict=True)
        cases = joined("", "", [sql(t" WHEN {p} THEN {label}") for p, label in labels], "")
        decided = [sql(t"CASE {backend.largest(outputs)[0]}{cases} END")]
    elif target.task == "multilabel":
        decided = [sql(t"CAST({output} > 0.5 AS INTEGER)") for output in outputs]
    predictions, probabilities = titles(target, len(outputs))
    names = dialect.fitted(predictions + probabilities)
    return list(zip(names, decided + outputs[: len(probabilities)], strict=True))


class _Backend:
    def __init__(self, model: Model, cells: Terms, dialect: Dialect) -> None:
        self.dialect, self._raw, arithmetic = dialect, cells, arithmetic_for(dialect)
        self._arithmetic = arithmetic
        self.join, self.dense = arithmetic.join, arithmetic.dense
        self.total, self.largest = arithmetic.total, arithmetic.largest
        self._columns: dict[Column, ColumnSQL] = {}
        if model.encoder:
            keys: dict[int, set[str]] = defaultdict(set)
            for signal in model.encoder.signals:
                keys[signal.column].update(signal.keys)
            for at, column in enumerate(model.encoder.columns):
                self._columns[column] = ColumnSQL(cells[at], column, keys[at], dialect)
        self.conditions = [each.readable for each in self._columns.values() if each.readable]
        """What a row must meet to get a prediction."""

    def apply(self, formula: Expr, **values: Terms | Sequence[float]) -> Terms:
        """Each result gets a column, so an ensemble's networks take turns and few run at once."""
        results = self._arithmetic.apply(formula, **values)
        for term in results:
            term.named = True
        return results

    def matrix(self) -> Terms:
        numbers = [sql(self.dialect.matrix_cell(cell)) for cell in self._raw]
        self.conditions += [sql(self.dialect.finite(number)) for number in numbers]
        return numbers

    def read(self, column: Column) -> Terms:
        return [self._columns[column].value]

    def look_up(self, column: Column, values: Mapping[str, float], otherwise: float) -> Terms:
        return [self._columns[column].look_up(values, otherwise)]

    def missing(self, numbers: Terms) -> Terms:
        one, zero = map(self.dialect.constant, (1, 0))
        flag = sql(t"CASE WHEN {numbers[0]} IS NULL THEN {one} ELSE {zero} END")
        flag.bounds = Bounds(0, 1, 1)
        return [flag]
