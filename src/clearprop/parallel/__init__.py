"""Where work runs: on the threads of this process, or on a Dask cluster."""
