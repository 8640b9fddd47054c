"""Refuse, before any fit, a user's estimator that counts on what it will not be given."""

from autostack.errors import AutostackError, did_you_mean
from autostack.formatting import listed
from autostack.learners import get_learner
from autostack.learners.base import Learner
from autostack.learners.own import classes_weighed_by, columns_named_by
from autostack.space.schema import Space
from autostack.table.dataset import Dataset
from autostack.table.frames import to_frame
from autostack.workflows.warm_start import WARM_SUFFIX


def check_named_columns(space: Space, data: Dataset) -> None:
    """Check the columns that a space's own estimators select."""
    if not space.reads_frame:
        return
    for name, slot in space.slots.items():
        if not WARM_SUFFIX.search(name):  # an earlier search's only fails its own trial
            _check_selection(name, get_learner(slot.learner), data)


def _check_selection(name: str, learner: type[Learner], data: Dataset) -> None:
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


def check_class_weights(space: Space, data: Dataset) -> None:
    """Refuse a classifier that weighs classes by their labels, as it is given their numbers."""
    if data.task.classes is None:
        return
    numbers = dict(enumerate(data.task.classes.tolist()))
    for name, slot in space.slots.items():
        keys = classes_weighed_by(get_learner(slot.learner))
        could_be_labels = set(keys) <= set(numbers.values())
        for label in keys:
            if label not in numbers or (could_be_labels and numbers[label] != label):
                legend = listed((f"{n} for {each!r}" for n, each in numbers.items()), 12)
                raise AutostackError(
                    f"The learner {name} has {label!r} in its class_weight, but is given "
                    f"classes numbered from 0. Write {legend}, and give each a weight."
                )
