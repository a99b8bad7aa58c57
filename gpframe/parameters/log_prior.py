"""The joint prior of a model's learned parameters."""

import math
from itertools import pairwise

import numpy as np

from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.parameters.defaults import WEAK_SIGMA
from gpframe.parameters.entry import Entry
from gpframe.parameters.layout import Layout
from gpframe.priors import HalfNormal, LogNormal, Normal, Prior

# Pooled lengthscales: each log, in units of its column's spread, is Student-t about their mean.
# The heavy tails let a column go its own way when the data insist. The mean has the weak prior of
# a single lengthscale. Pooled numbers of either sign are taken as they are, with no log.
POOL_SCALE = 1.0
POOL_DOF = 4.0


class LogPrior:
    """log p(parameters), as a function of the unconstrained vector. Vectors may be stacked.

    If `bayesian`, it is the density of the vector, Jacobian included, and every parameter has a
    prior. Otherwise it is for a best value: only the priors that the user wrote count, each as a
    density on the parameter's own scale. It is known up to a constant.
    """

    def __init__(self, layout: Layout, bayesian: bool = True) -> None:
        self.layout, self.pools = layout, _pools(layout) if bayesian else []
        pooled = np.zeros(len(layout.learned), dtype=bool)
        for members in self.pools:
            pooled[members] = True
        self.priors = {
            index: entry.prior
            for index, entry in enumerate(layout.learned)
            if isinstance(entry.setting, Prior) or (bayesian and not pooled[index])
        }
        self.jacobian = np.where(layout.positive & ~pooled, float(bayesian), 0.0)
        self.typical = layout.unconstrain([entry.default.typical for entry in layout.learned])

    def __call__(self, vector: Array) -> Array:
        total = vector @ self.jacobian
        if self.priors:
            values = self.layout.constrain(vector)
            for index, prior in self._grouped:
                density = prior.log_density(values[..., index])
                total += density if isinstance(index, int) else density.sum(axis=-1)
        for members in self.pools:
            common, deviations = self._split(vector, members)
            penalty = np.log1p(deviations**2 / (POOL_DOF * POOL_SCALE**2))
            total -= (POOL_DOF + 1) / 2 * penalty.sum(axis=-1) + 0.5 * (common / WEAK_SIGMA) ** 2
        return total

    def gradient(self, vector: Array) -> Array:
        gradient = self.jacobian.copy()
        if self.priors:
            values = self.layout.constrain(vector)
            chain = np.where(self.layout.positive, values, 1.0)
            for index, prior in self._grouped:
                gradient[index] += prior.slope(values[index]) * chain[index]
        for members in self.pools:
            common, deviations = self._split(vector, members)
            pull = -(POOL_DOF + 1) * deviations / (POOL_DOF * POOL_SCALE**2 + deviations**2)
            gradient[members] = pull - (pull.sum() + common / WEAK_SIGMA**2) / len(members)
        return gradient

    @lazy
    def _grouped(self) -> list[tuple[int | Array, Prior]]:
        """The priors and their places. Many of one normal family become one, which holds arrays."""
        rest, groups = dict(self.priors), list[tuple[int | Array, Prior]]()
        for family in (Normal, LogNormal, HalfNormal):
            if len(places := [i for i, prior in rest.items() if type(prior) is family]) > 2:
                each = [rest.pop(place) for place in places]
                arrays = {
                    name: np.array([vars(one)[name] for one in each]) for name in vars(each[0])
                }
                groups.append((np.array(places), each[0].replace(**arrays)))
        return [*rest.items(), *groups]

    def log_mass(self) -> float:
        """The log of its integral over the supports, by quadrature."""
        learned, total = self.layout.learned, 0.0
        for index, prior in self.priors.items():
            total += _log_integral(prior, learned[index])
        for members in self.pools:
            supports = np.transpose([entry.support for entry in learned])
            limits = (self.layout.unconstrain(supports) - self.typical)[:, members]
            total += _pool_log_mass(*limits)
        return total

    def _split(self, vector: Array, members: Array) -> tuple[Array, Array]:
        """The mean of a pool's logs, each relative to its default, and their deviations."""
        relative = vector[..., members] - self.typical[members]
        common = relative.sum(axis=-1) / len(members)
        return common, relative - common[..., None]


def _log_integral(prior: Prior, entry: Entry) -> float:
    from scipy.integrate import quad

    positive = entry.default.positive
    inward, outward = (np.log, np.exp) if positive else (np.asarray, np.asarray)

    def log_density(x: float) -> float:
        return float(prior.log_density(outward(x))) + (x if positive else 0.0)

    with np.errstate(all="ignore"):
        lower, upper = inward(entry.support)
        marks = np.clip(
            inward(entry.prior_quantiles([1e-9, 0.02, 0.5, 0.98, 1 - 1e-9])), lower, upper
        )
        top, reach = log_density(marks[2]), 0.1 * entry.default.unit + np.ptp(marks)
        ends = [max(lower, marks[0] - reach), *marks, min(upper, marks[-1] + reach)]
        pieces = (quad(lambda x: np.exp(log_density(x) - top), *pair)[0] for pair in pairwise(ends))
        return top + math.log(sum(pieces))


def _pool_log_mass(lower: Array, upper: Array) -> float:
    """Of a pool whose logs, relative to their typical values, lie within these limits.

    Their mean is normal, and the deviations are independent but for adding up to 0. So at each mean
    the integral is the density of their sum at 0, which is a product of Fourier transforms.
    """
    step, size = POOL_SCALE / 10, len(lower)
    means = np.arange(max(lower.mean(), -9), min(upper.mean(), 9), step / 2) + step / 4
    deviations = np.fft.fftfreq(2048, 1 / (2048 * step))
    density = step * (1 + deviations**2 / (POOL_DOF * POOL_SCALE**2)) ** (-(POOL_DOF + 1) / 2)
    whole, product = density.sum(), np.ones((len(means), 1025), dtype=complex)
    limits, counts = np.unique(np.round([lower, upper], 2), axis=1, return_counts=True)
    for (low, high), count in zip(limits.T, counts, strict=True):
        logs = means[:, None] + deviations
        product *= np.fft.rfft(density / whole * ((low < logs) & (logs < high))) ** count
    at_zero = np.fft.irfft(product)[:, 0] / step
    integral = size * step / 2 * np.exp(-0.5 * (means / WEAK_SIGMA) ** 2) @ at_zero
    return math.log(integral) + size * math.log(whole)


def _pools(layout: Layout) -> list[Array]:
    """For each pooled parameter, its members' places in the unconstrained vector."""
    pools: dict[str, list[int]] = {}
    for index, entry in enumerate(layout.learned):
        if entry.is_pooled:
            pools.setdefault(entry.parameter, []).append(index)
    return [np.array(members) for members in pools.values() if len(members) > 1]
