"""Backpropagation inside a real PostgreSQL, against the published costs and NumPy's."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import psycopg
import pytest
from databases import create_table, programs, quoted
from seeds import pixel_digits

import clearprop as cp
from clearprop.core.activations import HIDDEN
from clearprop.core.backprop import backpropagate
from clearprop.postgres import load_network, train, training_script

WHOLE_BATCH = {"name": "net", "rate": 0.2, "batch_size": None, "reduction": "sum"}
INPUTS, TARGETS = ["a", "b", "c"], ["p", "q"]
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(23, 3)), RNG.dirichlet([1, 1], 23)


@pytest.fixture
def rows(postgres):
    """The table "rows", which is stored in the reverse order of its id."""
    frame = pl.DataFrame(np.hstack([X, Y]), INPUTS + TARGETS).with_columns(id=pl.int_range(23))
    create_table(postgres, "rows", frame.reverse())


def network(*hidden, **keywords):
    return cp.Network(3, *hidden, 2, dtype="float64", seed=0, **keywords)


def flat(net):
    return np.concatenate([*net.weights, *net.biases], axis=None)


def descend(net, rate, epochs, batch_size, X=X, Y=Y):
    """Plain SGD on the mean loss, in NumPy. Returns each epoch's loss."""
    losses = np.zeros(epochs)
    for epoch, first in np.ndindex(epochs, -(-len(X) // batch_size)):
        x, y = (each[first * batch_size :][:batch_size] for each in (X, Y))
        found = backpropagate(net.parameters, x, y)
        losses[epoch] += found.loss / len(X)
        for weights, biases, layer in zip(net.weights, net.biases, found.layers, strict=True):
            weights -= rate / len(x) * layer.dw
            biases -= rate / len(x) * layer.db
    return losses


def test_all_51_pixel_digit_costs(shared, postgres):
    net, frame, inputs, targets = pixel_digits(shared)
    create_table(postgres, "pixels", frame)
    costs = pl.read_csv(shared / "seeds/pixel_digits_costs.csv")[:, 1]
    history = train(postgres, net, "pixels", inputs, targets, epochs=51, **WHOLE_BATCH)
    np.testing.assert_allclose(history.loss, costs, rtol=0, atol=1e-6)
    assert history.stopped == "epochs"
    assert (net(frame[inputs].to_numpy()).round() == frame[targets].to_numpy()).all()
    assert postgres.execute("SELECT count(*) FROM net_weights").fetchone() == (5,)


def test_the_script_runs_in_psql_until_the_bound(shared, address, postgres, tmp_path):
    net, frame, inputs, targets = pixel_digits(shared)
    create_table(postgres, "pixels", frame)
    script = training_script(net, "pixels", inputs, targets, until=0.25, **WHOLE_BATCH)
    command = [programs() / "psql", "-X", "-v", "ON_ERROR_STOP=1", address]
    subprocess.run(command, input=script.encode(), check=True, capture_output=True)
    here = net.train(
        *(frame[names].to_numpy() for names in (inputs, targets)),
        optimizer=cp.SGD(0.2),
        batch_size=64,
        reduction="sum",
        until=0.25,
    )
    assert postgres.execute("SELECT count(*) FROM net_history").fetchone() == (here.epochs,)
    np.testing.assert_allclose(flat(load_network(address, "net")), flat(net), atol=1e-9)


@pytest.mark.parametrize(
    "keywords",
    [
        *({"activation": name, "output": name} for name in HIDDEN),
        {"output": "softmax", "loss": "cross_entropy"},
        {"output": "sigmoid", "loss": "cross_entropy"},
        {"output": "softmax"},
        {"output": "exp", "loss": "poisson"},
        {"output": "identity", "loss": "huber", "huber_delta": 0.3},
        {"output": "identity", "loss": "absolute_error"},
    ],
    ids=lambda keywords: "-".join(map(str, keywords.values())),
)
def test_mini_batches_match_numpy(postgres, rows, keywords):
    there, here = network(4, 3, 3, **keywords), network(4, 3, 3, **keywords)
    settings = {"rate": 0.1, "epochs": 3, "batch_size": 5}
    history = train(
        postgres,
        there,
        "rows",
        INPUTS,
        TARGETS,
        name="net",
        shuffle=False,
        order_by="id",
        **settings,
    )
    np.testing.assert_allclose(history.loss, descend(here, **settings), rtol=1e-10)
    np.testing.assert_allclose(flat(there), flat(here), atol=1e-10)
    assert load_network(postgres, "net").architecture == here.architecture


@pytest.mark.parametrize("activation", ["sigmoid", "silu", "mish", "tanh"])
def test_saturated_neurons_and_tiny_inputs_do_not_underflow(postgres, activation):
    x = X * np.resize([1e4, 1e-320, 700, 1e-170, 40], (23, 1))
    create_table(postgres, "rows", pl.DataFrame(np.hstack([x, Y]), INPUTS + TARGETS))
    there, here = (network(*[3] * 5, activation=activation, init="normal") for _ in range(2))
    train(postgres, there, "rows", INPUTS, TARGETS, name="net", epochs=2, batch_size=None)
    with np.errstate(all="ignore"):
        descend(here, 0.01, 2, 23, x)
    np.testing.assert_allclose(flat(there), flat(here), atol=1e-9)


@pytest.mark.parametrize(
    ("column", "labels"), [([0, 1], None), ([False, True], None), (["it's", "猫\\"],) * 2]
)
def test_a_column_of_labels(postgres, column, labels):
    chosen = Y.argmax(axis=1)
    frame = pl.DataFrame(X, INPUTS).with_columns(label=pl.Series(column).gather(chosen))
    create_table(postgres, "rows", frame)
    there, here = (network(output="softmax", loss="cross_entropy") for _ in range(2))
    train(postgres, there, "rows", INPUTS, "label", labels=labels, name="net", epochs=4)
    descend(here, 0.01, 4, 32, Y=np.eye(2)[chosen])
    np.testing.assert_allclose(flat(there), flat(here), atol=1e-12)


def test_a_seed_fixes_the_shuffling_and_resuming_equals_one_run(postgres, rows):
    def trained(name, net, **keywords):
        history = train(postgres, net, "rows", INPUTS, TARGETS, name=name, batch_size=4, **keywords)
        return flat(net).tolist(), history.loss

    whole = trained("whole", network(3), epochs=6)
    trained("halves", network(3), epochs=2)
    assert trained("halves", network(3), epochs=4, existing="resume") == whole
    assert trained("other", network(3), epochs=6, seed=1)[0] != whole[0]
    with pytest.raises(ValueError, match="no network of this kind"):
        trained("whole", network(4), existing="resume")


def test_a_bound_that_is_met_and_one_that_is_not(postgres, rows):
    def stopped(until):
        keywords = {"name": "net", "epochs": 5, "until": until, "existing": "replace"}
        history = train(postgres, network(), "rows", INPUTS, TARGETS, **keywords)
        return history.stopped, history.epochs

    assert stopped(10) == ("until", 1)
    assert stopped(0) == ("epochs", 5)


def test_a_trace_is_a_query(postgres, rows):
    net = network(4, 3, activation="silu", output="softmax", loss="cross_entropy")
    train(postgres, net, "rows", INPUTS, TARGETS, name="net", epochs=1)
    found = postgres.execute(
        "SELECT trace.* FROM rows, net_trace(ARRAY[a, b, c], ARRAY[p, q]) AS trace WHERE id = 7"
    ).fetchall()
    layers = backpropagate(net.parameters, X[7:8], Y[7:8]).layers
    assert [row[:2] for row in found] == [(at, n) for at in range(3) for n in range((4, 3, 2)[at])]
    for at, n, z, a, delta, dw, db in found:
        each = layers[at]
        expected = [each.z[0, n], each.a[0, n], each.delta[0, n], *each.dw[n], each.db[n]]
        np.testing.assert_allclose([z, a, delta, *dw, db], expected, atol=1e-12)
    with pytest.raises(psycopg.Error, match="3 inputs and 2 targets"):
        postgres.execute("SELECT * FROM net_trace(ARRAY[1, 2], ARRAY[1, 0])")


def test_odd_names_stay_names(address, postgres):
    columns = ["$code0$ $$ 100%s", 'w1"\\', "epoch_loss", "价格\n:x", "it's {0}"]
    schema, name = "s'$code1$", 'n"%\\网'
    create_table(postgres, "t$code2$%", pl.DataFrame(np.hstack([X, Y]), columns))
    postgres.execute(
        f'CREATE SCHEMA {quoted(schema)}; ALTER TABLE "t$code2$%" SET SCHEMA {quoted(schema)}'
    )
    there, here = network(2), network(2)
    arguments = there, "t$code2$%", columns[:3], columns[3:]
    keywords = {"name": name, "schema": schema, "epochs": 1, "order_by": columns[0]}
    train(postgres, *arguments, **keywords)
    script = training_script(*arguments, **keywords, existing="replace")
    command = [programs() / "psql", "-X", "-v", "ON_ERROR_STOP=1", address]
    subprocess.run(command, input=script.encode(), check=True, capture_output=True)
    descend(here, 0.01, 2, 32)
    np.testing.assert_allclose(flat(load_network(postgres, name, schema=schema)), flat(here))


def test_a_killed_connection_leaves_the_last_commit_whole(address, postgres, rows):
    with psycopg.connect(address) as victim, ThreadPoolExecutor(1) as pool:
        told, process = [], victim.info.backend_pid
        keywords = {"name": "net", "batch_size": None, "epochs": 10**6, "report": told.append}
        running = pool.submit(train, victim, network(9), "rows", INPUTS, TARGETS, **keywords)
        while not told and not running.done():
            time.sleep(0.02)
        time.sleep(0.1)
        postgres.execute("SELECT pg_terminate_backend(%s)", [process])
        with pytest.raises(ValueError, match="terminating connection"):
            running.result()
    (epochs,) = postgres.execute("SELECT count(*) FROM net_history").fetchone()
    here = network(9)
    here.train(X, Y, optimizer=cp.SGD(0.01), epochs=epochs)
    np.testing.assert_allclose(flat(load_network(postgres, "net")), flat(here), atol=1e-9)


def test_nothing_is_overwritten_unasked(postgres, rows):
    def again(name, **keywords):
        train(postgres, network(), "rows", INPUTS, TARGETS, name=name, epochs=1, **keywords)

    again("net")
    with pytest.raises(ValueError, match="already exists"):
        again("net")
    postgres.execute("CREATE TABLE mine_history AS SELECT 1")
    with pytest.raises(ValueError, match="already exists"):
        again("mine", existing="replace")
    assert postgres.execute("TABLE mine_history").fetchall() == [(1,)]
    assert postgres.execute("SELECT to_regclass('mine_weights')").fetchone() == (None,)
    with pytest.raises(ValueError, match="holds a clearprop network"):
        load_network(postgres, "mine")


def test_divergence_keeps_the_stored_network_and_the_sessions_settings(postgres, rows):
    net, settings = network(4, activation="identity", output="identity"), "SHOW plan_cache_mode"
    train(postgres, net, "rows", INPUTS, TARGETS, name="net", epochs=1)
    before = flat(net)
    with pytest.raises(cp.DivergenceError, match="Lower the rate"):
        train(postgres, net, "rows", INPUTS, TARGETS, name="net", rate=1e3, existing="replace")
    assert (flat(net) == before).all()
    assert (flat(load_network(postgres, "net")) == before).all()
    assert postgres.execute(settings).fetchone() == ("auto",)


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        ("UPDATE rows SET b = NULL WHERE id = 3", {}, "column 'b' has a NULL"),
        ("UPDATE rows SET c = 'NaN' WHERE id = 3", {}, "column 'c' has a NULL, or a value"),
        ("UPDATE rows SET q = 2", {}, "column 'q' .* from 0 to 1"),
        ("ALTER TABLE rows ALTER a TYPE text USING 'x'", {}, "column 'a' .* no number"),
        ("DELETE FROM rows", {}, "has no rows"),
        ("SELECT", {"targets": "id"}, "whole numbers from 0 to 1"),
        ("SELECT", {"inputs": ["a", "b", "step"]}, "step does not exist"),
        ("SELECT", {"inputs": ["a"]}, "has 3 inputs"),
        ("SELECT", {"rate": 0}, "rate must be"),
        ("SELECT", {"name": "n" * 60}, "63 bytes"),
        ("BEGIN", {}, "inside a transaction"),
    ],
)
def test_bad_input_names_its_cause(postgres, rows, change, keywords, message):
    postgres.execute(change)
    keywords = {"inputs": INPUTS, "targets": TARGETS, "name": "net", **keywords}
    with pytest.raises(ValueError, match=message):
        train(postgres, network(loss="cross_entropy"), "rows", **keywords)
