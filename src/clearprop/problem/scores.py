"""How good a model's outputs are, beside those of a model that ignores every column."""

from collections.abc import Iterable

import numpy as np

from clearprop.core.arrays import Array
from clearprop.model import Target
from clearprop.problem.answers import UNKNOWN

_LEAST_PROBABILITY = 1e-15
_MOST_RANKS = 2**20

Scores = dict[str, float | None]
"""None where a score has no meaning, such as R² of a constant."""


def scores(target: Target, outputs: Array, answers: Array) -> Scores:
    """`outputs` is as `Model.outputs` gives it. Several targets' scores are averaged."""
    board = Scoreboard(target)
    board.add(outputs, answers)
    return board.scores()


def baseline_scores(target: Target, learnt: Array, answers: Array) -> Scores:
    """Of always giving the mean of the `learnt` answers, or each label's share of them."""
    return constant_scores(target, answer_sums(target, learnt) / len(learnt), [answers])


def constant_scores(target: Target, constant: Array, parts: Iterable[Array]) -> Scores:
    """Of always giving the `constant` outputs, on answers that come in parts."""
    board = Scoreboard(target)
    for answers in parts:
        board.add(np.broadcast_to(constant, (len(answers), len(constant))), answers)
    return board.scores()


def answer_sums(target: Target, answers: Array) -> Array:
    """(outputs,): each target's sum, or each label's count."""
    if target.task == "classification":
        return np.bincount(answers[answers != UNKNOWN], minlength=len(target.labels))
    return np.asarray(answers.sum(axis=0))


class Scoreboard:
    """Scores of rows that come a part at a time, in bounded memory."""

    def __init__(self, target: Target) -> None:
        self._target, self.rows = target, 0
        self._sums: dict[str, Array] = {}
        self._origin: Array | None = None
        self._ranks = _Ranks()

    def add(self, outputs: Array, answers: Array) -> None:
        target = self._target
        self.rows += len(answers)
        if target.task == "regression":
            # Measured from a value among them, the answers' squares lose nothing to their mean.
            self._origin = np.median(answers, axis=0) if self._origin is None else self._origin
            errors, moved = outputs - answers, answers - self._origin
            self._sum(squared=errors**2, absolute=abs(errors), moved=moved, moved_squared=moved**2)
            return
        if target.task == "multilabel":
            right, likelihood = (outputs > 0.5) == answers, np.where(answers, outputs, 1 - outputs)
        else:
            right = outputs.argmax(axis=1) == answers
            likelihood = outputs[np.arange(len(answers)), answers] * (answers != UNKNOWN)
        self._sum(accuracy=right, log_loss=0 - np.log(likelihood.clip(_LEAST_PROBABILITY, 1)))
        if len(target.labels) == 2:
            self._ranks.add(outputs[answers == 0, 1], outputs[answers == 1, 1])

    def scores(self) -> Scores:
        means = {name: total / self.rows for name, total in self._sums.items()}
        if self._target.task != "regression":
            found: Scores = {name: float(mean.mean()) for name, mean in means.items()}
            return found | ({"auc": self._ranks.auc()} if len(self._target.labels) == 2 else {})
        squares, spread = means["squared"], means["moved_squared"] - means["moved"] ** 2
        return {
            "rmse": float(np.sqrt(squares).mean()),
            "mae": float(means["absolute"].mean()),
            "r2": float(1 - (squares / spread).mean()) if spread.all() else None,
        }

    def _sum(self, **terms: Array) -> None:
        for name, values in terms.items():
            self._sums[name] = self._sums.get(name, 0) + values.sum(axis=0)


class _Ranks:
    """How many noes and yeses were given each probability.

    Once there are over 2²⁰ different ones and yet more come, neighbours are pooled, by dropping
    the last bits of their odds. Odds keep probabilities near 1 apart, as floats do those near 0.
    """

    def __init__(self) -> None:
        self._keys, self._counts = np.empty(0, np.int64), np.empty((2, 0))
        self._waiting: list[tuple[Array, Array]] = []
        self._dropped_bits = 0

    def add(self, noes: Array, yeses: Array) -> None:
        if sum(len(each) for pair in self._waiting for each in pair) > _MOST_RANKS // 2:
            self._count_waiting()
            while len(self._keys) > _MOST_RANKS:
                self._dropped_bits += 1
                self._pool(self._keys >> 1, self._counts)
        self._waiting.append((noes, yeses))

    def auc(self) -> float | None:
        """The chance that a yes is ranked above a no. A tie counts as half."""
        self._count_waiting()
        noes, yeses = self._counts
        pairs = noes.sum() * yeses.sum()
        return float((yeses * (noes.cumsum() - noes / 2)).sum() / pairs) if pairs else None

    def _count_waiting(self) -> None:
        keys, counts = [self._keys], [self._counts]
        for answer, parts in enumerate(zip(*self._waiting, strict=True)):
            chances = np.concatenate(parts, dtype=float).clip(0, 1)
            with np.errstate(divide="ignore"):  # Positive floats are in the order of their bits.
                keys.append(np.sort(abs(chances / (1 - chances)).view(np.int64)))
            keys[-1] >>= self._dropped_bits
            counts.append(np.broadcast_to(np.eye(2)[:, [answer]], (2, len(chances))))
        every = np.concatenate(keys)
        order = every.argsort(kind="stable")  # which merges the sorted runs
        self._pool(every[order], np.hstack(counts)[:, order])
        self._waiting = []

    def _pool(self, keys: Array, counts: Array) -> None:
        """Hold the sorted `keys` once each."""
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        self._keys, self._counts = keys[firsts], np.add.reduceat(counts, firsts, axis=1)
