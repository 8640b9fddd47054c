"""AutoML for tables: search whole stacks, score them honestly, and log everything to MLflow."""

import sys
from importlib import import_module

from autostack.lazy import lazy_getattr

__version__ = "0.4.0"

# Imported on first use, so that `autostack --help` is instant and a fitted model
# predicts without Optuna or MLflow.
_HOMES = {
    "AutoStackClassifier": "estimators",
    "AutoStackRegressor": "estimators",
    "AutostackError": "errors",
    "CustomMetric": "validation.scorers",
    "StackClassifier": "stack",
    "StackRegressor": "stack",
    "load_best": "tracking",
    "load_meta_features": "tracking",
    "nested_score": "nesting.hand_built",
}
__all__ = list(_HOMES)
__getattr__ = lazy_getattr(__name__, _HOMES)

# Stored models unpickle through a module of this name. A copy of the package that a model carries
# has another `__name__`, and must not replace it.
if __name__ == "autostack":
    sys.modules["autostack_loader"] = import_module("autostack.tracking.loader_stand_in")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
