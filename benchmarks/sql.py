"""Training inside PostgreSQL beside the usual joins, and SQL prediction beside orbital."""

import argparse
import sqlite3
import time
import warnings
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import psycopg
from databases import create_table, running_server
from seeds import pixel_digits
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline

import clearprop as cp
from benchmarks.workloads import print_row
from clearprop import postgres
from clearprop.cli.reading import layer_sizes
from clearprop.model import Model, Target

FEW_ROWS = 500
"""For the databases in which orbital is too slow for more."""

# A row for each weight, cell and neuron's value; a bias is the weight of a constant input 0.
JOINS = """
DO $$ BEGIN FOR step IN 1..{steps} LOOP
WITH hidden AS (
  SELECT row, neuron, 1 / (1 + exp(-sum(x.value * w.value))) AS value
  FROM x JOIN w ON layer = 0 AND w.input = x.input GROUP BY row, neuron
  UNION ALL SELECT row, 0, 1 FROM x WHERE input = 0
), output AS (
  SELECT row, w.neuron, 1 / (1 + exp(-sum(hidden.value * w.value))) AS value
  FROM hidden JOIN w ON layer = 1 AND w.input = hidden.neuron GROUP BY row, w.neuron
), output_delta AS (
  SELECT row, neuron, (o.value - t.value) * o.value * (1 - o.value) AS value
  FROM output o JOIN t USING (row, neuron)
), hidden_delta AS (
  SELECT h.row, h.neuron, sum(d.value * w.value) * h.value * (1 - h.value) AS value
  FROM output_delta d JOIN w ON layer = 1 AND w.neuron = d.neuron AND w.input > 0
  JOIN hidden h ON h.row = d.row AND h.neuron = w.input GROUP BY h.row, h.neuron, h.value
), gradient AS (
  SELECT 1 AS layer, d.neuron, h.neuron AS input, sum(d.value * h.value) AS value
  FROM output_delta d JOIN hidden h USING (row) GROUP BY 2, 3
  UNION ALL SELECT 0, neuron, input, sum(d.value * x.value)
  FROM hidden_delta d JOIN x USING (row) GROUP BY 2, 3
)
UPDATE w SET value = w.value - 0.2 * g.value FROM gradient g
WHERE (w.layer, w.neuron, w.input) = (g.layer, g.neuron, g.input);
END LOOP; END $$"""


def seconds(run, rounds=3):
    """The best of a few runs, or of one if it is long."""
    times = []
    while len(times) < rounds and sum(times) < 2:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def cells(matrix, *names, first):
    rows, columns = np.indices(matrix.shape).reshape(2, -1)
    return pl.DataFrame([rows + 1, columns + first, matrix.ravel()], [*names, "value"])


def step_beside_joins(database, shared):
    steps, (network, frame, inputs, targets) = 50, pixel_digits(shared)
    X, Y = (frame[names].to_numpy().astype(float) for names in (inputs, targets))
    layers = [np.column_stack(pair) for pair in zip(network.biases, network.weights, strict=True)]
    weights = [
        cells(m, "neuron", "input", first=0).with_columns(layer=np.int64(at))
        for at, m in enumerate(layers)
    ]
    create_table(database, "pixels", frame)
    create_table(database, "x", cells(np.insert(X, 0, 1, axis=1), "row", "input", first=0))
    create_table(database, "t", cells(Y, "row", "neuron", first=1))

    def joins():
        create_table(database, "w", pl.concat(weights).cast({"layer": pl.Int64}))
        database.execute("ANALYZE x, t, w")
        return seconds(partial(database.execute, JOINS.format(steps=steps)), rounds=1)

    def ours(epochs):
        keywords = {"rate": 0.2, "batch_size": None, "reduction": "sum", "existing": "replace"}
        script = postgres.training_script(
            network, "pixels", inputs, targets, name="pixels", epochs=epochs, **keywords
        )
        return seconds(partial(database.execute, script), rounds=5)

    # What ours spends once, on making its tables and planning, is shown apart.
    usual, long, short = min(joins() for _ in range(5)) / steps, ours(1000 + steps), ours(steps)
    theirs = database.execute("SELECT value FROM w WHERE input > 0 ORDER BY layer, neuron, input")
    own = np.concatenate(postgres.load_network(database, "pixels").weights, axis=None)
    np.testing.assert_allclose(own, np.ravel(theirs.fetchall()), atol=1e-9)
    step = (long - short) / 1000
    print_row("Pixel digits", "Joins, ms a step", "clearprop", "Ratio", "Set-up, ms", header=True)
    print_row(
        "12-3-2", 1e3 * usual, 1e3 * step, f"{usual / step:.1f}×", 1e3 * (short - steps * step)
    )


