"""Read and resume the searches that earlier releases stored.

A search is stored as plain data that names the fields of its records, and no module or class. A
class may therefore move or change its name, and a new field needs only a default. A field that is
renamed, is removed or changes its meaning needs a new `layout.FORMAT`, and a few lines in
`OldSearchReader`, in the method of `SearchReader` that reads its record.

Resuming an old search adds records of the present format to it, so every upgrade must leave a
record of the present format as it is.

======  =======  ===========================================================================
Format  Release  What differs from the next format
======  =======  ===========================================================================
1, 2    to 0.2   The problem and the sample are pickles. A member's recipe is in its params.
3       0.3      The name of a user's estimator holds its pickle. Sentinels were left out of
                 the target, and labels joined, without a declared type that says so.
======  =======  ===========================================================================

Old searches can be reported, promoted and refitted, and ``--resume RUN`` carries one on. It then
keeps its table as it was first read, and becomes unreadable to older releases. A promotion makes
the nested fits again. A format that is newer than the installed code is refused.
"""

import io
import pickle
import re
import warnings
import zlib
from base64 import b64decode
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from autostack.errors import AutostackError
from autostack.nesting.candidate import Candidate, Member, digest
from autostack.nesting.library import NestedMember
from autostack.search.records import Setup
from autostack.settings import Settings
from autostack.tracking.formats import Record, SearchReader
from autostack.tracking.store import layout
from autostack.validation.metrics import METRICS
from autostack.validation.task import Task

if TYPE_CHECKING:
    from autostack.table.dataset import Dataset


class OldSearchReader(SearchReader):
    """A reader that upgrades each record of format 3 as it is read."""

    @cached_property
    def estimators(self) -> dict[str, str]:
        """Split the names of format 3, such as "Ridge@eJxr...", into a plain name and a pickle.

        A resume adds records that hold the plain names, so those are mapped too.
        """
        space = self.facts["setup"]["space"]
        entries = [*space["slots"].values(), *space["meta_learners"].values()]
        estimators: dict[str, str] = {}
        for entry in entries:
            name, _, packed = entry["learner"].partition("@")
            if packed and entry["learner"] not in estimators:
                from autostack.learners import LEARNERS
                from autostack.learners.own import NamedEstimator, unused_name

                name = unused_name(name, {*estimators, *LEARNERS})
                estimator = NamedEstimator(name, zlib.decompress(b64decode(packed)))
                estimators[entry["learner"]] = estimators[name] = estimator
        return estimators

    def problem_data(self) -> Record:
        return _with_target_type(super().problem_data())

    def member(self, member: Member) -> NestedMember:
        """Find a member by its fields, since its file is named for those that it had before."""
        if member.key not in self._members_by_key:
            return super().member(member)  # which reports the file as missing
        return self._members_by_key[member.key]

    @cached_property
    def _members_by_key(self) -> dict[str, NestedMember]:
        return {nested.member.key: nested for nested in self.members()}


def _with_target_type(problem: Record) -> Record:
    problem["data"]["target_type"] = _implied_target_type(problem["data"])
    return problem


def _implied_target_type(dataset: Record) -> str | None:
    """Return the type that asks for what earlier releases did to this target unasked."""
    from autostack.table.labels import case_twins
    from autostack.table.target import number_type

    sentinels, classes = dataset["target_format"].get("sentinels"), dataset["task"]["classes"]
    if sentinels:
        return number_type(sentinels)
    if classes is not None and case_twins(map(str, classes)):
        return "category"
    for notice in dataset["notices"]:
        if notice["kind"] == "similar_levels" and notice["message"].startswith("In the target"):
            return "category:join"
    return None


# Resuming. Today's code may type, refuse or fold the same table in another way than the release
# that began a search. The search continues on its stored problem, so that its trials compare.

_OPTIONS_ABOUT_THE_TABLE = ("groups", "order", "weight", "drop", "keep", "positive")
_ROWS_LEFT_OUT = re.compile(r"Left out ([\d,]+) row")
_FOOTER_ROWS = 3  # allowed for the totals or notes under a table, which no notice counted


def dataset_to_resume(old: Setup, X: Any, y: Any, settings: Settings) -> "Dataset | None":
    """Return an old search's stored dataset if the user gives the same table, and otherwise None.

    The table is the same if the stored encoder turns it into exactly the stored matrix, if its
    target, weights and order are the stored ones, and if the options about it are unchanged.
    """
    from autostack.table import names, roles
    from autostack.table.columns.cells import Table

    data, options = old.problem.data, settings.record()
    types, old_types = dict(options.types or {}), dict(old.options.types or {})
    if data.target_type and types.get(data.target) == data.target_type:
        old_types.setdefault(data.target, data.target_type)
    if types != old_types or not _agree(old.options, options, _OPTIONS_ABOUT_THE_TABLE):
        return None

    rows = _rows_not_left_out(data, Table(X).index)

    def values_of(given: Any) -> Any:
        if isinstance(given, str):
            given = X[names.find([given], list(X.columns))[0]]
        return given if rows.all() else given[rows]

    try:
        with warnings.catch_warnings(action="ignore"):
            target, kept = data.encode_target(values_of(y))
            matrix = data.encoder.transform(values_of(X))[kept]
        pairs = [(target, data.y), (matrix.values, data.X.values)]
        for role, read in {"weight": roles.read_weights, "order": roles.read_order}.items():
            given = getattr(settings, role)
            if given is not None:
                declared = types.get(given) if isinstance(given, str) else None
                cells = roles.as_cells(values_of(given), role)
                pairs.append((read(cells, kept, declared), getattr(data, role)))
    except AutostackError:
        return None
    if not all(np.array_equal(new, stored, equal_nan=True) for new, stored in pairs):
        return None
    if data.X.words is not None and (matrix.words != data.X.words).nnz:
        return None
    return replace(data, kept=np.flatnonzero(rows)[kept])


