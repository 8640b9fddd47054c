"""Giving a newly fitted model the threshold that the user set on an earlier one."""

from dataclasses import replace

import numpy as np

from autostack.search.records import Result
from autostack.validation.intervals import Jackknife


def with_threshold(result: Result, threshold: float) -> Result:
    """A metric on labels is then estimated at that threshold, and not at the tuned one."""
    problem, model, estimate = result.setup.problem, result.model, result.estimate
    if problem.task.positive is None:  # the new table has more classes
        return result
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
