"""`clearprop fit`: from a table to a scored, saved model."""

import os
import re
import time as clock
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from clearprop.cli.database import is_database
from clearprop.cli.reading import (
    Reading,
    TableFile,
    WeightOption,
    find_columns,
    layer_sizes,
    limit_threads,
    open_input,
    read_model,
    with_reading,
)
from clearprop.cli.terminal import JsonFlag, print_json, training_option
from clearprop.cli.writing import check_outputs
from clearprop.core.messages import Note
from clearprop.export.limits import COMPACT_WEIGHTS
from clearprop.model import Task
from clearprop.storage.atomic import is_stream
from clearprop.tabular.options import ClassWeight, FitOptions, Roles, TargetOptions

if TYPE_CHECKING:
    from clearprop.io.cells import Cells
    from clearprop.tabular.parsing import ParsedTable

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
    weight: WeightOption = None,
    class_weight: Annotated[
        Names, typer.Option(metavar="LABEL=FACTOR", help="How much its rows count; or balanced.")
    ] = None,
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
        bool, training_option("A smaller network, for short SQL.", "--compact")
    ] = False,
    ensemble: Annotated[
        bool, training_option("Keep all the networks, and not one that they teach.", "--ensemble")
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
    from clearprop.parallel.cluster import connected
    from clearprop.storage.checkpoint import Checkpoint
    from clearprop.storage.file import Saved, write
    from clearprop.tabular.fit import fit_table

    started = clock.perf_counter()
    chosen: dict[str, Any] = {
        "effort": effort,
        "tune": tune,
        "ensemble": ensemble,
        "time_limit": time_limit,
        "layers": None if layers is None else layer_sizes(layers),
        "epochs": epochs,
    }
    options = FitOptions(
        **chosen,
        max_weights=COMPACT_WEIGHTS if compact else None,
        holdout="auto" if holdout is None else holdout,
        needs_score=bool(report),
        refit=refit,
        class_weight=_class_weight(class_weight),
        seed=seed,
        threads=threads,
        device=device,
        precision=precision,
    )
    path = output or Path(f"{_stem(file, reading)}.safetensors")
    checkpoint_path = Path(f"{_stem(file, reading) if is_stream(path) else path}.checkpoint")
    check_outputs([path, report, checkpoint_path], [file], model=path)
    checkpoint = Checkpoint(checkpoint_path, resume)
    if resume and not checkpoint_path.exists():
        Note(f"there is no checkpoint {checkpoint_path}, so the fit starts afresh").warn()
    elif checkpoint_path.exists() and not resume:
        Note(f"starting afresh; with --resume, {checkpoint_path} would be carried on").warn()

    def tell_plan(parsed: ParsedTable) -> None:
        facts.update(summary.table_facts(parsed, roles))
        if not as_json:
            summary.print_plan(parsed, facts["columns"])

    facts: dict[str, Any] = {}
    codes = [text.removesuffix("=category") for text in kind or () if text.endswith("=category")]
    codes += [*(target or ())] * (task == "classification") + [group or ""]
    with checkpoint:
        with connected(scheduler, device) if scheduler else nullcontext():
            header = (table := open_input(file, reading, as_text=codes)).header
            weight, group, time = (n and header.series(n).name for n in (weight, group, time))
            targets, kinds = TargetOptions(_targets(header, target), task), _kinds(header, kind)
            roles = Roles(targets, weight, group, time, find_columns(header, drop or ()), kinds)
            if output is None:
                _protect(path, roles)
            result = fit_table(table, roles, replace(options, checkpoint=checkpoint), tell_plan)

        parameters = chosen | {"compact": compact, "kinds": kinds or None, "random_state": seed}
        parameters |= {"class_weight": options.class_weight} if class_weight else {}
        estimator = "TableRegressor" if facts["task"] == "regression" else "TableClassifier"
        write(Saved(result.model, estimator, estimator={"parameters": parameters}), path)
    if report:
        from clearprop.explain.report import report_page

        report_page(result).save(report)

    facts |= summary.result_facts(result, facts["rows"])
    facts |= {"model": str(path), "report": report and str(report)}
    facts["seconds"] = round(clock.perf_counter() - started, 3)
    if as_json:
        print_json(facts)
    else:
        summary.print_result(facts, roles)


def _stem(file: str, reading: Reading) -> str:
    if is_database(file, reading):  # Its address may hold a password.
        return re.sub(r"\W", "_", reading["table"] or "model")
    return "model" if file == "-" else Path(os.path.abspath(re.sub(r"\.(gz|zst)$", "", file))).stem


def _protect(path: Path, roles: Roles) -> None:
    """A name that the user did not choose replaces only an earlier model of the same target."""
    if path.exists() and read_model(path).target.names != tuple(roles.target.columns):
        raise ValueError(f"{path} holds a model of another target; name the new one with --output")


def _targets(header: Cells, typed: Names) -> list[str]:
    from clearprop.io.names import listed

    if targets := find_columns(header, typed or header.targets):
        return targets
    raise ValueError(f"name the column to predict with --target: {listed(header.frame.columns)}")


def _kinds(header: Cells, typed: Names) -> dict[str, Any]:
    pairs = [text.rpartition("=") for text in typed or ()]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError("--kind takes a column and its kind, as in zip=category")
    return {name: kind for names, _, kind in pairs for name in find_columns(header, [names])}


def _class_weight(typed: Names) -> ClassWeight:
    if not typed or typed == ["balanced"]:
        return typed[0] if typed else None
    try:
        return {label: float(factor) for label, factor in (text.rsplit("=", 1) for text in typed)}
    except ValueError:
        raise ValueError("--class-weight takes balanced, or a label and a factor: yes=3") from None
