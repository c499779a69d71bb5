"""A table too large for memory, as a sequence of parts that can each be read alone."""

from clearprop.io.partitions.opening import is_lazy, open_parts, open_table
from clearprop.io.partitions.part import Part
from clearprop.io.partitions.table import Parts

__all__ = ["Part", "Parts", "is_lazy", "open_parts", "open_table"]
