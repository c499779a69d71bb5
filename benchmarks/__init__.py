"""Side-by-side measurements. Run each module with `python -m`, on a quiet machine."""
