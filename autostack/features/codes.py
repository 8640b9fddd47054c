"""Whole numbers that are names, such as a shop's number: each value has an effect of its own."""

import numpy as np

from autostack.features.labels import CodedRows
from autostack.features.pairs import FEW_VALUES, Values
from autostack.features.usefulness import SAMPLE_ROWS

TESTED_ROWS = 30_000
LEAST_EVIDENCE = 3.0  # in standard errors
LEAST_EFFECT = 0.05  # of the target's variance; a weaker category is mostly noise to deep trees
SURE_ROWS = 10  # a value with more rows than this has no more say


class Codes:
    """Adds a category for each such column. The number stays, as its order may matter too."""

    def __init__(self, rows: CodedRows, levels: np.ndarray) -> None:
        some = rows.X[:: len(rows.y) // SAMPLE_ROWS + 1]
        spans = np.fmax.reduce(some) - np.fmin.reduce(some)
        varied = np.flatnonzero((levels == 0) & (spans > FEW_VALUES))
        whole = varied[~(some[:, varied] % 1 > 0).any(axis=0)].tolist()
        tested = _independent(rows)
        tested = tested[:: len(tested) // TESTED_ROWS + 1]
        targets = rows.centred_columns()[tested]
        named = (column for column in whole if _are_names(rows.X[tested, column], targets))
        self.columns = {column: Values(rows.X[:, column]) for column in named}
        self.levels = np.array([*levels, *(own.size for own in self.columns.values())], int)

    def transform(self, values: np.ndarray) -> np.ndarray:
        """The columns given, followed by the new categories."""
        codes = [own(values[:, column]) for column, own in self.columns.items()]
        return np.column_stack([values, *codes])


def _independent(rows: CodedRows) -> np.ndarray:
    """One row of each group, whose own rows would agree whatever the column meant."""
    weighty = np.flatnonzero(rows.weights)
    if rows.groups is None or rows.order is not None:  # in time order, groups come again
        return weighty
    return weighty[np.unique(rows.groups[weighty], return_index=True)[1]]


def _are_names(column: np.ndarray, targets: np.ndarray) -> bool:
    """Whether rows with one value agree on the target twice as well as rows with the next one."""
    _, level, sizes = np.unique(column, return_inverse=True, return_counts=True)
    repeated = sizes > 1
    if repeated.sum() <= FEW_VALUES:
        return False
    sums, squares = (
        np.column_stack([np.bincount(level, own) for own in values.T])[repeated]
        for values in (targets, targets**2)
    )
    sizes = sizes[repeated]
    # Mean products of two rows' centred targets, in one value and in two neighbouring ones.
    within = (sums**2 - squares).sum(axis=1) / (sizes * (sizes - 1))
    means = sums / sizes[:, None]
    between = (means[:-1] * means[1:]).sum(axis=1)
    lead = (within[:-1] + within[1:]) / 2 - between
    weight = np.minimum(np.minimum(sizes[:-1], sizes[1:]), SURE_ROWS)
    is_clear = weight @ lead > LEAST_EVIDENCE * np.linalg.norm(weight * (lead - lead.mean()))
    least = max(weight @ between, LEAST_EFFECT * weight.sum() * targets.var(axis=0).sum())
    return bool(is_clear and weight @ lead > least)
