"""The user's own estimators as learners: named by import path, or given as objects."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Collection
from pkgutil import resolve_name
from typing import Any, ClassVar

import cloudpickle
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier, is_regressor

from autostack.errors import AutostackError
from autostack.features.labels import CodedRows
from autostack.learners.adapter import Adapter
from autostack.learners.base import Learner

MARK = "@"  # between an adopted estimator's name and its pickle


class OwnClass(Adapter):
    """An estimator's class. `learner_of` makes a subclass for each."""

    family = "own"
    floor = 0.001
    keeps_rows = True  # for all that we know
    given: ClassVar[Any]

    @classmethod
    def estimator_class(cls, classification: bool) -> Any:
        return cls.given

    def __reduce__(self) -> tuple[object, ...]:
        # Its class is made at run time, but a fitted one needs only this class to predict.
        return object.__new__, (OwnClass,), self.__dict__


class OwnInstance(OwnClass):
    """An estimator whose settings stand, but for those that a slot changes."""

    @classmethod
    def estimator_class(cls, classification: bool) -> Any:
        return type(cls.given)

    @classmethod
    def parameter_names(cls, classification: bool) -> Collection[str]:
        return list(_settings(cls.given))

    def build(self, rows: CodedRows) -> Any:
        unseeded = (
            name
            for name, value in _settings(self.given).items()
            if name.endswith("random_state") and value is None
        )
        changes = dict.fromkeys(unseeded, self.seed) | self.params
        estimator = clone(self.given, safe=False)
        return estimator.set_params(**changes) if changes else estimator


def adopt(estimator: Any) -> str:
    """A learner's name that holds the whole estimator, or its class, and so works anywhere."""
    is_class = isinstance(estimator, type)
    name = (estimator if is_class else type(estimator)).__name__
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise AutostackError(f"A learner needs the methods fit and predict, and {name} lacks one.")
    try:
        pickled = cloudpickle.dumps(estimator if is_class else clone(estimator, safe=False))
    except Exception as error:  # the user's object can raise anything
        raise AutostackError(f"The learner {name} cannot be copied to workers: {error}") from error
    return name + MARK + b64encode(zlib.compress(pickled)).decode()


def label(learner: str) -> str:
    """A learner's name as people should see it."""
    return learner.partition(MARK)[0]


def learner_of(name: str) -> type[Learner]:
    """The learner that an import path or an adopted name stands for."""
    given = import_estimator(name)
    if isinstance(given, type) and issubclass(given, Learner):
        return given
    base = OwnClass if isinstance(given, type) else OwnInstance
    traits = {"given": given, "family": label(name), "tasks": tasks_of(given)}
    return type(base.__name__, (base,), traits)


def import_estimator(name: str) -> Any:
    path, _, pickled = name.partition(MARK)
    try:
        if pickled:
            return cloudpickle.loads(zlib.decompress(b64decode(pickled)))
        return resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise AutostackError(
            f"{path} cannot be imported ({error}). Install it, or put its folder on PYTHONPATH."
        ) from None


def tasks_of(estimator: Any) -> tuple[str, ...]:
    """The tasks that an estimator or its class serves: both, unless it says which."""
    if isinstance(estimator, type):
        classifies, regresses = (
            issubclass(estimator, mixin) for mixin in (ClassifierMixin, RegressorMixin)
        )
    elif hasattr(estimator, "__sklearn_tags__"):
        classifies, regresses = is_classifier(estimator), is_regressor(estimator)
    else:
        return Learner.tasks
    return ("classification",) if classifies else ("regression",) if regresses else Learner.tasks


def _settings(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}
