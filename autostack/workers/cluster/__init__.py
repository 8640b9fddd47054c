"""Fits on an existing Dask cluster."""

from autostack.workers.cluster.dispatch import DaskExecutor

__all__ = ["DaskExecutor"]
