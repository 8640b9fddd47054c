"""The user's own estimators as learners, whether named by import path or given as objects.

Members, trials and search spaces refer to a learner by a string. An import path is enough to find
its estimator anywhere. An instance, or a class from a script or a notebook, has no such path, so
`adopt` gives it a plain name and attaches its pickle to that name as data.
"""

import hashlib
import io
import pickle
from collections.abc import Collection, Container, Mapping
from functools import cached_property, lru_cache
from inspect import Parameter, signature
from pkgutil import resolve_name
from types import CodeType, FunctionType
from typing import Any, ClassVar, Self

import cloudpickle
import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier, is_regressor
from sklearn.utils.validation import has_fit_parameter

from autostack.errors import AutostackError
from autostack.features.rows import CodedRows
from autostack.learners.adapter import Adapter, last_step
from autostack.learners.base import Learner
from autostack.table.user_code import describe_error

# What NumPy and scikit-learn say when code that was written for a frame is given an array.
_NEEDS_NAMES = ("'numpy.ndarray' object has no attribute", "only integers, slices", "dataframe")


class OwnLearner(Adapter):
    """Any scikit-learn-compatible estimator, as a learner.

    In a search space, name the estimator's class by its import path. In Python, pass a class or an
    instance, which may be defined in a script or a notebook: ``learners={"mine": Mine(depth=3)}``.
    Its parameters are those of its constructor, or of `get_params` for an instance.

    The estimator keeps its own settings and defaults, except those that its slot sets, and a
    `random_state` of None, which gets the fit's seed. It is given float arrays in the dense
    encoding, with class labels from 0 or a standardised target. It is assumed to hold its training
    rows.

    With ``start: {encoding: frame}`` in its slot, it is given a DataFrame of the named columns
    instead, typed as for a `preprocessor`, and a regression's target in its own units. That is the
    default for a pipeline whose `ColumnTransformer` selects columns by name or by type.

    A class or an instance is pickled into the stored search, so that `refit`, `promote` and
    resuming need no source. Leaderboards and MLflow show it under its class's name.
    """

    family = "own"
    smoothing = 0.001
    keeps_rows = True
    given: ClassVar[Any]  # The class or instance. `own_learner` makes a subclass for each.

    @classmethod
    def estimator_class(cls, classification: bool) -> Any:
        return _class_of(cls.given)

    @classmethod
    def parameter_names(cls, classification: bool) -> Collection[str]:
        return list(settings_of(cls.given))

    @classmethod
    def takes_weights(cls, classification: bool) -> bool:
        return has_fit_parameter(last_step(cls.given)[1], "sample_weight")

    def build(self, rows: CodedRows) -> Any:
        return build_estimator(self.given, self.params, self.seed)

    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        try:
            super().fit(rows, levels)
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            needs_names = any(sign in str(error).lower() for sign in _NEEDS_NAMES)
            if not needs_names or not isinstance(rows.X, np.ndarray):
                raise
            raise AutostackError(
                "The learner was given an array. For named columns, put encoding: frame in the "
                f"start of its slot ({describe_error(error)})."
            ) from error

    def predict(self, X: np.ndarray) -> np.ndarray:
        try:
            return super().predict(X)
        except Exception as error:
            if isinstance(X, np.ndarray):
                raise
            # A frame may hold what the estimator refuses, such as a missing value or a new level.
            name, problem = type(self.estimator).__name__, describe_error(error)
            raise AutostackError(
                f"The learner {name} cannot predict these rows ({problem})."
            ) from error

    def __reduce__(self) -> tuple[object, ...]:
        # The subclass exists only in this process, and a fitted learner predicts without it.
        return object.__new__, (OwnLearner,), self.__dict__


class NamedEstimator(str):
    """The plain name of a user's estimator, with the pickled estimator attached.

    The name alone is compared, hashed, printed and written to JSON. The pickle goes wherever the
    name is copied or pickled, so workers and fitted members have it with no registry to consult.
    It is only opened in order to fit, so reading a stored search runs none of the user's code.
    """

    pickled: bytes

    def __new__(cls, name: str, pickled: bytes) -> Self:
        named = super().__new__(cls, name)
        named.pickled = pickled
        return named

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.pickled)

    @cached_property
    def digest(self) -> str:
        """Return a hash of the estimator's settings and code that is the same in every process."""
        description = io.BytesIO()
        _Describer(description).dump(import_estimator(self))
        return hashlib.sha256(description.getvalue()).hexdigest()[:16]


def adopt(estimator: Any, taken: Container[str] = ()) -> NamedEstimator:
    """Name an estimator, or an estimator's class, after its class, avoiding the names `taken`."""
    name = _class_of(estimator).__name__
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise AutostackError(f"A learner needs the methods fit and predict, and {name} lacks one.")
    try:
        if not isinstance(estimator, type):
            estimator = clone(estimator, safe=False)  # Leave behind what it has learned.
        pickled = cloudpickle.dumps(estimator)
    except Exception as error:  # The user's object can raise anything.
        raise AutostackError(f"The learner {name} cannot be copied to workers: {error}") from error
    return NamedEstimator(unused_name(name, taken), pickled)


def unused_name(name: str, taken: Container[str]) -> str:
    """Number a name until it is free: "Ridge", "Ridge_2", "Ridge_3" and so on."""
    numbered, count = name, 1
    while numbered in taken:
        count += 1
        numbered = f"{name}_{count}"
    return numbered


