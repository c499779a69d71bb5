"""One DO statement that trains a network in the server.

The weights are PL/pgSQL variables. A step is one SELECT over the batch, with a column for each
neuron and a sum() for each weight's gradient, and it is planned only once.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from clearprop.core.checks import require_choice, require_count, require_number
from clearprop.core.optimizers import RULES
from clearprop.export.sql.bounds import Bounds
from clearprop.export.sql.dialects import POSTGRES
from clearprop.export.sql.terms import Term, joined, select, sql
from clearprop.model import Label
from clearprop.network import Network
from clearprop.postgres.backprop import STORED, PassTerms, arithmetic, backpropagate, weight_count
from clearprop.postgres.rows import COPY, TrainingRows
from clearprop.postgres.store import MARK, Store, comment, comment_on, dollar_quoted, literal

MOST_WEIGHTS = 10_000
"""The time to plan a step grows with the square of the number of sums."""
DIVERGED = "22003"
"""The SQLSTATE of a float's overflow."""
REACHED = "CP001"
"""The SQLSTATE of the notice that the loss has reached `until`."""

_GRADIENT = Bounds(-1e150, 1e150)
"""A larger one may overflow, which is rightly an error: training has diverged."""
_lines = "\n".join

# JIT would compile each step anew. These last until the next commit, and so leave no trace.
_SETTINGS = """
PERFORM set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true),
  set_config('client_min_messages', 'notice', true), set_config('extra_float_digits', '1', true);"""


def training_script(
    network: Network,
    table: str,
    inputs: str | Sequence[str],
    targets: str | Sequence[str],
    *,
    name: str,
    rate: float = 0.01,
    epochs: int = 100,
    batch_size: int | None = 32,
    reduction: Literal["mean", "sum"] = "mean",
    until: float | None = None,
    shuffle: bool = True,
    seed: int = 0,
    order_by: str | None = None,
    labels: Sequence[Label] | None = None,
    schema: str | None = None,
    existing: Literal["refuse", "replace", "resume"] = "refuse",
) -> str:
    """SQL that trains from `network`'s weights by SGD. Run it outside any transaction.

    It makes the tables `{name}_weights` and `{name}_history` and the function `{name}_trace`, and
    commits after an epoch at most once a second.

    Args:
        inputs: A column of numbers or booleans for each input.
        targets: One such column for each output, or one column of labels.
        batch_size: Rows to an update, or None for all.
        reduction: Whether losses and gradients are averaged or summed over rows.
        until: Stop once the loss over all rows is at most this.
        shuffle: Whether each epoch takes the rows in a new order, which `seed` fixes.
        order_by: A column that gives the rows a known order, before any shuffling.
        labels: The label of each output. By default 0, 1 and so on.
        schema: That of the table, and of what is made.
        existing: What to do if a network of this name is stored: "resume" carries on from it.
    """
    architecture, store = network.architecture, Store(name, schema)
    require_number("rate", rate, positive=True, below=STORED.high)
    require_count("epochs", epochs)
    require_count("seed", seed, least=0)
    require_choice("reduction", reduction, ("mean", "sum"))
    require_choice("existing", existing, ("refuse", "replace", "resume"))
    if batch_size is not None:
        require_count("batch_size", batch_size)
    if until is not None:
        require_number("until", until)
    if (count := weight_count(architecture)) > MOST_WEIGHTS:
        raise ValueError(f"PostgreSQL trains {MOST_WEIGHTS:,} weights at most, not {count:,}.")
    inputs, targets = ([each] if isinstance(each, str) else [*each] for each in (inputs, targets))
    labels = None if labels is None else [*labels]
    rows = TrainingRows(
        architecture, POSTGRES.identifier(table, schema), inputs, targets, labels, order_by
    )

    names = [f"w{at}" for at in range(1, count + 1)]
    x, target = ([Term([n], STORED, from_source=True) for n in each] for each in rows.names)
    one_row = backpropagate(architecture, [Term([n], STORED) for n in names], x, target)
    mean = reduction == "mean"
    epoch = _epoch(one_row, names, rows, batch_size, rate, mean, seed if shuffle else None)
    divided = " / row_count" if mean else ""
    unpacked = (arithmetic.flushed(Term([f"w[{n[1:]}]"]), STORED.floor) for n in names)

    return (
        "DO "
        + dollar_quoted(f"""
#variable_conflict use_column
DECLARE
w float8[]; g float8[]; {" ".join(f"{each} float8;" for each in names)}
batch record; batch_rows float8; batch_loss float8; step float8; row_count bigint; problem text;
first_epoch int; epoch_loss float8; losses float8[] := '{{}}'; reached boolean := false;
saved_at timestamptz := clock_timestamp();
BEGIN{_SETTINGS}
{rows.copy()}
{_start(network, store, rows, existing)}
{_lines(f"{each} := {value};" for each, value in zip(names, unpacked, strict=True))}
first_epoch := (SELECT coalesce(max(epoch) + 1, 0) FROM {store.history});

FOR this_epoch IN first_epoch .. first_epoch + {epochs - 1} LOOP
epoch_loss := 0;
{epoch}
epoch_loss := epoch_loss{divided};
losses := losses || epoch_loss;
w := ARRAY[{", ".join(names)}];
IF NOT ({STORED.high} > ALL (w) AND {STORED.low} < ALL (w)) THEN
  RAISE 'training diverged by epoch %', this_epoch + 1 USING ERRCODE = '{DIVERGED}';
END IF;
{"" if until is None else _bound(one_row, until, divided, epochs)}
IF reached OR this_epoch = first_epoch + {epochs - 1}
  OR clock_timestamp() > saved_at + interval '1 second' THEN{store.save(architecture, "w")}
INSERT INTO {store.history} SELECT this_epoch - cardinality(losses) + place, loss
FROM unnest(losses) WITH ORDINALITY AS each (loss, place);
COMMIT;{_SETTINGS}
-- Sending this also shows the server whether the client has gone.
RAISE NOTICE 'epoch %: loss %', this_epoch + 1, epoch_loss;
losses := '{{}}'; saved_at := clock_timestamp();
END IF;
EXIT WHEN reached;
END LOOP;

IF reached THEN RAISE NOTICE 'reached the loss bound' USING ERRCODE = '{REACHED}'; END IF;
DROP TABLE {COPY};
END""")
        + ";\n"
    )


