"""`clearprop fit`: from a table to a scored, saved model."""

import logging
import os
import re
import time as clock
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from clearprop.cli.database import is_database
from clearprop.cli.reading import (
    Reading,
    TableFile,
    describe_input,
    find_columns,
    layer_sizes,
    limit_threads,
    open_input,
    read_model,
    with_reading,
)
from clearprop.cli.terminal import JsonFlag, print_json, training_option
from clearprop.cli.writing import check_outputs
from clearprop.export.limits import COMPACT_WEIGHTS
from clearprop.extras import require_extra
from clearprop.model import Task
from clearprop.recipe.options import FitOptions
from clearprop.storage.atomic import is_stream, replacing

if TYPE_CHECKING:
    from clearprop.io.cells import Cells
    from clearprop.io.table import Table
    from clearprop.problem.study import Outcome, Roles, Study
    from clearprop.storage.checkpoint import Checkpoint

Names = list[str] | None


def _column(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, metavar="COLUMN")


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
        Literal["low", "medium", "high"], training_option("Trades time for accuracy.")
    ] = "medium",
    tune: Annotated[
        bool, training_option("Also try other settings, and keep the best.", "--tune")
    ] = False,
    time_limit: Annotated[float | None, training_option("Seconds for all the training.")] = None,
    layers: Annotated[
        str | None, training_option("The hidden layers' sizes, as in 256,128.")
    ] = None,
    epochs: Annotated[int | None, training_option("Passes over the rows.", min=1)] = None,
    compact: Annotated[
        bool, training_option("Small enough to export as SQL.", "--compact")
    ] = False,
    seed: Annotated[int, training_option("Fixes the split and the training.", min=0)] = 0,
    threads: Annotated[int | None, training_option("The most threads to use.", min=1)] = None,
    device: Annotated[str, training_option("cpu, or cuda for an NVIDIA GPU.")] = "cpu",
    precision: Annotated[
        Literal["tf32", "full"], training_option("Of the products on a GPU.")
    ] = "tf32",
    scheduler: Annotated[
        str | None, training_option("Train on this Dask cluster.", metavar="ADDRESS")
    ] = None,
    resume: Annotated[
        bool, training_option("Carry on from an interrupted fit's checkpoint.", "--resume")
    ] = False,
    as_json: JsonFlag = False,
    reading: Reading,
) -> None:
    """Learn to predict a column of a table, score the model on held-out rows, and save it."""
    limit_threads(threads)
    from clearprop.cli import summary
    from clearprop.storage.file import Saved, write

    started = clock.perf_counter()
    chosen: dict[str, Any] = {
        "effort": effort,
        "tune": tune,
        "time_limit": time_limit,
        "layers": None if layers is None else layer_sizes(layers),
        "epochs": epochs,
    }
    most = COMPACT_WEIGHTS if compact else None
    machine: dict[str, Any] = {"threads": threads, "device": device, "precision": precision}
    options = FitOptions(**chosen, max_weights=most, seed=seed, **machine)
    path = output or Path(f"{_stem(file, reading)}.safetensors")
    checkpoint_path = Path(f"{_stem(file, reading) if is_stream(path) else path}.checkpoint")
    check_outputs([path, report, checkpoint_path], [file])
    options = replace(options, journal=(checkpoint := _checkpoint(checkpoint_path, resume)))
    given = options.decisive | {"target": target, "task": task, "kind": kind, "drop": drop}
    given |= {"group": group, "time": time, "holdout": holdout, "refit": refit}
    checkpoint.require({f"--{name.replace('_', '-')}": value for name, value in given.items()})

    with _connected(scheduler, device):
        table = open_input(file, reading)
        header = table.header
        roles, kinds = _roles(header, target, drop, group, time), _kinds(header, kind)
        if output is None:
            _protect(path, roles)
        study, read, facts = _plan(table, roles, task, kinds, holdout, options)
        if report and not len(study.held_out):
            raise ValueError("a report is about held-out rows, and there are none")
        checkpoint.require({"table": study.digest})
        columns = summary.column_facts(study, roles)
        if not as_json:
            summary.print_plan(read, columns, study)
        outcome = study.run(options, refit)

    facts |= summary.result_facts(study, outcome, columns, facts["rows"])
    held_out = {name: facts[name] for name in ("rows_held_out", "scores", "baseline")}
    model = replace(outcome.model, about=outcome.model.about | held_out)
    door = "TableRegressor" if model.target.task == "regression" else "TableClassifier"
    parameters = chosen | {"compact": compact, "kinds": kinds or None, "random_state": seed}
    write(Saved(model, door, estimator={"parameters": parameters}), path)
    if report:
        _write_report(study, outcome, report)
    checkpoint.remove()

    facts |= {"model": str(path), "report": report and str(report)}
    facts["seconds"] = round(clock.perf_counter() - started, 3)
    if as_json:
        print_json(facts)
    else:
        summary.print_result(facts, roles)


