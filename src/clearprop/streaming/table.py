"""A streamed table as the recipe takes it, and the plan of how it is dealt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clearprop.columns.fitting import MOST_CELLS, Encoded, FeatureLimits
from clearprop.core.arrays import Array
from clearprop.recipe.ensemble import Ensemble
from clearprop.recipe.extent import Extent
from clearprop.recipe.options import FitOptions
from clearprop.recipe.problem import Problem
from clearprop.streaming.crews import Handle
from clearprop.streaming.ensemble import StreamedEnsemble
from clearprop.streaming.rows import Reader, Rows
from clearprop.streaming.shards import Dealer, Judges
from clearprop.streaming.survey import Survey

SHARD_ROWS, _SHARD_CELLS = 2**18, 2**24
_MOST_SHARDS = 4096
"""Every part gives every shard a piece, so past this many it is the shards that grow."""
ROWS_PER_COPY = 250_000
"""Copies of a network divide its steps. With fewer rows than this each, it ends up worse."""
_AVERAGES = 16
"""The fewest in an epoch."""
_SAMPLE_CELLS = 48_000_000
_THINNEST_ROWS = 2_000_000


@dataclass(frozen=True)
class StreamedTable:
    """A `recipe.fit.Stream`: the rows below `cut`, or all."""

    survey: Survey
    reader: Reader
    sample: Rows
    cut: float | None
    counts: Array
    """(parts,): its rows."""
    extent: Extent

    def thinned(self, detail: FeatureLimits) -> FeatureLimits:
        """As many inputs as the table would have in memory, until that is very few."""
        inputs = MOST_CELLS // min(self.extent.rows, _THINNEST_ROWS)
        return replace(detail, inputs=min(detail.inputs, inputs, _SAMPLE_CELLS // len(self.sample)))

    def ensemble(
        self, encoded: Encoded, problem: Problem, folds: Array, members: int, options: FitOptions
    ) -> Ensemble:
        crew, rows, networks = self.survey.crew, problem.rows, 2 * members
        lanes = min(crew.slots(), networks * max(rows // ROWS_PER_COPY, 1))
        if journal := options.journal:  # The weights depend on them, so a resumed fit keeps them.
            noted = journal.get(f"{rows}") or {"lanes": np.array([lanes])}
            journal.put(f"{rows}", noted)
            lanes = int(noted["lanes"][0])
        averaged = lanes > networks
        # Copies must not drift far apart, and a time limit is only heard between rounds.
        most_rows = SHARD_ROWS / (4 if averaged or options.time_limit else 1)
        shards = min(rows / min(most_rows, _SHARD_CELLS / encoded.encoder.width), _MOST_SHARDS)
        shards = max(shards, _AVERAGES * lanes / networks if averaged else 1)
        weights = self.sample.table.weights
        dealer = Dealer(
            self.reader,
            encoded.encoder,
            np.array(problem.target.centres),
            np.array(problem.target.scales),
            1.0 if weights is None else float(weights.max()),
            Judges.of(self.sample, folds, members),
            self.cut,
            self.survey.rate,
            self.counts,
            lanes * int(np.ceil(shards / lanes)),
        )
        deal = partial(self._deal, dealer, folds, encoded.out_of_fold, lanes)
        return StreamedEnsemble(encoded, problem, folds, members, options, crew, lanes, deal)

    def _deal(
        self, dealer: Dealer, folds: Array, numbers: dict[int, Array], lanes: int
    ) -> Sequence[Handle]:
        parts, depths = self.survey.parts, list(map(dealer.depth, self.counts.tolist()))
        last = dealer.pile(self.sample, folds, numbers, len(parts), len(self.sample))
        return self.survey.crew.deal(dealer, parts, depths, last, lanes)
