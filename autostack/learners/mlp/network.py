"""The perceptron's weights, and the passes forward and backward through them."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

EMBEDDING_SIZE = 4  # the features that a column's waves are mixed into
FREQUENCY_SPAN = 3  # A column's waves start from this many times slower to as many times faster.


class Weights(NamedTuple):
    """Views of a network's flat array."""

    waves: np.ndarray  # for each embedded column and wave, a frequency and a phase
    scales: np.ndarray  # one for each input of the first layer
    mixing: np.ndarray  # for each embedded column, a matrix from its waves to its features
    layers: list[np.ndarray]  # a row for each input, and then a row of biases


class Network:
    """A network whose weights lie in one flat array, so that a step is a few array operations.

    Each `embedded` column is expanded into sine waves, which a small layer of its own mixes into a
    few features (Gorishniy, Rubachev and Babenko, 2022). These join the plain columns as inputs.
    In a `residual` network, each hidden layer after the first adds its output to its input.
    """

    def __init__(
        self,
        sizes: list[int],
        activation: str,
        embedded: np.ndarray,
        n_waves: int,
        residual: bool,
    ) -> None:
        n_columns, *later = sizes
        self.sizes = [n_columns + EMBEDDING_SIZE * len(embedded), *later]
        self.activation = activation
        self.embedded = embedded
        self.residual = residual
        self.shapes = [
            (len(embedded), n_waves, 2),
            (self.sizes[0],),
            (len(embedded), EMBEDDING_SIZE, n_waves),
            *((inputs + 1, outputs) for inputs, outputs in pairwise(self.sizes)),
        ]
        self.flat = np.zeros(sum(map(math.prod, self.shapes)), np.float32)

    def split(self, flat: np.ndarray) -> Weights:
        """Return views of an array that is laid out like `self.flat`."""
        views, start = [], 0
        for shape in self.shapes:
            end = start + math.prod(shape)
            views.append(flat[start:end].reshape(shape))
            start = end
        waves, scales, mixing, *layers = views
        return Weights(waves, scales, mixing, layers)

    def random_weights(self, frequency: float, rng: np.random.Generator) -> np.ndarray:
        """Draw the weights that training starts from. The first scores are nearly zero."""
        flat = np.zeros_like(self.flat)
        waves, scales, mixing, layers = self.split(flat)
        scales[:] = 1
        for layer in layers:
            layer[:-1] = rng.normal(0, (len(layer) - 1) ** -0.5, layer[:-1].shape)
        layers[-1] *= 0.1
        if len(self.embedded):
            n_waves = waves.shape[1]
            spreads = frequency * np.geomspace(1 / FREQUENCY_SPAN, FREQUENCY_SPAN, n_waves)
            waves[..., 0] = rng.normal(0, spreads, waves.shape[:2])
            waves[..., 1] = rng.uniform(-np.pi, np.pi, waves.shape[:2])
            mixing[:] = rng.normal(0, 0.5 / math.sqrt(n_waves), mixing.shape)
        return flat

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Compute the raw scores of the rows."""
        return Pass(self, self.split(self.flat), X).scores

    def monotone_bounds(self, n_increasing: int) -> tuple[np.ndarray, np.ndarray]:
        """Return bounds on the flat weights, within which no score falls as the first inputs rise.

        A third of the hidden units rise with those inputs, and a third fall, so that the network
        can bend either way. A weight between two such units has the sign that keeps this so. The
        last third do not depend on those inputs, and may have any effect.
        """
        lowest, highest = np.full_like(self.flat, -np.inf), np.full_like(self.flat, np.inf)
        low, high = self.split(lowest), self.split(highest)
        low.scales[:n_increasing] = 0
        inputs, *hidden, scores = self.sizes
        directions = [
            np.arange(inputs) < n_increasing,
            *(np.resize([1, -1, 0], width) for width in hidden),
            np.ones(scores),
        ]
        for layer, (before, after) in enumerate(pairwise(directions)):
            signs, is_bound = np.outer(before, after), before[:, None] != 0
            low.layers[layer][:-1][is_bound & (signs >= 0)] = 0
            high.layers[layer][:-1][is_bound & (signs <= 0)] = 0
        return lowest, highest


class Pass:
    """One batch's way through a network, which keeps what the way back needs.

    `dropout` returns a mask for a hidden layer's units, given the number of rows.
    """

    def __init__(
        self,
        network: Network,
        weights: Weights,
        X: np.ndarray,
        dropout: Callable[[int], np.ndarray] | None = None,
    ) -> None:
        self.network, self.weights = network, weights
        self.inputs = np.hstack([X, self._embed(X)]) if len(network.embedded) else X
        self.signals = [self.inputs * weights.scales]  # what each layer reads
        self.activations: list[tuple[np.ndarray, np.ndarray, np.ndarray | None]] = []
        for depth, layer in enumerate(weights.layers[:-1]):
            signal = self.signals[-1] @ layer[:-1]
            signal += layer[-1]
            gate = _gate(signal, network.activation)
            signal *= gate
            # In a residual network, noise in the first layer would reach the scores undamped.
            is_trunk = network.residual and not depth
            mask = dropout(len(X)) if dropout and not is_trunk else None
            self.activations.append((signal, gate, mask))
            if mask is not None:
                signal = signal * mask
            if depth and network.residual:
                signal = signal + self.signals[-1]
            self.signals.append(signal)
        self.scores = self.signals[-1] @ weights.layers[-1][:-1] + weights.layers[-1][-1]

    def backpropagate(self, error: np.ndarray, gradient: Weights) -> None:
        """Write the loss's gradient for the weights, given its gradient for the scores."""
        error = self._back_through_layer(len(self.activations), error, gradient)
        for depth, (output, gate, mask) in reversed(list(enumerate(self.activations))):
            if self.network.activation == "silu":
                gate += output * (1 - gate)
            gate *= error
            if mask is not None:
                gate *= mask
            earlier = self._back_through_layer(depth, gate, gradient)
            if depth and self.network.residual:
                earlier += error
            error = earlier
        np.einsum("ij,ij->j", error, self.inputs, out=gradient.scales)
        if len(self.network.embedded):
            first = -EMBEDDING_SIZE * len(self.network.embedded)
            self._back_through_embedding(error[:, first:] * self.weights.scales[first:], gradient)

    def _back_through_layer(self, depth: int, error: np.ndarray, gradient: Weights) -> np.ndarray:
        np.matmul(self.signals[depth].T, error, out=gradient.layers[depth][:-1])
        np.matmul(np.ones(len(error), error.dtype), error, out=gradient.layers[depth][-1])
        return np.dot(error, self.weights.layers[depth][:-1].T)

    def _embed(self, X: np.ndarray) -> np.ndarray:
        """Compute the embedded columns' features, with rows on the last axis, for speed."""
        self.columns = np.ones((len(self.network.embedded), 2, len(X)), X.dtype)
        self.columns[:, 0] = X.T[self.network.embedded]
        self.angles = self.weights.waves @ self.columns
        self.sines = np.sin(self.angles, dtype=np.float32)  # ten times as quick as in float64
        self.features = np.maximum(np.matmul(self.weights.mixing, self.sines, dtype=X.dtype), 0)
        return self.features.reshape(-1, len(X)).T

    def _back_through_embedding(self, error: np.ndarray, gradient: Weights) -> None:
        error = error.T.reshape(self.features.shape) * (self.features > 0)
        np.matmul(error, self.sines.mT, out=gradient.mixing)
        error = self.weights.mixing.mT @ error
        error *= np.cos(self.angles)
        np.matmul(error, self.columns.mT, out=gradient.waves)


def _gate(z: np.ndarray, activation: str) -> np.ndarray:
    """Return the factor by which the activation multiplies z: a step, or a sigmoid."""
    if activation == "relu":
        return (z > 0).astype(z.dtype)
    gate = np.tanh(z * 0.5)  # This form of the sigmoid cannot overflow.
    gate += 1
    gate *= 0.5
    return gate
