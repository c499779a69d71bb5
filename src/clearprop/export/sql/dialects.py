"""Everything in which the three databases differ."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from string.templatelib import Template

from clearprop.core.checks import require_choice
from clearprop.export.sql.bounds import LARGEST

type Form = Callable[[object], Template]
"""SQL around one operand."""

STORED_COLUMNS = 1600
"""The most that a table or a view has in PostgreSQL."""


@dataclass(frozen=True)
class Dialect:
    name: str
    title: str
    columns: int
    """The most entries in a select list."""
    nesting: int
    """How deep terms may nest in one expression."""
    fence: str
    """Ends a stage, and stops the planner from pasting its columns into every place of use."""
    number: str
    """A float64 literal, from Python's spelling."""
    greatest: str
    least: str
    text: Form
    """Any cell as text that sorts by code point, whatever the column's collation."""
    character: str
    """The function that gives the character of a code point."""
    is_text: Form
    """Whether a cell is of a type to be read as text, and not cast to a number."""
    as_double: Form
    """A cell that is not `is_text` as a number. It must compile for a cell of any type."""
    matrix_cell: Form
    """A network's input as a number. Other text is NULL or an error, and never 0."""
    has_digit: Form
    in_thousands: Form
    """Whether text is a number whose thousands are set off by commas."""
    parse_number: Form
    """Lower-case text as a number, or NULL."""
    date_text: Form
    """A date, a timestamp or text as text, with dates spelt as in ISO 8601."""
    parse_date: Form
    """Upper-case ISO 8601 text as seconds since 1970, in UTC unless it names a zone, or NULL."""
    name_bytes: int | None = None
    """Longer names are cut off."""

    def constant(self, value: float) -> str:
        text = self.number.format(repr(float(value)))
        return f"({text})" if text.startswith("-") else text

    def literal(self, value: object) -> str:
        if isinstance(value, str):
            text = _enclosed(value, "'")
            # A PostgreSQL setting decides what a backslash means in plain quotes, but not in E''.
            return "E" + text.replace("\\", "\\\\") if "\\" in text and self is POSTGRES else text
        return self.constant(value) if isinstance(value, float) else str(value).upper()

    def matched(self, text: str) -> str:
        """As `Dialect.text` gives it. In PostgreSQL that is ASCII, which suits any encoding."""
        if self is not POSTGRES:
            return text
        data = text.replace("\\", "\\\\").encode()
        return "".join(chr(byte) if byte < 128 else f"\\{byte:o}" for byte in data)

    def identifier(self, name: str, schema: str | None = None) -> str:
        if not name:
            raise ValueError("A name in SQL cannot be empty.")
        return ".".join(_enclosed(part, '"') for part in (schema, name) if part)

    def new_identifier(self, name: str, schema: str | None = None) -> str:
        if self._cut(name) != name:
            raise ValueError(f"{self.title} cuts names off at {self.name_bytes} bytes: {name!r}.")
        return self.identifier(name, schema)

    def folded(self, name: str) -> str:
        """Names that fold alike are the same column. Only ASCII letters lose their case."""
        return self._cut(name) if self is POSTGRES else name.encode().lower().decode()

    def fitted(self, names: Iterable[str]) -> list[str]:
        """As one table can hold them: cut to length, and with _1, _2 after any that fold alike."""
        fitted: dict[str, str] = {}
        for name in names:
            tries = (self._cut(name, f"_{copy}" if copy else "") for copy in count())
            free = next(each for each in tries if self.folded(each) not in fitted)
            fitted[self.folded(free)] = free
        return list(fitted.values())

    def _cut(self, name: str, ending: str = "") -> str:
        room = self.name_bytes and self.name_bytes - len(ending)
        return name.encode()[:room].decode(errors="ignore") + ending

    def finite(self, number: object) -> Template:
        """A condition. It fails for NaN too, which sorts last where it is not NULL."""
        return t"abs({number}) <= {self.constant(LARGEST)}"


def _enclosed(text: str, quote: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}.")
    return quote + text.replace(quote, 2 * quote) + quote


_FOURS = "(0[48]|[2468][048]|[13579][26])"
# Only days that exist, as PostgreSQL makes an error of any other.
_DATE = (
    "^(([0-9][0-9][0-9][1-9]|[0-9][0-9][1-9]0|[0-9][1-9]00|[1-9]000)-"
    "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    f"|([0-9][0-9]{_FOURS}|{_FOURS}00)-02-29)"
)
_TIME = "[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
_ZONE = "(Z|UTC|[-+](0[0-9]|1[0-5])(:?[0-5][0-9])?)"
_THOUSANDS = "^[-+]?[1-9][0-9]?[0-9]?(,[0-9][0-9][0-9])+([.][0-9]*)?$"
_NAIVE, _ZONED = f"{_DATE}({_TIME})?$", f"{_DATE}{_TIME} ?{_ZONE}$"

