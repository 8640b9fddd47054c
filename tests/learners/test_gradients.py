"""Hand-written gradients, against finite differences of the losses that they stand for."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_softmax
from sklearn.gaussian_process.kernels import Matern

from autostack.features.rows import CodedRows
from autostack.learners.base import Deviance, Pinball
from autostack.learners.gaussian_process import GaussianProcess
from autostack.learners.mlp import MLP
from autostack.learners.mlp.network import Pass
from autostack.validation.objective import Objective

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 3)).astype(np.float32)
Y = np.exp(X[:, 0] / 2 + RNG.normal(0, 0.3, 30))
WEIGHT = RNG.uniform(0.5, 1.5, 30)


def assert_gradient(gradient, loss, at, step=1e-7):
    expected = approx_fprime(at.astype(float), loss, step)
    np.testing.assert_allclose(gradient, expected, atol=5e-3 * np.abs(expected).max())


@pytest.mark.parametrize(
    "params",
    [{}, {"activation": "relu"}, {"waves": 2}, {"depth": 3, "residual": True, "dropout": 0.3}],
)
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_mlp(n_classes, params):
    y = np.arange(30) % n_classes if n_classes else Y
    mlp = MLP({"width": 5} | params, 0)
    mlp.fit(CodedRows(X, y, WEIGHT, n_classes=n_classes), np.zeros(0))
    trainer, optimiser = mlp.trainer, mlp.trainer.optimiser
    optimiser.flat += np.random.default_rng(1).normal(0, 0.3, len(optimiser.flat))
    trainer._mask = lambda n_rows: trainer.masks[:n_rows]
    trainer.backpropagate(np.arange(30))

    def loss(flat):
        raw = Pass(mlp.network, mlp.network.split(flat), X.astype(float), trainer._mask).scores
        if not n_classes:
            return np.mean(WEIGHT * (raw[:, 0] - y) ** 2) / 2
        raw = np.hstack([0 * raw, raw]) if n_classes == 2 else raw
        return -np.mean(WEIGHT * log_softmax(raw, axis=1)[np.arange(30), y])

    assert_gradient(optimiser.flat_gradient, loss, optimiser.flat, step=1e-4)


@pytest.mark.parametrize("rotates", [False, True])
@pytest.mark.parametrize("smoothness", [0.5, 1.5, 2.5])
def test_the_gaussian_process(smoothness, rotates):
    targets = np.column_stack([Y, X[:, 1]]).astype(np.float32)
    rotation = np.eye(3) + np.random.default_rng(1).normal(0, 0.2, (3, 3))
    state = np.concatenate([np.log([0.2, 0.5, 1, 2]), rotation.ravel()[: 9 * rotates]])
    process = GaussianProcess({"smoothness": smoothness}, 0)
    process.noise, process.scales = 0.2, np.exp(state[1:4], dtype=np.float32)
    process.rotation = rotation if rotates else None

    def loss(state):
        points = X * np.exp(state[1:4]) @ (state[4:].reshape(3, 3) if rotates else np.eye(3))
        covariance = Matern((2 * smoothness) ** 0.5, nu=smoothness)(points)
        covariance += np.diag((np.exp(state[0]) + 5e-4) / WEIGHT)
        signal = (targets * np.linalg.solve(covariance, targets)).mean()
        return (len(X) * np.log(signal) + np.linalg.slogdet(covariance)[1]) / 2

    assert_gradient(process._gradient(X, targets, WEIGHT), loss, state)


@pytest.mark.parametrize(
    ("loss", "objective"),
    [
        (Deviance(1.0, Y), Objective(loss="poisson")),
        (Deviance(1.3, Y), Objective(loss="tweedie", power=1.3)),
        (Pinball((0.5,), Y, None, 0), Objective(loss="absolute")),
        (Pinball((0.1, 0.3, 0.9), Y, None, 0), Objective(0, "pinball", (0.1, 0.3, 0.9))),
    ],
)
def test_a_loss_points_the_way_of_its_objective(loss, objective):
    raw = X[:, : loss.width] / 4.0
    gradient = loss.derivatives(raw, Y[:, None], WEIGHT[:, None], rounding=0)[0].ravel()

    def total(flat):
        return (WEIGHT @ objective.losses(Y[:, None], loss.link(flat.reshape(raw.shape)))).sum()

    expected = approx_fprime(raw.ravel().astype(float), total, 1e-7)
    assert gradient @ expected > 0.999 * np.linalg.norm(gradient) * np.linalg.norm(expected)
