"""Finding models, searches and meta-features in a store.

Reading a local store imports neither MLflow nor the search, so that a model loads quickly.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from autostack.errors import AutostackError, Notice
from autostack.tracking import old_models
from autostack.tracking.models.folder import checked_facts, export_folder, load_native
from autostack.tracking.models.loader import DamagedModel
from autostack.tracking.runs.stored_search import StoredSearch
from autostack.tracking.store import layout
from autostack.tracking.store.catalog import unless_missing
from autostack.tracking.store.location import Location
from autostack.tracking.store.store import Store, StoreError, open_store, using

if TYPE_CHECKING:
    import pandas as pd
    from mlflow.entities import Run

    from autostack.model.searched import Model


def load_best(
    name: str | None = None,
    run_id: str | None = None,
    tracking_uri: str | None = None,
    version: int | None = None,
) -> "Model":
    """Load the champion of a name, or another stored model.

    Every named search, refit and promotion adds a version to its name, and one of those versions
    is the champion. A model carries the code that made it, so it predicts the same after autostack
    is upgraded.

    A model is a pickle with Python source beside it, and loading one can do anything that a
    program can. Use only a store that you trust.

    Parameters
    ----------
    name : str, optional
        The name whose champion to load. The default is the name that was searched last from the
        working directory, or else the store's latest. A server with several names asks for one.
    run_id : str, optional
        Load this search's model instead, whether or not it is the champion. A unique prefix of
        the id will do.
    tracking_uri : str, optional
        The store: a folder, or the URI of a database or an MLflow server. The default is
        `MLFLOW_TRACKING_URI`, or else the folder `mlruns`.
    version : int, optional
        Load this version of the name. It cannot be combined with `run_id`.

    Returns
    -------
    SearchedClassifier, SearchedRegressor or MultiTargetModel
        The fitted model, with any threshold that was set on it. It takes a raw table, matches its
        columns by name, and ignores those that it does not need. A model that was saved before
        release 0.3 only predicts, and one of 0.3 has no `effect` or `reasons`; `autostack promote
        RUN` fits it afresh with today's methods.

    Raises
    ------
    AutostackError
        If there is no such model, if its files are damaged, or if the installed libraries cannot
        load it. In the last case the message gives the versions to install.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from sklearn.datasets import load_iris
    >>> from autostack import AutoStackClassifier, load_best
    >>> X, y = load_iris(return_X_y=True)
    >>> with TemporaryDirectory() as store:
    ...     search = AutoStackClassifier(trials=1, include=["linear"], tracking_uri=store)
    ...     search = search.fit(X, y, name="iris")
    ...     model = load_best("iris", tracking_uri=store)
    >>> model.predict(X[:3])
    array([0, 0, 0])
    """
    return find_model(name, run_id, tracking_uri, version).load()


def load_meta_features(
    run_id: str, nested: bool = False, tracking_uri: str | None = None
) -> "pd.DataFrame":
    """Load the meta-features of a trial: its members' predictions for rows that they never saw.

    These are what the trial's meta-learner was trained and scored on, so they let you try another
    one, or study where the members disagree, without fitting any member again. They are read from
    stored arrays, and no stored code runs.

    Parameters
    ----------
    run_id : str
        The run of a trial, or that of a search for its winner. A unique prefix will do.
    nested : bool, default=False
        If False, give one out-of-fold row for each row of the table. If True, give the table once
        for each outer fold, as that fold's meta-learner saw it. That is enough to recompute the
        trial's score, and needs a search with a name, since only those store their targets.
    tracking_uri : str, optional
        The store, as for `load_best`.

    Returns
    -------
    pandas.DataFrame
        The columns `row_id`, which is the row's label in the table, and `fold`, and then one for
        each meta-feature. With `nested`, it also has `outer_fold` and `target`.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from sklearn.datasets import load_iris
    >>> from autostack import AutoStackClassifier, load_meta_features
    >>> X, y = load_iris(return_X_y=True)
    >>> with TemporaryDirectory() as store:
    ...     search = AutoStackClassifier(trials=1, include=["linear"], tracking_uri=store)
    ...     search = search.fit(X, y, name="iris")
    ...     features = load_meta_features(search.run_id_, tracking_uri=store)
    >>> len(features), list(features.columns[:2])
    (150, ['row_id', 'fold'])
    """
    return load_search(run_id=run_id, tracking_uri=tracking_uri).meta_features(nested)


def export_model(
    directory: str | PathLike[str],
    name: str | None = None,
    run_id: str | None = None,
    tracking_uri: str | None = None,
    version: int | None = None,
) -> list[Notice]:
    """Copy a model to a standard MLflow folder, which predicts where autostack is not installed.

    The folder holds the pickled model, its threshold, the source that it runs, with your own
    learners' modules, the exact versions of the libraries that it needs, and an example request
    of made-up values. It does not hold the weights of a pretrained member or a sentence model. Load
    it with `mlflow.pyfunc.load_model`, or serve it with `mlflow models serve`.

    Parameters
    ----------
    directory : str or path
        A new or empty folder.
    name, run_id, tracking_uri, version
        Which model to export, as for `load_best`.

    Returns
    -------
    list of Notice
        The members that hold training rows, and the modules that could not be taken along.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from sklearn.datasets import load_iris
    >>> from autostack import AutoStackClassifier, tracking
    >>> X, y = load_iris(return_X_y=True)
    >>> with TemporaryDirectory() as store:
    ...     search = AutoStackClassifier(trials=1, include=["linear"], tracking_uri=store)
    ...     search = search.fit(X, y, name="iris")
    ...     notices = tracking.export_model(f"{store}/serving", "iris", tracking_uri=store)
    >>> notices  # a linear model holds no training rows
    []
    """
    return find_model(name, run_id, tracking_uri, version).export(directory)


def find_model(
    name: str | None = None,
    run_id: str | None = None,
    tracking_uri: str | None = None,
    version: int | None = None,
) -> "StoredModel":
    """Find the model that `load_best` would load, without running any of it."""
    _check_choice(run_id, version)
    with open_store(tracking_uri) as store:
        if run_id is not None:
            return _model_of_run(store, run_id)
        name = name or store.last_name()
        found = _version_or_champion(store, name, version)
        if found is not None:
            return found
        search = store.last_search(name)
        if search.info.status != "FINISHED":
            raise _unfinished(search.info.run_id)
        raise AutostackError(
            f"{name!r} has no champion. Choose one of `autostack versions` with --version N."
        )


def load_search(
    name: str | None = None,
    run_id: str | None = None,
    tracking_uri: str | None = None,
    version: int | None = None,
) -> StoredSearch:
    """Open the record of a search, finished or not.

    Parameters
    ----------
    name, run_id, tracking_uri, version
        Whose search to open, as for `load_best`. For a name that has no champion yet, it is the
        name's latest search.

    Returns
    -------
    StoredSearch
        The trials, the winner and the estimate, each read when it is first asked for.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from sklearn.datasets import load_iris
    >>> from autostack import AutoStackClassifier, tracking
    >>> X, y = load_iris(return_X_y=True)
    >>> with TemporaryDirectory() as store:
    ...     search = AutoStackClassifier(trials=1, include=["linear"], tracking_uri=store)
    ...     search = search.fit(X, y, name="iris")
    ...     trials = tracking.load_search("iris", tracking_uri=store).trials
    >>> [trial.number for trial in trials]
    [0]
    """
    _check_choice(run_id, version)
    with open_store(tracking_uri) as store:
        if run_id is None:
            name = name or store.last_name()
            found = _version_or_champion(store, name, version)
            if found is None:
                run_id = str(store.last_search(name).info.run_id)
            else:
                run_id, version = found.run_id, found.version
        return StoredSearch(store, *store.find_run(run_id), version)


def load_name_or_run(wanted: str, tracking_uri: str | None) -> StoredSearch:
    """Open the search of a name's champion or, if no search has that name, of a run's id."""
    with open_store(tracking_uri) as store:
        is_name = next(store.searches_named(wanted), None) is not None
    if is_name or not re.fullmatch("[0-9a-fA-F]+", wanted.strip()):
        return load_search(wanted, tracking_uri=tracking_uri)
    return load_search(run_id=wanted, tracking_uri=tracking_uri)


def has_finished_search(name: str, tracking_uri: str | None) -> bool:
    """Tell whether a name has a finished search, in a store that may not exist yet."""
    location = Location.of(tracking_uri)
    if location.database and not location.database.exists():
        return False
    with open_store(tracking_uri, write=bool(location.remote)) as store:  # it may lack its tables
        return any(search.info.status == "FINISHED" for search in store.searches_named(name))


class StoredModel:
    """A model in a store. None of its code runs until `load`.

    Its `name` and `version` are None if its search had no name.
    """

    def __init__(
        self, store: Store, search: "Run", tags: dict[str, str], version: int | None = None
    ) -> None:
        self._store, self._run = store, search
        self.name: str | None = search.data.tags.get(layout.NAME)
        self.version, self.tags = version, tags
        self.model_id = tags[layout.MODEL_ID]
        self.run_id: str = search.info.run_id
        self.experiment_id: str = search.info.experiment_id
        self.target: str = search.data.params["target"]

    @classmethod
    def of_version(cls, store: Store, name: str, number: int | str) -> Self:
        """Find a version of a name, which may also be spelled as the registry spells it."""
        version = store.catalog.version(layout.registered_name(name), int(number))
        if version is None:
            store.last_search(name)  # which refuses an unknown name
            raise AutostackError(
                f"{name!r} has no version {number}. `autostack versions` lists those that it has."
            )
        if layout.MODEL_ID not in version.tags:
            raise AutostackError(f"Version {number} of {name!r} was not made by autostack.")
        # A search that was deleted in MLflow's UI is not listed, but it keeps its model.
        run_id = str(version.run_id)
        search = next(store.runs({}, run_id), None) or unless_missing(store.client.get_run, run_id)
        if search is None:
            raise AutostackError(f"The search behind version {number} of {name!r} is gone.")
        if name != layout.registered_name(name) and not is_named(search, name):
            other = search.data.tags.get(layout.NAME)
            raise AutostackError(f"There is no search named {name!r}. Did you mean {other!r}?")
        return cls(store, search, version.tags, int(number))

    @cached_property
    def search(self) -> StoredSearch:
        """Return the search that made the model, as it was when it made this version."""
        return StoredSearch(self._store, self._run, self._run, self.version)

    @property
    def targets(self) -> list[str]:
        """Return the names of the columns that the model predicts."""
        return self.search.targets

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Give the model's files as a folder on this machine, which must not be changed."""
        with using(self._store.location):
            logged = self._store.catalog.model(self.model_id)
            if logged is None:
                raise DamagedModel("folder")
            with self._store.fetch(logged) as folder:
                yield folder

    def load(self) -> "Model":
        """Load the model, which runs its code."""
        with self.folder() as folder:
            return load_native(folder)

    def load_in_service(self, only_predicts: bool = False) -> Any:
        """Load the model with the methods that the commands call, even if its release had none."""
        model = self.load()
        if hasattr(model, "origin_") or hasattr(model, "models_"):
            return model
        if only_predicts:  # which spares reading the search
            return old_models.as_predictor(model)
        return old_models.as_searched_model(model, self.search)

    def is_damaged(self) -> bool:
        """Tell whether one of the model's files is missing or has changed."""
        try:
            with self.folder() as folder:
                checked_facts(folder)
        except DamagedModel:
            return True
        return False

    def export(self, directory: str | PathLike[str]) -> list[Notice]:
        """Copy the model to a new or empty folder, as `export_model` describes."""
        with self.folder() as folder:
            facts = checked_facts(folder)
            export_folder(folder, directory)
        notices = []
        if facts["format"] < 4:
            message = (
                "This model was saved by an earlier release, so it has no example request, gives "
                "no reasons with a prediction, and accepts an empty record. "
                f"`autostack promote {self.run_id[:8]}` fits it afresh."
            )
            notices.append(Notice("earlier_release", message))
        for module in facts["missing"]:
            message = (
                f"The model needs the module {module}, which is neither plain Python source nor "
                "from a package index. Install it wherever the model is loaded."
            )
            notices.append(Notice("missing_code", message))
        for weights in facts.get("weights", []):
            message = (
                "The model needs pretrained weights, which it does not hold: {file} of "
                "{repository}@{revision}, with the SHA-256 {digest}. To predict offline or "
                "elsewhere, put that file in a folder, and name it in AUTOSTACK_FOUNDATION_WEIGHTS."
            )
            notices.append(Notice("missing_weights", message.format(**weights)))
        if old_models.is_before_format_3(facts):
            notices.append(old_models.ROW_LABELS)
            facts["row_keepers"] = old_models.row_keepers(self.search.winner)
        if facts["row_keepers"]:
            message = (
                f"The model holds training rows, in {', '.join(facts['row_keepers'])}. Share it "
                "only with people who may see the table, or search again with --exclude."
            )
            notices.append(Notice("training_rows", message))
        return notices


