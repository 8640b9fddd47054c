"""AutoML for tables: search whole stacks, score them honestly, log everything to MLflow."""

import sys
from importlib import import_module

from autostack.lazy import lazy_getattr

__version__ = "0.3.0"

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

if __name__ == "autostack":  # and not a copy that a model carries
    sys.modules["autostack_loader"] = import_module("autostack.tracking.migrations.loader_stand_in")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
