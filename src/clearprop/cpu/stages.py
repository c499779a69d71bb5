"""Work for one thread, stages of independent works, and ways to need fewer meetings of threads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from clearprop.core.dataset import MAX_ROWS
from clearprop.cpu.records import WHOLE, Op

Call = tuple[Op, Op]
"""An op for the first thread, and what to add to it for each further thread."""


@dataclass
class Work:
    """Ops for one thread to run on each block of rows [first, last) of a pass. See `Task`."""

    body: list[Call]
    cost: float = 1
    first: int = 0
    last: int = MAX_ROWS
    local: bool = False
    """Whether it is all of its stage's work on those rows, and needs no other rows."""
    setup: list[Call] = field(default_factory=list)
    block: int = MAX_ROWS
    proportional: bool = False
    position: int | None = None

    @classmethod
    def on(cls, rows: range, body: list[Call], row_cost: float = 1, local: bool = False) -> Work:
        return cls(body, len(rows) * row_cost, rows.start, rows.stop, local)

    def then(self, other: Work) -> Work:
        return replace(self, body=self.body + other.body, setup=self.setup + other.setup)

    def on_share(self, share: int, shares: int, block: int = MAX_ROWS) -> Work:
        """This work, for one of several equal shares of each pass's rows."""
        first, last = WHOLE * share // shares, WHOLE * (share + 1) // shares
        return replace(self, first=first, last=last, block=block, proportional=True, cost=1)


Stage = list[Work]
"""Works that are independent of each other. Stages run in order."""


def chain(works: Iterable[Work]) -> Work:
    """Works on all rows, one after another."""
    whole = Work([])
    for work in works:
        whole.body += work.body
        whole.setup += work.setup
    return whole


def spread(stage: Stage) -> Stage:
    """Place the works along the line that threads divide evenly. A lone one is the leader's."""
    done, whole = 0.0, sum(work.cost for work in stage)
    for work in stage:
        if work.position is None:
            work.position = int((done + work.cost / 2) / whole * WHOLE) if len(stage) > 1 else 0
        done += work.cost
    return stage


def merged(stages: Iterable[Stage]) -> Iterator[Stage]:
    """Join neighbours that one thread does alone, or in which each thread keeps to its own rows."""
    last: Stage = []
    for stage in filter(None, stages):
        pairs = list(zip(last, stage, strict=False))
        if len(last) == len(stage) == 1 or (
            len(last) == len(stage)
            and all(
                x.local and y.local and (x.first, x.last) == (y.first, y.last) for x, y in pairs
            )
        ):
            last = [x.then(y) for x, y in pairs]
        else:
            if last:
                yield last
            last = stage
    if last:
        yield last
