"""A model in a store: which one it is, and how to get at it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

from autostack.errors import AutostackError, Notice
from autostack.tracking import old_models
from autostack.tracking.models.folder import checked_facts, load_native
from autostack.tracking.models.loader import DamagedModel
from autostack.tracking.store import layout
from autostack.tracking.store.client import Store, using

if TYPE_CHECKING:
    from mlflow.entities import Run

    from autostack.model.searched import Model
    from autostack.tracking.runs.stored_search import StoredSearch


class StoredModel:
    """Nothing of it is run until `load`. `version` is None if a run names none."""

    def __init__(
        self, store: Store, search: "Run", tags: dict[str, str], version: int | None = None
    ) -> None:
        self._store, self._search = store, search
        self.name: str | None = search.data.tags.get(layout.NAME)
        self.version, self.tags = version, tags
        self.model_id = tags[layout.MODEL_ID]
        self.run_id: str = search.info.run_id
        self.experiment_id: str = search.info.experiment_id
        self.target: str = search.data.params["target"]

    @classmethod
    def of_version(cls, store: Store, name: str, number: int | str) -> Self:
        version = store.catalog.version(layout.registered_name(name), int(number))
        if version is None:
            store.last_search(name)  # which refuses an unknown name
            raise AutostackError(
                f"{name!r} has no version {number}. `autostack versions` lists those that it has."
            )
        if layout.MODEL_ID not in version.tags:
            raise AutostackError(f"Version {number} of {name!r} was not made by autostack.")
        run_id = str(version.run_id)
        # A search that was deleted in MLflow's UI is not listed, but keeps its model.
        search = next(store.runs({}, run_id), None) or store.client.get_run(run_id)
        return cls(store, search, version.tags, int(number))

    @cached_property
    def search(self) -> "StoredSearch":
        from autostack.tracking.runs.stored_search import StoredSearch

        return StoredSearch(self._store, self._search, self._search, self.version)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """The model's files on this machine, which are not to be changed."""
        with using(self._store.location):
            if (logged := self._store.catalog.model(self.model_id)) is None:
                raise DamagedModel("folder")
            with self._store.fetch(logged) as folder:
                yield folder

    def load(self) -> "Model":
        with self.folder() as folder:
            return load_native(folder)

    def is_damaged(self) -> bool:
        try:
            with self.folder() as folder:
                checked_facts(folder)
        except DamagedModel:
            return True
        return False

    def export(self, directory: str | PathLike[str]) -> list[Notice]:
        """Copy it to a new or empty folder. The notices say what it holds, and what it lacks."""
        target = Path(directory).resolve()
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise AutostackError(f"{directory} already exists and is not empty. Name a new folder.")
        with self.folder() as folder:
            facts = checked_facts(folder)
            try:
                _copy_whole(folder, target)
            except OSError as error:
                reason = error.strerror or error
                raise AutostackError(f"Cannot write {directory}: {reason}.") from error

        notices = [
            Notice(
                "missing_code",
                f"The model needs the module {name}, which is neither plain Python source nor from "
                "a package index. Install it wherever the model is loaded.",
            )
            for name in facts["missing"]
        ]
        if old_models.is_before_format_3(facts):
            notices.append(old_models.ROW_LABELS)
            facts["row_keepers"] = old_models.row_keepers(self.search.winner)
        if keepers := facts["row_keepers"]:
            message = (
                f"The model holds training rows, in {', '.join(keepers)}. Share it only with "
                "people who may see the table, or search again with --exclude."
            )
            notices.append(Notice("training_rows", message))
        return notices


def _copy_whole(source: Path, target: Path) -> None:
    """By way of a draft. Its name is fixed, so that one left by a kill goes at the next try."""
    draft = target.with_name(f".export-{target.name}")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        # Without the permissions, as the store may be read-only.
        for file in source.rglob("*"):
            if file.is_file() and file.suffix != ".pyc":
                copy = draft / file.relative_to(source)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
        if not target.exists():
            draft.rename(target)
        else:  # which is kept, as it may be someone's working directory
            for entry in draft.iterdir():
                entry.rename(target / entry.name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
