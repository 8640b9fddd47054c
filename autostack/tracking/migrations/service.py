"""Today's methods for a model of format 1 or 2, whose own code can only predict."""

from dataclasses import replace
from inspect import getmodule
from typing import TYPE_CHECKING, Any

import numpy as np

from autostack.model.searched import Model, SearchedClassifier, SearchedRegressor, searched_model
from autostack.model.uncertainty import fit_uncertainty

if TYPE_CHECKING:
    from autostack.tracking.retrieval import StoredModel


def load_in_service(stored: "StoredModel", only_predicts: bool = False) -> Model:
    """An old model's stack is wrapped anew, with summaries made from its stored search.

    One that `only_predicts` is spared the reading of that search, and so does not notice drift.
    """
    old: Any = stored.load()
    if hasattr(old, "origin_"):
        return old
    if only_predicts:
        classifies = hasattr(old, "predict_proba")
        bare = (SearchedClassifier if classifies else SearchedRegressor)(**old.get_params(False))
        bare.stack_ = old.stack_
        return bare

    search, encoder = stored.search, old.stack_.encoder_
    encoder.word_sources_ = [name for name, kind in encoder.kinds_.items() if kind.kind == "text"]
    problem, old_code = search.setup.problem, getmodule(encoder)
    data, predictions, uncertainty = problem.data, search.predictions(), None
    if not data.task.n_classes:
        rows = problem.rows(np.arange(len(data.y)))
        uncertainty = fit_uncertainty(rows, predictions, problem.objective)
    assert old_code is not None
    X = old_code.Matrix(data.X.values, data.X.levels, data.X.names, data.X.words)
    threshold = getattr(old, "threshold", None)
    model = searched_model(
        old.stack_,
        replace(data, X=X),
        problem.metric,
        predictions,
        threshold,
        search.estimate,
        uncertainty,
        problem.plan.rows_per_fold,
    )
    model.origin_ = model.origin_ and replace(model.origin_, group=search.options.groups)
    return model
