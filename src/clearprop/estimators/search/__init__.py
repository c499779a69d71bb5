"""`SearchCV`: scikit-learn's search, with all of its fits run side by side."""
