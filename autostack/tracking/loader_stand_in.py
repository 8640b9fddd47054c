"""Stand in for `autostack_loader`, the module by which MLflow opens a model of format 1 or 2.

The real one would unpickle the model against the installed package. It imports autostack first,
which puts this module under its name; Python then gives MLflow this one.
"""

from pathlib import Path
from typing import Any


def _load_pyfunc(data_folder: str) -> Any:
    """Load the model. This is the entry point that `mlflow.pyfunc.load_model` calls."""
    from autostack.tracking.old_models import load_pyfunc

    return load_pyfunc(Path(data_folder).parent)