def is_named(search: "Run", name: str) -> bool:
    """Tell whether a search has this very name, and not one that the registry spells alike."""
    tags = search.data.tags
    recorded = tags.get(layout.NAME, "").strip()
    # Before format 4, the command recorded only the registry's spelling.
    if int(tags[layout.FORMAT_TAG]) < 4 and recorded == layout.registered_name(name):
        return True
    return recorded == name.strip()


def before_promotions(stored: StoredSearch, tracking_uri: str | None) -> StoredSearch:
    """Follow promotions, which have one trial each, back to the search that had them all."""
    origin = _origin(stored, tracking_uri)
    if origin is None or origin.fingerprints["data"] != stored.fingerprints["data"]:
        return stored
    return before_promotions(origin, tracking_uri)


def before_refits(stored: StoredSearch, tracking_uri: str | None) -> StoredSearch:
    """Follow refits back to the search or promotion that chose their members."""
    while True:
        origin = _origin(stored, tracking_uri, stored.options.refitted_version)
        if origin is None or origin.fingerprints["data"] == stored.fingerprints["data"]:
            return stored
        stored = origin


def _origin(
    stored: StoredSearch, tracking_uri: str | None, version: int | None = None
) -> StoredSearch | None:
    """Return the search that a refit or promotion came from, unless that has been deleted."""
    if not stored.derived_from:
        return None
    run_id = None if version else stored.derived_from
    try:
        origin = load_search(stored.name, run_id, tracking_uri, version)
        return origin.part(str(stored.target)) if origin.parts else origin
    except StoreError:
        raise
    except AutostackError:
        return None


