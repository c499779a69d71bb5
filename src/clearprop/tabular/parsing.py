"""Decides from the sample how a table is parsed, and then parses any of it in that way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from clearprop.columns.inference import infer_columns
from clearprop.columns.profile import Unused, agree_by_chance, is_serial
from clearprop.columns.reader import ColumnReader
from clearprop.columns.schema import Column, Kind
from clearprop.io.cells import Cells
from clearprop.io.table import Table
from clearprop.parallel.executors import Executor
from clearprop.tabular.leaks import counters_of_sorted, report_leaks
from clearprop.tabular.options import Roles
from clearprop.tabular.rows import RowParser, Rows
from clearprop.tabular.sample import Sample, draws_for
from clearprop.tabular.target import choose_target, report_missing_targets

type RowJob[Result] = Callable[[Rows, int], Result]
"""What to do with a partition's rows, given the partition's number."""


@dataclass(frozen=True)
class ParsedTable:
    table: Table
    executor: Executor
    parser: RowParser
    sample: Rows
    """All the usable rows, unless the table is streamed."""
    rate: float
    """The rows whose draws are below it are in the sample."""
    rows: int
    """How many the table has, usable or not."""
    counters: Mapping[str, Unused]
    """The columns that only number the rows of a table that is sorted by its target."""

    def map[Result](self, job: RowJob[Result], report: bool = False) -> dict[int, Result]:
        """One pass: the job's result for each partition that has rows, by its number.

        One of the passes must `report` the faults in a streamed table's cells.
        """
        if not self.table.streamed:
            return {0: job(self.sample, 0)}
        results, reader, missing = {}, ColumnReader(), 0
        for at, done in enumerate(
            self.executor.map(partial(_parse_and_run, self.parser, job), self.table)
        ):
            if done:
                results[at], missing = done[0], missing + done[2]
                reader.add(done[1])
        if report:
            reader.report()
            report_missing_targets(missing, self.rows)
        return results


def parse_table(
    table: Table, sample: Sample, roles: Roles, executor: Executor, seed: int
) -> ParsedTable:
    """Choose the target's task and each column's kind, and parse the sample, freeing its cells."""
    cells, reader = sample.cells, ColumnReader()
    for note in cells.notes:
        note.warn()
    parser = _choose_parser(sample, roles, seed)
    rows, missing = parser.parse(cells, sample.draws, reader)
    if not table.streamed:
        reader.report()
        report_missing_targets(missing, sample.table_rows)
    if not len(rows) and missing < cells.frame.height:
        raise ValueError("the weights are all zero")
    if len(rows) < 2:
        raise ValueError(
            f"there is too little to learn from: {len(rows)} sample rows have a target and a weight"
        )
    for name in cells.frame.columns:
        cells.frame.drop_in_place(name)
    # Copies of a row often differ in an id, or in the time at which each was saved.
    compared = [at for at, values in enumerate(rows.values) if not is_serial(values)]
    if not (parser.group or agree_by_chance([rows.values[i] for i in compared], sample.table_rows)):
        parser = replace(parser, copies_agree_in=compared)
        rows = parser.grouped(rows)
    trusted = {roles.time, *roles.kinds}
    doubted = [values for values in rows.values if values.name not in trusted]
    counters = counters_of_sorted(doubted, rows.y, sample.rate)
    if len(rows.values) > 1:
        report_leaks([values for values in doubted if values.name not in counters], rows.y)
    return ParsedTable(table, executor, parser, rows, sample.rate, sample.table_rows, counters)


def _choose_parser(sample: Sample, roles: Roles, seed: int) -> RowParser:
    cells, target = sample.cells, choose_target(sample.targets, roles.target)

    def column(name: str | None, kind: Kind | None) -> Column | None:
        return (
            infer_columns(cells, [name], {name: kind} if kind else roles.kinds)[0] if name else None
        )

    others = roles.not_inputs
    if not (inputs := [name for name in cells.frame.columns if name not in others]):
        raise ValueError("no column to learn from: the table has only the target")
    if (time := column(roles.time, None)) and time.kind not in ("date", "number"):
        raise ValueError(
            f"column {time.name!r} holds neither dates nor numbers, so it has no order"
        )
    weight, group = column(roles.weight, "number"), column(roles.group, "category")
    return RowParser(infer_columns(cells, inputs, roles.kinds), target, weight, group, time, seed)


def _parse_and_run[Result](
    parser: RowParser, job: RowJob[Result], cells: Cells, at: int
) -> tuple[Result, ColumnReader, int] | None:
    if not (count := cells.frame.height):
        return None
    rows, missing = parser.parse(cells, draws_for(parser.seed, at, count), reader := ColumnReader())
    return job(rows, at), reader, missing
