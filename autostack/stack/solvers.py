"""Solvers for non-negative weights of the members, under each loss.

Each solver minimises a negative log-likelihood summed over rows, plus `shrinkage / 2` times the
squared weights. The penalty is a fixed prior, so it fades as rows are added. A regression's
predictions have the shape (members, rows). Every solver returns the weights and an intercept, and
every one reduces its problem to a sequence of calls to `minimise_quadratic`.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from autostack.validation.objective import Objective, weighted_quantiles

# A residual is an outlier from this many times the RMSE. Past `FEW_ROWS` the bar rises, since large
# residuals are then numerous enough to be evidence.
OUTLIER_RMSES, FEW_ROWS = 2.0, 1_000
MAX_REWEIGHTINGS = 30
REWEIGHTING_TOLERANCE = 3e-5  # A step that gains less than this part of the loss is the last.
SMOOTHING = 0.05  # The pinball loss's corner is rounded over this part of the median residual.

PROBABILITY_FLOOR = 1e-5  # It bounds the logarithm of a member that is certain and wrong.
BIAS_PENALTY = 5.0  # The classes' biases are penalised this many times as much as the weights.
MIN_ROWS_FOR_BIAS = 5  # With a rarer class, the biases would be fitted to noise.
USUAL_LOG_LOSS = 0.22  # At this loss, a penalty that follows the noise is as it was given.
MAX_NEWTON_STEPS = 50
NEWTON_TOLERANCE = 1e-8  # A step that promises less than this for each row is the last.


def least_squares_weights(
    predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray, shrinkage: float
) -> tuple[np.ndarray, float]:
    """Fit weights under the squared error.

    The penalty is scaled by the best member's residual variance, and not by the target's. Good
    members differ by about that much, and a larger penalty would hide their differences.
    """
    residuals, row_parts = predictions - y, row_weights / row_weights.sum()
    noise = ((residuals - (residuals @ row_parts)[:, None]) ** 2 @ row_parts).min()
    return _ridge(predictions, y, row_weights, shrinkage * noise)


def robust_weights(
    predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray, shrinkage: float
) -> tuple[np.ndarray, float]:
    """Fit weights under the squared error, with shares from one reweighting towards Huber's loss.

    Under the plain squared error, a few outliers would choose the members' shares. The overall
    scale and the intercept still come from it, so that the prediction stays a mean.
    """
    weights, intercept = least_squares_weights(predictions, y, row_weights, shrinkage)
    residuals = np.abs(weights @ predictions + intercept - y)
    # By the median residual, every row but the zeros of a sparse target would be an outlier.
    rmse = np.sqrt(np.average(residuals**2, weights=row_weights))
    if not rmse or not weights.any():
        return weights, intercept
    limit = OUTLIER_RMSES * rmse * max(1, row_weights.sum() / FEW_ROWS) ** 0.5
    tempered = row_weights / np.maximum(residuals / limit, 1)
    shares, _ = least_squares_weights(predictions, y, tempered, shrinkage)
    shares = shares / (shares.sum() or 1)
    blend, penalty = (shares @ predictions)[None], shrinkage * shares @ shares
    scale, intercept = least_squares_weights(blend, y, row_weights, penalty)
    return scale * shares, intercept


def quantile_weights(
    objective: Objective,
    predictions: np.ndarray,
    y: np.ndarray,
    row_weights: np.ndarray,
    shrinkage: float,
) -> tuple[np.ndarray, float]:
    """Fit weights under the pinball loss, by the majorising steps of Hunter and Lange (2000)."""
    (level,), row_parts = objective.levels, row_weights / row_weights.sum()
    pinball = Objective(loss="pinball", quantiles=(level,))
    own_losses = pinball.losses(y, predictions) @ row_parts
    penalty = shrinkage * own_losses.min()

    def best_intercept(weights: np.ndarray) -> float:
        return float(weighted_quantiles(y - weights @ predictions, (level,), row_parts)[0])

    weights, last = np.eye(len(predictions))[own_losses.argmin()], np.inf
    fitted = weights @ predictions + best_intercept(weights)
    residuals = np.abs(y - fitted)
    if not residuals.any():
        return weights, best_intercept(weights)
    corner = SMOOTHING * np.median(residuals[residuals > 1e-9 * residuals.max()])
    for _ in range(MAX_REWEIGHTINGS):
        size = np.maximum(np.abs(y - fitted), corner)
        target = y + (2 * level - 1) * size
        weights, intercept = _ridge(predictions, target, row_weights / (2 * size), penalty)
        fitted = weights @ predictions + intercept
        loss = pinball.losses(y, fitted) @ row_weights + penalty * weights @ weights / 2
        if abs(last - loss) < REWEIGHTING_TOLERANCE * loss:
            break
        last = loss
    return weights, best_intercept(weights)


def deviance_weights(
    objective: Objective,
    predictions: np.ndarray,
    y: np.ndarray,
    row_weights: np.ndarray,
    shrinkage: float,
) -> tuple[np.ndarray, float]:
    """Fit weights under a Poisson or Tweedie deviance, by Fisher scoring with step halving.

    The intercept is kept non-negative too, since no predicted mean may be negative.
    """
    members = np.vstack([predictions, np.ones(len(y))])
    noise = (objective.losses(y, predictions) @ row_weights).min() / row_weights.sum()
    penalty = np.diag(np.r_[np.full(len(predictions), shrinkage * noise), 0])

    def loss_at(point: np.ndarray) -> float:
        return objective.losses(y, point @ members) @ row_weights + point @ penalty @ point

    point = np.r_[np.full(len(predictions), 0.9 / len(predictions)), y.mean() / 10]
    loss = loss_at(point)
    for _ in range(MAX_REWEIGHTINGS):
        mean = np.maximum(point @ members, max(objective.floor, 1e-12))
        weighted = members * (row_weights / mean**objective.variance_power)
        step = minimise_quadratic(weighted @ members.T + penalty, weighted @ y) - point
        for length in 0.5 ** np.arange(10):
            gain = loss - loss_at(point + length * step)
            if gain > 0:
                point, loss = point + length * step, loss - gain
                break
        if gain < REWEIGHTING_TOLERANCE * loss:
            break
    return point[:-1], float(point[-1])


def _ridge(
    predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray, penalty: float
) -> tuple[np.ndarray, float]:
    """Solve a weighted ridge regression with non-negative weights and a free intercept."""
    row_parts = row_weights / row_weights.sum()
    centres, centre = predictions @ row_parts, y @ row_parts
    centred = predictions - centres[:, None]
    weighted = centred * row_weights
    gram = weighted @ centred.T + penalty * np.eye(len(centred))
    weights = minimise_quadratic(gram, weighted @ (y - centre))
    return weights, float(centre - centres @ weights)


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    """Turn probabilities into log-odds against the first class.

    The shape goes from (rows, members, classes) to (members, classes - 1, rows).
    """
    clipped = np.maximum(probabilities.transpose(1, 2, 0), PROBABILITY_FLOOR, order="C")
    return np.log(clipped[:, 1:] / clipped[:, :1])


def noise_factor(probabilities: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> float:
    """Return a factor on the penalty, which grows with the square of the best member's log loss.

    It stops at a coin's loss, since many classes raise the loss without making it noisier.
    """
    of_truth = np.maximum(probabilities[np.arange(len(y)), :, y], PROBABILITY_FLOOR)
    best_loss = np.average(-np.log(of_truth), axis=0, weights=row_weights).min()
    return float(min(best_loss, np.log(2)) / USUAL_LOG_LOSS) ** 2


def log_loss_weights(
    odds: np.ndarray, y: np.ndarray, row_weights: np.ndarray, shrinkage: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fit weights on the members' `log_odds`, and a bias for each class, under the log loss.

    Each Newton step solves the quadratic model under the bounds on the weights, and is then halved
    until the loss falls enough.
    """
    loss = _LogLoss(odds, y, row_weights, shrinkage)
    n_members, n_odds, n_rows = odds.shape
    rarest = np.bincount(y[row_weights > 0], minlength=n_odds + 1).min()
    has_bias = round(rarest * row_weights.mean()) >= MIN_ROWS_FOR_BIAS  # Repeats count once.
    n_free = n_members + (n_odds if has_bias else 0)

    # Starting unsure keeps Newton steps short of the flat region where members are overconfident.
    point = np.r_[np.full(n_members, 0.5 / n_members), np.zeros(n_odds)]
    value, probabilities = loss.at(point)
    for _ in range(MAX_NEWTON_STEPS):
        gradient, hessian = loss.derivatives(point, probabilities)
        linear = hessian @ point - gradient
        step = -point
        step[:n_free] += _minimise_partly_free(
            hessian[:n_free, :n_free], linear[:n_free], n_members
        )
        descent = gradient @ step
        if -descent < NEWTON_TOLERANCE * n_rows:
            point = point + step  # A whole step lands exactly on the zeros.
            break
        for length in 0.5 ** np.arange(30):
            new_value, probabilities = loss.at(point + length * step)
            if new_value <= value + 1e-4 * length * descent:
                break
        point, value = point + length * step, new_value
    bias = np.r_[0.0, point[n_members:]]
    return point[:n_members], bias - bias.mean()


