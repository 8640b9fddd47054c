"""Predicting and evaluating a file with a stored model.

The model may be of any release, and runs its own code. So this module calls on it only what
"What stored models need" in docs/architecture.md lists.
"""

import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from autostack.errors import AutostackError, Notice
from autostack.model.service.output import Wanted, answer
from autostack.table import writing
from autostack.table.columns.spelling import as_text
from autostack.table.reading import read_table
from autostack.tracking import StoredModel
from autostack.tracking.old_models import load_current

EXPLAINED_AT_ONCE = 100  # explaining is slow, so progress is reported after this many rows


def predict_file(
    stored: StoredModel,
    source: str | PathLike[str],
    out: str | PathLike[str],
    wanted: Wanted,
    **options: Any,
) -> tuple[int, list[Notice]]:
    """Write a model's answers for a file. Return the number of rows, and their drift as a whole.

    The `options` are those of `autostack.table.writing.predict_file`.
    """
    plain = not wanted.reasons and wanted.interval is None
    model = stored.load_in_service(only_predicts=plain)
    classifies, watch = hasattr(model, "predict_proba"), model.watch()
    if classifies and wanted.interval is not None:
        raise AutostackError("This model predicts classes, so it has --proba, and no --interval.")
    if not classifies and (wanted.proba or wanted.threshold is not None):
        raise AutostackError(
            "This model predicts numbers, so --proba and --threshold do not apply."
        )

    def predict(frame: pd.DataFrame) -> pd.DataFrame:
        cells = frame.set_axis(model.required_columns_, axis=1)
        answers = answer(model, frame, cells, wanted, watch)
        for rank in range(1, wanted.reasons + 1):  # a file's column has one type
            if f"value_{rank}" in answers:
                written = answers[f"value_{rank}"].map(as_text, na_action="ignore")
                answers[f"value_{rank}"] = written.astype("str")
        return answers

    if wanted.reasons:
        options["batch_rows"] = EXPLAINED_AT_ONCE
    rows = writing.predict_file(predict, source, out, columns=model.required_columns_, **options)
    return rows, watch.findings()


def evaluate(
    stored: Sequence[StoredModel],
    path: str | PathLike[str],
    *,
    by: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    tracking_uri: str | None = None,
) -> list[Bunch]:
    """Score models on a labelled file, and log each result with its model.

    The results of the models after the first hold their paired difference from it.
    """
    from autostack.tracking.runs.evaluations import log_evaluation  # which predicting does not need

    targets = {one.target for one in stored}
    if len(targets) > 1:
        listed = " and ".join(map(repr, sorted(targets)))
        raise AutostackError(f"These versions predict {listed}, so they cannot be compared.")
    models = [one.load_in_service() if by is None else load_current(one) for one in stored]
    first = models[0]
    table = read_table(path, columns=first.required_columns_, sheet=sheet, encoding=encoding)
    results = []
    for one, model in zip(stored, models, strict=True):
        result = model.evaluate(table, by=by, versus=None if model is first else first)
        which = {"name": one.name, "version": one.version, "run_id": one.run_id}
        results.append(Bunch(**which, target=one.target, by=by, **result))
    for one, result in zip(stored, results, strict=True):
        try:
            log_evaluation(one, result, Path(path).name, tracking_uri)
        except AutostackError as error:  # someone who may only read the store still gets a score
            warnings.warn(f"The evaluation was not logged. {error}", stacklevel=2)
    return results
