"""Pretrained networks that learn a table in context, with no training.

Such a network reads the training rows, its *context*, and predicts other rows by attending to them.
A *view* is one pass, with its own order and scaling of the columns. A member averages its views.

A fit therefore only keeps its rows. The network reads them at the first prediction in each process,
and keeps its keys and values for later ones. A pickle holds neither those nor the weights.
"""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import joblib
import numpy as np

from autostack.features.recipe import Shape
from autostack.features.rows import CodedRows
from autostack.learners import networks
from autostack.learners.base import Learner, Pinball
from autostack.learners.weights import Weights
from autostack.validation.folds import sample
from autostack.validation.objective import Objective, weighted_quantiles, with_unseen_classes

DEFAULT_VIEWS, DEFAULT_CONTEXT_ROWS = 1, 10_000
NATIVE_CLASSES = 10  # more classes take several passes for each view
BATCH_CELLS = 50_000  # predicted at a time; a cell takes about 4 kB on its way through the network
# The seconds that one row takes on one core: in itself, for each column, and for each context row.
ROW_SECONDS, COLUMN_SECONDS, ATTENTION_SECONDS = 7e-4, 7.5e-5, 4e-7

# The contexts that are in use. A model that is loaded twice, as a search does, reads its rows once.
_contexts: WeakValueDictionary[str, networks.Context] = WeakValueDictionary()


