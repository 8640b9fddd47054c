"""Giving a newly fitted model the threshold that the user set on an earlier one."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from autostack.errors import AutostackError
from autostack.search.records import Result
from autostack.tracking import StoredSearch, find_model
from autostack.tracking.models.registry import THRESHOLD
from autostack.validation.intervals import Jackknife


def own_threshold(stored: StoredSearch, tracking_uri: str | None) -> float | None:
    """That of the version which the user named, or else of the champion, or else of the run."""
    if stored.name is None:
        return None
    versions = [None, stored.version]  # None finds the champion
    for version in reversed(versions) if stored.by_version else versions:
        with suppress(AutostackError):  # there is no champion, or its search is damaged
            model = find_model(stored.name, tracking_uri=tracking_uri, version=version)
            if THRESHOLD in model.tags and (
                model.run_id == stored.run_id or _flags(model.search) == _flags(stored)
            ):
                return float(model.tags[THRESHOLD])
    return None


def _flags(stored: StoredSearch) -> tuple[str | None, str]:
    """What a threshold is about: the target, and its positive class."""
    return stored.target, str(stored.setup.problem.task.positive_label)


def with_threshold(result: Result, threshold: float) -> Result:
    """A metric on labels is then estimated at that threshold, and not at the tuned one."""
    problem, model, estimate = result.setup.problem, result.model, result.estimate
    model.threshold = threshold
    if problem.metric.on_labels:
        rows = np.flatnonzero(~np.isnan(result.predictions[:, 0]))
        jackknife = Jackknife(problem.metric, problem.task, problem.rows(rows), seed=problem.seed)
        errors = jackknife.errors(result.predictions[rows], [threshold])
        score = problem.metric.score(errors.whole)
        estimate = replace(estimate, value=score, interval=jackknife.interval(errors))
    promise = estimate.value, estimate.interval
    model.origin_ = model.origin_ and replace(model.origin_, threshold=threshold, estimate=promise)
    notices = [notice for notice in result.notices if notice.kind != "threshold"]
    return replace(result, estimate=estimate, notices=notices)
