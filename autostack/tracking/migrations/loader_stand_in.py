"""Takes the place of `autostack_loader`, the module by which MLflow opens an old model.

The real one would unpickle the model against the installed package. It imports autostack first,
which puts this module under its name; Python then gives MLflow this one.
"""

from pathlib import Path
from typing import Any


def _load_pyfunc(data_folder: str) -> Any:
    from autostack.tracking.old_models import load_pyfunc

    return load_pyfunc(Path(data_folder).parent)