def _start(network: Network, store: Store, rows: TrainingRows, existing: str) -> str:
    """Statements that leave the starting weights in `w`, and the store ready."""
    architecture = network.architecture
    if existing == "resume":
        return f"""
IF {comment_on(store.weights)} IS DISTINCT FROM {literal(comment(architecture))} THEN
  RAISE USING MESSAGE = {literal(f"{store.weights} holds no network of this kind to resume")};
END IF;
IF {comment_on(store.history)} IS DISTINCT FROM {literal(MARK + rows.meaning)} THEN
  RAISE 'to resume, give the same columns and labels in the same order: %',
    substr({comment_on(store.history)}, {len(MARK) + 1});
END IF;
w := {store.flat_weights};"""
    pairs = zip(network.weights, network.biases, strict=True)
    flat = np.concatenate([np.column_stack(pair).ravel() for pair in pairs]).tolist()
    if not all(abs(weight) < STORED.high for weight in flat):
        raise ValueError(f"The network's weights must be finite and below {STORED.high:g}.")
    drop = store.drop() if existing == "replace" else ""
    create = store.create(architecture, rows.meaning)
    return f"{drop}{create}\nw := '{{{', '.join(map(repr, flat))}}}';"


def _epoch(
    one_row: PassTerms,
    weights: list[str],
    rows: TrainingRows,
    batch_size: int | None,
    rate: float,
    mean: bool,
    seed: int | None,
) -> str:
    """Statements that update the weights after each batch, and add to `epoch_loss`."""
    columns = [name for names in rows.names for name in names]
    unnested = ", ".join(f"unnest(batch.{name}) AS {name}" for name in columns)
    sums = {
        "gradient": joined("ARRAY[", ",\n    ", map(_sum, one_row.gradient()), "]"),
        "loss": _sum(one_row.loss),
        "size": Term(["count(*)"]),
    }
    gradient = [Term([f"g[{at}]"], _GRADIENT) for at in range(1, len(weights) + 1)]
    updated = arithmetic.apply(
        RULES["sgd"]["w"],
        w=[Term([name], STORED) for name in weights],
        g=gradient,
        rate=[Term(["step"], Bounds(rate / 2**63, rate))],
    )
    step = f"""{select(sums, f"(SELECT {unnested}) AS rows" if batch_size else COPY, POSTGRES)}
INTO g, batch_loss, batch_rows;
epoch_loss := epoch_loss + batch_loss;
step := {POSTGRES.constant(rate)}{" / batch_rows" if mean else ""};
""" + _lines(
        f"{name} := {arithmetic.flushed(value, STORED.floor)};"
        for name, value in zip(weights, updated, strict=True)
    )
    if batch_size is None:
        return step
    order = (
        "place" if seed is None else f"hashint8extended(place, {seed % 2**31 << 32} + this_epoch)"
    )
    return f"""FOR batch IN SELECT {", ".join(f"array_agg({name}) AS {name}" for name in columns)}
FROM (SELECT *, (row_number() OVER (ORDER BY {order}) - 1) / {batch_size} AS number
  FROM {COPY}) AS rows
GROUP BY number ORDER BY number LOOP
{step}
END LOOP;"""


def _bound(one_row: PassTerms, until: float, divided: str, epochs: int) -> str:
    """The loss met in an epoch is that of older weights, so the bound is checked on the new."""
    bound, loss = POSTGRES.constant(until), select({"loss": _sum(one_row.loss)}, COPY, POSTGRES)
    return f"""IF epoch_loss <= {bound} OR this_epoch = first_epoch + {epochs - 1} THEN
reached := ({loss}){divided} <= {bound};
END IF;"""


def _sum(term: Term) -> Term:
    return sql(t"sum({term})")
