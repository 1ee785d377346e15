"""Running a job on many items: on this machine's cores, or on a Dask cluster."""
