"""A table's cells as numbers, read in SQL as `tables.columns.convert_column` reads them."""

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping

from clearprop.columns.schema import Column
from clearprop.export.spellings import (
    DOTTED_I,
    NUMBER_KEY,
    missing_words,
    plain_keys,
    variants,
)
from clearprop.export.sql.bounds import Bounds
from clearprop.export.sql.dialects import DUCKDB, POSTGRES, Dialect
from clearprop.export.sql.terms import Term, sql
from clearprop.io.spellings.words import BOOLEANS, PADDING

FROM_BOOLEAN = "CASE {0} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {0} END"
_DIGITS = "'0123456789'"
_MOST_CASES = 100
"""Longer lookups are searched by the database, as a CASE tries its branches one by one."""
_SECONDS = Bounds(-1e13, 1e13, 1e-7)


class Cells:
    """One column, whose `value` is a number, or a key to look up among `keys`."""

    def __init__(self, cell: Term, column: Column, keys: Collection[str], dialect: Dialect) -> None:
        self._cell, self._column, self._dialect = cell, column, dialect
        self.readable: Term | None = None
        """False where text has digits, but in a spelling that only Python reads."""
        if column.kind == "number":
            self.value = self._number()
        elif column.kind == "date":
            self.value = self._date()
        else:
            self.value = self._key(plain_keys(dict.fromkeys(keys or BOOLEANS, 0)))

    def look_up(self, values: Mapping[str, float], otherwise: float) -> Term:
        dialect, values = self._dialect, plain_keys(values)
        found = _search(self.value, values, dialect)
        numbers = list(values.values())
        if not math.isnan(otherwise):
            numbers.append(otherwise)
            template = "CASE WHEN {0} IS NOT NULL THEN coalesce({1}, {2}) END"
            found = sql(template, self.value, found, dialect.constant(otherwise))
        least = min(map(abs, filter(None, numbers)), default=1)
        found.bounds = Bounds(min(numbers), max(numbers), least)
        return found

    def _number(self) -> Term:
        dialect = self._dialect
        # Testing twice costs less than a column for the answer.
        is_text, again = (sql(dialect.is_text, self._cell) for _ in range(2))
        text = sql(
            "CASE WHEN {0} THEN {1} END", is_text, self._folded(sql(dialect.text, self._cell))
        )
        parsed = sql(dialect.parse_number, self._plain(text))
        self._require_parsed(text, parsed)
        typed = sql(dialect.as_double, self._cell)
        number = sql("CASE WHEN {0} THEN {1} ELSE {2} END", again, parsed, typed)
        return sql(f"CASE WHEN {dialect.finite('{0}')} THEN {{0}} END", number)

    def _plain(self, text: Term) -> Term:
        """A number without its unit or its groups of thousands, and with a decimal point."""
        column = self._column
        # A unit leaves a space behind, so that 1h30 does not become 130.
        bare = self._replaced(text, {column.unit or "$": " ", "- ": "-"})
        bare = sql("trim({0})", bare)
        grouped = self._dialect.in_thousands
        if column.decimal == ",":  # A lone 1.234 may be a database's own spelling.
            bare = self._replaced(bare, {".": " ", ",": ".", " ": ","})
            grouped += " AND {0} LIKE '%.%'"
        return sql(
            f"CASE WHEN {grouped} THEN replace({{0}}, ',', '') ELSE {FROM_BOOLEAN} END", bare
        )

    def _date(self) -> Term:
        text = sql("upper({0})", self._folded(sql(self._dialect.date_text, self._cell)))
        seconds = sql(self._dialect.parse_date, text)
        seconds.bounds = _SECONDS
        self._require_parsed(text, seconds)
        return seconds

    def _require_parsed(self, text: Term, parsed: Term) -> None:
        """Text without digits is missing, and so are the words for missing that have some."""
        errors = [word for word in missing_words(self._column) if re.search("[0-9]", word)]
        self.readable = sql(
            "({0} IS NULL OR {1} IS NOT NULL OR NOT {2} OR lower({0}) IN ({3}))",
            *(text, parsed, sql(self._dialect.has_digit, text)),
            ", ".join(map(self._dialect.literal, errors)),
        )

    def _key(self, keys: Collection[str]) -> Term:
        text, letters = sql(self._dialect.text, self._cell), set().union(*keys)
        if DOTTED_I.lower()[1] in letters:  # Before `lower`, which may drop the dot.
            text = self._replaced(text, {DOTTED_I: DOTTED_I.lower()})
        text = self._folded(text)
        capitals = {v: k for k in sorted(letters) if not k.isascii() for v in variants(k)}
        text = self._replaced(text, capitals)
        if any(map(NUMBER_KEY.fullmatch, keys)):
            text = self._one_spelling(text)
        listed = ", ".join(map(self._dialect.literal, missing_words(self._column)))
        return sql("CASE WHEN {0} NOT IN ({1}) THEN {0} END", text, listed)

    def _one_spelling(self, text: Term) -> Term:
        """`words.keys`, without regular expressions, which SQLite lacks."""
        template = "CASE WHEN substr({0}, 1, 1) IN ('+', '-') THEN substr({0}, 2) ELSE {0} END"
        unsigned = sql(template, text)
        fraction = sql("ltrim({0}, {1})", unsigned, _DIGITS)
        key = sql(
            "CASE WHEN {2} = {1} THEN {0} WHEN {2} = '' THEN ltrim({0}, '+') "
            "WHEN rtrim({2}, {3}) = '.' OR rtrim({2}, {3}) = ',' AND length({2}) IN (2, 3) "
            "THEN rtrim(rtrim(replace(ltrim({0}, '+'), ',', '.'), '0'), '.') ELSE {0} END",
            *(text, unsigned, fraction, _DIGITS),
        )
        if not (digits := self._column.digits):
            return key
        return sql(
            "CASE WHEN ltrim({0}, {1}) = '' AND length({0}) BETWEEN 1 AND {2} "
            "THEN substr({3} || {0}, length({0}) + 1) ELSE {0} END",
            *(key, _DIGITS, str(digits), self._dialect.literal("0" * digits)),
        )

    def _folded(self, text: Term) -> Term:
        """Trimmed text, in which at least the ASCII letters are in lower case."""
        dialect = self._dialect
        padding = " || ".join(dialect.character.format(ord(c)) for c in PADDING if c != "\0")
        return sql("lower(trim({0}, {1}))", text, padding)

    def _replaced(self, text: Term, changes: Mapping[str, str]) -> Term:
        for pair in changes.items():
            text = sql("replace({0}, {1}, {2})", text, *map(self._dialect.literal, pair))
        return text


