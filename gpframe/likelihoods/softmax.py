"""Several classes without an order, each with a latent function of its own."""

from functools import cache
from typing import Any, Self

import numpy as np
from scipy import special

from gpframe.distributions.classes import ClassMarginals
from gpframe.foundation.linalg import Array, chunks
from gpframe.kernels import Kernel
from gpframe.likelihoods.classes import Classes
from gpframe.likelihoods.counts import Poisson
from gpframe.likelihoods.varying import Function
from gpframe.means import Mean
from gpframe.means.reading import as_model_mean
from gpframe.parameters.layout import Layout

NODES = 24
# The table of `_Gumbel` runs over x / (sd + WIDTH), and over sd / (sd + 2 WIDTH).
WIDTH, LOWEST, HIGHEST, STEPS, SD_STEPS = 0.6, -5.0, 15.0, 500, 100


class Softmax(Classes):
    """Pr(y = c | f) ∝ exp(f_c). The classes' functions share the kernel and its parameters.

    `classes` lists the labels, if y may lack some. Each class has a copy of the model's mean with
    coefficients of its own, unless `means` lists one mean for each. Only differences between
    classes matter, so functions and coefficients are reported less their average over the classes.
    """

    ordered, is_relative = False, True
    kernel: Kernel

    def __init__(self, classes: Any = None, *, means: Any = None) -> None:
        self.set_classes(classes)
        self.means = None if means is None else tuple(map(as_model_mean, means))
        if self.means and len(self.means) != len(self.classes or ()):
            raise ValueError("means needs one mean for each label in classes=.")

    def _chosen(self, y: Array, f: Array) -> Array:
        return np.arange(len(f)).reshape(-1, *[1] * (np.ndim(f) - 1)) == y

    def log_density(self, y: Array, f: Array, **_: Any) -> Array:
        gaps = f - f.max(axis=0)
        return (gaps * self._chosen(y, f)).sum(axis=0) - np.log(np.exp(gaps).sum(axis=0))

    def derivatives(self, y: Array, f: Array, **_: Any) -> tuple[Array, ...]:
        """In each class's function, with the others held."""
        p = special.softmax(f, axis=0)
        return self._chosen(y, f) - p, p * (p - 1), p * (1 - p) * (2 * p - 1)

    def draw(self, f: Array, rng: np.random.Generator, **_: Any) -> Array:
        return rng.gumbel(f).argmax(axis=0).astype(float)

    def tilted(self, y: Array, mean: Array, variance: Array, **_: Any) -> tuple[Array, ...]:
        found = [
            _Race(mean[:, rows], variance[:, rows]).tilted(self._chosen(y[rows], mean))
            for rows in chunks(len(y), 2**10 // len(mean) + 1)
        ]
        log_mass, slope, curvature = (np.concatenate(each, -1) for each in zip(*found, strict=True))
        return (
            log_mass,
            mean + variance * slope,
            variance * np.maximum(1 + variance * curvature, 1e-3),
        )

    def predict(self, mean: Array, variance: Array, **_: Any) -> ClassMarginals:
        means, variances = mean.reshape(len(mean), -1), variance.reshape(len(mean), -1)
        pieces = chunks(means.shape[1], 2**10 // len(mean) + 1)
        found = [_Race(means[:, rows], variances[:, rows]).probabilities() for rows in pieces]
        return ClassMarginals(np.hstack(found).reshape(mean.shape), self.codes)

    def first_sites(self, y: Array, **_: Any) -> Array:
        first, second, _third = self.derivatives(y, np.zeros((len(self.classes), len(y))))
        return np.array([-second, first])

    def rough_latent(self, y: Array, **_: Any) -> Array:
        """Of the first class's function."""
        return (y == 0) - np.mean(y == 0)

    def read_known(self, known: dict[str, Any], rows: int) -> dict[str, Array]:
        for name in (name for name, values in known.items() if values is not None):
            raise TypeError(f"Softmax takes no value per row, so none named {name!r}.")
        return {}

    def priors(self) -> list[Any]:
        return list(self.means or ())

    def named_means(self, mean: Mean) -> list[tuple[str, Mean]]:
        means = self.means or [mean] * len(self.classes)
        return [(f"{label}.mean", own) for label, own in zip(self.classes, means, strict=True)]

    def with_priors(self, kernel: Kernel, means: list[Mean]) -> Self:
        return self.replace(kernel=kernel, means=tuple(means))

    def latents(self) -> list[Any]:
        return list(self.classes)

    def functions(self) -> list[Function]:
        pairs = zip(self.classes, self.means or (), strict=True)
        return [Function(label, self.kernel, mean) for label, mean in pairs][1:]

    def fixed(self, layout: Layout, values: Array) -> Self:
        return type(self)(self.classes, means=[m.fixed(layout, values) for m in self.means or ()])


class _Race:
    """The class that is seen has the highest f_c + Gumbel noise. Here each f_c is normal.

    With F_c the cdf of that sum, Pr(y = k) = ∫ (log F_k)′(u) ∏ F_c(u) du: one integral, however
    many the classes. Arrays are (classes, rows, nodes).
    """

    def __init__(self, mean: Array, variance: Array) -> None:
        sd = np.sqrt(variance)
        unit = sd + WIDTH
        lower, upper = (mean + LOWEST * unit).max(axis=0), (mean + 5 * sd).max(axis=0) + 14
        # Every F_c rises within a few of its own sds of the lower end, so nodes are densest there.
        bend = 12 * (sd.min(axis=0) + 1)[:, None]
        t = np.arcsinh((upper - lower)[:, None] / bend) * np.linspace(0, 1, NODES)
        u = lower[:, None] + bend * np.sinh(t)
        log_cdf, self.hazard, self.decay = _gumbel((u - mean[..., None]) / unit[..., None], sd)
        self.weights = np.exp(log_cdf.sum(axis=0)) * np.cosh(t)
        self.masses = np.vecdot(self.hazard, self.weights)

    def probabilities(self) -> Array:
        return self.masses / self.masses.sum(axis=0)

    def tilted(self, chosen: Array) -> tuple[Array, Array, Array]:
        """log Pr(y), and its first and second derivatives in each class's mean."""
        mass = self.masses.T[chosen.T]
        weights = self.weights * self.hazard.swapaxes(0, 1)[chosen.T] / mass[:, None]
        first = -self.hazard * ~chosen[..., None]
        second = -first * self.decay
        # Raising the chosen class is the same as lowering all the others.
        first = first - chosen[..., None] * first.sum(axis=0)
        second = second + chosen[..., None] * second.sum(axis=0)
        slope = np.vecdot(first, weights)
        curvature = np.vecdot(second + first**2, weights) - slope**2
        return np.log(mass / self.masses.sum(axis=0)), slope, curvature


def _gumbel(score: Array, sd: Array) -> tuple[Array, Array, Array]:
    """For F the cdf of sd · normal + Gumbel: log F, its slope h, and the slope of log h."""
    across = np.minimum(sd / (sd + 2 * WIDTH) * SD_STEPS, SD_STEPS - 1 - 1e-9)[..., None]
    along = (score - LOWEST) * (STEPS / (HIGHEST - LOWEST))
    column, row = across.astype(int), np.clip(along, 0, STEPS - 1).astype(int)
    across, along, place = across - column, along - row, column * (STEPS + 1) + row
    # Beyond the table, log h goes on in a straight line.
    steps = (within := np.minimum(along, 1), np.minimum(along, 1e3), within)
    log_cdf, log_hazard, decay = (
        value.take(place)
        + across * change.take(place)
        + step * (rise.take(place) + across * twist.take(place))
        for (value, change, rise, twist), step in zip(_table(), steps, strict=True)
    )
    unit = sd[..., None] + WIDTH
    return log_cdf, np.exp(np.maximum(log_hazard, -600)) / unit, decay / unit


@cache
def _table() -> Array:
    """Those three in the score's units, each with the differences that interpolate it bilinearly.

    F and its density are the probabilities of 0 and 1 for a Poisson count with a normal log rate.
    """
    from scipy.interpolate import RectBivariateSpline

    shares, scores = np.linspace(0, 1, 21) * 0.9999, np.linspace(LOWEST, HIGHEST, 81)
    sd = (2 * WIDTH * shares / (1 - shares))[:, None]
    unit, counts = sd + WIDTH, np.arange(2.0).reshape(2, 1, 1)
    zero, one = Poisson().tilted(counts, -scores * unit, sd**2 + 1e-12)[0]
    log_cdf, log_hazard = (
        RectBivariateSpline(shares, scores, values, kx=5, ky=5)
        for values in (zero, one - zero + np.log(unit))
    )
    grid = np.linspace(0, 1, SD_STEPS + 1), np.linspace(LOWEST, HIGHEST, STEPS + 1)
    values = np.array([log_cdf(*grid), log_hazard(*grid), log_hazard(*grid, dy=1)])
    change = np.diff(values, axis=1, append=0)
    rises = [np.diff(each, axis=2, append=0) for each in (values, change)]
    return np.stack([values, change, *rises], axis=1).reshape(3, 4, -1)
