"""From a raw table and the user's settings to all that a search starts from."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from autostack.errors import AutostackError
from autostack.nesting.candidate import digest
from autostack.nesting.problem import pose_problem
from autostack.search.records import Setup
from autostack.settings import PER_ROW, Settings
from autostack.space.schema import Space
from autostack.table import names, roles
from autostack.table.checks.summaries import summary_rows
from autostack.table.dataset import Dataset, prepare

SAMPLE_ROWS = 200
ABOUT_THE_TABLE = ("positive", *PER_ROW, "drop", "keep", "types")


@dataclass(frozen=True, eq=False)
class Source:
    """The user's table as it was given, and as it was understood."""

    X: Any
    data: Dataset

    @classmethod
    def read(cls, X: Any, y: Any, settings: Settings) -> "Source":
        options = {name: getattr(settings, name) for name in ("task", *ABOUT_THE_TABLE)}
        return cls(X, prepare(X, y, **options))

    def raw_rows(self, rows: np.ndarray) -> Any:
        """These rows of the dataset, as the user gave them."""
        X, positions = self.X, self.data.kept[rows]
        if isinstance(X, pd.DataFrame):
            return X.iloc[positions]
        if hasattr(X, "to_pandas"):
            return _safe_indexing(X, positions).to_pandas()
        return X.tocsr()[positions].toarray() if sparse.issparse(X) else np.asarray(X)[positions]

    def sample(self) -> Any:
        """A few raw rows, to time and check the model on."""
        count = SAMPLE_ROWS // 10 if self.data.X.embedded else SAMPLE_ROWS  # embedding is slow
        rows = self.raw_rows(np.arange(min(count, len(self.data.y))))
        with warnings.catch_warnings(action="ignore"):  # the dataset's notices have said it all
            self.data.encoder.transform(rows)  # fails now, if it is going to
        return rows


def set_up(
    name: str | None, data: Dataset, space: Space, settings: Settings, max_rows: int | None
) -> Setup:
    problem = pose_problem(
        data,
        metric=settings.metric,
        quantiles=settings.quantiles,
        folds=settings.folds,
        seed=settings.seed,
        holdout=settings.holdout,
        max_rows=max_rows,
    )
    resolved = space.model_dump(mode="json")
    fingerprints = {
        "data": data.fingerprint,
        "folds": problem.plan.fingerprint,
        "metric": problem.metric.key,
        "space": digest([resolved, settings.max_latency, settings.max_size]),
    }
    positive = None if data.task.positive is None else str(data.task.positive_label)
    options = settings.record(positive=positive, max_rows=max_rows)
    return Setup(name, problem, resolved, fingerprints, settings.seconds, settings.trials, options)


def encode_test(data: Dataset, test: pd.DataFrame, settings: Settings) -> Dataset:
    """The test table is checked now, and not after the search. Its rows weigh as in training."""

    def column(name: str) -> Any:
        return test[names.find([name], list(test.columns))[0]]

    test = test[~summary_rows(test)]
    y, kept = data.encode_target(column(data.target))
    if not len(y):
        raise AutostackError("The test table has no row with a target.")
    weight = groups = None
    if isinstance(settings.weight, str):
        weight = roles.read_weights(roles.as_cells(column(settings.weight), "weight"), kept, None)
    if isinstance(settings.groups, str) and names.match([settings.groups], list(test.columns)):
        groups = roles.read_groups(roles.as_cells(column(settings.groups), "group"), kept)
    X = data.encoder.transform(test)[kept]
    return replace(data, X=X, y=y, weight=weight, groups=groups, order=None)