def _search(key: Term, values: dict[str, float], dialect: Dialect) -> Term:
    """The key's value, or NULL."""
    pairs = [(dialect.literal(each), dialect.constant(value)) for each, value in values.items()]
    if len(pairs) <= _MOST_CASES:
        return sql("CASE {0}{1} END", key, "".join(f" WHEN {k} THEN {v}" for k, v in pairs))
    if dialect is DUCKDB:
        table = ", ".join(f"({k}, {v})" for k, v in pairs)
        return sql("(SELECT v FROM (VALUES {1}) AS known (k, v) WHERE k = {0})", key, table)

    def as_json(items: Iterable[tuple[str, float]]) -> str:
        return dialect.literal(json.dumps(dict(items), ensure_ascii=False))

    if dialect is POSTGRES:
        return sql("CAST(CAST({1} AS jsonb) ->> {0} AS float8)", key, as_json(values.items()))
    # SQLite would index neither. So the sorted keys are cut into pages, and one page is scanned.
    items, size = sorted(values.items()), math.isqrt(len(values))
    page: list[str | Term] = ["CASE"]
    for first in reversed(range(0, len(items), size)):
        start, text = dialect.literal(items[first][0]), as_json(items[first : first + size])
        page += [" WHEN ", key, f" >= {start} THEN {text}"]
    return sql("(SELECT value FROM json_each({1} END) WHERE key = {0})", key, Term(page))
