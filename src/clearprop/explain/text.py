"""Numbers, lists and tables as text."""

import math
import sys
from collections.abc import Iterable, Sequence
from typing import Literal, SupportsFloat


def number(value: SupportsFloat) -> str:
    return f"{float(value) + 0.0:.4g}"  # Adding zero turns −0 into 0.


def operand(value: float) -> str:
    """Near ±1 it has more digits, or the 1 − a in a saturated neuron's slope would read as 0."""
    gap = abs(1 - abs(value))
    digits = min(3 - math.floor(math.log10(gap)), 12) if 0 < gap < 0.01 else 4
    return f"{value + 0.0:.{digits}g}"


def listed(items: Sequence[object], most: int = 5) -> str:
    """Such as "1, 4 and 7", or "1, 4, 7, 8, 9 and 20 more"."""
    words = [*map(str, items[:most]), *[f"{len(items) - most:,} more"] * (len(items) > most)]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def table(
    lines: Iterable[Sequence[str]], left_out: int = 0, justify: Literal["left", "right"] = "right"
) -> str:
    """Cells in aligned columns. The first column holds names, and `justify` aligns the others."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    cells = [[Text(cell) for cell in line] for line in lines]  # As Text, they are never markup.
    others = (Column(justify=justify) for _ in cells[0][1:])
    grid = Table.grid(Column(), *others, padding=(0, 0, 0, 2), pad_edge=True)
    for line in cells:
        grid.add_row(*line)
    drawn = Console(width=sys.maxsize).render_lines(grid, pad=False)
    rows = ["".join(segment.text for segment in line).rstrip() for line in drawn]
    return "\n".join([*rows, *[f"  … {left_out:,} more"] * (left_out > 0)])
