"""Chooses the rows to hold out, so that a score says how the model will do on new ones."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clearprop.core.arrays import Array
from clearprop.core.messages import InputError, Option
from clearprop.tabular.parsing import ParsedTable
from clearprop.tabular.rows import Rows

SHARE = 0.2
MOST_ROWS = 20_000
"""By default no more are held out: they already give an accuracy to within 0.7 points."""
FEWEST_ROWS = 10
"""By default, a smaller table is not split."""


@dataclass(frozen=True)
class Holdout:
    """Holds out the rows whose positions are at least `cut`. Without one, it holds out none."""

    cut: float | None = None
    held_groups: Array | None = None
    """With both times and groups, the held-out groups. Their earlier rows are not learnt from."""
    stratified: Array | None = None
    """Positions for all the rows of a table in memory, in place of their own."""

    def sides(self, rows: Rows) -> tuple[Array, Array]:
        """Masks of the rows to learn from, and to score on. One of unknown time is in neither."""
        if self.cut is None:
            return np.ones(len(rows), bool), np.zeros(len(rows), bool)
        positions = rows.positions if self.stratified is None else self.stratified
        training = positions < self.cut
        if self.held_groups is not None and rows.groups is not None:
            training &= ~np.isin(rows.groups, self.held_groups)
        return training, positions >= self.cut


def default_share(rows: float) -> float:
    return min(SHARE, MOST_ROWS / rows) if rows >= FEWEST_ROWS else 0.0


def choose_holdout(table: ParsedTable, share: float) -> Holdout:
    """The latest rows, or else random ones. Rows of one time, or else one group, stay together."""
    if not share:
        return Holdout()
    rows, parser, stratified = table.sample, table.parser, None
    if not (parser.time or table.table.streamed):
        stratified = stratified_positions(rows.y, rows.groups, parser.seed)
    positions = rows.positions if stratified is None else stratified
    distinct, counts = np.unique(positions[~np.isnan(positions)], return_counts=True)
    if len(distinct) > 1 and round(share * len(rows)):
        nearest = abs(counts.cumsum()[:-1] - (1 - share) * counts.sum()).argmin()
        holdout = Holdout(distinct[nearest + 1], stratified=stratified)
        if parser.time and parser.group:
            found = table.map(partial(_held_groups, holdout)).values()
            holdout = replace(holdout, held_groups=np.unique(np.concatenate(list(found))))
        if holdout.sides(rows)[0].sum() >= 2:
            return holdout
    raise InputError(
        t"there are too few rows, groups or times to hold some out and learn from the others; "
        t"set {Option('holdout')} to another share, or to 0 for no score"
    )


def stratified_positions(y: Array, groups: Array | None, seed: int) -> Array:
    """(rows,): each class's groups, or rows, spread evenly from 0 to 1 in a random order.

    The first of each class is put below 0, so that no class is held out whole.
    """
    firsts = inverse = np.arange(len(y))
    if groups is not None:
        _, firsts, inverse = np.unique(groups, return_index=True, return_inverse=True)
    labels, rng = y[firsts] if y.ndim == 1 else 0 * firsts, np.random.default_rng(seed)
    counts = np.bincount(labels)
    ranks = stratified_ranks(labels, rng) - (counts.cumsum() - counts)[labels]
    positions = (ranks + rng.random(len(counts))[labels]) / counts[labels]
    return np.asarray((positions - (ranks == 0))[inverse])


def stratified_ranks(y: Array, rng: np.random.Generator) -> Array:
    """(rows,): each row's place in a random order, in which each class's rows are consecutive."""
    order = rng.permutation(len(y))
    return np.argsort(order[np.argsort(y[order], kind="stable")] if y.ndim == 1 else order)


def _held_groups(holdout: Holdout, rows: Rows, partition: int) -> Array:
    assert rows.groups is not None
    return np.unique(rows.groups[holdout.sides(rows)[1]])