def _rows_not_left_out(data: "Dataset", index: Any) -> np.ndarray:
    """Mask the rows of a table, but for those that release 0.3 took for totals and left out.

    If more rows are missing from the dataset than its notices account for, then the table has
    grown. All rows are kept then, so that it is not taken for the same.
    """
    unused = ~index.astype(str).isin(data.row_ids.astype(str))
    allowed = 0
    if any(notice.kind == "left_out_rows" for notice in data.notices):
        messages = " ".join(notice.message for notice in data.notices)
        allowed = sum(int(count.replace(",", "")) for count in _ROWS_LEFT_OUT.findall(messages))
        if "Left out the totals or notes" in messages:
            allowed += _FOOTER_ROWS
    return ~unused if unused.sum() <= allowed else np.ones(len(index), bool)


def setup_to_resume(old: Setup, new: Setup, hashed_space: Record) -> Setup:
    """Return `new` with the old problem, and the old fingerprint of each part that is unchanged.

    Parameters
    ----------
    old : Setup
        The stored setup.
    new : Setup
        The setup that today's code makes from `dataset_to_resume` and the user's options.
    hashed_space : dict
        The old space exactly as it was stored, and so as its fingerprint was made.
    """
    from autostack.space.schema import Space

    # Formats 1 and 2 named a user's metric for its scorer, and had no cap on size.
    metric, old_metric = new.problem.metric, old.problem.metric
    metric_names = [metric.name]
    if metric.scorer is not None:
        metric_names.append(getattr(metric.scorer, "__name__", repr(metric.scorer)))
    caps = [new.options.max_latency], [new.options.max_latency, new.options.max_size]
    old_space, new_space = Space.model_validate(old.space), Space.model_validate(new.space)
    is_same = {
        "folds": _agree(old.options, new.options, ("seed", "folds", "cv", "gap"))
        and "cv" not in new.options.given_as_arrays
        and old.problem.held_out.any() == new.problem.held_out.any(),
        "metric": old_metric.name in metric_names
        and tuple(old_metric.objective.quantiles or ()) == tuple(metric.objective.quantiles or ()),
        "space": old_space == new_space
        and not new.problem.data.X.directions
        and old_space.estimator_digests == new_space.estimator_digests
        and old.fingerprints["space"] in [digest([hashed_space, *each]) for each in caps],
    }
    changed = {part: "changed" for part, same in is_same.items() if not same}
    problem = replace(old.problem, data=new.problem.data)
    return replace(new, problem=problem, fingerprints=old.fingerprints | changed)


def _agree(old: Settings, new: Settings, options: tuple[str, ...]) -> bool:
    """Tell whether two settings agree on these options. A label is stored as its text."""
    return all(str(getattr(old, name)) == str(getattr(new, name)) for name in options)


# Formats 1 and 2. Their pickles are turned into the records of format 3, which are then upgraded.

