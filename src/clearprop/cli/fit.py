"""`clearprop fit`: from a table to a scored, saved model."""

from __future__ import annotations

import time as clock
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from clearprop.cli.reading import (
    Reading,
    TableFile,
    describe_input,
    find_columns,
    read_input,
    read_model,
    with_reading,
)
from clearprop.cli.terminal import (
    JsonFlag,
    counted,
    print_grid,
    print_json,
    print_scores,
    printable,
)
from clearprop.cli.writing import check_outputs
from clearprop.export.limits import COMPACT_WEIGHTS
from clearprop.model import Task
from clearprop.recipe.options import FitOptions
from clearprop.storage.atomic import replacing

if TYPE_CHECKING:
    from clearprop.problem.study import Outcome, Roles, Study
    from clearprop.tables.cells import Cells

_LISTED_COLUMNS, _LISTED_LABELS = 100, 10
Names = list[str] | None


def _column(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, metavar="COLUMN")


def _training(text: str, *flags: str, **keywords: Any) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="Training", **keywords)


@with_reading
def fit(
    file: TableFile,
    *,
    target: Annotated[Names, _column("What to predict. May be several.", "--target", "-t")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="By default, FILE's stem + .safetensors.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="PAGE.html", help="Also write a page about the model.")
    ] = None,
    task: Annotated[Task | None, typer.Option(help="By default, told from the target.")] = None,
    kind: Annotated[
        Names,
        typer.Option(metavar="COLUMN=KIND", help="Read it as number, category, boolean or date."),
    ] = None,
    drop: Annotated[Names, _column("Leave it out.")] = None,
    group: Annotated[str | None, _column("Hold out its rows together, as for a customer.")] = None,
    time: Annotated[str | None, _column("Hold out the latest rows by it.")] = None,
    holdout: Annotated[
        float | None,
        typer.Option(min=0, max=0.9, help="The share to score on: 0.2, up to 20,000 rows."),
    ] = None,
    refit: Annotated[
        bool | None, typer.Option(help="After scoring, fit to all rows. By default, where it pays.")
    ] = None,
    effort: Annotated[
        Literal["low", "medium", "high"], _training("Trades time for accuracy.")
    ] = "medium",
    time_limit: Annotated[float | None, _training("Seconds for all the training.")] = None,
    layers: Annotated[str | None, _training("The hidden layers' sizes, as in 256,128.")] = None,
    epochs: Annotated[int | None, _training("Passes over the rows.", min=1)] = None,
    compact: Annotated[bool, _training("Small enough to export as SQL.", "--compact")] = False,
    seed: Annotated[int, _training("Fixes the split and the training.", min=0)] = 0,
    threads: Annotated[int | None, _training("The most threads to use.", min=1)] = None,
    as_json: JsonFlag = False,
    reading: Reading,
) -> None:
    """Learn to predict a column of a table, score the model on held-out rows, and save it."""
    from clearprop.problem.study import plan_study
    from clearprop.storage.file import Saved, write

    started = clock.perf_counter()
    chosen: dict[str, Any] = {
        "effort": effort,
        "time_limit": time_limit,
        "layers": _sizes(layers),
        "epochs": epochs,
    }
    most = COMPACT_WEIGHTS if compact else None
    options = FitOptions(**chosen, max_weights=most, seed=seed, threads=threads)
    path = output or Path(f"{_stem(file)}.safetensors")
    check_outputs([path, report], [file])

    cells = read_input(file, reading)
    roles, kinds = _roles(cells, target, drop, group, time), _kinds(cells, kind)
    if output is None:
        _protect(path, roles)
    read, facts = describe_input(cells), _file_facts(cells)
    study = plan_study(cells, roles, task, kinds, holdout, seed)
    if report and not study.split.held:
        raise ValueError("a report is about held-out rows, and there are none")
    columns = _column_facts(study, roles)
    if not as_json:
        _print_plan(read, columns, study)

    outcome = study.run(options, refit)
    facts |= _result_facts(study, outcome, columns, facts["rows"])
    held_out = {name: facts[name] for name in ("rows_held_out", "scores", "baseline")}
    model = replace(outcome.model, about=outcome.model.about | held_out)
    door = "TableRegressor" if model.target.task == "regression" else "TableClassifier"
    parameters = chosen | {"compact": compact, "kinds": kinds or None, "random_state": seed}
    write(Saved(model, door, estimator={"parameters": parameters}), path)
    if report:
        _write_report(study, outcome, report)

    facts |= {"model": str(path), "report": report and str(report)}
    facts["seconds"] = round(clock.perf_counter() - started, 3)
    if as_json:
        print_json(facts)
    else:
        _print_result(facts, roles)


def _sizes(layers: str | None) -> tuple[int, ...] | None:
    try:
        return None if layers is None else tuple(map(int, layers.replace(",", " ").split()))
    except ValueError:
        raise ValueError(f"--layers takes sizes, as in 256,128, not {layers!r}") from None


def _stem(file: str) -> str:
    return "model" if file == "-" else Path(file.removesuffix(".gz")).stem


def _protect(path: Path, roles: Roles) -> None:
    """A name that the user did not choose replaces only an earlier model of the same target."""
    if path.exists() and read_model(path).target.names != tuple(roles.targets):
        raise ValueError(f"{path} holds a model of another target; name the new one with --output")


