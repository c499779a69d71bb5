"""The formulas of `core`, printed as Triton functions that pick one by a constant name."""

import linecache
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

import triton
import triton.language as tl

from clearprop.core.activations import ACTIVATIONS
from clearprop.core.expression import Expr, evaluate, variable
from clearprop.core.losses import LOSSES, loss_formulas
from clearprop.core.optimizers import RULES

_SPELLINGS = {
    "constant": "tl.full((), {0!r}, DTYPE)",
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
    "absolute": "tl.abs({0})",
    "less": "{0} < {1}",
    "where": "tl.where({0}, {1}, {2})",
    "maximum": "tl.maximum({0}, {1}, tl.PropagateNan.ALL)",
    "minimum": "tl.minimum({0}, {1}, tl.PropagateNan.ALL)",
    "exp": "tl.exp({0})",
    "log": "tl.log({0})",
    "sqrt": "tl.sqrt({0})",
    "tanh": "1 - 2 / (tl.exp(2 * {0}) + 1)",
}


def _statements(formulas: list[Expr], variables: list[str]) -> list[str]:
    lines: list[str] = []

    def naming(spelling: str) -> Callable[..., str]:
        def operation(*operands: object) -> str:
            lines.append(f"x{len(lines)} = {spelling.format(*operands)}")
            return f"x{len(lines) - 1}"

        return operation

    operations = {name: naming(spelling) for name, spelling in _SPELLINGS.items()}
    results = evaluate(formulas, operations, {name: name for name in variables})
    return [*lines, f"result = {', '.join(results)}"]


def _function(name: str, variables: str, cases: Mapping[str, list[Expr]]) -> Any:
    """`name(CASE, *variables)`. Triton reads a function's source, so the source is registered."""
    names = variables.split()
    lines = [
        f"def {name}(CASE: tl.constexpr, {', '.join(names)}):",
        f"    DTYPE: tl.constexpr = {names[0]}.dtype",
    ]
    for case, formulas in cases.items():
        lines.append(f"    if CASE == {case!r}:")
        lines += [f"        {line}" for line in _statements(formulas, names)]
    source, file = "\n".join([*lines, "    return result\n"]), f"<{__name__}.{name}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    namespace = {"tl": tl, "__name__": __name__}
    exec(compile(source, file, "exec"), namespace)
    return triton.jit(namespace[name])


def _losses() -> dict[str, list[Expr]]:
    cases = {}
    for loss, output in product(LOSSES, ACTIVATIONS):
        with suppress(ValueError):  # Not every loss suits every output.
            formulas = loss_formulas(loss, output)
            cases[f"{loss}/{output}"] = [formulas.value, formulas.delta]
    return cases


activate = _function("activate", "z", {name: [f.value] for name, f in ACTIVATIONS.items()})
slope = _function("slope", "a z", {name: [f.slope] for name, f in ACTIVATIONS.items()})
loss_and_delta = _function("loss_and_delta", "z a t huber_delta", _losses())
apply_rule = _function(
    "apply_rule",
    "w m v g rate decay correction beta1 beta2 epsilon",
    {name: [rule.get(key, variable(key)) for key in "wmv"] for name, rule in RULES.items()},
)
