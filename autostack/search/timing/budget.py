"""What a time limit can afford, judged before anything is fitted."""

import math

from autostack.features.shape import Shape
from autostack.search.policy import Policy
from autostack.table.dataset import Dataset
from autostack.validation.objective import Objective

ROWS_PER_CLASS = 30  # a sample keeps at least this many
# A fit's cost for each row, as so many more columns: in any table, and in one with free text.
FIXED_COLUMNS, TEXT_COLUMNS = 10, 50


def member_seconds(limit: float | None, workers: int, policy: Policy = Policy()) -> float:
    """What one member's nested fits should cost, for a time limit to hold enough members."""
    if limit is None:
        return math.inf
    return policy.usual_member_part * _worker_seconds(limit, workers, policy)


def affordable_rows(
    data: Dataset, limit: float | None, workers: int, policy: Policy = Policy()
) -> int | None:
    """How many rows the trials should see, if not all. The final fits are not bound by this."""
    if limit is None:
        return None
    n_classes = data.task.n_classes
    shape = Shape.of(data.X, len(data.y), Objective(n_classes))
    columns = (
        shape.cells + shape.sparse_columns / 10 + FIXED_COLUMNS + TEXT_COLUMNS * shape.free_text
    )
    cells = policy.cells_per_second * _worker_seconds(limit, workers, policy)
    rows = int(cells / columns / (math.sqrt(n_classes) if n_classes > 2 else 1))
    # The more rows the final fits have, the less time is left for the trials.
    rows = int(rows * min(max(math.sqrt(rows / len(data.y)), 1 - policy.final_part), 1))
    rows = max(rows, policy.fewest_sampled_rows, ROWS_PER_CLASS * n_classes)
    return rows if 1.6 * rows < len(data.y) else None  # a near miss is not worth a sample


def _worker_seconds(limit: float, workers: int, policy: Policy) -> float:
    return workers * max(limit - policy.overhead_seconds, limit / 2)
