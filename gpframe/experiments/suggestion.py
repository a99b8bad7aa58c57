"""The rows to try next."""

from typing import Any

import numpy as np
from scipy import special

from gpframe.data import as_count
from gpframe.experiments.box import Box
from gpframe.foundation.linalg import LOG_2PI, Array, Seed, chunks
from gpframe.foundation.memory import how_many_fit
from gpframe.foundation.parallel import one_thread
from gpframe.inference.weighted import WeightedGPs
from gpframe.kernels.functional import VALUE
from gpframe.means.at_rows import MeanAtRows
from gpframe.posterior import Posterior

SIGNS = {"minimum": 1.0, "maximum": -1.0, "learn": 0.0}
MOST_COMPONENTS = 64  # of a chain's draws
CANDIDATES, STARTS = 512, 4
STEP = 1e-6  # of the differences that give the slope, in the unit cube
BLOCK = 64  # candidates, whose covariance with the chosen rows is found at once


def suggest(
    posterior: Posterior, bounds: Any, goal: str = "minimum", count: int = 1, rng: Seed = None
) -> Any:
    """`count` rows within `bounds`: a frame if X's columns had names, and else an array.

    For a "minimum" or a "maximum" of f they have the greatest expected improvement, averaged over
    the parameters and taken in logs (Ament and others, 2023). To "learn" f, they are where it is
    most uncertain. Each row of a batch is chosen as if f were known at the earlier ones, and equal
    to its mean there (Ginsbourger, Le Riche and Carraro, 2010).

    `bounds` maps each column to (lower, upper), or lists those pairs in order. One value holds a
    column fixed, and a set or a `range` lists the values allowed. A categorical column takes a list
    of levels, or all of them if it is left out.

    >>> from gpframe import Model
    >>> from gpframe.kernels import Matern52
    >>> x = np.array([0.0, 1, 2, 4, 5, 6])
    >>> posterior = Model(Matern52()).fit({"dose": x}, (x - 3) ** 2)
    >>> suggest(posterior, {"dose": (0, 6)}, rng=0).round()
       dose
    0   3.0
    """
    if goal not in SIGNS:
        raise ValueError(f'goal must be "minimum", "maximum" or "learn": got {goal!r}.')
    box, generator = Box(posterior, bounds), np.random.default_rng(rng)
    with one_thread:
        acquisition = Acquisition(posterior.gps.functions[0], box, SIGNS[goal], generator)
        for _ in range(as_count(count, "count")):
            acquisition.add(_maximum(acquisition, generator))
    return box.table(acquisition.chosen)


class Acquisition:
    """The log of what a trial at each point of the cube is worth, given the `chosen` rows."""

    def __init__(self, gps: WeightedGPs, box: Box, sign: float, rng: np.random.Generator) -> None:
        self.problem, self.box, self.sign = gps.problem, box, sign
        places, self.weights = np.arange(len(gps.weights)), gps.weights
        most = min(MOST_COMPONENTS, how_many_fit(3 * self.problem.plan.footprint))
        if len(places) > most:
            places, counts = np.unique(gps.choose(most, rng), return_counts=True)
            self.weights = counts / most
        self.gps = [gps.component(place) for place in places.tolist()]
        self.chosen = np.zeros((0, len(box.lower)))
        # The best so far is f's least mean at the rows that were tried, moved into the box.
        self.tried = box.nearest(self.problem.distinct)
        means = sign * np.vstack(self._each("mean", box.rows(self.tried)))
        self.best, self.order = means.min(axis=1, keepdims=True), np.argsort(self.weights @ means)

    def _each(self, method: str, X: Array) -> list[Any]:
        trend = MeanAtRows.of(self.problem.mean, self.problem.layout, X)
        return [getattr(gp, method)(X, VALUE, trend) for gp in self.gps]

    def add(self, point: Array) -> None:
        row = self.box.rows(point[None])
        self.chosen = np.vstack([self.chosen, row])
        self.best = np.minimum(self.best, self.sign * np.vstack(self._each("mean", row)))

    def __call__(self, points: Array) -> Array:
        X, weights = self.box.rows(points), self.weights[:, None]
        if len(self.chosen):
            blocks = [self._given_chosen(X[some]) for some in chunks(len(X), BLOCK)]
            mean, variance, left = np.concatenate(blocks, axis=-1)
        else:
            mean, variance = map(np.vstack, zip(*self._each("moments", X), strict=True))
            left = variance
        left = np.maximum(left, 1e-300)
        if not self.sign:
            between = np.square(mean - self.weights @ mean) / np.maximum(variance, left)
            return np.log(self.weights @ (left * (1 + between)))
        sd = np.sqrt(left)
        gain = np.log(sd) + log_improvement((self.best - self.sign * mean) / sd)
        return special.logsumexp(gain, axis=0, b=weights)

    def _given_chosen(self, X: Array) -> Array:
        """Each component's mean and variance, and the variance that the chosen rows leave."""
        count = len(self.chosen)
        means, covariances = zip(*self._each("joint", np.vstack([self.chosen, X])), strict=True)
        mean, covariance = np.vstack(means), np.array(covariances)
        variance, cross = covariance.diagonal(0, 1, 2)[:, count:], covariance[:, :count, count:]
        inverse = np.linalg.pinv(covariance[:, :count, :count], 1e-10, hermitian=True)
        left = variance - (cross * (inverse @ cross)).sum(axis=1)
        return np.array([mean[:, count:], variance, np.maximum(left, 1e-10 * variance)])


