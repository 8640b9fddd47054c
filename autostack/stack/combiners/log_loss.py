"""Log loss under non-negative weights, with the penalty of `least_squares`."""

import numpy as np

from autostack.stack.combiners.least_squares import minimise_quadratic

PROBABILITY_FLOOR = 1e-5
BIAS_FIRMNESS = 5.0  # the bias's penalty, as a multiple of the weights'
MIN_ROWS_FOR_BIAS = 5
MAX_NEWTON_STEPS = 50
TOLERANCE = 1e-8  # of the loss per row


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    """From (rows, members, classes) to (members, classes - 1, rows), against the first class."""
    clipped = np.maximum(probabilities.transpose(1, 2, 0), PROBABILITY_FLOOR, order="C")
    return np.log(clipped[:, 1:] / clipped[:, :1])


def log_loss_weights(
    odds: np.ndarray, y: np.ndarray, row_weights: np.ndarray, shrinkage: float
) -> tuple[np.ndarray, np.ndarray]:
    """Weights and a bias per class, for `log_odds`, by Newton steps projected onto weights >= 0."""
    loss = _LogLoss(odds, y, row_weights, shrinkage)
    n_members, n_odds, n_rows = odds.shape
    rarest = np.bincount(y[row_weights > 0], minlength=n_odds + 1).min()
    has_bias = round(rarest * row_weights.mean()) >= MIN_ROWS_FOR_BIAS  # repeats count once
    n_free = n_members + (n_odds if has_bias else 0)

    # Starting unsure keeps Newton steps short of the flat region where members are overconfident.
    point = np.r_[np.full(n_members, 0.5 / n_members), np.zeros(n_odds)]
    value, proba = loss.at(point)
    for _ in range(MAX_NEWTON_STEPS):
        gradient, hessian = loss.derivatives(point, proba)
        linear = hessian @ point - gradient
        step = -point
        step[:n_free] += _minimise_partly_free(
            hessian[:n_free, :n_free], linear[:n_free], n_members
        )
        slope = gradient @ step
        if -slope < TOLERANCE * n_rows:
            point = point + step  # lands exactly on the zeros
            break
        for length in 0.5 ** np.arange(30):
            new_value, proba = loss.at(point + length * step)
            if new_value <= value + 1e-4 * length * slope:
                break
        point, value = point + length * step, new_value
    bias = np.r_[0.0, point[n_members:]]
    return point[:n_members], bias - bias.mean()


class _LogLoss:
    """The penalised loss at a point: the weights, then the biases against the first class."""

    def __init__(
        self, odds: np.ndarray, y: np.ndarray, row_weights: np.ndarray, shrinkage: float
    ) -> None:
        self.odds, self.row_weights = odds, row_weights
        n_members, n_odds, _ = odds.shape
        self.flat = odds.reshape(n_members, -1)
        truth = (y == np.arange(1, n_odds + 1)[:, None]) * row_weights
        self.observed = np.r_[self.flat @ truth.ravel(), truth.sum(axis=1)]
        shrinkage = max(shrinkage, 1e-6)  # separable rows have no optimum without some
        self.penalty = shrinkage * np.eye(n_members + n_odds)
        # Biases are penalised about their mean, so that the first class is not special.
        centring = np.eye(n_odds) - 1 / (n_odds + 1)
        self.penalty[n_members:, n_members:] = BIAS_FIRMNESS * shrinkage * centring

    def at(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and the probabilities of every class but the first."""
        weights, bias = np.split(point, [len(self.odds)])
        logits = (weights @ self.flat).reshape(len(bias), -1) + bias[:, None]
        top = np.maximum(logits.max(axis=0), 0)
        exps = np.exp(logits - top)
        total = exps.sum(axis=0) + np.exp(-top)
        value = self.row_weights @ (np.log(total) + top) - self.observed @ point
        return value + point @ self.penalty @ point / 2, exps / total

    def derivatives(self, point: np.ndarray, proba: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mass = proba * self.row_weights
        expected = np.r_[self.flat @ mass.ravel(), mass.sum(axis=1)]
        if len(proba) == 1:  # two classes, in half the passes
            curvature = mass[0] * (1 - proba[0])
            scaled = self.flat * curvature
            weights, cross = scaled @ self.flat.T, scaled.sum(axis=1, keepdims=True)
            biases = np.array([[curvature.sum()]])
        else:
            means = np.einsum("mkn,kn->mn", self.odds, proba)
            scaled = self.odds * mass
            weights = scaled.reshape(self.flat.shape) @ self.flat.T
            weights -= (means * self.row_weights) @ means.T
            cross = scaled.sum(axis=2) - means @ mass.T
            biases = np.diag(mass.sum(axis=1)) - mass @ proba.T
        hessian = np.block([[weights, cross], [cross.T, biases]]) + self.penalty
        return expected - self.observed + self.penalty @ point, hessian


def _minimise_partly_free(hessian: np.ndarray, linear: np.ndarray, n: int) -> np.ndarray:
    """`minimise_quadratic` with only the first `n` variables bounded: the rest are solved out."""
    solved = np.linalg.solve(hessian[n:, n:], np.column_stack([hessian[n:, :n], linear[n:]]))
    slopes, offsets = solved[:, :n], solved[:, n]
    cross = hessian[:n, n:]
    bounded = minimise_quadratic(hessian[:n, :n] - cross @ slopes, linear[:n] - cross @ offsets)
    return np.r_[bounded, offsets - slopes @ bounded]
