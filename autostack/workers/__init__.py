"""Where fits run: in processes on this machine, or on a Dask cluster.

One process, the coordinator, runs the search and writes to MLflow. Workers only fit, on one thread
each, and any of them can be killed. `executor` has the interface, and `local` and `cluster` its two
implementations.
"""
