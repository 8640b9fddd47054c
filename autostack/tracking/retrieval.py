"""Getting models, searches and meta-features out of a store."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from autostack.errors import AutostackError, Notice
from autostack.nesting.meta_features import meta_feature_frame
from autostack.tracking.models.folder import load_native, missing_code
from autostack.tracking.models.registry import champion_of
from autostack.tracking.runs.stored_search import StoredSearch
from autostack.tracking.runs.trial_runs import read_trial
from autostack.tracking.store import layout
from autostack.tracking.store.client import Store, open_store

if TYPE_CHECKING:
    import pandas as pd

    from autostack.model.searched import Model


def load_best(
    name: str | None = None, run_id: str | None = None, tracking_uri: str | None = None
) -> "Model":
    """Load a fitted model. Loading runs the model's code, so use only a store that you trust.

    Parameters
    ----------
    name : str, optional
        Load the champion of this name. The default is the name that was searched last.
    run_id : str, optional
        Load this search's model instead, champion or not. A unique prefix of the id will do.
    tracking_uri : str, optional
        The store. The default is `MLFLOW_TRACKING_URI`, or else the folder `mlruns`.
    """
    with _model_folder(name, run_id, tracking_uri) as folder:
        return load_native(folder)


def load_search(
    name: str | None = None, run_id: str | None = None, tracking_uri: str | None = None
) -> StoredSearch:
    """The search that a run belongs to, or that made the champion, or else the name's latest."""
    with open_store(tracking_uri) as store:
        if run_id is None:
            name = name or store.last_search().data.tags[layout.NAME]
            champion = champion_of(store, layout.registered_name(name))
            run_id = str(champion.run_id if champion else store.last_search(name).info.run_id)
        return StoredSearch(store, *store.find_run(run_id))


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
    search = load_search(run_id=run_id, tracking_uri=tracking_uri)
    trial = search.selected
    if trial.error is not None:
        reason = trial.error.partition("\n")[0]
        raise AutostackError(f"Trial {trial.number} failed, so it has no meta-features: {reason}")
    members = [search.member(member) for member in trial.candidate.members]
    return meta_feature_frame(search.setup.problem, trial.candidate, members, nested)


def export_model(
    directory: str | PathLike[str],
    name: str | None = None,
    run_id: str | None = None,
    tracking_uri: str | None = None,
) -> list[Notice]:
    """Copy a model to a new or empty folder. The notices name any code that it does not carry."""
    target = Path(directory).resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise AutostackError(f"{directory} already exists and is not empty. Name a new folder.")
    with _model_folder(name, run_id, tracking_uri) as folder:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=target.parent, prefix=".export-") as draft:
                copy = Path(draft, "model")
                shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("__pycache__"))
                if not target.exists():
                    copy.rename(target)
                else:  # which is kept, as it may be someone's working directory
                    for entry in copy.iterdir():
                        entry.rename(target / entry.name)
        except OSError as error:
            raise AutostackError(f"Cannot write {directory}: {error.strerror or error}.") from error
        return missing_code(folder)


@contextmanager
def _model_folder(name: str | None, run_id: str | None, tracking_uri: str | None) -> Iterator[Path]:
    with open_store(tracking_uri) as store:
        uri = _champion_uri(store, name) if run_id is None else _run_model_uri(store, run_id)
        with store.fetch(uri) as folder:
            yield folder


def _champion_uri(store: Store, name: str | None) -> str:
    name = name or store.last_search().data.tags[layout.NAME]
    if champion := champion_of(store, layout.registered_name(name)):
        return store.client.get_model_version_download_uri(champion.name, champion.version)
    search = store.last_search(name)
    if search.info.status == "FINISHED":
        raise AutostackError(f"{name!r} has no champion. Give a run id, or promote a run.")
    raise _unfinished(search.info.run_id)


def _run_model_uri(store: Store, run_id: str) -> str:
    search, run = store.find_run(run_id)
    tags, trial = search.data.tags, read_trial(run)
    if trial and str(trial.number) != tags.get(layout.WINNER):
        raise AutostackError(
            f"Only a search's winner has a model. `autostack promote {run.info.run_id}` fits one "
            f"for trial {trial.number}."
        )
    if layout.MODEL_ID not in tags:
        raise _unfinished(search.info.run_id)
    return store.client.get_logged_model(tags[layout.MODEL_ID]).artifact_location


def _unfinished(run_id: str) -> AutostackError:
    return AutostackError(
        f"The search {run_id} has not finished, so it has no model yet. Let it finish, or fit its "
        f"best trial so far with `autostack promote {run_id}`."
    )