def import_estimator(name: str) -> Any:
    """Load the class or instance that an import path or a `NamedEstimator` stands for."""
    try:
        if isinstance(name, NamedEstimator):
            return pickle.loads(name.pickled)
        return resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise AutostackError(
            f"{name} cannot be imported ({error}). Install it, or put its folder on PYTHONPATH."
        ) from None


def own_learner(name: str) -> type[Learner]:
    """Return the learner that an import path or a `NamedEstimator` stands for."""
    # Two searches may give one name to different estimators, so the pickle is part of the key.
    return _make_learner(name, getattr(name, "pickled", None))


@lru_cache
def _make_learner(name: str, pickled: bytes | None) -> type[Learner]:
    given = import_estimator(name)
    if isinstance(given, type) and issubclass(given, Learner):
        return given
    traits = {"given": given, "family": str(name), "tasks": tasks_of(given)}
    if _selects_by_name(given):
        traits["encoding"] = "frame"
    return type(OwnLearner.__name__, (OwnLearner,), traits)


def _selects_by_name(estimator: Any) -> bool:
    """Tell whether an estimator holds a `ColumnTransformer` that only a frame would do for."""
    selections = [one for part in settings_of(estimator).values() for one in _selections(part)]
    by_type = any(hasattr(one, "dtype_include") for one in selections)  # make_column_selector
    return by_type or any(isinstance(one, str) for one in selections)


def columns_named_by(learner: type[Learner]) -> list[str]:
    """List the columns that the first step of a user's pipeline selects by name."""
    estimator: Any = getattr(learner, "given", None)
    while isinstance(getattr(estimator, "steps", None), list):
        estimator = estimator.steps[0][1]
    return [one for one in _selections(estimator) if isinstance(one, str)]


def classes_weighed_by(learner: type[Learner]) -> list[Any]:
    """List the keys of each `class_weight` dict in a user's estimator or pipeline."""
    settings = settings_of(getattr(learner, "given", None))
    weights = [value for name, value in settings.items() if name.endswith("class_weight")]
    return [key for one in weights if isinstance(one, Mapping) for key in one]


def _selections(part: Any) -> list[Any]:
    """List the names, positions and selectors of a `ColumnTransformer`. Anything else has none."""
    if not hasattr(part, "remainder"):
        return []
    return [one for *_, chosen in part.transformers for one in np.ravel(np.array(chosen, object))]


def tasks_of(estimator: Any) -> tuple[str, ...]:
    """Return the tasks that an estimator or its class serves: both, unless it declares one."""
    classifies = regresses = False
    if isinstance(estimator, type):
        classifies = issubclass(estimator, ClassifierMixin)
        regresses = issubclass(estimator, RegressorMixin)
    elif hasattr(estimator, "__sklearn_tags__"):
        classifies, regresses = is_classifier(estimator), is_regressor(estimator)
    if classifies:
        return ("classification",)
    if regresses:
        return ("regression",)
    return Learner.tasks


def settings_of(estimator: Any) -> dict[str, Any]:
    """Return an instance's parameters, or a class's defaults with None where it has none."""
    if not isinstance(estimator, type):
        return estimator.get_params() if hasattr(estimator, "get_params") else {}
    return {
        name: None if parameter.default is Parameter.empty else parameter.default
        for name, parameter in signature(estimator).parameters.items()
    }


def build_estimator(given: Any, params: Mapping[str, Any], seed: int) -> Any:
    """Make a new estimator from a class or an instance, changing only `params` and unset seeds."""
    seeds = {
        name: seed
        for name, value in settings_of(given).items()
        if name.endswith("random_state") and value is None
    }
    changes = {**seeds, **params}
    if isinstance(given, type):
        return given(**changes)
    estimator = clone(given, safe=False)
    if changes:
        estimator.set_params(**changes)
    return estimator


def _class_of(estimator: Any) -> type:
    return estimator if isinstance(estimator, type) else type(estimator)


class _Describer(cloudpickle.Pickler):
    """A pickler whose output can only be hashed, and is the same in every process.

    An ordinary pickle is not. It gives a script's classes random ids, notes the file and line of
    each function, lists sets in their hash order, and records which equal strings and tuples are
    one object. Each of those is replaced here by a new list or string that describes it.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._described: set[object] = set()

    def persistent_id(self, value: Any) -> object:
        if isinstance(value, str):
            return value.encode(errors="replace")
        if isinstance(value, tuple):
            return list(value)
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, CodeType):
            return [value.co_code.hex(), value.co_consts, value.co_names]
        if not isinstance(value, type | FunctionType):
            return None
        is_importable = value.__module__ != "__main__" and "<" not in value.__qualname__
        if is_importable or value in self._described:
            return [value.__module__, value.__qualname__]
        self._described.add(value)
        if isinstance(value, FunctionType):
            # A function that was unpickled has only the globals that its pickle's code reads.
            read = sorted(item for item in value.__globals__.items() if item[0][:2] != "__")
            defaults = value.__defaults__, value.__kwdefaults__
            return [value.__code__, defaults, value.__closure__, read]
        attributes = [
            (name, attribute)
            for name, attribute in sorted(vars(value).items())
            if not name.startswith("_") or isinstance(attribute, FunctionType)
        ]
        return [value.__bases__, attributes]
