"""Evaluating stored models on a labelled file, and keeping the result with each."""

import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from sklearn.utils import Bunch

from autostack.errors import AutostackError
from autostack.table.reading import read_table
from autostack.tracking import StoredModel
from autostack.tracking.migrations.service import load_in_service
from autostack.tracking.runs.evaluations import log_evaluation


def evaluate(
    stored: Sequence[StoredModel],
    path: str | PathLike[str],
    *,
    by: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    tracking_uri: str | None = None,
) -> list[Bunch]:
    """A result for each model, in which those after the first have their difference from it."""
    if len(targets := {one.target for one in stored}) > 1:
        listed = " and ".join(map(repr, sorted(targets)))
        raise AutostackError(f"These versions predict {listed}, so they cannot be compared.")
    models = [load_in_service(one) for one in stored]
    first = models[0]
    table = read_table(path, columns=first.required_columns_, sheet=sheet, encoding=encoding)
    results = []
    for one, model in zip(stored, models, strict=True):
        result = model.evaluate(table, by=by, versus=None if model is first else first)
        which = {"name": one.name, "version": one.version, "run_id": one.run_id}
        results.append(Bunch(**which, target=one.target, **result))
    for one, result in zip(stored, results, strict=True):
        try:
            log_evaluation(one, result, Path(path).name, tracking_uri)
        except AutostackError as error:  # someone who may only read the store still gets a score
            warnings.warn(f"The evaluation was not logged. {error}", stacklevel=2)
    return results
