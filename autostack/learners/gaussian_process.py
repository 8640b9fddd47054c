"""A Gaussian process that learns which columns, or which directions, distance should follow."""

import zlib
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.optimize import minimize_scalar

from autostack.features.recipe import Shape
from autostack.features.rows import CodedRows
from autostack.learners.base import Learner, link

DEFAULTS: dict[str, Any] = {
    "metric": "diagonal",
    "smoothness": 1.5,
    "steps": 30,
    "learning_rate": 0.15,
    "batch_size": 320,
    "neighbours": 1,
}
EXPERT_ROWS = 2_600  # An exact solution takes cubic time, so each expert gets about this many rows.
# A squared distance below the first is rounding, and the kernel is zero well before the second.
MIN_SQUARED, MAX_SQUARED = 1e-10, 400
MIN_NOISE = 2e-4  # With less, relative to the signal's variance, float32 cannot factorise.
REFINED_BATCH_SIZE = 640
STEPS_PER_PROJECTION = 6  # Neighbours change slowly, and projecting all rows can outweigh a step.
MAX_ROTATED_COLUMNS = 200  # A full metric has a parameter for every pair of columns.


class GaussianProcess(Learner):
    """A Gaussian process with a Matérn kernel and a learned metric (``gaussian_process``).

    The metric and the noise are fitted by stochastic gradients of the marginal likelihood, on
    batches of rows. Classes are regressed as indicators, and the scores become probabilities by a
    link that is fitted on leave-one-out predictions. Past 5,200 rows the table is split among local
    experts, so that time grows in step with the rows.

    It reads the dense encoding. The fitted learner holds its training rows, in scaled form.

    Parameters
    ----------
    metric : {"diagonal", "full"}, default="diagonal"
        A diagonal metric scales each column. A full one also rotates them, up to 200 columns.
    smoothness : {0.5, 1.5, 2.5}, default=1.5
        The smoothness of the Matérn kernel.
    steps : int, default=30
        The gradient steps that learn the metric.
    learning_rate : float, default=0.15
        The size of those steps.
    batch_size : int, default=320
        The rows in each step.
    neighbours : int, default=1
        A batch is made of clumps of this many neighbouring rows, which shows fine detail.
    """

    family = "kernel"
    keeps_rows = True
    useful_seeds = 3

    @classmethod
    def parameter_names(cls, classification: bool) -> Collection[str]:
        return list(DEFAULTS)

    @classmethod
    def refined(cls, params: Mapping[str, Any]) -> dict[str, Any]:
        """Learn the metric in twice as many steps, on larger batches."""
        params = DEFAULTS | dict(params)
        if params["batch_size"] >= REFINED_BATCH_SIZE:
            return {}
        return {"steps": 2 * params["steps"], "batch_size": REFINED_BATCH_SIZE}

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        params = DEFAULTS | params
        batch, experts = min(shape.rows, params["batch_size"]), _n_experts(shape.rows)
        size = shape.rows if experts == 1 else EXPERT_ROWS
        learning = params["steps"] * batch**2 * (batch + shape.columns * 3 + 400) * 5e-11
        return 0.01 + learning + experts * size**2 * (size + 2_000) * 9e-12

    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        self.params = DEFAULTS | self.params
        if self.params["metric"] not in ("diagonal", "full"):
            raise ValueError(f"metric is diagonal or full, not {self.params['metric']!r}")
        X, self.n_classes = rows.X, rows.n_classes
        weight = rows.weights.astype(np.float32)
        targets = rows.as_columns()
        self.mean = np.average(targets, axis=0, weights=weight)
        targets = targets - self.mean
        rng = np.random.default_rng(self.seed)

        self.centre = X.mean(axis=0)
        self._learn_metric(X, targets, weight, rng)
        self.points = self._project(X)
        self.hubs, regions = _regions(self.points, self.seed)
        self.experts = [(own, self._solve(own, targets, weight)) for own in regions]
        if self.n_classes:
            self._fit_link(regions[0][:800], targets, weight, rows.y)

    def predict(self, X: np.ndarray) -> np.ndarray:
        points = self._project(X)
        nearest = _squared_distances(points, self.hubs).argmin(axis=1)
        raw = np.empty((len(X), len(self.mean)))
        for expert in np.unique(nearest):
            asked = np.flatnonzero(nearest == expert)
            raw[asked] = self._kernel_sums(points[asked], expert)
        return self._link(raw, self.sharpness) if self.n_classes else raw + self.mean

    def __getstate__(self) -> dict[str, Any]:
        """Compress the points column by column, since a table's columns repeat their values."""
        state = {name: value for name, value in self.__dict__.items() if name != "_anchors"}
        return state | {"points": zlib.compress(self.points.tobytes("F"), 1)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        columns = np.frombuffer(zlib.decompress(state["points"]), np.float32)
        points = columns.reshape(len(state["scales"]), -1).T.copy()
        self.__dict__.update(state, points=points)

    @cached_property
    def _anchors(self) -> list[np.ndarray]:
        """Return each expert's points, laid out so that one product gives squared distances."""
        own = (self.points[rows].astype(float) for rows, _ in self.experts)
        return [np.vstack([b.T, np.einsum("ij,ij->i", b, b), np.ones(len(b))]) for b in own]

    def _kernel_sums(self, a: np.ndarray, expert: int) -> np.ndarray:
        """Multiply the kernel between the points `a` and an expert's by that expert's coefficients.

        Sums are in float64, as float32's rounding varies with the batch, and large coefficients
        of both signs would amplify that. Small blocks stay in the processor's cache, but on a wide
        table the product takes the time, and wants larger ones.
        """
        a, b = a.astype(float), self._anchors[expert]
        coefficients = self.experts[expert][1].astype(float)
        a = np.column_stack([-2 * a, np.ones(len(a)), np.einsum("ij,ij->i", a, a)])
        sums = []
        block_rows = max(60_000 // b.shape[1], min(len(b) // 2, 256))
        for block in np.array_split(a, len(a) // block_rows + 1):
            squared = (block @ b).astype(np.float32)
            np.clip(squared, MIN_SQUARED, MAX_SQUARED, out=squared)
            kernel = _matern(np.sqrt(squared, out=squared), self.params["smoothness"])
            sums.append(kernel.astype(float) @ coefficients)
        return np.vstack(sums)

    def _project(self, X: np.ndarray) -> np.ndarray:
        """Map rows into the space in which the learned metric is the Euclidean one."""
        scaled = (X - self.centre) * self.scales
        if self.rotation is None:
            return scaled
        return (scaled.astype(float) @ self.rotation).astype(np.float32)

    def _kernel(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return _matern(np.sqrt(_squared_distances(a, b)), self.params["smoothness"])

    def _covariance(self, rows: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Compute the lower triangle of the rows' covariance, which is all that Cholesky reads."""
        points = self.points[rows] - self.points[rows].mean(axis=0)
        covariance = np.zeros((len(rows), len(rows)), np.float32)
        for start in range(0, len(rows), 64):
            end = start + 64
            covariance[start:end, :end] = self._kernel(points[start:end], points[:end])
        np.fill_diagonal(covariance, 1 + self.noise / weight[rows])
        return covariance

    def _solve(self, rows: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Solve for an expert's coefficients, raising the noise until the covariance factorises."""
        while True:
            try:
                upper = self._covariance(rows, weight).T
                factor = cho_factor(upper, overwrite_a=True, check_finite=False)
            except np.linalg.LinAlgError:
                if not self.noise < 1e6:  # Only NaN can fail with so much noise.
                    raise
                self.noise *= 4
            else:
                return cho_solve(factor, targets[rows], check_finite=False)

    def _learn_metric(
        self, X: np.ndarray, targets: np.ndarray, weight: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Fit the noise, the columns' scales and the rotation by Adam, with a fading step."""
        params, width = self.params, X.shape[1]
        rotates = params["metric"] == "full" and width <= MAX_ROTATED_COLUMNS
        start = -0.5 * np.log(X.var(axis=0).sum() + 1e-6)
        # The logarithms of the noise and of each column's scale, then the rotation.
        state = np.concatenate([[np.log(0.1)], np.full(width, start), np.eye(width * rotates).flat])
        pace = np.concatenate([[2], np.ones(width), np.full(width**2 * rotates, 0.8 / width**0.5)])
        momentum, variance = np.zeros((2, len(state)))

        def read_state() -> None:
            self.noise = float(np.exp(state[0])) + MIN_NOISE
            self.scales = np.exp(state[1 : width + 1]).astype(np.float32)
            self.rotation = state[width + 1 :].reshape(width, width) if rotates else None

        for step in range(1, params["steps"] + 1):
            read_state()
            if step % STEPS_PER_PROJECTION == 1:
                points = self._project(X)
            rows = self._batch(points, rng)
            gradient = self._gradient(X[rows] - self.centre, targets[rows], weight[rows])
            momentum = 0.8 * momentum + 0.2 * gradient
            variance = 0.95 * variance + 0.05 * gradient**2
            # The constant keeps columns with little evidence from moving as fast as the rest.
            direction = momentum / (1 - 0.8**step) / (np.sqrt(variance / (1 - 0.95**step)) + 0.5)
            fade = min(1, 2 * (1 - (step - 1) / params["steps"]))
            state -= params["learning_rate"] * fade * pace * direction
        read_state()

    def _batch(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the rows for one step.

        Random rows of a large table lie far apart, so clumps of neighbours are drawn to show what
        matters up close. Copies of a row show nothing of that, and would drive the noise to zero.
        """
        size, clump = self.params["batch_size"], self.params["neighbours"]
        scattered = rng.permutation(len(points))[:size]
        if len(points) <= size or not 1 < clump <= size:
            return scattered
        distances = _squared_distances(points[scattered[: size // clump]], points)
        rows = np.unique(np.argpartition(distances, clump - 1, axis=1)[:, :clump])
        rows = np.append(rows, scattered)
        checksums = (points[rows] * rng.normal(size=points.shape[1])).sum(axis=1)
        _, firsts = np.unique(checksums, return_index=True)
        return rows[np.sort(firsts)[:size]]

    def _gradient(self, X: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Differentiate a batch's negative log marginal likelihood.

        The signal's variance is profiled out. The result is with respect to the logarithms of the
        noise and the scales, and then to the rotation, if there is one.
        """
        smoothness = self.params["smoothness"]
        scaled = X * self.scales
        points = scaled if self.rotation is None else scaled @ self.rotation.astype(np.float32)
        distance = np.sqrt(_squared_distances(points, points))
        covariance = _matern(distance, smoothness)
        np.fill_diagonal(covariance, 1 + (self.noise + 5e-4) / weight)
        inverse = _invert(covariance)
        solved = inverse @ targets
        signal = float((solved * targets).sum()) / targets.size + 1e-12
        by_entry = (inverse - np.dot(solved, solved.T) / (signal * targets.shape[1])) / 2
        by_noise = self.noise * (np.diag(by_entry) / weight).sum()

        pull = by_entry * _matern_derivative(distance, smoothness)
        np.fill_diagonal(pull, 0)
        by_point = 2 * (pull.sum(axis=1)[:, None] * points - pull @ points)
        if self.rotation is None:
            return np.append(by_noise, (by_point * scaled).sum(axis=0))
        by_scale = (by_point @ self.rotation.T * scaled).sum(axis=0)
        return np.concatenate([[by_noise], by_scale, (scaled.T @ by_point).flat])

    def _fit_link(
        self, rows: np.ndarray, targets: np.ndarray, weight: np.ndarray, y: np.ndarray
    ) -> None:
        """Choose how sharply scores become probabilities, on leave-one-out predictions."""
        inverse = _invert(self._covariance(rows, weight))
        left_out = targets[rows] - inverse @ targets[rows] / np.diag(inverse)[:, None]

        def loss(sharpness: float) -> float:
            probabilities = self._link(left_out, sharpness)[np.arange(len(rows)), y[rows]]
            return -weight[rows] @ np.log(probabilities + 1e-9)

        self.sharpness = minimize_scalar(loss, bounds=(0.5, 12), options={"xatol": 0.05}).x

    def _link(self, raw: np.ndarray, sharpness: float) -> np.ndarray:
        """Turn regressed class indicators, which may stray past 0 and 1, into probabilities."""
        indicators = raw + self.mean
        if self.n_classes == 2:
            indicators = np.hstack([1 - indicators, indicators])
        softplus = np.logaddexp(0, 2 * sharpness * indicators)
        return link(np.log(softplus) * sharpness / 6, self.n_classes)


def _squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Compute the clipped squared distance between each row of `a` and each row of `b`."""
    squared = (-2 * a) @ b.T
    squared += np.einsum("ij,ij->i", a, a)[:, None]
    squared += np.einsum("ij,ij->i", b, b)
    return np.clip(squared, MIN_SQUARED, MAX_SQUARED, out=squared)


def _matern(distance: np.ndarray, smoothness: float) -> np.ndarray:
    """Evaluate the Matérn kernel of smoothness 0.5, 1.5 or 2.5."""
    kernel = np.exp(-distance)
    if smoothness >= 2:
        kernel *= 1 + distance + distance**2 / 3
    elif smoothness > 1:
        kernel *= 1 + distance
    return kernel


def _matern_derivative(distance: np.ndarray, smoothness: float) -> np.ndarray:
    """Evaluate the Matérn kernel's derivative, divided by the distance."""
    decay = -np.exp(-distance)
    if smoothness < 1:
        return decay / np.maximum(distance, 1e-2)
    return decay if smoothness < 2 else decay * (1 + distance) / 3


def _invert(covariance: np.ndarray) -> np.ndarray:
    """Invert a float32 covariance from its lower triangle, with more noise if rounding needs it."""
    factor, has_failed = lapack.spotrf(covariance, lower=True)
    jitter = MIN_NOISE
    while has_failed and jitter < 1:
        jitter *= 4
        noisier = covariance + jitter * np.eye(len(covariance), dtype=np.float32)
        factor, has_failed = lapack.spotrf(noisier, lower=True)
    root = lapack.strtri(factor, lower=True)[0]
    return root.T @ root


def _n_experts(n_rows: int) -> int:
    """Choose how many experts share the rows. Their regions overlap by a third."""
    return 1 if n_rows <= 2 * EXPERT_ROWS else round(1.5 * n_rows / EXPERT_ROWS)


def _regions(points: np.ndarray, seed: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Find each expert's hub by k-means, and its rows: the nearest, then those just beyond."""
    shuffled = np.random.default_rng(seed).permutation(len(points))
    count = _n_experts(len(points))
    if count == 1:
        return points[:1], [shuffled]
    from sklearn.cluster import KMeans

    sample = points[shuffled[: 200 * count]]
    hubs = KMeans(count, n_init=1, random_state=seed).fit(sample).cluster_centers_
    distances = _squared_distances(points[shuffled], hubs)
    beyond = distances - distances.min(axis=1, keepdims=True)
    sizes = np.clip(1.3 * (beyond == 0).sum(axis=0), EXPERT_ROWS, 1.6 * EXPERT_ROWS).astype(int)
    ranked = (shuffled[np.argsort(own, kind="stable")] for own in beyond.T)
    return hubs, [rows[:size] for rows, size in zip(ranked, sizes, strict=True)]
