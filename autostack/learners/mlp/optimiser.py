"""AdamW, which may take each layer's steps in the eigenbasis of its gradients.

A layer's inputs are correlated, so plain Adam creeps along narrow valleys. In the eigenbasis of the
gradients' covariance over those inputs, it needs far fewer steps. This is the one-sided form of
SOAP (Vyas and others, 2024).
"""

import numpy as np

from autostack.learners.mlp.network import Network

MOMENTUM_DECAY, VARIANCE_DECAY = 0.9, 0.98
WARM_UP_STEPS = 20
INPUT_SCALE_PACE = 4  # Input scales learn this much faster, so that useless columns fade early.
MOST_ROTATED_INPUTS = 300  # An eigenbasis costs the cube of a layer's inputs.
STEPS_PER_SAMPLE, STEPS_PER_BASIS = 4, 64


class AdamW:
    """Steps on a copy of a network's weights. The network itself gets their running average.

    The caller fills `gradient` before each `step`. All arithmetic is in place, and reuses it.
    """

    def __init__(
        self,
        network: Network,
        start: np.ndarray,
        learning_rate: float,
        weight_decay: float,
        rotates: bool,
        bounds: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self.network, self.bounds = network, bounds
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.flat = start
        self.flat_gradient, self.momentum, self.variance = np.zeros((3, len(start)), np.float32)
        self.weights, self.gradient = network.split(start), network.split(self.flat_gradient)
        self.steps = 0
        momenta, variances = network.split(self.momentum), network.split(self.variance)
        self.bases = [
            _Eigenbasis(gradient, momenta.layers[depth], variances.layers[depth])
            for depth, gradient in enumerate(self.gradient.layers[:-1])
            if rotates and len(gradient) <= MOST_ROTATED_INPUTS
        ]

    def step(self) -> None:
        """Move the weights against the gradient, and update their running average."""
        self.steps += 1
        rate = self.learning_rate * min(1, self.steps / WARM_UP_STEPS)
        for basis in self.bases:
            basis.enter(self.steps)
        step = self._adam_step(rate)
        for basis in self.bases:
            basis.leave()
        self.gradient.scales[:] *= INPUT_SCALE_PACE
        self.flat[self.weights.waves.size :] *= 1 - rate * self.weight_decay  # waves have no zero
        self.flat -= step
        if self.bounds is not None:  # An average of weights within the bounds is within them too.
            np.clip(self.flat, *self.bounds, out=self.flat)
        # The average spans about the last fifth of the training, however long that has been.
        np.subtract(self.flat, self.network.flat, out=step)
        step *= min(1, 6 / self.steps)
        self.network.flat += step

    def _adam_step(self, rate: float) -> np.ndarray:
        """Update the moments, and overwrite the gradient with the step that follows from them."""
        gradient = self.flat_gradient
        gradient += 1e-12  # A dead unit's moments must not decay into subnormal numbers.
        self.momentum *= MOMENTUM_DECAY
        self.momentum += gradient
        gradient *= gradient
        self.variance *= VARIANCE_DECAY
        self.variance += gradient
        step = np.sqrt(self.variance, out=gradient)
        step += 1e-7
        np.divide(self.momentum, step, out=step)
        step *= rate * self._total(VARIANCE_DECAY) ** 0.5 / self._total(MOMENTUM_DECAY)
        return step

    def _total(self, decay: float) -> float:
        """Return the total weight of the gradients in a moment."""
        return (1 - decay**self.steps) / (1 - decay)


class _Eigenbasis:
    """Rotates one layer's gradient into the basis that its moments are kept in, and back."""

    def __init__(self, gradient: np.ndarray, momentum: np.ndarray, variance: np.ndarray) -> None:
        self.gradient, self.momentum, self.variance = gradient, momentum, variance
        self.covariance = np.zeros((len(gradient), len(gradient)), np.float32)
        self.vectors = np.eye(len(gradient), dtype=np.float32)

    def enter(self, step: int) -> None:
        """Rotate the gradient in. Now and then, and more often at first, learn from it too."""
        if step < 16 or step % STEPS_PER_SAMPLE == 0:
            self.covariance *= VARIANCE_DECAY
            self.covariance += self.gradient @ self.gradient.T
        if step in (4, 16) or step % STEPS_PER_BASIS == 0:
            vectors = np.linalg.eigh(self.covariance)[1]
            change, self.vectors = vectors.T @ self.vectors, vectors
            self.momentum[:] = change @ self.momentum
            self.variance[:] = change**2 @ self.variance
        self.gradient[:] = self.vectors.T @ self.gradient

    def leave(self) -> None:
        """Rotate back the step, which has taken the gradient's place."""
        self.gradient[:] = self.vectors @ self.gradient