def _checkpoint(path: Path, resume: bool) -> Checkpoint:
    from clearprop.storage.checkpoint import Checkpoint

    checkpoint = Checkpoint(path, resume)
    if resume and not path.exists():
        warnings.warn(f"there is no checkpoint {path}, so the fit starts afresh", stacklevel=1)
    elif path.exists() and not resume:
        warnings.warn(f"starting afresh; with --resume, {path} would be carried on", stacklevel=1)
    return checkpoint


@contextmanager
def _connected(scheduler: str | None, device: str) -> Iterator[None]:
    """While a client is open, the library trains on its cluster."""
    if scheduler is None:
        yield
        return
    if device != "cpu":
        raise ValueError("--scheduler trains on the workers' CPUs, so it takes no --device")
    require_extra("dask", "distributed")
    from distributed import Client

    # These log tracebacks of what is then raised, and of Ctrl-C.
    for name in "asyncio", "distributed", "distributed.client":
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with Client(scheduler) as client:
        if not client.nthreads():
            warnings.warn("the cluster has no workers yet; waiting for one", stacklevel=1)
            client.wait_for_workers(1)
        try:
            yield
        except Exception as error:
            if client.status == "running":
                raise
            raise ConnectionError(
                f"lost the scheduler at {scheduler}; once it is back, carry on with --resume"
            ) from error


def _plan(
    table: Table,
    roles: Roles,
    task: Task | None,
    kinds: dict[str | int, Any],
    holdout: float | None,
    options: FitOptions,
) -> tuple[Study, str, dict[str, Any]]:
    """The study, and what was read: as a line, and as facts."""
    from clearprop.cli.summary import file_facts
    from clearprop.problem.study import plan_study

    if not table.streamed:
        for note in (cells := table.whole()).notes:
            note.warn()
        read, facts = describe_input(cells), file_facts(cells, cells.frame.height)
        return plan_study(cells, roles, task, kinds, holdout, options.seed), read, facts

    from clearprop.streaming.study import plan_streamed_study
    from clearprop.streaming.survey import survey

    found = survey(table, roles.targets, options)
    for note in found.cells.notes:
        warnings.warn(note, stacklevel=1)
    read = describe_input(found.cells, found.rows, len(table))
    study = plan_streamed_study(found, roles, task, kinds, holdout)
    return study, read, file_facts(found.cells, found.rows)


def _stem(file: str, reading: Reading) -> str:
    if is_database(file, reading):  # Its address may hold a password.
        return re.sub(r"\W", "_", reading["table"] or "model")
    return "model" if file == "-" else Path(os.path.abspath(file.removesuffix(".gz"))).stem


def _protect(path: Path, roles: Roles) -> None:
    """A name that the user did not choose replaces only an earlier model of the same target."""
    if path.exists() and read_model(path).target.names != tuple(roles.targets):
        raise ValueError(f"{path} holds a model of another target; name the new one with --output")


def _roles(cells: Cells, target: Names, drop: Names, group: str | None, time: str | None) -> Roles:
    from clearprop.io.names import listed
    from clearprop.problem.study import Roles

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


def _write_report(study: Study, outcome: Outcome, path: Path) -> None:
    from clearprop.explain.report import report_page

    held = study.held_out
    page = report_page(outcome.scored, held.columns_for(outcome.scored.encoder), held.answers)
    with replacing(path) as file:
        file.write(page.encode())
