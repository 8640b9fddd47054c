"""A multilayer perceptron in NumPy, trained the way that tables reward.

Against scikit-learn's it has smooth activations, a learned scale on each input, dropout, and
predictions from a running average of its weights, which makes every epoch a fair place to stop.
"""

from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from autostack.features.labels import CodedRows
from autostack.features.shape import Shape
from autostack.learners.base import StagedLearner
from autostack.learners.losses import Loss

DEFAULTS: dict[str, Any] = {
    "width": 128,
    "depth": 2,
    "activation": "silu",
    "learning_rate": 0.004,
    "weight_decay": 0.02,
    "dropout": 0.0,
    "input_noise": 0.0,
}
ROUNDING = 0.4  # of the pinball loss
INPUT_SCALE_PACE = 4  # input scales learn this much faster, so useless columns fade early


class MLP(StagedLearner):
    family = "network"
    useful_seeds = 5
    first_rounds = 2
    max_rounds = 200

    @classmethod
    def parameter_names(cls, classification: bool) -> Collection[str]:
        return [*DEFAULTS, "batch_size"]

    @classmethod
    def defaults(cls, shape: Shape, chosen: Mapping[str, Any] = {}) -> dict[str, Any]:
        return {"batch_size": _batch_size(shape.rows)}

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        width, depth = (params.get(name, DEFAULTS[name]) for name in ("width", "depth"))
        weights = width * (shape.columns + (depth - 1) * width + 2 * shape.outputs)
        # With more columns or classes, it starts to overfit sooner.
        ends = shape.columns + shape.outputs
        epochs = min(70, 700 / shape.rows**0.3) * min(1, 30 / ends) ** 0.5
        return shape.rows * (weights * 1.6e-10 + depth * 8e-7) * epochs

    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        self.params = params = DEFAULTS | {"batch_size": _batch_size(len(rows.y))} | self.params
        if params["activation"] not in ("silu", "relu"):
            raise ValueError(f"activation is silu or relu, not {params['activation']!r}")
        self.n_classes = rows.n_classes
        sizes = [rows.X.shape[1], *[params["width"]] * params["depth"], self._n_scores]
        self.network = _Network(sizes, params["activation"])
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
            X = X.astype(float)  # in float32, a served row's rounding would depend on its batch
        blocks = [self.network.forward(X[row : row + 256]) for row in range(0, len(X), 256)]
        return self._link(np.vstack(blocks))


def _batch_size(n_rows: int) -> int:
    return 64 if n_rows < 1_000 else 128 if n_rows < 6_000 else 256


class _Network:
    """All weights lie in one flat array, so that an optimiser step is a few array operations."""

    def __init__(self, sizes: list[int], activation: str) -> None:
        self.sizes = sizes
        self.activation = activation
        self.flat = np.zeros(sizes[0] + sum((a + 1) * b for a, b in pairwise(sizes)), np.float32)

    def parts(self) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
        """Views of the input scales, and of each layer's weights and biases."""
        layers, start = [], self.sizes[0]
        for inputs, outputs in pairwise(self.sizes):
            block = self.flat[start : (start := start + (inputs + 1) * outputs)].reshape(
                -1, outputs
            )
            layers.append((block[:-1], block[-1]))
        return self.flat[: self.sizes[0]], layers

    def gate(self, z: np.ndarray) -> np.ndarray:
        """The activation is z times this."""
        if self.activation == "relu":
            return (z > 0).astype(np.float32)
        gate = np.tanh(z * 0.5)  # the logistic function, without overflow
        gate += 1
        gate *= 0.5
        return gate

    def forward(self, X: np.ndarray) -> np.ndarray:
        scale, layers = self.parts()
        signal = X * scale
        for weights, bias in layers[:-1]:
            signal = signal @ weights + bias
            signal *= self.gate(signal)
        return signal @ layers[-1][0] + layers[-1][1]