def _roles(cells: Cells, target: Names, drop: Names, group: str | None, time: str | None) -> Roles:
    from clearprop.problem.study import Roles
    from clearprop.tables.names import listed

    targets = find_columns(cells, target or cells.targets)
    if not targets:
        raise ValueError(f"name the column to predict with --target: {listed(cells.frame.columns)}")
    group, time = (None if name is None else cells.series(name).name for name in (group, time))
    return Roles(targets, find_columns(cells, drop or ()), group, time)


def _kinds(cells: Cells, typed: Names) -> dict[str | int, Any]:
    pairs = [text.rpartition("=") for text in typed or ()]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError("--kind takes a column and its kind, as in zip=category")
    return {name: kind for names, _, kind in pairs for name in find_columns(cells, [names])}


def _file_facts(cells: Cells) -> dict[str, Any]:
    how = ("format", "encoding", "separator", "header", "sheet")
    return {name: getattr(cells.options, name) for name in how} | {"rows": cells.frame.height}


def _column_facts(study: Study, roles: Roles) -> list[dict[str, Any]]:
    table = study.table
    facts: dict[str, dict[str, Any]] = {
        name: {"name": name, "role": "dropped"} for name in table.names
    }
    for column, values in zip(table.columns, table.values, strict=True):
        spelling = {
            "categories": values.drop_nulls().n_unique() if column.kind == "category" else None,
            "unit": column.unit or None,
            "decimal": column.decimal if column.kind == "number" else None,
            "day_first": column.day_first if column.kind == "date" else None,
        }
        facts[column.name] |= {"role": "input", "kind": column.kind, "missing": values.null_count()}
        facts[column.name] |= {name: fact for name, fact in spelling.items() if fact is not None}
    for name in facts.keys() & {roles.group, *roles.targets}:
        facts[name]["role"] = "target" if name in roles.targets else "group"
    return list(facts.values())


def _result_facts(
    study: Study, outcome: Outcome, columns: list[dict[str, Any]], rows: int
) -> dict[str, Any]:
    target = study.table.target
    return {
        "rows_without_target": rows - len(study.table),
        "columns": columns,
        "left_out": outcome.model.about.get("left_out", {}),
        "task": target.task,
        "targets": target.names,
        "labels": target.labels,
        "rows_held_out": study.split.held,
        "rows_before_scoring": study.split.learnt,
        "scores": outcome.scores,
        "baseline": outcome.baseline,
        "rows_learnt": outcome.rows,
        "learnt_from_all_rows": outcome.rows == len(study.table),
    }


def _write_report(study: Study, outcome: Outcome, path: Path) -> None:
    from clearprop.explain.report import report_page

    held = study.held_out
    page = report_page(outcome.scored, held.columns_for(outcome.scored), held.answers)
    with replacing(path) as file:
        file.write(page.encode())


def _print_plan(read: str, columns: list[dict[str, Any]], study: Study) -> None:
    from clearprop.tables.names import listed

    print(printable(read), end="\n\n")
    rows = [[each["name"], each.get("kind", each["role"]), _remarks(each)] for each in columns]
    print_grid(["column", "read as", ""], rows[:_LISTED_COLUMNS])
    if rest := Counter(kind for _, kind, _ in rows[_LISTED_COLUMNS:]):
        more = ", ".join(f"{count:,} {kind}" for kind, count in rest.items())
        print(f"  and {more}; --json lists them all")
    target = study.table.target
    line = f"Task: {target.task} of {listed(target.names)}, {study.reason}."
    if target.labels:
        line += f" Labels: {listed(target.labels, _LISTED_LABELS)}."
    print(f"\n{printable(line)}", flush=True)


def _remarks(column: dict[str, Any]) -> str:
    remarks = [
        "categories" in column and counted(column["categories"], "value"),
        "unit" in column and f"in {column['unit']}",
        column.get("decimal") == "," and "decimal comma",
        "day_first" in column and f"{'day' if column['day_first'] else 'month'} first",
        column.get("missing") and f"{column['missing']:,} missing",
    ]
    return ", ".join(remark for remark in remarks if remark)


def _print_result(facts: dict[str, Any], roles: Roles) -> None:
    for name, reason in list(facts["left_out"].items())[:_LISTED_COLUMNS]:
        print(printable(f"Left out: {name!r} {reason}."))
    if facts["scores"]:
        which = "the latest " if roles.time else ""
        apart = f", whose {roles.group!r} it never met" if roles.group else ""
        held, learnt = counted(facts["rows_held_out"], "held-out row"), facts["rows_before_scoring"]
        print(f"\nScore of a model of {learnt:,} rows on {which}{held}{printable(apart)}:")
        print_scores(facts["scores"], facts["baseline"], facts["task"])
    else:
        print("\nNo rows were held out, so there is no score.")
    rows = counted(facts["rows_learnt"], "row")
    source = f"all {rows}" if facts["learnt_from_all_rows"] else f"the {rows} of the training part"
    print()
    print(printable(f"Saved {facts['model']}, learnt from {source}, in {facts['seconds']:.1f} s."))
    if facts["report"]:
        print(printable(f"Wrote {facts['report']}."))
