"""Errors and notes as values, which Python and the command line each put in their own words."""

import warnings
from collections.abc import Callable
from pathlib import Path
from string.templatelib import Template, convert
from typing import NamedTuple

_PACKAGE = str(Path(__file__).parents[1])


class Option(NamedTuple):
    """An option that a message mentions. It is a keyword in Python and a flag in a command."""

    name: str
    value: object = None
    """What to set it to, if the message says."""

    def as_keyword(self) -> str:
        return f"the option {self.name}{'' if self.value is None else f' to {self.value!r}'}"


class Message(Exception):
    """Its text is a template string, which may hold an `Option` or another message."""

    def __init__(self, text: Template | str, column: str | None = None) -> None:
        # Other values become text at once, so that a message can be pickled and keeps no table.
        self.parts: list[str | Option] = []
        self.column = column
        """The column that it is about, if any."""
        for part in [text] if isinstance(text, str) else text:
            if isinstance(part, str):
                self.parts.append(part)
            elif isinstance(part.value, Message):
                self.parts += part.value.parts
                self.column = self.column or part.value.column
            elif isinstance(part.value, Option):
                self.parts.append(part.value)
            else:
                self.parts.append(format(convert(part.value, part.conversion), part.format_spec))
        super().__init__(self.worded(Option.as_keyword))

    def worded(self, spell: Callable[[Option], str]) -> str:
        return "".join(part if isinstance(part, str) else spell(part) for part in self.parts)


class InputError(Message, ValueError):
    """A table or an option cannot be used as it is."""


class Note(Message, UserWarning):
    """Something was skipped, repaired or left out, and the work went on."""

    def warn(self) -> None:
        warnings.warn(self, skip_file_prefixes=(_PACKAGE,))
