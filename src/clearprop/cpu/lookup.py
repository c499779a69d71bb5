"""The ops of a first layer that looks its weights up by the numbers of `LookupRows`."""

from typing import Any

import numpy as np

from clearprop.core.lookup import LookupLayout
from clearprop.cpu.program import CpuProgram, Matrix
from clearprop.cpu.stages import Call
from clearprop.cpu.work_split import ranges

_WIDEST = 8
"""Vectors in a panel, whose sums stay in registers."""


class LookupLayer:
    """See `kernels.lookup`. The plain numbers are left to an ordinary product."""

    def __init__(self, program: CpuProgram, layout: LookupLayout, neurons: int, rows: Matrix):
        """`rows` is the table that locates a block's rows."""
        self._program, self._layout, lanes = program, layout, program.target.lanes
        self.panels = ranges(neurons, -(-neurons // (_WIDEST * lanes)), lanes)
        self._fields: dict[str, Any] = {
            "a": Matrix(0, np.dtype(program.target.dtype).itemsize).at(0, layout.plain),
            "down": rows,
            "along": program.hold(np.array(layout.groups, np.int64)),
            "m": len(layout.categories),
            "k": len(layout.ramps),
            "rate": layout.height,
        }
        self._memos = {panel: program.integers(2) for panel in self.panels}
        self._tables: dict[tuple[range, bool], dict[str, Matrix]] = {}

    def forward(
        self, panel: range, weights: Matrix, biases: Matrix, into: Matrix
    ) -> tuple[Call, Call]:
        """An op to set up with, and one for into ← the biases and the groups' weighted sums."""
        weights, memo = weights.at(self._layout.plain, panel.start), self._memos[panel]
        tabulate = self._op("tabulate", panel, False, b=weights, start=biases, memo=memo)
        return tabulate, self._op("add", panel, False, c=into)

    def backward(self, panel: range, deltas: Matrix, zeros: Matrix, into: Matrix) -> list[Call]:
        """They add the block's gradient of the groups' weights to `into`."""
        into = into.at(self._layout.plain, panel.start)
        return [
            self._op("scatter", panel, True, b=deltas.at(0, panel.start)),
            self._op("gradient", panel, True, start=zeros, c=into),
        ]

    def _op(self, name: str, panel: range, gradient: bool, **fields: Matrix) -> Call:
        program, groups = self._program, self._layout.groups
        width = -(-len(panel) // program.target.lanes)
        if (panel, gradient) not in self._tables:
            height, length = sum(groups) + len(groups), width * program.target.lanes
            table = program.scratch(height + 1, length, private=True).rows_of(length)
            self._tables[panel, gradient] = {"d": table, "e": table.at(height)}
        fields |= self._tables[panel, gradient]
        return program.op(("lookup.panel", name, width), **self._fields, **fields)
