"""What models of formats 1 and 2 do not say of themselves."""

import pickletools
from collections import deque
from importlib.util import module_from_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile
from zlib import error as BadCompression

from autostack.errors import Notice
from autostack.tracking.models import carried, loader

if TYPE_CHECKING:
    from autostack.search.records import Trial

ROW_LABELS = Notice(
    "training_rows",
    "This model was saved by an earlier release, and holds the label and the nested predictions "
    "of each training row. `autostack refit` makes one without them.",
)


def check_whole(folder: Path) -> None:
    """They have no checksums, but a file that was cut short cannot be read to its end."""
    try:
        with (folder / loader.MODEL_FILE).open("rb") as file:
            deque(pickletools.genops(file), maxlen=0)
    except (FileNotFoundError, ValueError):
        raise loader.DamagedModel(loader.MODEL_FILE) from None
    try:
        carried.sources_in((folder / loader.PACKAGE_FILE).read_bytes())
    except (FileNotFoundError, BadZipFile, BadCompression):
        raise loader.DamagedModel(loader.PACKAGE_FILE) from None


def members_with_rows(winner: "Trial") -> list[str]:
    served = [member for member in winner.candidate.members if winner.weights.get(member.name)]
    return [m.name for m in served if m.learner in ("gaussian_process", "knn", "svm")]


def load_pyfunc(folder: Path) -> Any:
    """The model in its own adapter."""
    facts = loader.read_facts(folder)
    check_whole(folder)
    model, package = loader.load_model(folder, facts)
    # Run on its own, since the package around it needs libraries that a served model lacks.
    code = carried.mount((folder / loader.PACKAGE_FILE).read_bytes())
    spec = code.find_spec(f"{package}.tracking.loader")
    assert spec
    code.exec_module(own_loader := module_from_spec(spec))
    return own_loader.PyfuncModel(model)
