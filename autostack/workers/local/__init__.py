"""Fits in processes on this machine."""

from autostack.workers.local.pool import LocalExecutor

__all__ = ["LocalExecutor"]