class _Trainer:
    """AdamW on a live copy of a network, whose running average is the network itself."""

    def __init__(
        self,
        average: _Network,
        rows: CodedRows,
        loss: Loss | None,
        params: dict[str, Any],
        seed: int,
    ) -> None:
        self.average, self.loss, self.params = average, loss, params
        self.X, self.targets = rows.X, rows.as_columns()
        self.n_classes = rows.n_classes
        self.weight = rows.weights.astype(np.float32)[:, None]
        self.rng = np.random.default_rng(seed)
        self.live, self.gradient = (_Network(average.sizes, average.activation) for _ in range(2))
        self.momentum, self.variance = np.zeros((2, len(average.flat)), np.float32)
        self.steps = 0

        self.scale, self.layers = self.live.parts()
        self.scale_gradient, self.layer_gradients = self.gradient.parts()
        self.scale[:] = 1
        for weights, _ in self.layers:
            weights[:] = self.rng.normal(0, len(weights) ** -0.5, weights.shape)
        last_weights, last_bias = self.layers[-1]
        last_weights *= 0.1
        if self.n_classes:
            share = np.average(self.targets, axis=0, weights=self.weight[:, 0])
            last_bias[:] = np.log(share / (1 - share) if self.n_classes == 2 else share)
        # Drawing random numbers costs more than the step does, so masks are cut from one draw.
        kept = 1 - params["dropout"]
        masks = self.rng.random((params["batch_size"] + 1_000, params["width"])) < kept
        self.masks = (masks / kept).astype(np.float32)

    def run_epoch(self) -> None:
        n_batches = -(-len(self.X) // self.params["batch_size"])
        for rows in np.array_split(self.rng.permutation(len(self.X)), n_batches):
            self._backpropagate(rows)
            self._step()

    def _backpropagate(self, rows: np.ndarray) -> None:
        X = self.X[rows]
        if noise := self.params["input_noise"]:
            X += noise * self.rng.standard_normal(X.shape, np.float32)
        signals, slopes = [X * self.scale], []
        for weights, bias in self.layers[:-1]:
            signal = signals[-1] @ weights
            signal += bias
            slope = self.live.gate(signal)
            signal *= slope
            if self.live.activation == "silu":
                slope += signal * (1 - slope)
            if self.params["dropout"]:
                mask = self.masks[self.rng.integers(1_000) :][: len(rows)]
                signal *= mask
                slope *= mask
            signals.append(signal)
            slopes.append(slope)

        output = signals[-1] @ self.layers[-1][0] + self.layers[-1][1]
        error = self._error(output, self.targets[rows], self.weight[rows]) / len(rows)
        for layer in reversed(range(len(self.layers))):
            np.matmul(signals[layer].T, error, out=self.layer_gradients[layer][0])
            error.sum(axis=0, out=self.layer_gradients[layer][1])
            error = np.dot(error, self.layers[layer][0].T)
            error *= slopes[layer - 1] if layer else X
        error.sum(axis=0, out=self.scale_gradient)

    def _error(self, output: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The gradient of each row's weighted loss, by its raw scores."""
        if self.loss is not None:
            return self.loss.slopes(output, targets, weight, ROUNDING)[0]
        if self.n_classes == 2:
            output = 0.5 + 0.5 * np.tanh(output / 2)
        elif self.n_classes:
            # The floor keeps gradients out of the subnormal range, where arithmetic crawls.
            output = np.exp(np.maximum(output - output.max(axis=1, keepdims=True), -20))
            output /= output.sum(axis=1, keepdims=True)
        return (output - targets) * weight

    def _step(self) -> None:
        self.steps += 1
        rate = self.params["learning_rate"] * min(1, self.steps / 20)
        gradient, weights = self.gradient.flat, self.live.flat
        gradient += 1e-12  # as above: a dead unit's moments must not decay into subnormals
        self.momentum *= 0.9
        self.momentum += gradient
        gradient *= gradient
        self.variance *= 0.98
        self.variance += gradient
        step = np.sqrt(self.variance, out=gradient)
        step += 1e-7
        np.divide(self.momentum, step, out=step)
        step *= rate * 0.1 / (1 - 0.9**self.steps) * ((1 - 0.98**self.steps) / 0.02) ** 0.5
        step[: len(self.scale)] *= INPUT_SCALE_PACE
        weights *= 1 - rate * self.params["weight_decay"]
        weights -= step
        # The average spans about the last fifth of the training, however long that has been.
        np.subtract(weights, self.average.flat, out=step)
        step *= min(1, 6 / self.steps)
        self.average.flat += step
