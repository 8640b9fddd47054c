"""A multilayer perceptron in NumPy, with its network and its optimiser."""

import copy
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from autostack.features.recipe import Shape
from autostack.features.rows import CodedRows
from autostack.learners.base import RegressionLoss, StagedLearner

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
}
ROUNDING = 0.4  # The pinball loss's corner is rounded over this many typical residuals.
INPUT_SCALE_PACE = 4  # Input scales learn this much faster, so that useless columns fade early.
# Drawing random numbers costs more than a step does, so each dropout mask is cut from one large
# draw, at one of this many offsets.
MASK_OFFSETS = 1_000
MOST_WAVES = 400  # Over all columns, so that a wide table gets fewer for each.
MOST_REFINED_WIDTH = 512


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
        The decay of all weights, relative to the step size.
    dropout : float, default=0.0
        The part of the hidden units that is dropped in each step.
    input_noise : float, default=0.0
        The standard deviation of the noise that is added to the inputs in training.
    waves : int, default=0
        Embed each number as this many sine waves, whose frequencies and phases are learned. They
        let the network follow sharp changes in one column, as trees do.
    frequency : float, default=2.0
        The standard deviation of the waves' first frequencies.
    batch_size : int, optional
        The rows in a step: by default 64, 128 or 256, by the size of the table.
    """

    family = "network"
    takes_monotone = True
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
    def refined(cls, params: Mapping[str, Any]) -> dict[str, Any]:
        """Double the width, with more dropout and smaller steps to suit."""
        params = DEFAULTS | dict(params)
        if 2 * params["width"] > MOST_REFINED_WIDTH:
            return {}
        return {
            "width": 2 * params["width"],
            "dropout": max(params["dropout"], 0.15),
            "learning_rate": round(0.7 * params["learning_rate"], 5),
        }

    @classmethod
    def monotone_params(cls, params: dict[str, Any]) -> dict[str, Any]:
        """Use the activation that never falls."""
        return params | {"activation": "relu"}

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        width, depth = (params.get(name, DEFAULTS[name]) for name in ("width", "depth"))
        inputs = shape.columns + min(MOST_WAVES, shape.columns * params.get("waves", 0))
        weights = width * (inputs + (depth - 1) * width + 2 * shape.outputs)
        # With more columns or classes, it starts to overfit sooner.
        ends = shape.columns + shape.outputs
        epochs = min(70, 700 / shape.rows**0.3) * min(1, 30 / ends) ** 0.5
        return shape.rows * (weights * 1.6e-10 + depth * 8e-7) * epochs

    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        self.params = params = DEFAULTS | {"batch_size": _batch_size(len(rows.y))} | self.params
        if params["activation"] not in ("silu", "relu"):
            raise ValueError(f"activation is silu or relu, not {params['activation']!r}")
        self.n_classes = rows.n_classes
        embedded = _embedded_columns(rows.X, params["waves"])
        embedded = embedded[embedded >= rows.n_increasing]
        hidden = params["depth"] * [params["width"]]
        sizes = [rows.X.shape[1] + len(embedded), *hidden, self._n_scores]
        self.network = _Network(sizes, params["activation"], embedded)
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
        blocks = [self.network.forward(X[row : row + 256]) for row in range(0, len(X), 256)]
        return self._link(np.vstack(blocks))


def _batch_size(n_rows: int) -> int:
    """Choose a batch size that gives even a small table several steps in each epoch."""
    if n_rows < 1_000:
        return 64
    return 128 if n_rows < 6_000 else 256


def _embedded_columns(X: np.ndarray, waves: int) -> np.ndarray:
    """List the column of each wave. Indicators, which have only two values, get none."""
    if not waves:
        return np.zeros(0, int)
    ordered = np.sort(X[:: len(X) // 2_000 + 1], axis=0)
    columns = np.flatnonzero((np.diff(ordered, axis=0) > 0).sum(axis=0) > 1)
    return np.repeat(columns, min(waves, MOST_WAVES // max(len(columns), 1)))


class _Network:
    """A network whose weights lie in one flat array, so that a step is a few array operations."""

    def __init__(self, sizes: list[int], activation: str, embedded: np.ndarray) -> None:
        self.sizes = sizes
        self.activation = activation
        self.embedded = embedded  # the column of each wave
        n_weights = sizes[0] + sum((a + 1) * b for a, b in pairwise(sizes))
        self.flat = np.zeros(n_weights + 2 * len(embedded), np.float32)

    def waves(self) -> np.ndarray:
        """Return a view of the waves' frequencies and phases, as two rows."""
        return self.flat[len(self.flat) - 2 * len(self.embedded) :].reshape(2, -1)

    def angles(self, X: np.ndarray) -> np.ndarray:
        """Compute each row's angle on each wave."""
        frequencies, phases = self.waves()
        angles = X.take(self.embedded, axis=1)
        angles *= frequencies
        angles += phases
        return angles

    def parts(self) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
        """Return views of the input scales, and of each layer's weights and biases."""
        layers, start = [], self.sizes[0]
        for inputs, outputs in pairwise(self.sizes):
            end = start + (inputs + 1) * outputs
            block = self.flat[start:end].reshape(-1, outputs)
            layers.append((block[:-1], block[-1]))
            start = end
        return self.flat[: self.sizes[0]], layers

    def gate(self, z: np.ndarray) -> np.ndarray:
        """Return the factor by which the activation multiplies z: a step, or a sigmoid."""
        if self.activation == "relu":
            return (z > 0).astype(np.float32)
        gate = np.tanh(z * 0.5)  # This form of the sigmoid cannot overflow.
        gate += 1
        gate *= 0.5
        return gate

    def forward(self, X: np.ndarray) -> np.ndarray:
        """Compute the raw scores of the rows."""
        scale, layers = self.parts()
        signal = np.hstack([X, np.sin(self.angles(X))]) * scale
        for weights, bias in layers[:-1]:
            signal = signal @ weights + bias
            signal *= self.gate(signal)
        return signal @ layers[-1][0] + layers[-1][1]


