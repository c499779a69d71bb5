"""The partitions of a table that is too large for memory. Each can be read alone."""
