"""A table too large for memory, as a sequence of parts that can each be read alone."""

from clearprop.tables.parts.opening import is_lazy, open_parts, open_table
from clearprop.tables.parts.part import Part
from clearprop.tables.parts.table import Parts

__all__ = ["Part", "Parts", "is_lazy", "open_parts", "open_table"]
