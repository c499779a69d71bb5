"""How good a model's outputs are, beside those of a model that ignores every column."""

from collections.abc import Iterable

import numpy as np

from clearprop.core.arrays import Array
from clearprop.model import Target
from clearprop.tabular.target import UNKNOWN

_LEAST_PROBABILITY = 1e-15
_MOST_RANKS = 2**20

type Truth = tuple[Array, Array | None]
"""Some rows' y, and their weights if they have any."""
type Scores = dict[str, float | None]
"""None where a score has no meaning, such as R² of a constant."""


def scores(target: Target, outputs: Array, y: Array, weights: Array | None = None) -> Scores:
    """`outputs` is as `Model.outputs` gives it. Several targets' scores are averaged."""
    board = Scoreboard(target)
    board.add(outputs, y, weights)
    return board.scores()


def constant_scores(target: Target, constant: Array, partitions: Iterable[Truth]) -> Scores:
    """The scores of always giving the `constant` (outputs,)."""
    board = Scoreboard(target)
    for y, weights in partitions:
        board.add(np.broadcast_to(constant, (len(y), len(constant))), y, weights)
    return board.scores()


class Scoreboard:
    """Scores of rows that come a partition at a time, in bounded memory."""

    def __init__(self, target: Target) -> None:
        self._target, self.rows, self._weight = target, 0, 0.0
        self._sums: dict[str, Array] = {}
        self._origin: Array | None = None
        self._ranks = _Ranks()

    def add(self, outputs: Array, y: Array, weights: Array | None = None) -> None:
        target, weights = self._target, np.ones(len(y)) if weights is None else weights
        self.rows, self._weight = self.rows + len(y), self._weight + weights.sum()

        def add_up(**terms: Array) -> None:
            for name, values in terms.items():
                self._sums[name] = self._sums.get(name, 0) + np.einsum("r,r...", weights, values)

        if target.task == "regression":
            # Measured from a value among them, the targets' squares lose nothing to their mean.
            self._origin = np.median(y, axis=0) if self._origin is None else self._origin
            errors, moved = outputs - y, y - self._origin
            add_up(y=y, squared=errors**2, absolute=abs(errors), moved=moved, spread=moved**2)
            return
        if target.task == "multilabel":
            right, likelihood = (outputs > 0.5) == y, np.where(y, outputs, 1 - outputs)
            add_up(y=y)
        else:
            right = outputs.argmax(axis=1) == y
            likelihood = outputs[np.arange(len(y)), y] * (y != UNKNOWN)
            counts = np.bincount(y - UNKNOWN, weights, len(target.labels) + 1)[1:]
            self._sums["y"] = self._sums.get("y", 0) + counts
        add_up(accuracy=right, log_loss=0 - np.log(likelihood.clip(_LEAST_PROBABILITY, 1)))
        if len(target.labels) == 2:
            self._ranks.add(outputs[:, 1], np.array([y == 0, y == 1]) * weights)

    @property
    def mean_y(self) -> Array:
        """(outputs,): each target's mean, or each label's share."""
        return self._sums["y"] / self._weight

    def scores(self) -> Scores:
        means = {name: total / self._weight for name, total in self._sums.items()}
        if self._target.task != "regression":
            found: Scores = {name: float(means[name].mean()) for name in ("accuracy", "log_loss")}
            return found | ({"auc": self._ranks.auc()} if len(self._target.labels) == 2 else {})
        squares, spread = means["squared"], means["spread"] - means["moved"] ** 2
        return {
            "rmse": float(np.sqrt(squares).mean()),
            "mae": float(means["absolute"].mean()),
            "r2": float(1 - (squares / spread).mean()) if spread.all() else None,
        }


class _Ranks:
    """How many noes and yeses were given each probability.

    Once there are over 2²⁰ different ones and yet more come, neighbours are pooled, by dropping
    the last bits of their odds. Odds keep probabilities near 1 apart, as floats do those near 0.
    """

    def __init__(self) -> None:
        self._keys, self._counts = np.empty(0, np.int64), np.empty((2, 0))
        self._waiting: list[tuple[Array, Array]] = []
        self._dropped_bits = 0

    def add(self, chances: Array, counts: Array) -> None:
        """(rows,) probabilities of a yes, and each row's (2, rows) weight as a no and as a yes."""
        if sum(len(each) for each, _ in self._waiting) > _MOST_RANKS // 2:
            self._count_waiting()
            while len(self._keys) > _MOST_RANKS:
                self._dropped_bits += 1
                self._pool(self._keys >> 1, self._counts)
        chances = chances.astype(float).clip(0, 1)
        with np.errstate(divide="ignore"):  # Positive floats are in the order of their bits.
            odds = abs(chances / (1 - chances)).view(np.int64)
        self._waiting.append((odds >> self._dropped_bits, counts))

    def auc(self) -> float | None:
        """The chance that a yes is ranked above a no. A tie counts as half."""
        self._count_waiting()
        noes, yeses = self._counts
        pairs = noes.sum() * yeses.sum()
        return float((yeses * (noes.cumsum() - noes / 2)).sum() / pairs) if pairs else None

    def _count_waiting(self) -> None:
        keys, counts = map(np.hstack, zip((self._keys, self._counts), *self._waiting, strict=True))
        self._pool(keys[order := keys.argsort()], counts[:, order])
        self._waiting = []

    def _pool(self, keys: Array, counts: Array) -> None:
        """Hold the sorted `keys` once each."""
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        self._keys, self._counts = keys[firsts], np.add.reduceat(counts, firsts, axis=1)