def _check_choice(run_id: str | None, version: int | None) -> None:
    if version is not None and run_id is not None:
        raise AutostackError("Give a run or a version, not both.")
    if version is not None and not (str(version).isdecimal() and len(str(version)) < 10):
        raise AutostackError(f"A version is a number such as 3, not {version!r}.")


def _version_or_champion(store: Store, name: str, version: int | None) -> StoredModel | None:
    if version is None:
        version = store.catalog.champion(layout.registered_name(name))
    return None if version is None else StoredModel.of_version(store, name, version)


def _model_of_run(store: Store, run_id: str) -> StoredModel:
    """Find the model of a search, given its own run or that of its winning trial."""
    search, run = store.find_run(run_id)
    tags = search.data.tags
    if run is not search:
        number = StoredSearch(store, search, run).selected.number
        if str(number) != tags.get(layout.WINNER):
            raise AutostackError(
                f"Only a search's winner has a model. `autostack promote {run.info.run_id}` fits "
                f"one for trial {number}."
            )
    search = store.whole_of(search)
    tags = search.data.tags
    if layout.MODEL_ID not in tags:
        raise _unfinished(search.info.run_id)
    if not tags[layout.MODEL_ID]:
        raise AutostackError(
            f"The model of the search {search.info.run_id} holds training rows, which only a "
            'search with a name stores. Pass one to `fit`, as in fit(X, y, name="churn").'
        )
    version = store.version_of(search)
    if version is None:
        return StoredModel(store, search, {layout.MODEL_ID: tags[layout.MODEL_ID]})
    return StoredModel.of_version(store, tags[layout.NAME], version)


def _unfinished(run_id: str) -> AutostackError:
    return AutostackError(
        f"The search {run_id} has not finished, so it has no model yet. Let it finish, or fit its "
        f"best trial so far with `autostack promote {run_id}`."
    )
