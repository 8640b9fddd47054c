"""A hash of what a table says, not of how it is spelled.

Stored searches are resumed by it, so it has to stay the same from release to release.
"""

import hashlib
from collections.abc import Iterator, Mapping

import numpy as np
from scipy import sparse

from autostack.table import names
from autostack.table.checks.copies import canonical
from autostack.table.columns import Category, Date, Text
from autostack.table.columns.cells import Cells
from autostack.table.encoder import TableEncoder
from autostack.table.matrix import Matrix
from autostack.validation.task import Task

_WORD_BUCKETS = 2**15  # shared by the text columns
_BLOCK = 2**18  # numbers


def fingerprint(
    encoder: TableEncoder,
    columns: Mapping[str, Cells],
    X: Matrix,
    task: Task,
    arrays: list[np.ndarray | None],
) -> str:
    """The date that orders the rows is among the `arrays`, and does not count as a feature."""
    kinds = {n: k for n, k in encoder.kinds_.items() if not isinstance(k, Date) or k.trend}
    values = X.values
    # The last digits of embeddings differ between processors, so their model stands for them.
    exact = [name in kinds and not isinstance(kinds[name], Text) for name in encoder.sources_]
    if not all(exact):
        values = values.compress(exact, axis=1)
    words = []
    if texts := [name for name, kind in kinds.items() if isinstance(kind, Text)]:
        coarse = Text(_WORD_BUCKETS // len(texts), pairs=False)
        counts = sparse.hstack([coarse.count(columns[name]) for name in texts], format="csr")
        words = [counts.indptr, counts.indices, counts.data]

    classes = None if task.classes is None else [str(label) for label in task.classes]
    schema = [
        (names.fold(name), list(kind.codes) if isinstance(kind, Category) else None)
        for name, kind in kinds.items()
    ]
    digest = hashlib.sha256(
        ascii((schema, values.shape, task.kind, classes, task.positive)).encode()
    )
    digest.update("".join(k.digest for k in kinds.values() if isinstance(k, Text)).encode())
    for array in [values, *words, *arrays]:
        digest.update(b"-" if array is None else b"+")
        for block in _blocks(array):
            digest.update(np.ascontiguousarray(canonical(block), dtype="<f8").data)
    return digest.hexdigest()


def _blocks(array: np.ndarray | None) -> Iterator[np.ndarray]:
    flat = np.empty(0) if array is None else array.ravel()
    return (flat[start : start + _BLOCK] for start in range(0, len(flat), _BLOCK))
