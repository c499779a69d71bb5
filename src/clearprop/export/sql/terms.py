"""Pieces of SQL as a graph, printed as a chain of SELECTs that computes each piece once.

SQL has no variables, and writing a neuron out wherever it is used would grow exponentially with
depth. So a piece that is used twice becomes a column of an earlier SELECT, or *stage*.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from string.templatelib import Template

from clearprop.export.sql.bounds import Bounds
from clearprop.export.sql.dialects import Dialect

_GROUP = 16


@dataclass(eq=False, slots=True)
class Term:
    parts: Sequence[str | Term]
    bounds: Bounds = field(default_factory=Bounds)
    named: bool = False
    """Whether it gets a column even if it is used once."""
    early: bool = False
    """Whether it gets one as soon as it can, so that its operands need not be carried along."""
    from_source: bool = False
    """Whether it is a column of the FROM clause, which only the first stage can see."""

    def __str__(self) -> str:
        """Written out in full, which suits only a term that shares nothing."""
        return "".join(map(str, self.parts))

    @property
    def operands(self) -> list[Term]:
        return [part for part in self.parts if type(part) is Term]


def sql(template: Template) -> Term:
    """A term from a template string. Its values are terms, templates, or SQL that is quoted."""
    values = (part if isinstance(part, str) else part.value for part in template)
    return Term([sql(value) if isinstance(value, Template) else value for value in values])


def joined(before: str, between: str, terms: Iterable[Term], after: str) -> Term:
    return Term([before, *[part for term in terms for part in (between, term)][1:], after])


def tree(opening: str, between: str, terms: list[Term], early: bool = False) -> Term:
    """A long sum or the like, in groups, as every database limits an expression's depth."""
    while len(terms) > 1:
        groups = [terms[first : first + _GROUP] for first in range(0, len(terms), _GROUP)]
        terms = [joined(opening, between, g, ")") if len(g) > 1 else g[0] for g in groups]
        for term in terms:
            term.early = early
    return terms[0]


def select(outputs: Mapping[str, Term], source: str | None, dialect: Dialect) -> str:
    """A query from `source` for the `outputs`, whose keys are quoted names."""
    roots = list(outputs.values())
    order = _operands_first(roots)
    stage_of = _schedule(order, roots, dialect.nesting)
    last_use = _last_uses(order, roots, stage_of)
    first = max(stage_of.values(), default=0) + 1

    text: dict[Term, str] = {}
    stages: dict[int, list[str]] = defaultdict(list)
    for number, term in enumerate(order):
        text[term] = "".join([text[part] if type(part) is Term else part for part in term.parts])  # type: ignore[misc]
        if stage := first if term.from_source else stage_of.get(term):
            name = f"v{number}"
            stages[stage].append(f"{text[term]} AS {name}")
            for later in range(last_use[term] + 1, stage):
                stages[later].append(name)
            text[term] = name
    stages[0] = [f"{text[term]} AS {name}" for name, term in outputs.items()]

    if (width := max(map(len, stages.values()))) > dialect.columns:
        raise ValueError(
            f"This network needs {width:,} values at once, and {dialect.title} allows "
            f"{dialect.columns:,} in a SELECT. Use fewer columns, outputs or neurons in a layer."
        )
    steps = []
    for number, stage in enumerate(sorted(stages, reverse=True), 1):
        query = "SELECT\n  " + ",\n  ".join(stages[stage]) + (f"\nFROM {source}" if source else "")
        source = f"clearprop_stage_{number}"
        steps.append(f"{source} AS ({query}{dialect.fence if stage < first else ''})")
    return "WITH " + ",\n".join(steps[:-1]) + "\n" + query if len(steps) > 1 else query


def _operands_first(roots: list[Term]) -> list[Term]:
    order: list[Term] = []
    seen: set[Term] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        term, ready = stack.pop()
        if ready:
            order.append(term)
        elif term not in seen:
            seen.add(term)
            stack.append((term, True))
            stack += [(each, False) for each in reversed(term.operands) if each not in seen]
    return order


def _schedule(order: list[Term], outputs: list[Term], nesting: int) -> dict[Term, int]:
    """The stage of each term that gets a column. Stages count back from the final one, 0.

    A term is computed as late as it can be, so that few columns are carried along.
    """
    uses, stage_of = Counter(outputs), {}
    first_use, depths = dict.fromkeys(outputs, 0), dict.fromkeys(outputs, 0)
    for term in reversed(order):
        if not (operands := term.operands):
            continue
        stage, depth = first_use[term], depths[term]
        if uses[term] > 1 or (depth and term.named) or term.early or depth >= nesting:
            stage_of[term], stage, depth = stage + 1, stage + 1, 0
        uses.update(operands)
        for operand in operands:
            first_use[operand] = max(first_use.get(operand, 0), stage)
            depths[operand] = depth + 1
    for term in order:
        if term.early:
            stage_of[term] = min(_columns_in(term, stage_of), default=stage_of[term] + 1) - 1
    return stage_of


def _columns_in(term: Term, stage_of: dict[Term, int]) -> Iterator[int]:
    """The stages of the columns that a term reads."""
    for operand in term.operands:
        yield from [stage_of[operand]] if operand in stage_of else _columns_in(operand, stage_of)


def _last_uses(
    order: list[Term], outputs: list[Term], stage_of: dict[Term, int]
) -> dict[Term, int]:
    last_use = dict.fromkeys(outputs, 0)
    for term in reversed(order):
        stage = stage_of.get(term, last_use[term])
        for operand in term.operands:
            last_use[operand] = min(last_use.get(operand, stage), stage)
    return last_use
