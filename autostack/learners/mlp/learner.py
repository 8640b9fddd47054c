"""The perceptron as a learner: its hyperparameters, its cost and its epochs."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from autostack.features.recipe import Shape
from autostack.features.rows import CodedRows
from autostack.learners.base import RegressionLoss, StagedLearner
from autostack.learners.mlp.network import EMBEDDING_SIZE, Network, Pass
from autostack.learners.mlp.optimiser import AdamW

DEFAULTS: dict[str, Any] = {
    "width": 128,
    "depth": 2,
    "activation": "silu",
    "learning_rate": 0.004,
    "weight_decay": 0.02,
    "dropout": 0.0,
    "input_noise": 0.0,
    "waves": 0,
    "frequency": 2.0,
    "solver": "adam",
    "residual": False,
}
CHOICES = {"activation": ("silu", "relu"), "solver": ("adam", "soap")}
ROUNDING = 0.4  # The pinball loss's corner is rounded over this many typical residuals.
# Drawing random numbers costs more than a step does, so each dropout mask is cut from one large
# draw, at one of this many offsets.
MASK_OFFSETS = 1_000
MOST_WAVES = 600  # Over all columns, so that a wide table gets fewer for each.
FEWEST_WAVES = 4  # A table so wide that a column would get fewer is not embedded.
MOST_REFINED_WIDTH = 512
REFINED_WEIGHT_DECAY = 0.25  # On four large tables, this did better than more dropout.


class MLP(StagedLearner):
    """A multilayer perceptron on the dense encoding, trained by AdamW (``mlp``).

    Unlike scikit-learn's, it has a smooth activation, a learned scale on each input, and dropout.
    It predicts with a running average of its weights, which makes every epoch a fair place to stop.
    The search finds the number of epochs. A regression is trained on the loss that follows from
    the metric. With monotone columns the activation is "relu", and some weights keep one sign.

    Parameters
    ----------
    width : int, default=128
        The units in each hidden layer.
    depth : int, default=2
        The number of hidden layers.
    activation : {"silu", "relu"}, default="silu"
        The activation of the hidden layers.
    learning_rate : float, default=0.004
        The step size, which is reached after 20 steps.
    weight_decay : float, default=0.02
        The decay of all weights, relative to the step size. A search's final fit has more rows than
        the nested ones, and divides this by that factor.
    dropout : float, default=0.0
        The part of the hidden units that is dropped in each step.
    input_noise : float, default=0.0
        The standard deviation of the noise that is added to the inputs in training.
    waves : int, default=0
        Embed each number by a small layer of its own, on this many sine waves whose frequencies and
        phases are learned. They let the network follow sharp changes in one column, as trees do.
        A wide table gets fewer, and one of over 150 numbers none.
    frequency : float, default=2.0
        The typical frequency that the waves start with.
    solver : {"adam", "soap"}, default="adam"
        "soap" takes Adam's steps in the eigenbasis of each layer's gradients. An epoch is slower,
        but a table with little noise needs far fewer.
    residual : bool, default=False
        Whether each hidden layer after the first adds its output to its input.
    batch_size : int, optional
        The rows in a step: by default 64, 128 or 256, by the size of the table.
    """

    family = "network"
    takes_monotone = True
    useful_seeds = 8
    first_rounds = 2
    max_rounds = 200

    @classmethod
    def parameter_names(cls, classification: bool) -> Collection[str]:
        return [*DEFAULTS, "batch_size"]

    @classmethod
    def defaults(cls, shape: Shape, chosen: Mapping[str, Any] = {}) -> dict[str, Any]:
        return {"batch_size": _batch_size(shape.rows)}

    @classmethod
    def refined(cls, params: Mapping[str, Any]) -> dict[str, Any]:
        """Double the width, with more weight decay and smaller steps to suit."""
        params = DEFAULTS | dict(params)
        if 2 * params["width"] > MOST_REFINED_WIDTH:
            return {}
        return {
            "width": 2 * params["width"],
            "weight_decay": max(params["weight_decay"], REFINED_WEIGHT_DECAY),
            "learning_rate": round(0.8 * params["learning_rate"], 5),
        }

    @classmethod
    def for_more_rows(cls, params: Mapping[str, Any], growth: float) -> dict[str, Any]:
        """Divide the weight decay by `growth`.

        Decay is applied at every step, and an epoch of more rows has more steps. Left as it is, it
        would regularise the final network more strongly than the ones that were scored.
        """
        return {"weight_decay": params.get("weight_decay", DEFAULTS["weight_decay"]) / growth}

    @classmethod
    def monotone_params(cls, params: dict[str, Any]) -> dict[str, Any]:
        """Use the activation that never falls, and steps that suit a bound on each weight."""
        return params | {"activation": "relu", "solver": "adam"}

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        params = DEFAULTS | params
        width, depth = params["width"], params["depth"]
        waves = _waves_for_each(shape.columns, params["waves"])
        inputs = shape.columns * (1 + EMBEDDING_SIZE * bool(waves))
        weights = width * (inputs + (depth - 1) * width + 2 * shape.outputs)
        per_row = weights * 1.6e-10 + depth * 8e-7 + shape.columns * waves * 5e-9
        # With more columns or classes, it starts to overfit sooner.
        ends = shape.columns + shape.outputs
        epochs = min(70, 700 / shape.rows**0.3) * min(1, 30 / ends) ** 0.5
        if params["solver"] == "soap":  # It needs under half of the epochs, but each is slower.
            epochs *= 0.6
        return shape.rows * per_row * epochs

    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        self.params = DEFAULTS | {"batch_size": _batch_size(len(rows.y))} | self.params
        params = self.params
        for name, choices in CHOICES.items():
            if params[name] not in choices:
                raise ValueError(f"{name} is {' or '.join(choices)}, not {params[name]!r}")
        self.n_classes = rows.n_classes
        numbers = _numbers(rows.X) if params["waves"] else np.zeros(0, int)
        numbers = numbers[numbers >= rows.n_increasing]
        n_waves = _waves_for_each(len(numbers), params["waves"])
        embedded = numbers if n_waves else numbers[:0]
        sizes = [rows.X.shape[1], *params["depth"] * [params["width"]], self._n_scores]
        self.network = Network(sizes, params["activation"], embedded, n_waves, params["residual"])
        self.trainer: _Trainer | None = _Trainer(self.network, rows, self.loss, params, self.seed)

    def advance(self) -> None:
        assert self.trainer is not None
        self.trainer.run_epoch()

    def mark(self) -> None:
        self.marked = self.network.flat.copy()

    def finish(self) -> None:
        self.network.flat = self.marked
        self.trainer = None

    def predict(self, X: np.ndarray) -> np.ndarray:
        if self.trainer is None:
            X = X.astype(float)  # In float32, a served row's rounding would depend on its batch.
        blocks = [self.network.predict(X[row : row + 256]) for row in range(0, len(X), 256)]
        return self._link(np.vstack(blocks))


def _batch_size(n_rows: int) -> int:
    """Choose a batch size that gives even a small table several steps in each epoch."""
    if n_rows < 1_000:
        return 64
    return 128 if n_rows < 6_000 else 256


def _waves_for_each(n_columns: int, wanted: int) -> int:
    """Return how many waves each of that many columns gets."""
    affordable = MOST_WAVES // max(n_columns, 1)
    return min(wanted, affordable) if affordable >= FEWEST_WAVES else 0


def _numbers(X: np.ndarray) -> np.ndarray:
    """List the columns that are not indicators, as they have over two values."""
    ordered = np.sort(X[:: len(X) // 2_000 + 1], axis=0)
    return np.flatnonzero((np.diff(ordered, axis=0) > 0).sum(axis=0) > 1)


class _Trainer:
    """Feeds a network its rows, in batches and with noise, and its optimiser the gradients."""

    def __init__(
        self,
        network: Network,
        rows: CodedRows,
        loss: RegressionLoss | None,
        params: dict[str, Any],
        seed: int,
    ) -> None:
        self.network, self.loss, self.params = network, loss, params
        self.X, self.targets = rows.X, rows.as_columns()
        self.n_classes = rows.n_classes
        self.weight = rows.weights.astype(np.float32)[:, None]
        self.rng = np.random.default_rng(seed)

        start = network.random_weights(params["frequency"], self.rng)
        if self.n_classes:  # Start by predicting the classes' frequencies.
            prior = np.average(self.targets, axis=0, weights=self.weight[:, 0])
            last_biases = network.split(start).layers[-1][-1]
            last_biases[:] = np.log(prior / (1 - prior) if self.n_classes == 2 else prior)
        self.optimiser = AdamW(
            network,
            start,
            params["learning_rate"],
            params["weight_decay"],
            rotates=params["solver"] == "soap",
            bounds=network.monotone_bounds(rows.n_increasing) if rows.n_increasing else None,
        )
        kept = 1 - params["dropout"]
        masks = self.rng.random((params["batch_size"] + MASK_OFFSETS, params["width"])) < kept
        self.masks = (masks / kept).astype(np.float32)

    def run_epoch(self) -> None:
        """Take one step on each batch of the shuffled rows."""
        n_batches = -(-len(self.X) // self.params["batch_size"])
        for rows in np.array_split(self.rng.permutation(len(self.X)), n_batches):
            self.backpropagate(rows)
            self.optimiser.step()

    def backpropagate(self, rows: np.ndarray) -> None:
        """Give the optimiser the gradient of a batch's mean loss."""
        X = self.X[rows]
        if self.params["input_noise"]:
            X += self.params["input_noise"] * self.rng.standard_normal(X.shape, np.float32)
        dropout = self._mask if self.params["dropout"] else None
        forward = Pass(self.network, self.optimiser.weights, X, dropout)
        error = self._error(forward.scores, self.targets[rows], self.weight[rows]) / len(rows)
        forward.backpropagate(error.astype(np.float32), self.optimiser.gradient)

    def _mask(self, n_rows: int) -> np.ndarray:
        return self.masks[self.rng.integers(MASK_OFFSETS) :][:n_rows]

    def _error(self, output: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return the gradient of each row's weighted loss with respect to its raw scores."""
        if self.loss is not None:
            return self.loss.derivatives(output, targets, weight, ROUNDING)[0]
        if self.n_classes == 2:
            output = 0.5 + 0.5 * np.tanh(output / 2)
        elif self.n_classes:
            # The floor keeps gradients out of the subnormal range, where arithmetic crawls.
            output = np.exp(np.maximum(output - output.max(axis=1, keepdims=True), -20))
            output /= output.sum(axis=1, keepdims=True)
        return (output - targets) * weight
