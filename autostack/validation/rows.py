"""The rows that something is fitted on, with all that is known of each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from autostack.errors import AutostackError


@dataclass(frozen=True, eq=False)
class Rows:
    """The features and the target of some rows, with their weights, groups and order in time."""

    X: Any  # None where nothing reads the features
    y: np.ndarray  # in a classification, positions in the stack's classes
    sample_weight: np.ndarray | None = None
    groups: np.ndarray | None = None
    order: np.ndarray | None = None

    @classmethod
    def checked(cls, X: Any, y: np.ndarray, sample_weight: Any, groups: Any, order: Any) -> "Rows":
        """Make rows of a user's arguments to `fit`, and refuse those that do not match X."""
        n_rows = count_rows(X)
        if len(y) != n_rows:
            raise AutostackError(f"X has {n_rows} rows, but y has {len(y)}.")
        if sample_weight is not None:
            normalised(sample_weight, n_rows, "sample_weight", "row")
            sample_weight = np.array(sample_weight, dtype=float)
        if isinstance(getattr(order, "dtype", None), pd.CategoricalDtype) and order.dtype.ordered:
            order = pd.Series(order).cat.codes.replace(-1, np.nan)
        groups, order = _per_row("groups", groups, n_rows), _per_row("order", order, n_rows)
        return cls(X, y, sample_weight, groups, order)

    @property
    def weights(self) -> np.ndarray:
        """Return the rows' weights, which are ones if the user gave none."""
        return np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight

    @property
    def extras(self) -> dict[str, np.ndarray | None]:
        """Return the weights, groups and order, as keywords for a `fit`."""
        return {"sample_weight": self.sample_weight, "groups": self.groups, "order": self.order}

    def take(self, rows: np.ndarray) -> "Rows":
        """Select the rows at these positions."""
        taken = (None if values is None else values[rows] for values in self.extras.values())
        return Rows(None if self.X is None else _safe_indexing(self.X, rows), self.y[rows], *taken)


def normalised(weights: Any, count: int, name: str, unit: str) -> np.ndarray:
    """Check the argument `name`, and scale its weights to sum to one. None gives equal ones."""
    weights = np.ones(count) if weights is None else np.asarray(weights, dtype=float)
    if weights.shape != (count,):
        raise AutostackError(f"{name} needs one number per {unit}: {count}, not {weights.size}.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise AutostackError(f"{name} must be finite and non-negative, and not all zero.")
    return weights / weights.sum()


def count_rows(X: Any) -> int:
    """Count the rows of any table that scikit-learn accepts."""
    refuse_lazy(X)
    if hasattr(X, "shape"):
        return X.shape[0]
    return len(X if hasattr(X, "__len__") else np.asarray(X))


def refuse_lazy(X: Any) -> None:
    """Refuse a query such as a Polars `LazyFrame`, whose rows may differ each time it is run."""
    if hasattr(type(X), "collect"):
        raise AutostackError(f"X is a lazy {type(X).__name__}. Call collect() on it first.")


def _per_row(name: str, values: Any, n_rows: int) -> np.ndarray | None:
    """Check that the argument `name` has a value for each row, and that they can be sorted."""
    if values is None:
        return None
    values = np.asarray(values)
    if values.shape != (n_rows,):
        raise AutostackError(f"{name} needs one value for each of the {n_rows} rows.")
    missing = pd.isna(values).sum()
    if missing:
        raise AutostackError(f"{name} is missing in {missing} of the {n_rows} rows.")
    try:
        np.sort(values)
    except TypeError:
        raise AutostackError(f"{name} mixes types that cannot be compared.") from None
    return values
