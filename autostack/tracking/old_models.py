"""What models of formats 1 and 2 do not say of themselves."""

import copyreg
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

_KEEPERS = {"dynamic", "gaussian_process", "knn", "svm"}
ROW_LABELS = Notice(
    "training_rows",
    "This model was saved by an earlier release, and holds the label and the nested predictions "
    "of each training row. `autostack refit` makes one without them.",
)


def is_before_format_3(facts: dict[str, Any]) -> bool:
    """Tell whether a model is of format 1 or 2, from the contents of its model.json."""
    return facts["format"] < 3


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


def row_keepers(winner: "Trial") -> list[str]:
    """Of a user's own learner, which has a dotted name, we have to assume it."""
    candidate = winner.candidate
    parts = {m.name: m.learner for m in candidate.members if winner.weights.get(m.name)}
    parts["the meta-learner"] = candidate.meta_learner
    return [name for name, learner in parts.items() if learner in _KEEPERS or "." in learner]


def load_pyfunc(folder: Path) -> Any:
    """Load a model for `mlflow.pyfunc`, in the adapter of its own release."""
    facts = loader.read_facts(folder)
    check_whole(folder)
    model, _ = loader.load_model(folder, facts)
    return adapt(carried.mount((folder / loader.PACKAGE_FILE).read_bytes()), model)


def adapt(code: carried.CarriedPackage, model: Any) -> Any:
    """Wrap a model in the adapter that its code has. Pickles name this function.

    The adapter's module is run on its own, because the package around it needs libraries that a
    served model lacks. Pickle therefore cannot import its class, and calls this function instead.
    """
    spec = code.find_spec(f"{code.name}.tracking.loader")
    assert spec
    own_loader = module_from_spec(spec)
    code.exec_module(own_loader)
    copyreg.pickle(own_loader.PyfuncModel, lambda adapter: (adapt, (code, adapter.model)))
    return own_loader.PyfuncModel(model)
