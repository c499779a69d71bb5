"""From a table to a scored model, and from a later table to predictions. Start at `fit.py`."""
