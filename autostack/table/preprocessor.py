"""The user's own step from the table's raw columns to those that the members read.

A table is read twice. The step's `reader` types the raw columns, the user's code gets those as a
frame, and the model's encoder reads what that code returns as it would any table. Drift and
explanations work on the reader's matrix, and so name the raw columns.

The step sees no labels, so it is fitted once, on all rows, and not in each fold. That includes a
holdout, which is chosen later, as it keeps together the rows that the step makes alike.
"""

import os
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, clone

from autostack.errors import AutostackError
from autostack.table import names
from autostack.table.columns import Category, Number, Quantity, Text
from autostack.table.columns.cells import Cells, Table
from autostack.table.encoder import CellWarning, TableEncoder, with_step
from autostack.table.frames import to_frame
from autostack.table.identifiers import is_identifier
from autostack.table.matrix import Matrix
from autostack.table.user_code import UserCode, describe_error, import_named, is_users_file

TRIAL_ROWS = 2_000  # on which the step is tried before a search


class Step(BaseEstimator):
    """A user's function or transformer, with the encoder that reads the raw columns for it."""

    def __init__(self, code: UserCode, reader: TableEncoder) -> None:
        self.code = code
        self.reader = reader

    def fit(self, X: Any) -> Self:
        """Learn how the raw columns are written, and fit a transformer on them."""
        self.reader_ = clone(self.reader).fit(X)
        return self.fit_frame(to_frame(self.reader_.read_cells(X)[0]))

    def fit_frame(self, frame: pd.DataFrame) -> Self:
        """Fit a transformer on columns that have been read, and leave a function as it is."""
        self.fitted_ = self.code
        with self._running():
            if hasattr(self.code.value, "fit"):
                transformer = clone(self.code.value, safe=False)
                no_labels = [None] if "y" in signature(transformer.fit).parameters else []
                transformer.fit(frame.copy(), *no_labels)
                self.fitted_ = UserCode.of(self.code.name, transformer)
        return self

    @property
    def learns(self) -> bool:
        """Tell whether the step was fitted, and so may hold training rows."""
        return self.fitted_ != self.code

    def transform(self, raw: Matrix) -> pd.DataFrame:
        """Return what the user's code makes of the reader's matrix."""
        return self.apply(to_frame(raw))

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Run the user's code on a copy of the frame. Refuse a result that has other rows."""
        with self._running():
            code = self.fitted_.value
            made = getattr(code, "transform", code)(frame.copy())
            if sparse.issparse(made):
                made = made.toarray()
            if isinstance(made, np.ndarray) and hasattr(code, "get_feature_names_out"):
                made = pd.DataFrame(made, columns=code.get_feature_names_out()).infer_objects()
        if not isinstance(made, pd.DataFrame):
            raise self.error(f"must return a pandas DataFrame, not {type(made).__name__}.")
        if len(made) != len(frame):
            raise self.error(f"must keep every row, but made {len(made):,} of {len(frame):,}.")
        if not made.index.equals(frame.index):
            raise self.error("must keep the rows in their order, under their index.")
        return made

    def error(self, problem: str) -> AutostackError:
        """Return an error that says what is wrong with the step."""
        return AutostackError(f"The preprocessor {self.code.name} {problem}")

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Report whatever the user's code raises in one line, with its place in that code."""
        try:
            yield
        except Exception as error:
            calls = traceback.extract_tb(error.__traceback__)
            # Recent releases of cloudpickle give this name to the file of any code that they copy.
            own = [c for c in calls if c.filename == "<dynamic-code>" or is_users_file(c.filename)]
            place = f" at line {own[-1].lineno}" if own else ""
            raise self.error(f"failed{place} ({describe_error(error)}).") from error


def load_preprocessor(given: Any, seed: int) -> UserCode:
    """Take a copy of a function, of a transformer or its class, or of what "MODULE:NAME" names.

    A transformer leaves behind what it has learned, which may have come from labels. Any
    `random_state` of None gets the seed, so that a resumed search makes the same columns.
    """
    if isinstance(given, UserCode):
        return given
    if isinstance(given, str):
        name = os.path.basename(given)
    else:
        name = getattr(given, "__name__", type(given).__name__)
    try:
        step = import_named(given) if isinstance(given, str) else given
        if isinstance(step, type):
            step = step()
        if hasattr(step, "fit") and hasattr(step, "get_params"):
            unset = [key for key, value in step.get_params().items() if value is None]
            step = clone(step).set_params(**{k: seed for k in unset if k.endswith("random_state")})
        code = UserCode.of(name, step)
    except Exception as error:  # importing or copying the user's code can raise anything
        problem = f"The preprocessor {name} cannot be loaded ({describe_error(error)})."
        if isinstance(given, str):
            problem += (
                " Give MODULE:NAME, as in steps:add_ratios for a file steps.py in this folder."
            )
        raise AutostackError(problem) from error
    if not hasattr(step, "transform") and not callable(step):
        raise AutostackError(f"The preprocessor {name} is neither a function nor a transformer.")
    return code


