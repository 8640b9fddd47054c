"""Write the files of a search in the present format, and read them back.

A search is stored as data: JSON, CSV, Parquet and NumPy arrays. Reading it runs no stored code.
The exceptions, a user's own scorer, estimators and preprocessor, are pickles that stay unopened
until something is scored or fitted with them.

==========================  ==================================================================
File                        Contents
==========================  ==================================================================
setup.json                  The resolved space, metric, options, policy, fingerprints and the
                            versions of the libraries.
search.yaml                 The options that it began with, for ``autostack search --config``.
                            Each resume adds its own, as a comment.
problem.npz                 The encoded table with its encoder, and the folds.
sample.parquet              A few raw rows, on which a model is timed and checked.
scorer.pkl                  The user's own metric, if any.
members/<key>.npz           One member's nested predictions, for all trials that use it.
result.json                 The winner, the model's members, the estimate and the test score.
predictions.npy             The model's nested predictions, with a row for each row.
report.html                 The report.
superseded/<model id>/      The last three, for a version from before a resume.
columns.json, notices.json  How each column was read, and the warnings.
folds.parquet               Each row's id and fold, which is -1 if the row is unused.
leaderboard.csv             A row for each trial.
meta_features.parquet       The winner's meta-features. The UI previews their first rows in
                            meta_features_head.csv.
==========================  ==================================================================

A search with no name stores no cell and no row label of its table. Of a column that is left out,
any search stores only the name.

The fields of the stored records are the format: see `old_formats` before you change one. Commands
that only read import this module, so the functions import what only writing needs.
"""

import json
import pickle
import platform
from base64 import b64decode, b64encode
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np

from autostack import __version__
from autostack.errors import AutostackError, Notice
from autostack.nesting.candidate import Member
from autostack.nesting.library import NestedMember
from autostack.tracking.store import layout
from autostack.tracking.store.store import Store, using
from autostack.validation.scorers import metric_from_dict
from autostack.validation.task import Task

if TYPE_CHECKING:
    import pandas as pd
    from mlflow.entities import Run

    from autostack.nesting.problem import Problem
    from autostack.search.records import Result, Setup
    from autostack.table.encoder import TableEncoder
    from autostack.table.matrix import Matrix
    from autostack.validation.metrics import Metric

Record = dict[str, Any]

HEAD_ROWS = 100  # few enough for the UI to preview at once
_LIBRARIES = "catboost lightgbm mlflow numpy optuna pandas scikit-learn scipy xgboost xgboost-cpu"
# The fields of a `Result` that have files or runs of their own, or are not stored.
_NOT_IN_RESULT_FILE = "setup trials model members predictions sample notices study"
_SIGNS_OF_DAMAGE = (FileNotFoundError, BadZipFile, EOFError, pickle.PickleError, ValueError)


# Records as plain data


def to_data(value: Any, without: Container[str] = ()) -> Any:
    """Turn dataclasses into dicts, at any depth, without copying their arrays.

    The outermost fields named in `without` are left out, as is any field whose metadata has
    ``stored=False``.
    """
    if isinstance(value, list | tuple):
        return [to_data(item) for item in value]
    if not is_dataclass(value):
        return value
    stored = [f.name for f in fields(value) if f.init and f.metadata.get("stored", True)]
    return {name: to_data(getattr(value, name)) for name in stored if name not in without}


