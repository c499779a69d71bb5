"""A table as a learning problem: its inputs, its answers, its held-out rows and its score."""
