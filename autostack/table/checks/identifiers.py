"""Row numbers and IDs, which say nothing about new rows but may say much about the file's order."""

import re

import numpy as np

from autostack.table.matrix import Matrix

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|idx|no|nr|number)\W*$|^id[\W_]|^(index|row|row.?num|#)$)"
    r"|[a-z](Id|ID|No|Number)$|^Unnamed: 0$"
)
_NEARLY_ALL = 0.95
_MISSED_REPEATS = 10  # this many repeats expected and none seen: the values were handed out


def find_identifiers(X: Matrix, sources: tuple[str, ...]) -> list[str]:
    """Columns that name rows. A measurement does not become one by having no repeats."""
    return [
        source
        for values, levels, name, source in zip(X.values.T, X.levels, X.names, sources, strict=True)
        if name == source and _is_identifier(name, values, is_category=levels > 0)
    ]


def _is_identifier(name: str, values: np.ndarray, *, is_category: bool) -> bool:
    present = values[~np.isnan(values)]
    count = len(present)
    if count < _NEARLY_ALL * len(values) or (present % 1).any():
        return False
    distinct = len(np.unique(present))
    if is_category or _ID_NAME.search(name):
        return distinct >= _NEARLY_ALL * count
    span = np.ptp(present) + 1
    return distinct == count and (span == count or count**2 / (2 * span) >= _MISSED_REPEATS)
