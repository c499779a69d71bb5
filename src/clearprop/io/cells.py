"""A file's cells before they are typed, and the options that settle how it is read."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self, get_args

import polars as pl

from clearprop.core.checks import require_count
from clearprop.core.messages import InputError, Note, Option
from clearprop.io.names import find_column, fold_name
from clearprop.io.spellings.numbers import Mark

Format = Literal["csv", "parquet", "xlsx", "jsonl", "arff", "libsvm", "fann"]
Kind = Literal["number", "category", "boolean", "date"]


class NoRowsError(InputError):
    """A file is empty, which is no fault if it is one of many."""


class ReadNote(Note):
    """`what` was skipped or repaired, `count` times. `where` is the first place."""

    def __init__(self, what: str, where: str, count: int = 1) -> None:
        self.what, self.where, self.count = what, where, count
        super().__init__(f"{what}: {count:,} ({'first: ' if count > 1 else ''}{where})")

    def __reduce__(self) -> tuple[type[Self], tuple[str, str, int]]:
        return type(self), (self.what, self.where, self.count)


def summed(notes: Iterable[ReadNote]) -> tuple[ReadNote, ...]:
    """One note for each kind of thing that happened, with the total count."""
    totals: dict[str, ReadNote] = {}
    for note in notes:
        first = totals.get(note.what)
        total = first and ReadNote(note.what, first.where, first.count + note.count)
        totals[note.what] = total or note
    return tuple(totals.values())


@dataclass(frozen=True)
class ReadOptions:
    """What to assume about a file. Whatever is None is worked out from the file."""

    format: Format | None = None
    encoding: str | None = None
    separator: str | None = None  # one character; a space stands for any run of spaces and tabs
    header: bool | None = None
    decimal: Mark | None = None
    day_first: bool | None = None
    sheet: str | None = None
    skip_lines: int | None = None  # above the table
    header_rows: int | None = None
    as_text: tuple[str, ...] = ()  # columns whose cells must stay exactly as they are
    keep_empty_rows: bool = False  # so that each row gets its prediction
    expected: tuple[str, ...] = ()  # a model's column names, by which a header is known
    expected_header_rows: int = 1  # in the table that it learnt from

    def __post_init__(self) -> None:
        for name, choices in ("format", get_args(Format)), ("decimal", get_args(Mark)):
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(t"{Option(name)} is one of {choices}, not {value!r}")
        for name, least in ("skip_lines", 0), ("header_rows", 1):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), least=least)
        if (mark := self.separator) is not None and (len(mark) != 1 or mark in '"\r\n'):
            raise InputError(t"{Option('separator')} is one character, such as ';', not {mark!r}")


@dataclass(frozen=True)
class Cells:
    """A table as its file has it.

    A column of `frame` is text unless its type is beyond doubt, so `007` and `1.234` are still as
    they were written.
    """

    frame: pl.DataFrame
    options: ReadOptions  # as given, with the format, encoding, separator and header as found
    notes: tuple[ReadNote, ...] = ()  # what was skipped or repaired
    targets: tuple[str, ...] = ()  # the columns that the format itself marks as outputs
    kinds: dict[str, Kind] = field(default_factory=dict)  # the kinds that the format declares
    first_row: int = 0  # the rows above them, if they are a partition of a table
    original_names: dict[str, str] = field(default_factory=dict)  # of the columns since renamed

    def without_totals(self) -> Self:
        note = ReadNote("rows of totals skipped", "the last row")
        return replace(self, frame=self.frame.head(-1), notes=(*self.notes, note))

    def renamed(self, names: Sequence[str]) -> Self:
        """The cells under a header of these names."""
        renames = dict(zip(self.frame.columns, names, strict=True))
        return replace(
            self,
            frame=self.frame.rename(renames),
            options=replace(self.options, header=True),
            targets=tuple(renames[name] for name in self.targets),
            kinds={renames[name]: kind for name, kind in self.kinds.items() if name in renames},
            original_names={new: self.original_names.get(old, old) for old, new in renames.items()},
        )

    def series(self, name: str | int) -> pl.Series:
        """The cells of the column that `find_column` finds."""
        with suppress(pl.exceptions.ColumnNotFoundError):
            if isinstance(name, str):
                return self.frame[name]  # without listing the names, as there may be thousands
        if isinstance(name, str) and (alike := self._by_folded_name.get(fold_name(name))):
            return self.frame[find_column(alike, name)]
        if self.options.format == "libsvm" and str(name)[:1] == "x" and str(name)[1:].isdecimal():
            return pl.zeros(self.frame.height, eager=True).alias(str(name))  # zeros are left out
        try:
            return self.frame[find_column(self.frame.columns, name)]
        except ValueError as error:
            if self.options.header is False:
                raise InputError(
                    t"{error}; the file was read as having no header; if it has one, "
                    t"set {Option('header')}"
                ) from None
            raise

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.frame.columns:
            names.setdefault(fold_name(name), []).append(name)
        return names
