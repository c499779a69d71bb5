"""What training stores in the database: the weights, the loss history and a trace function."""

import json
from dataclasses import asdict, dataclass, replace
from itertools import count, pairwise

from clearprop.core.architecture import Architecture
from clearprop.export.sql.dialects import POSTGRES
from clearprop.export.sql.terms import Term, joined, select
from clearprop.postgres.backprop import STORED, backpropagate, weight_count

MARK = "clearprop: "
"""Begins the comment on each table, so that a table of the user's is never taken for ours."""

literal = POSTGRES.literal


@dataclass(frozen=True)
class Store:
    name: str
    schema: str | None = None

    @property
    def weights(self) -> str:
        return POSTGRES.new_identifier(f"{self.name}_weights", self.schema)

    @property
    def history(self) -> str:
        return POSTGRES.new_identifier(f"{self.name}_history", self.schema)

    @property
    def trace(self) -> str:
        return POSTGRES.new_identifier(f"{self.name}_trace", self.schema)

    @property
    def flat_weights(self) -> str:
        """An array in the order that `backpropagate` takes."""
        return (
            f"ARRAY(SELECT value FROM {self.weights}, unnest(weights || bias) WITH ORDINALITY "
            "AS each (value, place) ORDER BY layer, neuron, place)"
        )

    def create(self, architecture: Architecture, meaning: str) -> str:
        """Statements that make the empty store. `meaning` is `TrainingRows.meaning`."""
        layers = enumerate(architecture.sizes[1:])
        return f"""
CREATE TABLE {self.weights} (
  layer int, neuron int, weights float8[] NOT NULL, bias float8 NOT NULL,
  PRIMARY KEY (layer, neuron));
CREATE TABLE {self.history} (epoch int PRIMARY KEY, loss float8 NOT NULL);
COMMENT ON TABLE {self.weights} IS {literal(comment(architecture))};
COMMENT ON TABLE {self.history} IS {literal(MARK + meaning)};
INSERT INTO {self.weights} SELECT layer, neuron, '{{}}', 0
FROM (VALUES {", ".join(map(str, layers))}) AS layers (layer, size),
  generate_series(0, size - 1) AS neuron;
CREATE FUNCTION {self.trace} (inputs float8[], targets float8[])
RETURNS TABLE (layer int, neuron int, z float8, a float8, delta float8, dw float8[], db float8)
LANGUAGE plpgsql STABLE STRICT SET jit = off SET plan_cache_mode = force_generic_plan
SET search_path FROM CURRENT AS {dollar_quoted(self._trace_body(architecture))};"""

    def drop(self) -> str:
        """Statements that drop the store, if it exists and clearprop made it."""
        return f"""
IF {comment_on(self.weights)} ^@ '{MARK}' AND {comment_on(self.history)} ^@ '{MARK}' THEN
  DROP TABLE {self.weights}, {self.history};
  DROP FUNCTION IF EXISTS {self.trace} (float8[], float8[]);
END IF;"""

    def save(self, architecture: Architecture, array: str) -> str:
        """Write the flat `array` into the weights table."""
        layers, start = [], 1
        for layer, (inputs, neurons) in enumerate(pairwise(architecture.sizes)):
            layers.append((layer, start, inputs))
            start += (inputs + 1) * neurons
        first = "start + neuron * (size + 1)"
        return f"""
UPDATE {self.weights}
SET weights = {array}[{first} : {first} + size - 1], bias = {array}[{first} + size]
FROM (VALUES {", ".join(map(str, layers))}) AS layers (number, start, size) WHERE layer = number;"""

    def _trace_body(self, architecture: Architecture) -> str:
        inputs, *_, outputs = architecture.sizes
        weights = [Term([f"w[{at + 1}]"], STORED) for at in range(weight_count(architecture))]
        x, target = (
            [Term([f"{name}[{at + 1}]"]) for at in range(size)]
            for name, size in (("inputs", inputs), ("targets", outputs))
        )
        arrays = {
            f"{part}{number}": joined("ARRAY[", ", ", terms, "]")
            for number, layer in enumerate(backpropagate(architecture, weights, x, target).layers)
            for part, terms in vars(layer).items()
        }
        layers = ", ".join(
            f"({at}, inputs{at}, z{at}, a{at}, delta{at})" for at in range(architecture.depth)
        )
        return f"""
#variable_conflict use_column
DECLARE w float8[] := {self.flat_weights};
BEGIN
IF cardinality(inputs) <> {inputs} OR cardinality(targets) <> {outputs}
  OR array_position(inputs || targets, NULL) IS NOT NULL THEN
  RAISE 'a trace needs {inputs} inputs and {outputs} targets, none of them NULL';
END IF;
RETURN QUERY SELECT layer, place::int - 1, z, a, delta,
  ARRAY(SELECT delta * x FROM unnest(xs) AS x), delta
FROM ({select(arrays, None, POSTGRES)}) AS pass,
  LATERAL (VALUES {layers}) AS layers (layer, xs, zs, activations, deltas),
  unnest(zs, activations, deltas) WITH ORDINALITY AS neurons (z, a, delta, place)
ORDER BY 1, 2;
END"""


def comment(architecture: Architecture) -> str:
    return MARK + json.dumps(asdict(replace(architecture, dtype="float64")))


def architecture_in(text: str) -> Architecture:
    """The inverse of `comment`."""
    fields = json.loads(text.removeprefix(MARK))
    return Architecture(**fields | {"activations": tuple(fields["activations"])})


def comment_on(table: str) -> str:
    """SQL for a table's comment. It is NULL if there is none, or no such table."""
    return f"obj_description(to_regclass({literal(table)}), 'pg_class')"


def dollar_quoted(code: str) -> str:
    tag = next(tag for tag in (f"$code{number}$" for number in count()) if tag not in code)
    return f"{tag}{code}\n{tag}"
