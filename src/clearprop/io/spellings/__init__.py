"""How people write words, numbers and dates in a cell.

Each parser takes one cell's folded text (see `words.fold`). A table and a lone row both use it.
"""
