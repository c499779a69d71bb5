"""How people write words, numbers and dates in a cell."""