def _monotone_bounds(network: _Network, n_increasing: int) -> tuple[np.ndarray, np.ndarray]:
    """Return bounds on the flat weights, within which no score falls as the first inputs rise.

    A third of the hidden units rise with those inputs, and a third fall, so that the network can
    bend either way. A weight between two such units has the sign that keeps this so. The last
    third do not depend on those inputs, and may have any effect.
    """
    low, high = copy.deepcopy(network), copy.deepcopy(network)
    low.flat[:], high.flat[:] = -np.inf, np.inf
    (low_scales, low_layers), (_, high_layers) = low.parts(), high.parts()
    low_scales[:n_increasing] = 0
    inputs, *hidden, scores = network.sizes
    directions = [
        np.arange(inputs) < n_increasing,
        *(np.resize([1, -1, 0], width) for width in hidden),
        np.ones(scores),
    ]
    for layer, (before, after) in enumerate(pairwise(directions)):
        signs, is_bound = np.outer(before, after), before[:, None] != 0
        low_layers[layer][0][is_bound & (signs >= 0)] = 0
        high_layers[layer][0][is_bound & (signs <= 0)] = 0
    return low.flat, high.flat


class _Trainer:
    """AdamW on a live copy of a network. The network itself becomes the copy's running average."""

    def __init__(
        self,
        average: _Network,
        rows: CodedRows,
        loss: RegressionLoss | None,
        params: dict[str, Any],
        seed: int,
    ) -> None:
        self.average, self.loss, self.params = average, loss, params
        self.X, self.targets = rows.X, rows.as_columns()
        self.n_classes = rows.n_classes
        self.weight = rows.weights.astype(np.float32)[:, None]
        self.rng = np.random.default_rng(seed)
        self.live, self.gradient = copy.deepcopy(average), copy.deepcopy(average)
        self.momentum, self.variance = np.zeros((2, len(average.flat)), np.float32)
        self.steps = 0

        self.scale, self.layers = self.live.parts()
        self.scale_gradient, self.layer_gradients = self.gradient.parts()
        self.scale[:] = 1
        for weights, _ in self.layers:
            weights[:] = self.rng.normal(0, len(weights) ** -0.5, weights.shape)
        last_weights, last_bias = self.layers[-1]
        last_weights *= 0.1
        if self.n_classes:  # Start by predicting the classes' frequencies.
            prior = np.average(self.targets, axis=0, weights=self.weight[:, 0])
            last_bias[:] = np.log(prior / (1 - prior) if self.n_classes == 2 else prior)
        kept = 1 - params["dropout"]
        masks = self.rng.random((params["batch_size"] + MASK_OFFSETS, params["width"])) < kept
        self.masks = (masks / kept).astype(np.float32)
        if len(average.embedded):
            frequencies, phases = self.live.waves()
            frequencies[:] = self.rng.normal(0, params["frequency"], len(frequencies))
            phases[:] = self.rng.uniform(-np.pi, np.pi, len(phases))
        self.bounds = _monotone_bounds(average, rows.n_increasing) if rows.n_increasing else None

    def run_epoch(self) -> None:
        """Take one step on each batch of the shuffled rows."""
        n_batches = -(-len(self.X) // self.params["batch_size"])
        for rows in np.array_split(self.rng.permutation(len(self.X)), n_batches):
            self._backpropagate(rows)
            self._step()

    def _backpropagate(self, rows: np.ndarray) -> None:
        """Write the gradient of a batch's mean loss into `self.gradient`."""
        X = self.X[rows]
        if self.params["input_noise"]:
            X += self.params["input_noise"] * self.rng.standard_normal(X.shape, np.float32)
        inputs, angles = X, self.live.angles(X)
        if angles.size:
            inputs = np.hstack([X, np.sin(angles)])
        signals, derivatives = [inputs * self.scale], []
        for weights, bias in self.layers[:-1]:
            signal = signals[-1] @ weights
            signal += bias
            derivative = self.live.gate(signal)
            signal *= derivative
            if self.live.activation == "silu":
                derivative += signal * (1 - derivative)
            if self.params["dropout"]:
                mask = self.masks[self.rng.integers(MASK_OFFSETS) :][: len(rows)]
                signal *= mask
                derivative *= mask
            signals.append(signal)
            derivatives.append(derivative)

        output = signals[-1] @ self.layers[-1][0] + self.layers[-1][1]
        error = self._error(output, self.targets[rows], self.weight[rows]) / len(rows)
        for layer in reversed(range(len(self.layers))):
            np.matmul(signals[layer].T, error, out=self.layer_gradients[layer][0])
            error.sum(axis=0, out=self.layer_gradients[layer][1])
            error = np.dot(error, self.layers[layer][0].T)
            if layer:
                error *= derivatives[layer - 1]
        (error * inputs).sum(axis=0, out=self.scale_gradient)
        if angles.size:
            by_angle = error[:, X.shape[1] :] * np.cos(angles) * self.scale[X.shape[1] :]
            by_frequency, by_phase = self.gradient.waves()
            by_angle.sum(axis=0, out=by_phase)
            (by_angle * X.take(self.live.embedded, axis=1)).sum(axis=0, out=by_frequency)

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

    def _step(self) -> None:
        """Take one AdamW step, with decays of 0.9 and 0.98, and update the running average.

        All arithmetic is in place, and reuses the gradient's array.
        """
        self.steps += 1
        rate = self.params["learning_rate"] * min(1, self.steps / 20)
        gradient, weights = self.gradient.flat, self.live.flat
        gradient += 1e-12  # A dead unit's moments must not decay into subnormal numbers.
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
        decayed = len(weights) - 2 * len(self.live.embedded)  # the waves have no natural zero
        weights[:decayed] *= 1 - rate * self.params["weight_decay"]
        weights -= step
        if self.bounds is not None:  # An average of weights within the bounds is within them too.
            np.clip(weights, *self.bounds, out=weights)
        # The average spans about the last fifth of the training, however long that has been.
        np.subtract(weights, self.average.flat, out=step)
        step *= min(1, 6 / self.steps)
        self.average.flat += step
