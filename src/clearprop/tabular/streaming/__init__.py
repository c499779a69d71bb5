"""Trains an ensemble's members on a table that does not fit in memory, here or on a cluster.

The rows are shuffled into `shards`, and the `trainer` takes the networks through them in `rounds`.
"""