_PICKLED_PROBLEM_FILE = "problem.pkl"
_FIRST_SWITCHES = {
    "encoding",
    "target_encode",
    "crosses",
    "pairs",
    "pair_bins",
    "splines",
    "projections",
    "scaling",
    "log_target",
}
_WORD_BUCKETS = 2**15  # which the text columns divided among them
_ARRAY_MAKERS = {
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


class PickledSearchReader(OldSearchReader):
    """A reader for formats 1 and 2, which unpickles the problem without running its code."""

    sample_file = "sample.pkl"

    @cached_property
    def _pickle(self) -> bytes:
        return self.read(_PICKLED_PROBLEM_FILE, Path.read_bytes)

    @cached_property
    def _blank_problem(self) -> Any:
        return self.read(_PICKLED_PROBLEM_FILE, lambda file: _load_blank(file.read_bytes()))

    @property
    def task(self) -> Task:
        return Task(self._blank_problem.data.task.kind)

    def metric_data(self) -> Record:
        """Describe the metric with no objective, as members had the same loss under any metric."""
        old = self._blank_problem.metric
        is_built_in = old.perfect is not None
        if is_built_in:
            return METRICS[old.name].to_dict() | {"objective": {}}
        metric = _pick(old, "name tasks greater_is_better perfect worst on_labels smooth")
        return metric | {"objective": {}, "has_scorer": True}

    def scorer_loader(self) -> "_PickledScorerLoader":
        return _PickledScorerLoader(self._pickle)

    def problem_data(self) -> Record:
        return _with_target_type(_problem_as_format_3(self._blank_problem))

    def member_data(self, file_name: str) -> Record:
        nested = super().member_data(file_name)
        return nested | {"member": _with_recipe(nested["member"])}

    def trial_data(self, trial: Record) -> Record:
        candidate = trial["candidate"]
        candidate["members"] = [_with_recipe(member) for member in candidate["members"]]
        return super().trial_data(trial)

    def result(self) -> Record:
        """Read result.json. Without `shares`, the model has its trial's members and weights."""
        result = super().result()
        winner = self.trial_data(result["winner"])
        return {"shares": winner["weights"]} | result | {"winner": winner}

    def sample(self) -> Any:
        """Unpickle the sample, a pandas frame that only `promote` asks for."""
        return self.read(self.sample_file, lambda file: pickle.loads(file.read_bytes()))

    def predictions(self) -> np.ndarray:
        """Compute the winner's nested predictions, unless a resume has stored some."""
        from autostack.nesting.scoring import predict_folds

        if self.has(layout.PREDICTIONS_FILE):
            return super().predictions()
        candidate = Candidate.from_dict(self.result()["winner"]["candidate"])
        members = [self.member(member) for member in candidate.members]
        predicted = np.full((len(self.problem.data.y), self.problem.objective.width), np.nan)
        for fold in predict_folds(self.problem, candidate, members):
            predicted[fold.rows] = fold.predicted
        return predicted


def _with_recipe(member: Record) -> Record:
    """Move the switches of a member's recipe out of its params."""
    if "recipe" in member:
        return member
    mixed = member["params"]
    params = {name: mixed[name] for name in mixed if name not in _FIRST_SWITCHES}
    recipe = {name: mixed[name] for name in mixed if name in _FIRST_SWITCHES}
    return member | {"params": params, "recipe": recipe}


def _problem_as_format_3(problem: Any) -> Record:
    """Turn a problem of blank objects into the plain data that format 3 stored."""
    data = problem.data
    kinds = {name: _column_as_format_3(kind) for name, kind in data.encoder.kinds_.items()}
    texts = [column for column in kinds.values() if column["kind"] == "text"]
    for column in texts:
        column |= {"width": _WORD_BUCKETS // len(texts), "pairs": False}
    encoder = _pick(data.encoder, "types drop") | {
        "kinds": kinds,
        "columns": [vars(summary) for summary in data.encoder.columns_],
        "named": data.encoder.named_,
    }
    matrix = _pick(data.X, "values levels names words") | {"word_columns": (-1,) * len(texts)}
    if data.X.words is not None:
        counts = data.X.words
        matrix["words"] = _pick(counts, "data indices indptr") | {"shape": counts._shape}
    dataset = _pick(data, "y target weight groups order row_ids fingerprint") | {
        "encoder": encoder,
        "X": matrix,
        "task": _pick(data.task, "kind classes positive reason"),
        "notices": [vars(notice) for notice in data.notices],
        "target_format": _column_as_format_3(data.target_format),
    }
    plan = _pick(problem.plan, "fold ordered")
    return _pick(problem, "seed held_out") | {"data": dataset, "plan": plan}


def _column_as_format_3(column: Any) -> Record:
    return {"kind": column.class_name.lower(), **vars(column)}


def _pick(record: Any, names: str) -> Record:
    return {name: getattr(record, name) for name in names.split()}


class _PickledScorerLoader:
    """A function that takes the user's scorer out of a pickled problem, and so runs its code."""

    def __init__(self, problem: bytes) -> None:
        self._problem = problem

    def __call__(self) -> Any:
        return _load_blank(self._problem, run_foreign_code=True).metric.function.scorer

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the scorer alone, since a model keeps its metric and must not keep the table."""
        import cloudpickle

        return partial, (pickle.loads, cloudpickle.dumps(self()))


class _Blank:
    """A stand-in for any class, function or object, which keeps the attributes that it is given."""

    class_name = ""

    def __new__(cls, *_: Any, **__: Any) -> "_Blank":
        return super().__new__(cls)

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update(state)

    def _ignore(self, *_: Any) -> "_Blank":
        return self

    __call__ = __setitem__ = append = extend = add = _ignore


class _BlankUnpickler(pickle.Unpickler):
    run_foreign_code = False

    def find_class(self, module: str, name: str) -> Any:
        is_ours = module.partition(".")[0] == "autostack"
        if (module, name) in _ARRAY_MAKERS or (self.run_foreign_code and not is_ours):
            return super().find_class(module, name)
        return type("Blank", (_Blank,), {"class_name": name})


def _load_blank(pickled: bytes, *, run_foreign_code: bool = False) -> Any:
    """Unpickle into arrays and blank objects, so that no stored code runs.

    With `run_foreign_code`, only autostack's own classes, which may no longer exist, are blank.
    """
    unpickler = _BlankUnpickler(io.BytesIO(pickled))
    unpickler.run_foreign_code = run_foreign_code
    return unpickler.load()
