"""Fits the recipe to a table that is read in parts, in this process or on a Dask cluster.

Three passes go over the parts: `survey` draws a sample, `census` counts the rows and takes the
held-out ones, and `shards` deals the others at random. The `ensemble` then trains in `rounds`.
"""