def write_json(value: object, path: Path) -> None:
    path.write_text(layout.to_json(value, indent=2), encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def write_arrays(record: Record, path: Path) -> None:
    """Write nested dicts that hold arrays to an .npz file, which opens without pickle.

    Each array is stored under its path, such as ``data/X/values``, and all the rest as JSON under
    ``facts``. An array of objects, which NumPy would pickle, is stored as JSON too.
    """
    arrays: Record = {}

    def take_arrays(part: Record, prefix: str) -> Record:
        rest = {}
        for key, value in part.items():
            if isinstance(value, dict):
                rest[key] = take_arrays(value, f"{prefix}{key}/")
            elif not isinstance(value, np.ndarray):
                rest[key] = value
            elif value.dtype == object:
                arrays[prefix + key] = json.dumps(value.tolist(), default=str).encode()
            else:
                arrays[prefix + key] = value
        return rest

    facts = layout.to_json(take_arrays(record, "")).encode()
    np.savez(path, facts=facts, **arrays)


def read_arrays(path: Path) -> Record:
    """Read a file that `write_arrays` wrote."""
    with np.load(path) as stored:
        record = json.loads(stored["facts"].item())
        for key in set(stored.files) - {"facts"}:
            *parents, name = key.split("/")
            part, array = record, stored[key]
            for parent in parents:
                part = part[parent]
            part[name] = array if array.ndim else np.array(json.loads(array.item()), dtype=object)
    return record


# Writing


def write_setup(setup: "Setup", folder: Path) -> None:
    """Write the files that are known before a search's first trial."""
    import cloudpickle
    import pandas as pd

    from autostack.space.schema import Space

    problem = setup.problem if setup.name is not None else _without_table(setup.problem)
    estimators = Space.model_validate(setup.space).estimators
    facts = {
        "format": layout.FORMAT,
        "versions": _versions(),
        "setup": to_data(setup, without={"problem"}),
        "task": problem.task.kind,
        "metric": problem.metric.to_dict(),
        "estimators": {name: b64encode(name.pickled).decode() for name in estimators},
    }
    write_json(facts, folder / layout.SETUP_FILE)
    write_arrays(_problem_to_data(problem), folder / layout.PROBLEM_FILE)
    if problem.metric.scorer is not None:
        (folder / layout.SCORER_FILE).write_bytes(cloudpickle.dumps(problem.metric.scorer))

    # The rest is for people, and is not read back.
    data = problem.data
    folds = {"row_id": data.row_ids, "fold": problem.plan.fold, "held_out": problem.holdout}
    _write_parquet(pd.DataFrame(folds), folder / "folds.parquet")
    if setup.name is not None:
        write_json(to_data(data.encoder.columns_), folder / "columns.json")
        write_json(to_data(data.notices), folder / "notices.json")


def write_sample(sample: Any, encoder: "TableEncoder", path: Path) -> None:
    """Write a few raw rows, without their labels or any cell that the model does not read."""
    from autostack.table.columns.cells import Table

    frame = Table(sample).to_pandas(encoder.reader.kinds_)
    frame.attrs = getattr(sample, "attrs", {})  # how its file spelled numbers
    with path.open("wb") as file:
        frame.to_parquet(file)


def read_sample(path: Path) -> "pd.DataFrame":
    import pandas as pd

    with path.open("rb") as file:
        return pd.read_parquet(file)


def write_result(result: "Result", report_html: str, folder: Path) -> None:
    """Write the files that describe a finished search."""
    from autostack.nesting.meta_features import meta_feature_frame
    from autostack.search.leaderboard import leaderboard

    winner, problem = result.winner, result.setup.problem
    summary = {"format": layout.FORMAT, "metric": problem.metric.name}
    summary |= to_data(result, without=_NOT_IN_RESULT_FILE.split())
    write_json(summary, folder / layout.RESULT_FILE)
    write_json(to_data(result.notices), folder / "notices.json")
    board = leaderboard(result.trials, problem.metric, winner.number)
    _write_csv(board, folder / "leaderboard.csv")
    (folder / layout.REPORT_FILE).write_text(report_html, encoding="utf-8")
    np.save(folder / layout.PREDICTIONS_FILE, result.predictions)
    if result.setup.name is not None:  # as meta-features hold row labels, and may hold columns
        members = [result.members[member.name] for member in winner.candidate.members]
        features = meta_feature_frame(problem, winner.candidate, members)
        _write_parquet(features, folder / "meta_features.parquet")
        _write_csv(features.head(HEAD_ROWS), folder / "meta_features_head.csv")


def _write_parquet(frame: "pd.DataFrame", path: Path) -> None:
    if frame["row_id"].dtype == object:  # a Parquet column cannot mix numbers and text
        frame = frame.astype({"row_id": str})
    with path.open("wb") as file:
        frame.to_parquet(file, index=False)


def _write_csv(frame: "pd.DataFrame", path: Path) -> None:
    """Write a CSV file in which a spreadsheet takes none of the user's text for a formula."""
    import pyarrow as pa

    from autostack.table.writing import without_formulas

    def guarded(cells: "pd.Series | pd.Index") -> list[str | None]:
        return without_formulas(pa.array(cells.astype("str"), pa.large_string()))[0].to_pylist()

    texts = {name: guarded(frame[name]) for name in frame.select_dtypes(["object", "str"])}
    frame.assign(**texts).to_csv(path, index=False, header=guarded(frame.columns))


def _versions() -> dict[str, str]:
    """Return the versions of autostack, of Python and of those libraries that are installed."""
    from importlib import metadata

    versions = {"autostack": __version__, "python": platform.python_version()}
    for name in _LIBRARIES.split():
        for installed in metadata.distributions(name=name):
            versions.setdefault(name, installed.version)
    return versions


# The problem


def _without_table(problem: "Problem") -> "Problem":
    """Keep only the folds and the task, which are enough to lay out the members' predictions."""
    from autostack.table.matrix import Matrix

    rows = len(problem.data.y)
    blank = replace(
        problem.data,
        encoder=None,  # type: ignore[arg-type]
        X=Matrix(np.empty((rows, 0)), np.empty(0, int), ()),
        raw=None,
        y=np.empty(0),
        weight=None,
        groups=None,
        order=None,
        fold=None,
        gap_starts=None,
        row_ids=np.arange(rows),
        notices=(),
    )
    return replace(problem, data=blank)


def _problem_to_data(problem: "Problem") -> Record:
    """Turn a problem into plain data, all but its metric, which is in setup.json."""
    from autostack.table import records

    stored, data = to_data(problem, without={"metric"}), problem.data
    stored["data"]["target_format"] = records.column_to_data(data.target_format)
    if data.encoder is not None:
        stored["data"]["encoder"] = records.encoder_to_data(data.encoder)
    for name, matrix in {"X": data.X, "raw": data.raw}.items():
        if matrix is not None and matrix.words is not None:
            parts = ("data", "indices", "indptr", "shape")
            stored["data"][name]["words"] = {part: getattr(matrix.words, part) for part in parts}
    return stored


def _problem_from_data(stored: Record, metric: "Metric") -> "Problem":
    """Rebuild what `_problem_to_data` was given."""
    from autostack.nesting.problem import Problem
    from autostack.table import records
    from autostack.table.dataset import Dataset
    from autostack.validation.folds import FoldPlan

    data = dict(stored["data"])
    data["task"] = Task(**data["task"])
    data["notices"] = tuple(Notice(**notice) for notice in data["notices"])
    data["target_format"] = records.column_from_data(data["target_format"])
    if data["encoder"] is not None:
        data["encoder"] = records.encoder_from_data(data["encoder"])
    data["X"] = _matrix_from_data(data["X"], data["encoder"])
    if data.get("raw"):
        data["raw"] = _matrix_from_data(data["raw"], data["encoder"].reader)
    parts: Record = {"data": Dataset(**data), "plan": FoldPlan(**stored["plan"]), "metric": metric}
    return Problem(**stored | parts)


def _matrix_from_data(stored: Record, encoder: Any) -> "Matrix":
    """Rebuild a matrix that this encoder made."""
    from scipy import sparse

    from autostack.table.matrix import Matrix

    matrix: Record = {key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()}
    if matrix["words"] is not None:
        words = matrix["words"]
        counts = words["data"], words["indices"], words["indptr"]
        matrix["words"] = sparse.csr_matrix(counts, shape=tuple(words["shape"]))
    if encoder is not None and encoder.reversible:
        matrix["kinds"] = encoder.kinds_
    return Matrix(**matrix)


# Reading


class DamagedFile(AutostackError):
    """One of a search's files is missing or cut short."""


class SearchReader:
    """A reader of one search's files.

    The readers in `old_formats` override the methods whose records have changed.

    Attributes
    ----------
    facts : dict
        The contents of setup.json.
    ending : str
        The folder to read the result, predictions and report from. It is empty, unless they are
        wanted for a version that a resume has superseded.
    """

    sample_file = layout.SAMPLE_FILE

    def __init__(self, store: Store, search: "Run", facts: Record) -> None:
        self.store, self.search, self.facts = store, search, facts
        self.ending = ""

    def read(self, name: str, parse: Callable[[Path], Any]) -> Any:
        """Fetch one file and parse it. Raise `DamagedFile` if that cannot be done."""
        folder = self._folder_of(name)
        path = f"{folder}/{name}" if folder else name
        with using(self.store.location), self.store.fetch(self.search, path) as file:
            try:
                return parse(file)
            except _SIGNS_OF_DAMAGE as error:
                raise DamagedFile(
                    f"The search {self.search.info.run_id} is damaged: its {path} is missing or "
                    "cannot be read. Restore it from a backup, or search again."
                ) from error

    def has(self, name: str) -> bool:
        """Tell whether the search has a file of this name."""
        return name in self._files_in(self._folder_of(name))

    def _files_in(self, folder: str) -> list[str]:
        with using(self.store.location):
            return self.store.file_names(self.search, folder)

    def _folder_of(self, name: str) -> str:
        return self.ending if name in layout.ENDING_FILES else ""

    @cached_property
    def estimators(self) -> dict[str, str]:
        """Map each stored name of a user's estimator to that name with its pickle attached."""
        if not self.facts.get("estimators"):
            return {}
        from autostack.learners.own import NamedEstimator

        stored = self.facts["estimators"]
        return {name: NamedEstimator(name, b64decode(stored[name])) for name in stored}

    def with_estimators(self, record: Any) -> Any:
        """Copy a stored record, attaching the user's estimators to the names that it holds."""
        if isinstance(record, list):
            return [self.with_estimators(item) for item in record]
        if not isinstance(record, dict):
            return record
        copy = {key: self.with_estimators(value) for key, value in record.items()}
        for key in ("learner", "meta_learner"):
            if isinstance(copy.get(key), str):
                copy[key] = self.estimators.get(copy[key], copy[key])
        return copy

    @property
    def task(self) -> Task:
        return Task(self.facts["task"])

    def metric_data(self) -> Record:
        return self.facts["metric"]

    def scorer_loader(self) -> Callable[[], Any]:
        """Return a function that unpickles the user's scorer, and so runs its code."""
        return partial(pickle.loads, self.read(layout.SCORER_FILE, Path.read_bytes))

    @cached_property
    def metric(self) -> "Metric":
        stored = self.metric_data()
        load_scorer: Any = self.scorer_loader() if stored["has_scorer"] else None
        return metric_from_dict(stored, self.task, load_scorer)

    def problem_data(self) -> Record:
        return self.read(layout.PROBLEM_FILE, read_arrays)

    @cached_property
    def problem(self) -> "Problem":
        return _problem_from_data(self.problem_data(), self.metric)

    def trial_data(self, trial: Record) -> Record:
        """Complete the record of a trial, as it was read from the trial's run."""
        return self.with_estimators(trial)

    def member_data(self, file_name: str) -> Record:
        return self.read(f"{layout.MEMBERS_FOLDER}/{file_name}", read_arrays)

    def _member_in(self, file_name: str) -> NestedMember:
        stored = self.with_estimators(self.member_data(file_name))
        return NestedMember(member=Member(**stored.pop("member")), **stored)

    def member(self, member: Member) -> NestedMember:
        """Read the nested predictions of one member."""
        return self._member_in(f"{member.key}.npz")

    def members(self) -> list[NestedMember]:
        """Read all members, but for any that a crash cut short, which a resume fits again."""
        members = []
        for file_name in self._files_in(layout.MEMBERS_FOLDER):
            with suppress(DamagedFile):
                members.append(self._member_in(file_name))
        return members

    def sample(self) -> Any:
        return self.read(self.sample_file, read_sample)

    def result(self) -> Record:
        return self.with_estimators(self.read(layout.RESULT_FILE, read_json))

    def predictions(self) -> np.ndarray:
        return self.read(layout.PREDICTIONS_FILE, np.load)
