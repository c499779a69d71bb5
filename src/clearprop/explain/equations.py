"""A layer's equations as format strings, such as "1 / (1 + exp(−{z}))".

They are printed from the formulas that the engine runs, so they cannot drift from them.
"""

from collections.abc import Callable
from typing import NamedTuple

from clearprop.core.activations import ACTIVATIONS
from clearprop.core.architecture import Architecture
from clearprop.core.expression import Expr, Operations, evaluate
from clearprop.core.losses import loss_formulas

_LONGEST = 70
"""An activation whose formula is longer is printed by name."""
_CHOICE, _SUM, _PRODUCT, _ATOM = range(4)


class _Printed(NamedTuple):
    text: str
    binding: int = _ATOM

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def _infix(symbol: str, binding: int, associative: bool) -> Callable[..., _Printed]:
    return lambda left, right: _Printed(
        f"{left.within(binding)} {symbol} {right.within(binding + (not associative))}", binding
    )


def _call(name: str) -> Callable[..., _Printed]:
    return lambda *operands: _Printed(f"{name}({', '.join(each.text for each in operands)})")


_TEXT: Operations = {
    "constant": lambda value: _Printed(f"{value:.5g}".replace("-", "−")),
    "add": _infix("+", _SUM, True),
    "subtract": _infix("−", _SUM, False),
    "multiply": _infix("×", _PRODUCT, True),
    "divide": _infix("/", _PRODUCT, False),
    "less": lambda left, right: _Printed(f"{right.text} > {left.text}", _CHOICE),
    "negative": lambda x: _Printed(f"−{x.within(_ATOM)}", _PRODUCT),
    "absolute": lambda x: _Printed(f"|{x.text}|"),
    "where": lambda test, yes, no: _Printed(f"({yes.text} if {test.text}, else {no.text})"),
    "maximum": _call("max"),
    "minimum": _call("min"),
    **{name: _call(name) for name in ("exp", "log", "sqrt", "tanh")},
}


def equations(
    architecture: Architecture, layer: int, divisor: int = 1
) -> dict[str, dict[str, str]]:
    """For "forward", "loss" and "backward": each quantity, in order, with its right-hand side."""
    name = architecture.activations[layer]
    fields = {each: _Printed(f"{{{each}}}") for each in "zat"}
    fields["huber_delta"] = _TEXT["constant"](architecture.huber_delta)
    if name == "softmax":
        fields["z"] = _Printed("{z} − {log Σ exp(z)}", _SUM)

    def printed(formula: Expr, short: str | None = None) -> str:
        text: str = evaluate([formula], _TEXT, fields)[0].text
        return short if short and len(text) > _LONGEST else text

    forward = {"z": "{sum} + {bias}", "a": printed(ACTIVATIONS[name].value, f"{name}({{z}})")}
    if layer < architecture.depth - 1:
        slope = printed(ACTIVATIONS[name].slope, f"{name}′({{z}})")
        return {
            "forward": forward,
            "loss": {},
            "backward": {"slope": slope, "δ": "{∂L/∂a} × {slope}"},
        }

    formulas = loss_formulas(architecture.loss, name)
    loss, backward = printed(formulas.value), {"δ": printed(formulas.delta)}
    if architecture.loss == "cross_entropy" and name == "softmax":  # Shorter, and the same.
        loss, backward = "−{t} × log({a})", {"δ": "{a} × {Σt} − {t}"}
    elif name == "softmax":  # Raising one z lowers every output of its row.
        backward = {"g": backward["δ"], "δ": "{g} − {a} × {Σg}"}
    if divisor > 1:
        backward["δ"] = f"({backward['δ']}) / {divisor}"
    return {"forward": forward, "loss": {"loss": loss}, "backward": backward}
