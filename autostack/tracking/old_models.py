"""Supply what models of formats 1 and 2 lack: checksums, a loader, and the methods of service.

A model runs with the code that it carries, so its predictions need no migration. Models of format
3 and later describe themselves. One of format 3 is wrapped only for the methods that came after it.
"""

import copyreg
import pickletools
import sys
from collections import deque
from dataclasses import replace
from importlib.util import module_from_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile
from zlib import error as BadCompression

from autostack.errors import Notice
from autostack.tracking.models import carried, loader

if TYPE_CHECKING:
    from autostack.model.searched import Model
    from autostack.search.records import Trial
    from autostack.tracking.retrieval import StoredModel
    from autostack.tracking.runs.stored_search import StoredSearch

_ROW_KEEPERS = {"dynamic", "gaussian_process", "knn", "svm"}
ROW_LABELS = Notice(
    "training_rows",
    "This model was saved by an earlier release, and holds the label and the nested predictions "
    "of each training row. `autostack refit` makes one without them.",
)


def is_before_format_3(facts: dict[str, Any]) -> bool:
    """Tell whether a model is of format 1 or 2, from the contents of its model.json."""
    return facts["format"] < 3


def check_whole(folder: Path) -> None:
    """Raise `DamagedModel` if a file was cut short. With no checksums, each is read to its end."""
    try:
        with (folder / loader.MODEL_FILE).open("rb") as file:
            deque(pickletools.genops(file), maxlen=0)
    except (FileNotFoundError, ValueError):
        raise loader.DamagedModel(loader.MODEL_FILE) from None
    try:
        carried.sources_in((folder / loader.PACKAGE_FILE).read_bytes())
    except (FileNotFoundError, BadZipFile, BadCompression):
        raise loader.DamagedModel(loader.PACKAGE_FILE) from None


def row_keepers(winner: "Trial") -> list[str]:
    """List the parts of a model that hold training rows, as a user's own learner is taken to."""
    candidate = winner.candidate
    parts = {m.name: m.learner for m in candidate.members if winner.weights.get(m.name)}
    parts["the meta-learner"] = candidate.meta_learner
    return [name for name, learner in parts.items() if learner in _ROW_KEEPERS or "." in learner]


def load_pyfunc(folder: Path) -> Any:
    """Load a model for `mlflow.pyfunc`, in the adapter of its own release."""
    facts = loader.read_facts(folder)
    check_whole(folder)
    model, _ = loader.load_model(folder, facts)
    return adapt(carried.mount((folder / loader.PACKAGE_FILE).read_bytes()), model)


def adapt(code: carried.CarriedPackage, model: Any) -> Any:
    """Wrap a model in the adapter that its code has. Pickles name this function.

    The adapter's module is run on its own, because the package around it needs libraries that a
    served model lacks. Pickle therefore cannot import its class, and calls this function instead.
    """
    spec = code.find_spec(f"{code.name}.tracking.loader")
    assert spec
    own_loader = module_from_spec(spec)
    code.exec_module(own_loader)
    copyreg.pickle(own_loader.PyfuncModel, lambda adapter: (adapt, (code, adapter.model)))
    return own_loader.PyfuncModel(model)


def as_predictor(old: Any) -> "Model":
    """Wrap an old model's stack in today's estimator, which then predicts but notices no drift."""
    from autostack.model.searched import SearchedClassifier, SearchedRegressor

    kind = SearchedClassifier if hasattr(old, "predict_proba") else SearchedRegressor
    model = kind(**old.get_params(deep=False))
    model.stack_ = old.stack_
    _complete(old.stack_.encoder_)
    return model


def _complete(encoder: Any) -> None:
    """Give an old model's encoder the attributes that today's estimator reads."""
    encoder.reader, encoder.read, encoder.reversible = encoder, encoder.transform, False
    if not hasattr(encoder, "word_sources_"):
        encoder.word_sources_ = [name for name, c in encoder.kinds_.items() if c.kind == "text"]


def load_current(stored: "StoredModel") -> Any:
    """Load a model with the rates of segments and `effect`, which came after format 3."""
    model = stored.load()
    return model if hasattr(model, "effect") else as_searched_model(model, stored.search)


def as_searched_model(old: Any, search: "StoredSearch") -> "Model":
    """Wrap an old model's stack in today's estimator, with summaries made from its search."""
    import numpy as np

    from autostack.model.searched import searched_model
    from autostack.model.uncertainty import fit_uncertainty

    encoder, problem = old.stack_.encoder_, search.setup.problem
    _complete(encoder)
    data, predictions, uncertainty = problem.data, search.predictions(), None
    if not data.task.n_classes:
        rows = problem.rows(np.arange(len(data.y)))
        uncertainty = fit_uncertainty(rows, predictions, problem.objective)
    # The old stack recognises only the `Matrix` of its own code.
    old_code = sys.modules[type(encoder).__module__]
    X = old_code.Matrix(data.X.values, data.X.levels, data.X.names, data.X.words)
    model = searched_model(
        old.stack_,
        replace(data, X=X),
        problem.metric,
        predictions,
        getattr(old, "threshold", None),
        search.estimate,
        uncertainty,
        problem.plan.rows_per_fold,
    )
    if model.origin_ is not None:
        model.origin_ = replace(model.origin_, group=search.options.groups)
    return model
