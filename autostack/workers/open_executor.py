"""The executor that a search's settings ask for."""

from autostack.settings import Settings
from autostack.workers.executor import Executor
from autostack.workers.local import LocalExecutor
from autostack.workers.local.address_space import fit_into_limit

PRELOAD = ("autostack.nesting.crossfit", "autostack.nesting.scoring", "lightgbm")


def open_executor(settings: Settings) -> Executor:
    """Local workers begin to load at once, so call this before anything slow."""
    fit_into_limit()
    if settings.cluster is None:
        return LocalExecutor(settings.jobs, settings.memory, PRELOAD)
    from autostack.workers.cluster import DaskExecutor

    return DaskExecutor(settings.cluster, imports=PRELOAD)
