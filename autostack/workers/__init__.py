"""Where fits run: in processes on this machine, on a Dask cluster, or in the calling thread."""