@dataclass(frozen=True)
class Preprocessed:
    """A training table after the step."""

    step: Step
    raw: Matrix
    problems: list[CellWarning]  # with the raw cells
    columns: dict[str, Cells]  # that the step made or passed on
    types: dict[str, str]  # the user's, as they apply to those and to the columns that it never got
    set_aside: dict[str, str]  # the other raw columns that were on offer, each with a reason


def preprocess(
    code: UserCode,
    columns: Mapping[str, Cells],
    *,
    named: bool,
    hidden: Mapping[str, str],
    roles: Mapping[str, str],
    keep: Sequence[str],
    monotone: Sequence[str],
    types: Mapping[str, str],
    reversible: bool,
) -> Preprocessed:
    """Fit the step on a training table, and apply it.

    `hidden` gives the reason for each column that the step may not see, and `roles` marks those of
    the "group" and the "order". `reversible` is that of the encoder that reads the result.
    """
    raw_types = {
        column: "text" if types[name].startswith("embedded") else types[name]
        for name, column in names.match(types, list(columns)).items()
        if column not in hidden
    }
    reader = TableEncoder(raw_types, tuple(hidden), reversible=True)
    step = Step(code, reader)
    step.reader_ = reader.fit_columns(columns, named=named)
    idle = _idle_columns(reader, columns, roles, reversible)
    idle = {name: why for name, why in idle.items() if name not in (*keep, *monotone)}
    withheld = {name: idle[name] for name in _unneeded(step, columns, list(idle))}
    # The reader needs no directions, but must know where an infinity is not a missing value.
    reader.monotonic = {name: 1 for name in monotone if isinstance(reader.kinds_.get(name), Number)}
    reader.leave_out(withheld)

    raw, problems = reader.encode([columns[name] for name in reader.required_])
    frame = to_frame(raw)
    try:
        made = step.fit_frame(frame).apply(frame)
    except AutostackError as error:
        raise AutostackError(f"{error} {_advice(error.__cause__, hidden)}".strip()) from error
    for name in map(str, made.columns):
        if hidden.get(name, "dropped") != "dropped":
            raise step.error(f"makes a column {name!r}, which is the {hidden[name]}'s name.")
    made_columns = Table(made).surveyed_columns()
    absent = [name for name in [*reader.required_, *withheld] if name not in made_columns]

    made_types = dict(types)
    declared = {column: name for name, column in names.match(types, list(columns)).items()}
    for name, kind in reader.kinds_.items():
        before, after = frame[name], made.get(name, pd.Series())
        if name in declared:
            if before.dtype != after.dtype and roles.get(name) != "order":
                del made_types[declared[name]]  # it was for the raw column
        elif isinstance(kind, Category | Text) and name not in idle and before.equals(after):
            made_types[name] = kind.kind  # or digits that are a category would become numbers
    return Preprocessed(
        step,
        replace(raw, is_raw=True),
        with_step(problems, []),
        made_columns,
        made_types,
        set_aside={name: withheld.get(name, "preprocessed") for name in absent},
    )


def _idle_columns(
    reader: TableEncoder, columns: Mapping[str, Cells], roles: Mapping[str, str], reversible: bool
) -> dict[str, str]:
    """Return the columns that would be no features without a step, each with the reason."""
    idle = {}
    for column in reader.columns_:
        name = column.name
        if not column.used:
            continue
        if roles.get(name) == "order":
            if not isinstance(reader.kinds_[name], Quantity):
                idle[name] = "order"
        elif roles.get(name) == "group":
            if "order" not in roles.values():  # or it may be the group of a panel
                idle[name] = "group"
        elif column.kind in ("constant", "empty"):
            if not reversible:
                idle[name] = column.kind
        elif name not in (reader.types or {}) and is_identifier(reader.kinds_[name], columns[name]):
            idle[name] = "identifier"
    return idle


def _unneeded(step: Step, columns: Mapping[str, Cells], idle: list[str]) -> list[str]:
    """Return the idle columns that the step runs without, which new rows then need not have."""
    reader = step.reader_
    if not idle or len(idle) == len(reader.required_):
        return []
    first = [
        replace(columns[name], array=columns[name].array[:TRIAL_ROWS]) for name in reader.required_
    ]
    frame = to_frame(reader.encode(first)[0])

    def runs_without(names: list[str]) -> bool:
        rest = frame.drop(columns=names)
        try:
            with warnings.catch_warnings(action="ignore"):
                step.fit_frame(rest).apply(rest)
        except AutostackError:
            return False
        return True

    if runs_without(idle):
        return idle
    unneeded: list[str] = []
    for name in idle:
        if runs_without([*unneeded, name]):
            unneeded.append(name)
    return unneeded


def _advice(error: BaseException | None, hidden: Mapping[str, str]) -> str:
    """Say what the step is not given, if its error shows that it counted on that."""
    message = str(error)
    asked = [hidden[name] for name in hidden if repr(name) in message]
    if "target" in asked or "requires y" in message or "got None" in message:
        return "It never sees the target. A step that needs labels belongs in a learner's pipeline."
    if asked:
        return "It never sees the weights or a dropped column, but it may drop columns itself."
    if ".str accessor" in message:
        return "It gets numbers and dates already parsed; --type COL=text gives one as written."
    return ""
