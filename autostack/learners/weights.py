"""Finds the weights of a pretrained network, in a folder or on the Hugging Face hub."""

import hashlib
import os
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from autostack.errors import AutostackError

PACKAGES = ("huggingface_hub", "sdm", "torch")
FOLDER_VARIABLE = "AUTOSTACK_FOUNDATION_WEIGHTS"
HUB_SECONDS = 5  # a hub that does not answer should be reported at once


@dataclass(frozen=True)
class Weights:
    """A reference to one file of weights.

    Attributes
    ----------
    repository, revision, file : str
        The file's place on the hub. A folder holds it under the same relative path.
    digest : str or None
        The SHA-256 that the file must have, once that is known.
    folder : str or None
        Where to look first. The folder in `AUTOSTACK_FOUNDATION_WEIGHTS` comes next. The hub is
        asked only if there is neither.
    """

    repository: str
    revision: str
    file: str
    digest: str | None = None
    folder: str | None = None

    def __str__(self) -> str:
        return f"{self.file} of {self.repository}@{self.revision}"

    def locate(self) -> Path:
        """Return the file's path, after a download if need be, and refuse one that has changed."""
        if not all(map(find_spec, PACKAGES)):
            raise AutostackError(
                "A pretrained member needs PyTorch and structured-data-models. In a clone of "
                'autostack, run: pip install ".[foundation]"'
            )
        path = self.in_folder() if self._folders() else self._from_hub()
        if path is None:
            raise AutostackError(
                f"There is no {self.file} in {' or '.join(self._folders())}. {self._cure()}"
            )
        if self.digest not in (None, _digest(path)):
            raise AutostackError(
                f"{path} is not the file that the search used, whose SHA-256 is {self.digest}."
            )
        return path

    def pinned(self) -> "Weights":
        """Return a reference to this very file, with its digest and the hub's commit."""
        path, revision = self.locate(), self.revision
        if not self._folders():  # the hub's cache has a folder for each commit
            revision = path.parents[self.file.count("/")].name
        return replace(self, revision=revision, digest=_digest(path))

    def in_folder(self) -> Path | None:
        """Return the file's path in the first of the user's folders that has it."""
        paths = (Path(folder, self.file) for folder in self._folders())
        return next((path for path in paths if path.is_file()), None)

    def _folders(self) -> list[str]:
        return [folder for folder in (self.folder, os.environ.get(FOLDER_VARIABLE)) if folder]

    def _from_hub(self) -> Path:
        """Take the file from the hub's cache, with no request, or else download it."""
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # which is read on import
        import huggingface_hub as hub

        place = self.repository, self.file
        cached = hub.try_to_load_from_cache(*place, revision=self.revision)
        if isinstance(cached, str):
            return Path(cached)
        try:
            # A download retries for a long time, so one short request comes first.
            url = hub.hf_hub_url(*place, revision=self.revision)
            hub.get_hf_file_metadata(url, timeout=HUB_SECONDS)
            return Path(hub.hf_hub_download(*place, revision=self.revision))
        except Exception as error:  # the errors of the client and its transport share no base
            reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
            raise AutostackError(
                f"The Hugging Face hub did not give the weights ({reason}). {self._cure()}"
            ) from error

    def _cure(self) -> str:
        return (
            f"Put {self} in a folder, and name that with --foundation-weights FOLDER, "
            f"or in {FOLDER_VARIABLE} for a stored model."
        )


def _digest(path: Path) -> str:
    """Return a file's SHA-256. The file is read again only if it has been written to."""
    status = path.stat()
    return _hash_file(path, status.st_mtime_ns, status.st_size)


@cache
def _hash_file(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