POSTGRES = Dialect(
    name="postgres",
    title="PostgreSQL",
    columns=1664,
    nesting=40,
    fence=" OFFSET 0",
    number="{}::float8",
    greatest="greatest",
    least="least",
    text=lambda x: t"(encode(convert_to(CAST({x} AS text), 'UTF8'), 'escape') COLLATE \"C\")",
    character="chr",
    is_text=lambda x: (
        t"pg_typeof({x}) <> ALL ('{{float8,float4,int8,int4,int2,numeric}}'::regtype[])"
    ),
    # Money and booleans have no direct cast.
    as_double=lambda x: t"CAST(CAST({x} AS text) AS float8)",
    matrix_cell=lambda x: t"CAST({x} AS float8)",
    has_digit=lambda x: t"regexp_replace({x}, E'\\\\\\\\[0-7]{{3}}', '', 'g') ~ '[0-9]'",
    in_thousands=lambda x: t"{x} ~ '{_THOUSANDS}'",
    parse_number=lambda x: (
        t"CASE WHEN {x} ~ '^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-2]?[0-9]?[0-9])?$' "
        t"THEN CAST({x} AS float8) END"
    ),
    date_text=lambda x: t"((to_json({x}) #>> '{{}}') COLLATE \"C\")",
    parse_date=lambda x: (
        t"date_part('epoch', CASE WHEN {x} ~ '{_NAIVE}' THEN CAST({x} AS timestamp) "
        t"WHEN {x} ~ '{_ZONED}' THEN CAST({x} AS timestamptz) AT TIME ZONE 'UTC' END)"
    ),
    name_bytes=63,
)
DUCKDB = Dialect(
    name="duckdb",
    title="DuckDB",
    columns=100_000,
    nesting=40,
    fence="",
    number="{}::DOUBLE",
    greatest="greatest",
    least="least",
    text=lambda x: t'(CAST({x} AS VARCHAR) COLLATE "binary")',
    character="chr",
    is_text=lambda x: t"typeof({x}) = 'VARCHAR'",
    as_double=lambda x: t"CAST({x} AS DOUBLE)",
    matrix_cell=lambda x: t"TRY_CAST({x} AS DOUBLE)",
    has_digit=lambda x: t"regexp_matches({x}, '[0-9]')",
    in_thousands=lambda x: t"regexp_matches({x}, '{_THOUSANDS}')",
    parse_number=lambda x: t"TRY_CAST({x} AS DOUBLE)",
    date_text=lambda x: t"CAST({x} AS VARCHAR)",
    parse_date=lambda x: (
        t"CASE WHEN regexp_matches({x}, '{_NAIVE}') THEN epoch(TRY_CAST({x} AS TIMESTAMP)) "
        t"WHEN regexp_matches({x}, '{_ZONED}') THEN epoch(TRY_CAST({x} AS TIMESTAMPTZ)) END"
    ),
)


def _wholly_real(x: object) -> Template:
    """SQLite's cast never fails, but its comparison converts only text that is wholly a number."""
    return t"CASE WHEN CAST({x} AS REAL) = {x} THEN CAST({x} AS REAL) END"


SQLITE = Dialect(
    name="sqlite",
    title="SQLite",
    columns=2000,
    nesting=8,  # Its parser has a stack of 100 symbols.
    fence=" LIMIT -1 OFFSET 0",
    number="{}",
    greatest="max",
    least="min",
    text=lambda x: t"(CAST({x} AS TEXT) COLLATE BINARY)",
    character="char",
    is_text=lambda x: t"typeof({x}) = 'text'",
    as_double=lambda x: t"CAST({x} AS REAL)",
    matrix_cell=_wholly_real,
    has_digit=lambda x: t"{x} GLOB '*[0-9]*'",
    in_thousands=lambda x: (
        t"{x} || '.' LIKE printf('%,d.%%', replace({x}, ',', '')) AND {x} NOT LIKE '%.%,%'"
    ),
    parse_number=_wholly_real,
    date_text=lambda x: t"CAST({x} AS TEXT)",
    # It would take 30 February for a day in March. Its clock counts milliseconds, so the fraction
    # of a second is read apart.
    parse_date=lambda x: (
        t"CASE WHEN date(substr({x}, 1, 10), '+0 days') = substr({x}, 1, 10) "
        t"THEN CASE WHEN substr({x}, 20, 1) = '.' THEN "
        t"strftime('%s', substr({x}, 1, 19) || ltrim(substr({x}, 20), '.0123456789')) "
        t"+ CAST(substr({x}, 20) AS REAL) ELSE strftime('%s', {x}) + 0.0 END END"
    ),
)
DIALECTS = {dialect.name: dialect for dialect in (POSTGRES, DUCKDB, SQLITE)}


def dialect_named(name: str) -> Dialect:
    require_choice("dialect", name, DIALECTS)
    return DIALECTS[name]
