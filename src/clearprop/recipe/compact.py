"""One network within a budget of weights, for targets such as inline SQL."""

from dataclasses import replace
from itertools import pairwise

from clearprop.recipe.styles import Style


def most_inputs(budget: int) -> int:
    """The inputs that leave room for a first layer of about 24 neurons."""
    return budget // 32


def styles(
    usual: list[Style], ends: tuple[int, int], budget: int, layers: tuple[int, ...] | None
) -> list[Style]:
    """The styles with the widest two hidden layers that fit between the (inputs, outputs)."""

    def count(hidden: tuple[int, ...]) -> int:
        return sum(
            (inputs + 1) * neurons for inputs, neurons in pairwise((ends[0], *hidden, ends[1]))
        )

    choices = [*((width, width) for width in range(128, 3, -1)), ()] if layers is None else [layers]
    fitting = [hidden for hidden in choices if count(hidden) <= budget]
    if not fitting:
        raise ValueError(
            f"a compact model has at most {budget:,} weights, but this one needs "
            f"{count(choices[-1]):,}; use fewer columns or smaller layers"
        )
    # Alone, and small, a network can afford to train for longer.
    return [replace(style, layers=fitting[0], epochs=3 * style.epochs) for style in usual]
