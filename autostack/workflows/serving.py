"""Predicting and evaluating a file with a stored model.

The model may be of any release, and runs its own code. So this module calls on it only what
"What stored models need" in docs/architecture.md lists.
"""

import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from autostack.errors import AutostackError, Notice, about_target
from autostack.model.multi_target import model_of, models_by_target
from autostack.model.service.output import Wanted, answer
from autostack.table import names, writing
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
    parts, watch = models_by_target(model), model.watch()
    classify = [hasattr(part, "predict_proba") for part in parts.values()]
    if all(classify) and wanted.interval is not None:
        raise AutostackError("This model predicts classes, so it has --proba, and no --interval.")
    if not any(classify) and (wanted.proba or wanted.threshold is not None):
        raise AutostackError(
            "This model predicts numbers, so --proba and --threshold do not apply."
        )

    def predict(frame: pd.DataFrame) -> pd.DataFrame:
        cells = frame.set_axis(model.required_columns_, axis=1)
        answers = answer(model, frame, cells, wanted, watch)
        for target, rank in product(parts, range(1, wanted.reasons + 1)):
            name = f"value_{rank}" if target is None else f"{target}_value_{rank}"
            if name in answers:  # a file's column has one type
                answers[name] = answers[name].map(as_text, na_action="ignore").astype("str")
        return answers

    if wanted.reasons:
        is_slow = any(getattr(part, "network_seconds_", 0) for part in parts.values())
        options["batch_rows"] = EXPLAINED_AT_ONCE // 20 if is_slow else EXPLAINED_AT_ONCE
    rows = writing.predict_file(predict, source, out, columns=model.required_columns_, **options)
    return rows, watch.findings()


def evaluate(
    stored: Sequence[StoredModel],
    path: str | PathLike[str],
    *,
    target: str | None = None,
    by: str | None = None,
    bands: bool = True,
    sheet: str | None = None,
    encoding: str | None = None,
    tracking_uri: str | None = None,
) -> list[list[Bunch]]:
    """Score models on a labelled file, and log each result with its model.

    There is a list of results for each target, or only for `target`. In a list, the results of the
    models after the first hold their paired difference from it.
    """
    from autostack.tracking.runs.evaluations import log_evaluation  # which predicting does not need

    predicted = {one.target for one in stored}
    if target is None and len(predicted) > 1:
        listed = " and ".join(map(repr, sorted(predicted)))
        raise AutostackError(f"These versions predict {listed}, so they cannot be compared.")
    loaded = [one.load_in_service() if by is None else load_current(one) for one in stored]
    table = read_table(path, columns=loaded[0].required_columns_, sheet=sheet, encoding=encoding)
    targets = stored[0].targets if target is None else [target]
    present = names.match(targets, list(table.columns))
    if 0 < len(present) < len(targets):
        absent = names.shown(name for name in targets if name not in present)
        raise AutostackError(f"The table has no column {absent}. To score another, give --target.")
    segments: Any = by
    if by is not None and not bands:
        segments = table[names.find([by], list(table.columns))[0]].astype("category")

    def score(target: str) -> list[Bunch]:
        results, first = [], None
        for one, model in zip(stored, loaded, strict=True):
            name = one.search.part(target).target
            part = model_of(model, name)
            with nullcontext() if part is model else about_target(target):
                result = part.evaluate(table, by=segments, versus=first)
            first = first or part
            which = {"name": one.name, "version": one.version, "run_id": one.run_id}
            results.append(Bunch(**which, target=name, by=by, **result))
        return results

    by_target = [score(name) for name in targets]
    try:
        for results in by_target:
            for one, result in zip(stored, results, strict=True):
                log_evaluation(one, result, Path(path).name, tracking_uri)
    except AutostackError as error:  # someone who may only read the store still gets a score
        warnings.warn(f"The evaluation was not logged. {error}", stacklevel=2)
    return by_target
