"""`clearprop pg-train`: backpropagation inside PostgreSQL."""

__lazy_modules__ = ["clearprop.storage.file"]

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from clearprop.cli.database import SchemaOption, columns_option, split_names
from clearprop.cli.reading import layer_sizes, read_model
from clearprop.cli.terminal import counted, printable, say, training_option
from clearprop.cli.writing import check_outputs, write_text
from clearprop.model import Model, Target
from clearprop.network import Network
from clearprop.storage.file import Saved, write
from clearprop.training.state import State


def _network_option(text: str, *flags: str, **keywords: Any) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="Network", **keywords)


def pg_train(
    database: Annotated[
        str | None,
        typer.Argument(metavar="URL", help="Without one, the script is printed, for psql."),
    ] = None,
    *,
    table: Annotated[str, typer.Option(help="The table or view to learn from.")],
    inputs: Annotated[list[str], columns_option("Columns of numbers, of about unit size.")],
    target: Annotated[
        list[str], columns_option("A column for each output, or one of labels.", "--target", "-t")
    ],
    labels: Annotated[list[str] | None, columns_option("The target column's labels.")] = None,
    name: Annotated[
        str | None, typer.Option(help="Makes NAME_weights, _history and _trace. By default TABLE.")
    ] = None,
    schema: SchemaOption = None,
    existing: Annotated[
        Literal["refuse", "replace", "resume"], typer.Option(help="If NAME is taken.")
    ] = "refuse",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save the network, or else the script.")
    ] = None,
    layers: Annotated[str, _network_option("The hidden layers' sizes, as in 16,8.")] = "16",
    activation: Annotated[str, _network_option("That of the hidden layers.")] = "sigmoid",
    output_activation: Annotated[
        str | None, _network_option("By default softmax with --labels, and else identity.")
    ] = None,
    loss: Annotated[
        str | None,
        _network_option("By default cross_entropy with --labels, and else squared_error."),
    ] = None,
    start: Annotated[
        Path | None, _network_option("A saved Network, in place of a new one.", metavar="MODEL")
    ] = None,
    rate: Annotated[float, training_option("The learning rate.")] = 0.01,
    epochs: Annotated[int, training_option("The most passes over the rows.")] = 100,
    until: Annotated[float | None, training_option("Stop once the loss is at most this.")] = None,
    batch_size: Annotated[int, training_option("Rows to an update, or 0 for all.", min=0)] = 32,
    reduction: Annotated[
        Literal["mean", "sum"], training_option("Of losses and gradients.")
    ] = "mean",
    shuffle: Annotated[bool, training_option("A new order of rows for each epoch.")] = True,
    order_by: Annotated[
        str | None, training_option("Gives the rows an order.", metavar="COLUMN")
    ] = None,
    seed: Annotated[int, training_option("Fixes the first weights and the shuffling.", min=0)] = 0,
) -> None:
    """Train a network inside PostgreSQL, so that the rows never leave it."""
    from clearprop.postgres import train, training_script

    check_outputs([output], [start] if start else [])
    inputs, targets, labels = split_names(inputs), split_names(target), split_names(labels)
    if start:
        network = _saved_network(start)
    else:
        network = Network(
            len(inputs),
            *layer_sizes(layers),
            len(labels or targets),
            activation=activation,
            output=output_activation or ("softmax" if labels else "identity"),
            loss=loss or ("cross_entropy" if labels else "squared_error"),
            dtype="float64",
            seed=seed,
        )
    keywords: dict[str, Any] = {
        "name": name or table,
        "schema": schema,
        "existing": existing,
        "labels": labels or None,
        "rate": rate,
        "epochs": epochs,
        "until": until,
        "batch_size": batch_size or None,
        "reduction": reduction,
        "shuffle": shuffle,
        "order_by": order_by,
        "seed": seed,
    }
    if database is None:
        write_text(training_script(network, table, inputs, targets, **keywords), output)
        return
    history = train(database, network, table, inputs, targets, report=say, **keywords)
    if output:
        _save(network, inputs, targets, labels, output)
    done = f"After {counted(history.epochs, 'epoch')} the loss is {history.loss[-1]:.6g}."
    if until is not None and history.stopped != "until":
        done += f" It has not reached {until:g}."
    print(printable(f"{done} The weights are in {keywords['name']}_weights."))


def _save(
    network: Network, inputs: list[str], targets: list[str], labels: list[str], path: Path
) -> None:
    """Save it with its columns' names and its labels, so that other commands can use it."""
    if labels:
        target = Target("classification", tuple(targets), tuple(labels))
    else:
        target = Target("regression", tuple(targets) if len(targets) == network.sizes[-1] else ())
    write(Saved(Model((network.parameters,), target, None, tuple(inputs)), "Network"), path)


def _saved_network(path: Path) -> Network:
    model = read_model(path)
    if model.encoder or model.target.scales or len(model.networks) > 1:
        raise ValueError(f"{path} holds a table model, and --start takes a plain network")
    return Network.around(model.networks[0], State(seed=0))
