"""Runs the training script from Python, and reads the network back."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clearprop.core.messages import InputError, Option
from clearprop.core.parameters import Parameters
from clearprop.network import Network
from clearprop.postgres.connection import (
    Connection,
    Database,
    DatabaseError,
    connected,
    execute,
    fetch,
    fetch_comment,
)
from clearprop.postgres.script import DIVERGED, REACHED, training_script
from clearprop.postgres.store import MARK, Store, architecture_in
from clearprop.training.history import DivergenceError, History
from clearprop.training.state import State

_TAKEN = ("42P07", "42723")
"""The SQLSTATEs of a table and of a function that exist already."""


def train(
    database: Database,
    network: Network,
    table: str,
    inputs: str | Sequence[str],
    targets: str | Sequence[str],
    *,
    name: str,
    schema: str | None = None,
    report: Callable[[str], object] | None = None,
    **keywords: Any,
) -> History:
    """Train in the server, then copy the weights into `network`. No row leaves the database.

    The keywords are `training_script`'s. `report` is told of progress at each commit. The history
    is all that is stored under `name`, so it includes the epochs before a resumption.
    """
    script = training_script(network, table, inputs, targets, name=name, schema=schema, **keywords)
    store, history, started = Store(name, schema), History(stopped="epochs"), time.monotonic()

    def notice(diagnostic: Any) -> None:
        if diagnostic.sqlstate == REACHED:
            history.stopped = "until"
        if report:
            report(diagnostic.message_primary)

    try:
        with connected(database) as connection:
            connection.add_notice_handler(notice)
            try:
                execute(connection, script)
            finally:
                connection.remove_notice_handler(notice)
            trained = _read(connection, store)
            losses = fetch(connection, f"SELECT loss FROM {store.history} ORDER BY epoch")
    except DatabaseError as error:
        if error.code == DIVERGED:
            raise DivergenceError(
                f"{error}. Lower the rate, or scale the inputs and targets to about unit size."
            ) from None
        if error.code in _TAKEN:
            raise InputError(
                t"{error}. Choose another name or, if clearprop made it, set {Option('existing')} "
                t"to replace or resume."
            ) from None
        raise
    network.weights, network.biases = trained.weights, trained.biases
    history.loss, history.seconds = [loss for (loss,) in losses], time.monotonic() - started
    return history


def load_network(database: Database, name: str, *, schema: str | None = None) -> Network:
    """The last weights committed under `name`, in float64. Training may still be running."""
    with connected(database) as connection:
        return Network.around(_read(connection, Store(name, schema)), State(seed=0))


def _read(connection: Connection, store: Store) -> Parameters:
    comment = fetch_comment(connection, store.weights)
    if not comment.startswith(MARK + "{"):
        raise ValueError(f"There is no table {store.weights} that holds a clearprop network.")
    architecture = architecture_in(comment)
    layers = fetch(
        connection,
        "SELECT array_agg(weights ORDER BY neuron), array_agg(bias ORDER BY neuron) "
        f"FROM {store.weights} GROUP BY layer ORDER BY layer",
    )
    weights, biases = ([np.array(layer[part], float) for layer in layers] for part in (0, 1))
    return Parameters.of(architecture, weights, biases)