class _LogLoss:
    """The penalised log loss of a point: the weights, then the biases against the first class."""

    def __init__(
        self, odds: np.ndarray, y: np.ndarray, row_weights: np.ndarray, shrinkage: float
    ) -> None:
        self.odds, self.row_weights = odds, row_weights
        n_members, n_odds, _ = odds.shape
        self.flat = odds.reshape(n_members, -1)
        truth = (y == np.arange(1, n_odds + 1)[:, None]) * row_weights
        self.observed = np.r_[self.flat @ truth.ravel(), truth.sum(axis=1)]
        shrinkage = max(shrinkage, 1e-6)  # Separable rows have no optimum without any.
        self.penalty = shrinkage * np.eye(n_members + n_odds)
        # Biases are penalised about their mean, so that the first class is not special.
        centring = np.eye(n_odds) - 1 / (n_odds + 1)
        self.penalty[n_members:, n_members:] = BIAS_PENALTY * shrinkage * centring

    def at(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss at a point, and the probabilities of every class but the first."""
        weights, bias = np.split(point, [len(self.odds)])
        logits = (weights @ self.flat).reshape(len(bias), -1) + bias[:, None]
        largest = np.maximum(logits.max(axis=0), 0)
        exps = np.exp(logits - largest)
        total = exps.sum(axis=0) + np.exp(-largest)
        value = self.row_weights @ (np.log(total) + largest) - self.observed @ point
        return value + point @ self.penalty @ point / 2, exps / total

    def derivatives(
        self, point: np.ndarray, probabilities: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the Hessian at a point, given the probabilities there."""
        mass = probabilities * self.row_weights
        expected = np.r_[self.flat @ mass.ravel(), mass.sum(axis=1)]
        if len(probabilities) == 1:  # Two classes need half as many passes over the rows.
            curvature = mass[0] * (1 - probabilities[0])
            scaled = self.flat * curvature
            weights, cross = scaled @ self.flat.T, scaled.sum(axis=1, keepdims=True)
            biases = np.array([[curvature.sum()]])
        else:
            means = np.einsum("mkn,kn->mn", self.odds, probabilities)
            scaled = self.odds * mass
            weights = scaled.reshape(self.flat.shape) @ self.flat.T
            weights -= (means * self.row_weights) @ means.T
            cross = scaled.sum(axis=2) - means @ mass.T
            biases = np.diag(mass.sum(axis=1)) - mass @ probabilities.T
        hessian = np.block([[weights, cross], [cross.T, biases]]) + self.penalty
        return expected - self.observed + self.penalty @ point, hessian


def minimise_quadratic(hessian: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Find the x >= 0 that minimises x'Hx / 2 - linear'x, as non-negative least squares."""
    scale = np.sqrt(np.diag(hessian))
    scale[scale == 0] = 1
    # On a unit diagonal, one small jitter copes with duplicate members at any scale.
    root = np.linalg.cholesky(hessian / np.outer(scale, scale) + 1e-11 * np.eye(len(scale)))
    target = solve_triangular(root, linear / scale, lower=True)
    return nnls(root.T, target, maxiter=50 * len(scale))[0] / scale


def _minimise_partly_free(hessian: np.ndarray, linear: np.ndarray, n: int) -> np.ndarray:
    """Minimise a quadratic with only its first `n` variables bounded, by eliminating the rest."""
    solved = np.linalg.solve(hessian[n:, n:], np.column_stack([hessian[n:, :n], linear[n:]]))
    coupling, offsets = solved[:, :n], solved[:, n]
    cross = hessian[:n, n:]
    bounded = minimise_quadratic(hessian[:n, :n] - cross @ coupling, linear[:n] - cross @ offsets)
    return np.r_[bounded, offsets - coupling @ bounded]
