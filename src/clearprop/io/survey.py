"""What a whole column shows, for the cells of one part that leave it open.

`1,234` or `01/02/2024` must mean the same in every part, whichever cells stand beside it there.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from clearprop.io.spellings.numbers import Mark


@dataclass(frozen=True)
class Survey:
    """Puts questions to the parts of a table in order, until one answers, and each only once."""

    frames: Callable[[], Iterable[pl.DataFrame]]
    decimal: Mark | None
    """The decimal mark that the table's first rows show."""
    _origins: Mapping[str, str] = field(default_factory=dict)
    _answers: dict[tuple[str, object], Any] = field(default_factory=dict)

    def first[Answer](
        self, name: str, question: Callable[[pl.Series], Answer | None]
    ) -> Answer | None:
        origin = self._origins.get(name, name)
        if (origin, question) not in self._answers:
            answers = (question(frame[origin].alias(name)) for frame in self.frames())
            self._answers[origin, question] = next((a for a in answers if a is not None), None)
        answer: Answer | None = self._answers[origin, question]
        return answer

    def renamed(self, names: Mapping[str, str]) -> Self:
        origins = {new: self._origins.get(old, old) for old, new in names.items()}
        return replace(self, _origins=origins)
