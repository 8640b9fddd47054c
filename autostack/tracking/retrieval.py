"""Getting models, searches and meta-features out of a store."""

from os import PathLike
from typing import TYPE_CHECKING

from autostack.errors import AutostackError, Notice
from autostack.tracking.models.stored_model import StoredModel
from autostack.tracking.runs.stored_search import StoredSearch
from autostack.tracking.store import layout
from autostack.tracking.store.client import Store, open_store

if TYPE_CHECKING:
    import pandas as pd

    from autostack.model.searched import Model


def load_best(
    name: str | None = None,
    run_id: str | None = None,
    tracking_uri: str | None = None,
    version: int | None = None,
) -> "Model":
    """Load a fitted model. Loading runs the model's code, so use only a store that you trust.

    Parameters
    ----------
    name : str, optional
        Load the champion of this name. The default is the name searched last from this folder.
    run_id : str, optional
        Load this search's model instead, champion or not. A unique prefix of the id will do.
    tracking_uri : str, optional
        The store. The default is `MLFLOW_TRACKING_URI`, or else the folder `mlruns`.
    version : int, optional
        Load this version of the name, and not its champion.
    """
    return find_model(name, run_id, tracking_uri, version).load()


def export_model(
    directory: str | PathLike[str],
    name: str | None = None,
    run_id: str | None = None,
    tracking_uri: str | None = None,
    version: int | None = None,
) -> list[Notice]:
    """Copy a model to a new or empty folder. The notices say what it holds, and what it lacks."""
    return find_model(name, run_id, tracking_uri, version).export(directory)


def find_model(
    name: str | None = None,
    run_id: str | None = None,
    tracking_uri: str | None = None,
    version: int | None = None,
) -> StoredModel:
    """The model that `load_best` would load, with its name, version and target."""
    _check_choice(run_id, version)
    with open_store(tracking_uri) as store:
        if run_id is not None:
            return _model_of_run(store, run_id)
        name = name or store.last_name()
        if found := _version_or_champion(store, name, version):
            return found
        search = store.last_search(name)
        if search.info.status == "FINISHED":
            raise AutostackError(
                f"{name!r} has no champion. Choose one of `autostack versions` with --version N."
            )
        raise _unfinished(search.info.run_id)


def load_search(
    name: str | None = None,
    run_id: str | None = None,
    tracking_uri: str | None = None,
    version: int | None = None,
) -> StoredSearch:
    """The search of a run, of a version or of the champion; or else the name's latest."""
    _check_choice(run_id, version)
    with open_store(tracking_uri) as store:
        if run_id is None:
            name = name or store.last_name()
            if found := _version_or_champion(store, name, version):
                run_id, version = found.run_id, found.version
            else:
                run_id = str(store.last_search(name).info.run_id)
        return StoredSearch(store, *store.find_run(run_id), version)


def load_meta_features(
    run_id: str, nested: bool = False, tracking_uri: str | None = None
) -> "pd.DataFrame":
    """A trial's meta-features: an out-of-fold row per input row, with its id and fold.

    Parameters
    ----------
    run_id : str
        A trial's run, or a search's for its winner.
    nested : bool
        Give each outer fold's view instead, with the columns `outer_fold` and `target`. That is
        enough to recompute the trial's score.
    tracking_uri : str, optional
        The store, as for `load_best`.
    """
    return load_search(run_id=run_id, tracking_uri=tracking_uri).meta_features(nested)


def _check_choice(run_id: str | None, version: int | None) -> None:
    if version is not None and run_id is not None:
        raise AutostackError("Give a run or a version, not both.")
    if version is not None and not (str(version).isdecimal() and len(str(version)) < 10):
        raise AutostackError(f"A version is a number such as 3, not {version!r}.")


def _version_or_champion(store: Store, name: str, version: int | None) -> StoredModel | None:
    number = store.catalog.champion(layout.registered_name(name)) if version is None else version
    return None if number is None else StoredModel.of_version(store, name, number)


def _model_of_run(store: Store, run_id: str) -> StoredModel:
    search, run = store.find_run(run_id)
    tags = search.data.tags
    if run is not search:
        number = StoredSearch(store, search, run).selected.number
        if str(number) != tags.get(layout.WINNER):
            raise AutostackError(
                f"Only a search's winner has a model. `autostack promote {run.info.run_id}` fits "
                f"one for trial {number}."
            )
    if layout.MODEL_ID not in tags:
        raise _unfinished(search.info.run_id)
    if not tags[layout.MODEL_ID]:
        raise AutostackError(
            f"The model of the search {search.info.run_id} holds training rows, which only a "
            "search with a name stores. Give the estimator a name=."
        )
    if version := store.version_of(search):
        return StoredModel.of_version(store, tags[layout.NAME], version)
    return StoredModel(store, search, {layout.MODEL_ID: tags[layout.MODEL_ID]})


def _unfinished(run_id: str) -> AutostackError:
    return AutostackError(
        f"The search {run_id} has not finished, so it has no model yet. Let it finish, or fit its "
        f"best trial so far with `autostack promote {run_id}`."
    )
