"""A regression's non-negative weights: by least squares, reweighted for any other loss.

Each solver minimises a negative log-likelihood summed over rows, plus `shrinkage / 2` times the
squared weights. The penalty is a fixed prior, so it fades as rows are added. Predictions have
the shape (members, rows), and the result is the weights and an intercept.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from autostack.validation.objective import Objective, weighted_quantiles

# A miss is far from this many times the RMSE. Past that many rows the bar rises, as far
# misses are then numerous enough to be evidence.
FAR_MISS, FEW_ROWS = 2.0, 1_000
MAX_REWEIGHTINGS = 30
TOLERANCE = 3e-5  # a reweighting that gains less of the loss is the last
SMOOTHING = 0.05  # the pinball's corner is rounded over this share of the usual miss


def least_squares_weights(
    predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray, shrinkage: float
) -> tuple[np.ndarray, float]:
    # The ridge follows the best member's error, not the target's spread. Good members differ by
    # about that error, and a larger ridge would hide their differences.
    misses, shares = predictions - y, row_weights / row_weights.sum()
    noise = ((misses - (misses @ shares)[:, None]) ** 2 @ shares).min()
    return _ridge(predictions, y, row_weights, shrinkage * noise)


def robust_weights(
    predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray, shrinkage: float
) -> tuple[np.ndarray, float]:
    """As above, but the members' shares come from one reweighting towards Huber's loss.

    Under squared error, the few rows that are missed by far would choose the shares. The overall
    scale and the intercept still come from it, so that the prediction stays a mean.
    """
    weights, intercept = least_squares_weights(predictions, y, row_weights, shrinkage)
    misses = np.abs(weights @ predictions + intercept - y)
    # Not the median miss, by which every row but the zeros of a sparse target would be far.
    usual = np.sqrt(np.average(misses**2, weights=row_weights))
    if not usual or not weights.any():
        return weights, intercept
    far = FAR_MISS * usual * max(1, row_weights.sum() / FEW_ROWS) ** 0.5
    tempered = row_weights / np.maximum(misses / far, 1)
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
    """Under the pinball loss, by the majorising steps of Hunter and Lange (2000)."""
    (level,), shares = objective.levels, row_weights / row_weights.sum()
    pinball = Objective(loss="pinball", quantiles=(level,))
    own_losses = pinball.losses(y, predictions) @ shares
    penalty = shrinkage * own_losses.min()

    def shifted(weights: np.ndarray) -> tuple[np.ndarray, float]:
        blend = weights @ predictions
        intercept = float(weighted_quantiles(y - blend, (level,), shares)[0])
        return blend + intercept, intercept

    weights, last = np.eye(len(predictions))[own_losses.argmin()], np.inf
    fitted, _ = shifted(weights)
    misses = np.abs(y - fitted)
    if not misses.any():
        return weights, shifted(weights)[1]
    corner = SMOOTHING * np.median(misses[misses > 1e-9 * misses.max()])
    for _ in range(MAX_REWEIGHTINGS):
        size = np.maximum(np.abs(y - fitted), corner)
        target = y + (2 * level - 1) * size
        weights, intercept = _ridge(predictions, target, row_weights / (2 * size), penalty)
        fitted = weights @ predictions + intercept
        loss = pinball.losses(y, fitted) @ row_weights + penalty * weights @ weights / 2
        if abs(last - loss) < TOLERANCE * loss:
            break
        last = loss
    return weights, shifted(weights)[1]


def deviance_weights(
    objective: Objective,
    predictions: np.ndarray,
    y: np.ndarray,
    row_weights: np.ndarray,
    shrinkage: float,
) -> tuple[np.ndarray, float]:
    """Under a deviance, by Fisher scoring. The intercept is not negative, as no mean may be."""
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
            if (gain := loss - loss_at(point + length * step)) > 0:
                point, loss = point + length * step, loss - gain
                break
        if gain < TOLERANCE * loss:
            break
    return point[:-1], float(point[-1])


def _ridge(
    predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray, penalty: float
) -> tuple[np.ndarray, float]:
    shares = row_weights / row_weights.sum()
    centres, centre = predictions @ shares, y @ shares
    centred = predictions - centres[:, None]
    weighted = centred * row_weights
    gram = weighted @ centred.T + penalty * np.eye(len(centred))
    weights = minimise_quadratic(gram, weighted @ (y - centre))
    return weights, float(centre - centres @ weights)


def minimise_quadratic(hessian: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """The x >= 0 that minimises x'Hx / 2 - linear'x."""
    scale = np.sqrt(np.diag(hessian))
    scale[scale == 0] = 1
    # On a unit diagonal, one small jitter copes with duplicate members at any scale.
    root = np.linalg.cholesky(hessian / np.outer(scale, scale) + 1e-11 * np.eye(len(scale)))
    target = solve_triangular(root, linear / scale, lower=True)
    return nnls(root.T, target, maxiter=50 * len(scale))[0] / scale
