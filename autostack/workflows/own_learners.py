"""Refuse, before any fit, a user's estimator that counts on what it will not be given."""

from typing import Any

from autostack.errors import AutostackError, did_you_mean
from autostack.formatting import listed
from autostack.learners import get_learner
from autostack.learners.base import Learner
from autostack.learners.own import NamedEstimator, classes_weighed_by, columns_named_by
from autostack.space.schema import Space
from autostack.table.dataset import Dataset
from autostack.table.frames import to_frame
from autostack.workflows.warm_start import WARM_SUFFIX


def check_own_learners(space: Space, data: Dataset) -> None:
    """Check the columns that a space's own estimators select, and the classes that they weigh."""
    reads_frame = space.reads_frame
    for name, slot in space.slots.items():
        if WARM_SUFFIX.search(name):  # an earlier search's, which then only fails its own trial
            continue
        learner = get_learner(slot.learner)
        if reads_frame:
            _check_named_columns(name, learner, data)
        if data.task.classes is not None and isinstance(slot.learner, NamedEstimator):
            _check_class_weights(name, learner, data.task.classes.tolist())


def _check_named_columns(name: str, learner: type[Learner], data: Dataset) -> None:
    """Refuse a pipeline that selects a column which is no feature."""
    columns = columns_named_by(learner)
    if not columns:
        return
    given = list(to_frame(data.X[:0]).columns)
    left_out = {column.name: column.kind for column in data.encoder.columns_}
    for column in columns:
        if column in given:
            continue
        cause = f"which the table lacks. {did_you_mean(column, given)}"
        if left_out.get(column) in ("identifier", "group"):
            cause = f"which is left out as the rows' {left_out[column]}. --keep restores it."
        elif column in left_out:
            cause = f"which is not a feature ({left_out[column]})."
        raise AutostackError(f"The learner {name} selects the column {column!r}, {cause}")


def _check_class_weights(name: str, learner: type[Learner], labels: list[Any]) -> None:
    """Refuse a classifier that weighs classes by their labels, as it is given their numbers."""
    numbers = dict(enumerate(labels))
    for label in classes_weighed_by(learner):
        if label not in numbers:
            legend = listed((f"{n} for {each!r}" for n, each in numbers.items()), 12)
            raise AutostackError(
                f"The learner {name} has {label!r} in its class_weight, but is given "
                f"classes numbered from 0. Write {legend}."
            )
