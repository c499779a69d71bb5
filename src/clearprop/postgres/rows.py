"""The training rows: a checked copy of the user's columns as float8, in a temporary table."""

from collections.abc import Sequence
from dataclasses import dataclass

from clearprop.core.architecture import Architecture
from clearprop.core.messages import InputError, Option
from clearprop.export.sql.cells import from_boolean
from clearprop.export.sql.dialects import POSTGRES
from clearprop.export.sql.terms import Term, sql
from clearprop.model import Label
from clearprop.postgres.backprop import STORED, arithmetic
from clearprop.postgres.store import literal

COPY = "pg_temp.clearprop_training_rows"
MOST_COLUMNS = 1000
"""A row of float8 columns must fit in an 8 kB page."""

_LABELS_HINT = "; if it holds labels, list them with labels= or --labels"
"""The server raises this, also to psql, so it names the keyword and the flag."""
_TARGET_RANGES = {"cross_entropy": (0, 1), "poisson": (0, STORED.high)}


@dataclass(frozen=True)
class TrainingRows:
    architecture: Architecture
    table: str
    inputs: Sequence[str]
    targets: Sequence[str]
    labels: Sequence[Label] | None
    order_by: str | None

    def __post_init__(self) -> None:
        inputs, *_, outputs = self.architecture.sizes
        if len(self.inputs) != inputs:
            raise ValueError(f"The network has {inputs} inputs, not {len(self.inputs)}.")
        if len(self.targets) not in (1, outputs):
            raise ValueError(
                f"The network has {outputs} outputs, so it needs as many target columns, or one "
                f"of labels, not {len(self.targets)}."
            )
        if self.labels is not None and not (self._labelled and len(set(self.labels)) == outputs):
            raise InputError(
                t"{Option('labels')} needs one target column, and a label for each of 2+ outputs."
            )
        if inputs + outputs > MOST_COLUMNS:
            raise ValueError(f"PostgreSQL trains on {MOST_COLUMNS:,} inputs and outputs at most.")

    @property
    def _labelled(self) -> bool:
        return len(self.targets) < self.architecture.sizes[-1]

    @property
    def names(self) -> tuple[list[str], list[str]]:
        """The names of the copy's input columns, and of its target columns."""
        inputs, *_, outputs = self.architecture.sizes
        return [f"x{at}" for at in range(inputs)], [f"t{at}" for at in range(outputs)]

    @property
    def meaning(self) -> str:
        """What each input and output stands for, which a resumed run must not change."""
        parts = {"inputs": self.inputs, "targets": self.targets, "labels": self.labels}
        return "; ".join(f"{key} {[*map(str, names)]}" for key, names in parts.items() if names)

    def copy(self) -> str:
        """Statements that make and check the copy. They set the variable `row_count`."""
        (xs, ts), order = self.names, f"ORDER BY {_cell(self.order_by)}" if self.order_by else ""
        values = [_number(name) for name in self.inputs] + self._target_values()
        columns = "".join(f",\n  {v} AS {name}" for v, name in zip(values, xs + ts, strict=True))
        checks = [
            _range(x, name, STORED.low, STORED.high)
            for x, name in zip(xs, self.inputs, strict=True)
        ]
        cases = "".join(
            f"\n  WHEN ({condition}) IS NOT TRUE THEN {literal(message)}"
            for condition, message in checks + self._target_checks()
        )
        return f"""
IF to_regclass('{COPY}') IS NOT NULL THEN DROP TABLE {COPY}; END IF; -- A failed run left it.
CREATE TABLE {COPY} AS SELECT row_number() OVER ({order}) AS place{columns}
FROM {self.table} AS source;
SELECT count(*), min(CASE{cases} END) INTO row_count, problem FROM {COPY};
IF row_count = 0 THEN problem := {literal(f"{self.table} has no rows")}; END IF;
IF problem IS NOT NULL THEN RAISE USING MESSAGE = problem; END IF;"""

    def _target_values(self) -> list[str]:
        if not self._labelled:
            return [_number(name) for name in self.targets]
        if self.labels is None:
            tests = [f"{_number(self.targets[0])} = {at}" for at in range(len(self.names[1]))]
        else:  # A quoted literal takes the column's type.
            tests = [f"{_cell(self.targets[0])} = {literal(str(each))}" for each in self.labels]
        return [f"({test})::int::float8" for test in tests]

    def _target_checks(self) -> list[tuple[str, str]]:
        ts = self.names[1]
        if self._labelled:
            known = "the labels" if self.labels else f"the whole numbers from 0 to {len(ts) - 1}"
            message = f"column {self.targets[0]!r} has a NULL, or a value that is none of {known}"
            return [(f"{' + '.join(ts)} = 1", message + _LABELS_HINT * (not self.labels))]
        ends = _TARGET_RANGES.get(self.architecture.loss, (STORED.low, STORED.high))
        checks = [_range(t, name, *ends) for t, name in zip(ts, self.targets, strict=True)]
        return [(test, message + _LABELS_HINT * (len(ts) == 1)) for test, message in checks]


def _cell(name: str) -> str:
    return f"source.{POSTGRES.identifier(name)}"


def _number(name: str) -> str:
    """By way of text, as a boolean has no cast to float8. Text that is no number gives NULL."""
    cell = Term([_cell(name)])
    parsed = POSTGRES.parse_number(from_boolean(sql(t"lower(trim({cell}::text))")))
    typed = POSTGRES.as_double(cell)
    number = sql(t"CASE WHEN {POSTGRES.is_text(cell)} THEN {parsed} ELSE {typed} END")
    return str(arithmetic.flushed(number, STORED.floor))


def _range(copied: str, name: str, low: float, high: float) -> tuple[str, str]:
    message = f"column {name!r} has a NULL, or a value that is no number from {low:g} to {high:g}"
    return f"{copied} BETWEEN {low:g} AND {high:g}", message
