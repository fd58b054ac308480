"""One build on several machines: split into CI jobs, or on a Dask cluster."""