def random_table(rows, width):
    X = np.random.default_rng(0).standard_normal((rows, width))
    return pl.DataFrame(X, [f"x{at}" for at in range(width)]), X[:, :3].argmax(axis=1)


def training_speed(database, rows=100_000):
    print_row(f"Training on {rows:,} rows", "Batch", "Rows a second, set-up included", header=True)
    frame, labels = random_table(rows, 12)
    create_table(database, "rows", frame.with_columns(label=labels))
    for sizes, batch in ((12, 3, 3), None), ((12, 3, 3), 32), ((12, 32, 16, 3), 32):
        network = cp.Network(*sizes, activation="relu", output="softmax", loss="cross_entropy")
        keywords = {"name": "net", "epochs": 2, "batch_size": batch, "existing": "replace"}
        history = postgres.train(database, network, "rows", frame.columns, "label", **keywords)
        print_row("-".join(map(str, sizes)), batch or "all", 2 * rows / history.seconds)


def rows_a_second(connection, queries, frame):
    """Of each query, with planning, and writing the result to a temporary table."""
    create_table(connection, "cases", frame)
    connection.execute("ANALYZE cases")

    def run(query):
        connection.execute(f"CREATE TEMP TABLE result AS {query}")
        connection.execute("DROP TABLE result")

    return [len(frame) / seconds(partial(run, query), rounds=20) for query in queries]


def prediction_beside_orbital(connections, hidden):
    import orbital

    frame, labels = random_table(100_000, 12)
    with warnings.catch_warnings(action="ignore"):
        peer = MLPClassifier(hidden, max_iter=3, random_state=0)
        pipeline = Pipeline([("mlp", peer)]).fit(frame[:2000].to_pandas(), labels[:2000])
    weights, kinds = (
        [matrix.T for matrix in peer.coefs_],
        {"activation": "relu", "output": "softmax"},
    )
    network = cp.Network.from_weights(weights, peer.intercepts_, dtype="float64", **kinds)
    model = Model((network.parameters,), Target("classification", labels=(0, 1, 2)))
    features = {name: orbital.types.DoubleColumnType() for name in frame.columns}

    def theirs(dialect):
        parsed = orbital.parse_pipeline(pipeline, features=features)
        return orbital.export_sql("cases", parsed, dialect=dialect)

    for dialect, connection in connections.items():
        generators = partial(theirs, dialect), partial(cp.to_sql, model, "cases", dialect)
        queries = [generate() for generate in generators]
        times = [1e3 * seconds(generate) for generate in generators]
        rows = len(frame) if dialect == "duckdb" else FEW_ROWS
        if dialect == "duckdb" or len(hidden) == 1:
            side_by_side = rows_a_second(connection, queries, frame[:rows])
        else:  # Its query is pasted together exponentially, and planning cannot be interrupted.
            side_by_side = ["not run", *rows_a_second(connection, queries[1:], frame[:rows])]
        (alone,) = rows_a_second(connection, queries[1:], frame)
        found = np.array(connection.execute(queries[1]).fetchall())
        np.testing.assert_allclose(found[:, 1:], peer.predict_proba(frame.to_pandas()), atol=1e-9)
        shape = "-".join(map(str, network.sizes))
        print_row(shape, dialect, *times, f"{rows:,}", *side_by_side, alone)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder of public data")
    parser.add_argument("parts", nargs="*", help="only these of: step, training, prediction")
    parser.add_argument(
        "--hidden", action="append", type=layer_sizes, help="other layers to predict with, as 16,8"
    )
    options = parser.parse_args()
    parts = options.parts or ["step", "training", "prediction"]
    print(f"{__doc__}\n")
    with running_server() as address, psycopg.connect(address, autocommit=True) as database:
        if "step" in parts:
            step_beside_joins(database, options.shared)
            print()
        if "training" in parts:
            training_speed(database)
            print()
        if "prediction" in parts:
            # With JIT on, orbital is slower still. It makes no difference to clearprop.
            database.execute("SET jit = off")
            connections = {"postgres": database, "duckdb": duckdb.connect()}
            connections["sqlite"] = sqlite3.connect(":memory:")
            titles = ["orbital: ms to generate", "clearprop", "Rows", "orbital: rows a second"]
            titles += ["clearprop", "clearprop on 100,000 rows"]
            print_row("Network", "Database", *titles, header=True)
            for hidden in options.hidden or [(16,), (16, 8)]:
                prediction_beside_orbital(connections, hidden)


if __name__ == "__main__":
    main()
