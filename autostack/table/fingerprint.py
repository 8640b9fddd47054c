"""Tell whether two tables hold the same data.

Stored searches are resumed by this hash, so it has to stay the same from release to release.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from autostack.table import names
from autostack.table.columns import Category, Text
from autostack.table.columns.cells import Cells
from autostack.table.encoder import TableEncoder
from autostack.table.matrix import Matrix, canonical
from autostack.validation.task import Task

_WORD_BUCKETS = 2**15  # shared by the text columns
_HASHED_AT_ONCE = 2**18  # numbers


def fingerprint(
    encoder: TableEncoder,
    columns: Mapping[str, Cells],
    X: Matrix,
    task: Task,
    also_features: Sequence[str],
    per_row: list[np.ndarray | None],
) -> str:
    """Return a hash of what a table says, whichever way its file spells it.

    The order and the group are among the `per_row` arrays, and so do not count again where they
    are `also_features`.
    """
    kinds = {name: kind for name, kind in encoder.kinds_.items() if name not in also_features}
    texts = {name: kind for name, kind in kinds.items() if isinstance(kind, Text)}
    values = X.values
    # The last digits of embeddings differ between processors, so their model stands for them.
    exact = [name in kinds and name not in texts for name in encoder.sources_]
    if not all(exact):
        values = values.compress(exact, axis=1)
    words = []
    if texts:
        coarse: dict[str, Any] = {"width": _WORD_BUCKETS // len(texts), "pairs": False}
        blocks = [replace(kind, **coarse).count(columns[name]) for name, kind in texts.items()]
        counts = sparse.hstack(blocks, format="csr")
        words = [counts.indptr, counts.indices, counts.data]

    classes = None if task.classes is None else [str(label) for label in task.classes]
    schema = [
        (names.fold(name), list(kind.codes) if isinstance(kind, Category) else None)
        for name, kind in kinds.items()
    ]
    outline = (schema, values.shape, task.kind, classes, task.positive)
    digest = hashlib.sha256(ascii(outline).encode())
    digest.update("".join(kind.digest for kind in texts.values()).encode())
    for array in [values, *words, *per_row]:
        digest.update(b"-" if array is None else b"+")
        flat = np.empty(0) if array is None else array.ravel()
        for start in range(0, len(flat), _HASHED_AT_ONCE):
            block = canonical(flat[start : start + _HASHED_AT_ONCE])
            digest.update(np.ascontiguousarray(block, dtype="<f8").data)
    return digest.hexdigest()
