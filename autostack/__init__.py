"""AutoML for tables: search whole stacks, score them honestly, log everything to MLflow."""

import sys
from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Imported on first use, so that `autostack --help` is instant and a fitted model
# predicts without Optuna or MLflow.
_HOMES = {
    "AutoStackClassifier": "estimators",
    "AutoStackRegressor": "estimators",
    "AutostackError": "errors",
    "StackClassifier": "stack",
    "StackRegressor": "stack",
    "load_best": "tracking",
    "load_meta_features": "tracking",
    "nested_score": "nesting.hand_built",
}
__all__ = list(_HOMES)

if __name__ == "autostack":  # and not a copy that a model carries
    sys.modules["autostack_loader"] = import_module("autostack.tracking.migrations.loader_stand_in")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