def log_improvement(z: Array) -> Array:
    """log E[max(z + N(0, 1), 0)], which keeps its slope where the expectation underflows.

    >>> log_improvement(np.array([0.0, -40.0])).round(3)
    array([  -0.919, -808.299])
    """
    low, high = np.clip(z, -1e6, 0), np.clip(z, 0, None)
    ratio = 1 + low * np.sqrt(np.pi / 2) * special.erfcx(-low / np.sqrt(2))
    below = np.log(np.maximum(ratio, 1 / (3 + low**2))) - 0.5 * (low**2 + LOG_2PI)
    above = np.exp(-0.5 * (np.minimum(high, 40) ** 2 + LOG_2PI)) + high * special.ndtr(high)
    return np.where(z > 0, np.log(above), below)


def _maximum(acquisition: Acquisition, rng: np.random.Generator) -> Array:
    """The best of many points, scattered and near the best rows; and ascents from the best few."""
    from scipy.optimize import minimize

    ranged, width = acquisition.box.ranged, len(acquisition.box.lower)
    points = rng.random((CANDIDATES, width))
    near = acquisition.tried[rng.choice(acquisition.order[:5], CANDIDATES // 4)]
    reach = 10 ** rng.uniform(-2.5, -0.5, (len(near), 1))
    points[: len(near)] = np.clip(near + reach * rng.standard_normal(near.shape), 0, 1)
    heights = acquisition(points)
    if not len(ranged):
        return points[heights.argmax()]
    # Those near the best rows are alike, so they give one start between them.
    scattered = len(near) + np.argsort(-heights[len(near) :])[: STARTS - 1]
    starts = points[[heights[: len(near)].argmax(), *scattered]]
    steps = np.vstack([np.zeros(width), STEP * np.eye(width)[ranged]])
    best = [heights.max(), points[heights.argmax()]]

    def loss(vector: Array) -> tuple[float, Array]:
        """All the ascents are one problem, so that they share each pass over the components."""
        starts[:, ranged] = vector.reshape(len(starts), -1)
        signs = np.where(starts > 0.5, -1.0, 1.0)[:, None]
        found = acquisition((starts[:, None] + signs * steps).reshape(-1, width))
        found = found.reshape(len(starts), -1)
        if found[:, 0].max() > best[0]:
            best[:] = found[:, 0].max(), starts[found[:, 0].argmax()].copy()
        slopes = (found[:, 1:] - found[:, :1]) / STEP * signs[:, 0, ranged]
        return -found[:, 0].sum(), -slopes.ravel()

    first = starts[:, ranged].ravel()
    options = {"maxfun": 40, "ftol": 1e-4}
    minimize(
        loss, first, method="L-BFGS-B", jac=True, bounds=[(0, 1)] * len(first), options=options
    )
    return best[1]