class Pretrained(Learner):
    """A pretrained network, which predicts from the training rows that it is shown.

    Its hyperparameters are `views` and `context_rows`, the most rows that it is shown. A search
    chooses both to suit its time. It also sets `revision` and `digest`, which name the weights, and
    for each fit the `folder` that they are in and the `device`.

    Attributes
    ----------
    repository, revision : str
        Where the weights are on the Hugging Face hub.
    files : tuple of str
        Their paths there, for a regression and for a classification.
    """

    encoding = "native"
    family = "pretrained"
    useful_seeds = 0  # views take their place
    keeps_rows = True
    takes_loss = True  # it predicts a distribution, and any loss has its best value in that

    repository: ClassVar[str]
    revision: ClassVar[str]
    files: ClassVar[tuple[str, str]]

    @staticmethod
    def build(path: Path, task: str) -> Any:
        """Build the network for a task, on the CPU, with the weights in a file."""
        raise NotImplementedError

    @classmethod
    def parameter_names(cls, classification: bool) -> Collection[str]:
        return ("views", "context_rows")

    @classmethod
    def takes_weights(cls, classification: bool) -> bool:
        return False

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        return cls.context_rows(shape, params) * cls.seconds_per_row(shape, params)

    @staticmethod
    def context_rows(shape: Shape, params: dict[str, Any]) -> int:
        """Return how many of a fit's rows the network is shown."""
        return min(shape.rows, params.get("context_rows", DEFAULT_CONTEXT_ROWS))

    @staticmethod
    def passes(shape: Shape, params: dict[str, Any]) -> int:
        """Return how often each row goes through the network."""
        per_view = 1
        if shape.n_classes > NATIVE_CLASSES:
            per_view = max(8, math.ceil(shape.n_classes / (NATIVE_CLASSES - 1)))
        return per_view * params.get("views", DEFAULT_VIEWS)

    @classmethod
    def seconds_per_row(cls, shape: Shape, params: dict[str, Any]) -> float:
        """Guess the seconds that one core takes to read a row of the context, or to predict one."""
        attention = ATTENTION_SECONDS * cls.context_rows(shape, params)
        one_pass = ROW_SECONDS + COLUMN_SECONDS * shape.columns + attention
        return one_pass * cls.passes(shape, params)

    @classmethod
    def weights(cls, classification: bool, params: dict[str, Any]) -> Weights:
        """Describe the weights that a member with these hyperparameters needs."""
        revision = params.get("revision", cls.revision)
        file = cls.files[classification]
        return Weights(cls.repository, revision, file, params.get("digest"), params.get("folder"))

    @classmethod
    def is_in(cls, folder: str | None) -> bool:
        """Tell whether a folder has this network's weights, for either task."""
        return any(cls.weights(task, {"folder": folder}).in_folder() for task in (False, True))

    @classmethod
    def network(cls, classification: bool, params: dict[str, Any]) -> Any:
        """Return the network, which each process loads once."""
        path = cls.weights(classification, params).locate()
        task = "classification" if classification else "regression"
        return networks.load(cls.build, path, task, params.get("device") == "cuda")

    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        most = self.params.get("context_rows", DEFAULT_CONTEXT_ROWS)
        if len(rows.y) > most:
            strata = rows.y if rows.n_classes else np.zeros(len(rows.y))
            rows = rows.take(sample(strata, most, self.seed))
        self.X, self.y, self.levels, self.n_classes = rows.X, rows.y, levels, rows.n_classes
        self._context: networks.Context | None = None

    def predict(self, X: np.ndarray) -> np.ndarray:
        context, n_batches = self._read_context(), math.ceil(X.size / BATCH_CELLS)
        batches = np.array_split(X, min(n_batches, len(X)))
        return np.vstack([self._summarise(context.predict(batch)) for batch in batches])

    @property
    def shape(self) -> Shape:
        """Return the size of the fitted context."""
        return Shape(len(self.X), self.X.shape[1], Objective(self.n_classes))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_context": None}

    def _read_context(self) -> networks.Context:
        """Have the network read the training rows, unless it has done so in this process."""
        if self._context is None:
            network = self.network(bool(self.n_classes), self.params)
            views = self.params.get("views", DEFAULT_VIEWS)
            given = self.X, self.y, self.levels, bool(self.n_classes), views, self.seed
            key = joblib.hash([id(network), *given])
            self._context = _contexts.get(key) or networks.Context(network, *given)
            _contexts[key] = self._context
        return self._context

    def _summarise(self, predicted: np.ndarray) -> np.ndarray:
        """Turn the network's probabilities, or its 999 quantiles, into what the loss asks for."""
        if self.n_classes:  # a sample of the rows may lack a rare class
            return with_unseen_classes(predicted, np.unique(self.y), self.n_classes, len(self.y))
        if not isinstance(self.loss, Pinball):
            return predicted.mean(axis=1, keepdims=True)
        if self.loss.log_unit:  # under a relative error, small values weigh more
            weight = np.exp(-self.loss.log_unit * (predicted - predicted[:, :1]))
            rows = zip(predicted, weight, strict=True)
            return np.array([weighted_quantiles(row, self.loss.levels, w) for row, w in rows])
        return np.quantile(predicted, self.loss.levels, axis=1, method="weibull").T


class KumoTabular(Pretrained):
    """NVIDIA's Kumo-Tabular Small, a pretrained network of 27 million weights (OpenMDW-1.1).

    ``--foundation`` adds it to any space. A slot may set `views`, the number of passes to average,
    and `context_rows`, the most training rows that it is shown. By default a search chooses both to
    suit its time. It takes no row weights, and a fitted one holds its training rows.
    """

    repository, revision = "nvidia/Kumo-Tabular", "v1.0.1"
    files = "small/regressor.pt", "small/classifier.pt"
    build = staticmethod(networks.build_kumo_tabular)


class TabICL(Pretrained):
    """Inria's TabICLv2, a pretrained network of 28 million weights (BSD-3-Clause).

    It has the hyperparameters of `KumoTabular`. Its repository has no tag, so the dated names of
    its files pin the weights, and a model records the commit that they came from.
    """

    repository, revision = "jingang/TabICL", "main"
    files = "tabicl-regressor-v2-20260212.ckpt", "tabicl-classifier-v2-20260212.ckpt"
    build = staticmethod(networks.build_tabicl)


PRETRAINED: dict[str, type[Pretrained]] = {"kumo_tabular": KumoTabular, "tabicl": TabICL}
