"""From a table's columns to an accurate model, with no tuning."""
