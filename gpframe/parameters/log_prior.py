"""The joint prior of a model's learned parameters."""

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.parameters.defaults import WEAK_SIGMA
from gpframe.parameters.layout import Entry, Layout
from gpframe.priors import Prior

# Pooled lengthscales: each log, in units of its column's spread, is Student-t about their mean.
# The heavy tails let a column go its own way when the data insist. The mean has the weak prior of
# a single lengthscale.
POOL_SCALE = 0.5
POOL_DOF = 4.0

# The best of many lengthscales fits its own rows too well, and leaves too little variance. So
# beside pooled ones the prior grows as noise_sd⁴ amplitude². That divides the variances by n − 6
# in place of n, as a regression's n − p does, and keeps both off 0.
NOISE_POWER, AMPLITUDE_POWER = 4.0, 2.0


class LogPrior:
    """log p(parameters), as a function of the unconstrained vector. Vectors may be stacked.

    For sampling it is the density of the vector, Jacobian included, and parameters that have no
    prior get their default one. Given a `widening` it is for a point estimate instead: a density
    on the parameters' own scale.
    """

    def __init__(self, layout: Layout, widening: Array | None = None) -> None:
        self.layout, for_sampling = layout, widening is None
        self.pools = list(_pools(layout).values())
        pooled = np.zeros(len(layout.learned), dtype=bool)
        for members in self.pools:
            pooled[members] = True
        self.priors = {
            index: prior
            for index, entry in enumerate(layout.learned)
            if (prior := _prior_of(entry, for_sampling)) is not None and not pooled[index]
        }
        # The prior has a factor value^power for each entry. Pools are densities of logs already.
        if widening is None:
            self.powers, self.constant = np.where(layout.positive & ~pooled, 1.0, 0.0), 0.0
        else:
            self.powers = widening.copy()
            self.constant = -float(layout.start @ self.powers)  # frees it of the data's units
            if "noise_sd" not in layout.slots:
                # A few rows in many columns are often separable by chance, and would take the
                # amplitude to its bound. It gets its weak prior, as a density of its log.
                for index in _pooled_amplitudes(layout):
                    self.priors[index], self.powers[index] = layout.learned[index].default.prior, 1

    def __call__(self, vector: Array) -> Array:
        total = vector @ self.powers + self.constant
        if self.priors:
            values = self.layout.constrain(vector)
            for index, prior in self.priors.items():
                total += prior.log_density(values[..., index])
        for members in self.pools:
            common, deviations = self._split(vector, members)
            penalty = np.log1p(deviations**2 / (POOL_DOF * POOL_SCALE**2))
            total -= (POOL_DOF + 1) / 2 * penalty.sum(axis=-1) + 0.5 * (common / WEAK_SIGMA) ** 2
        return total

    def gradient(self, vector: Array) -> Array:
        gradient = self.powers.copy()
        if self.priors:
            values = self.layout.constrain(vector)
            chain = np.where(self.layout.positive, values, 1.0)
            for index, prior in self.priors.items():
                gradient[index] += prior.slope(values[index]) * chain[index]
        for members in self.pools:
            common, deviations = self._split(vector, members)
            pull = -(POOL_DOF + 1) * deviations / (POOL_DOF * POOL_SCALE**2 + deviations**2)
            gradient[members] = pull - (pull.sum() + common / WEAK_SIGMA**2) / len(members)
        return gradient

    def _split(self, vector: Array, members: Array) -> tuple[Array, Array]:
        """The mean of a pool's logs, each relative to its default, and their deviations."""
        relative = vector[..., members] - self.layout.start[members]
        common = relative.sum(axis=-1) / len(members)
        return common, relative - common[..., None]


def widening(layout: Layout, rows: int) -> Array:
    """Each learned entry's power in a point estimate's prior, given this many distinct inputs.

    All are 0 unless the noise is left out, and so is a parameter that has a value for each column
    or for each level.
    """
    powers, noise = np.zeros(len(layout.learned)), _left_out(layout, ["noise_sd"])
    by_level = any(e.default.by_level and e.setting == e.default.prior for e in layout.learned)
    if not noise or not (_pools(layout) or by_level):
        return powers
    powers[noise] = NOISE_POWER
    if amplitudes := _pooled_amplitudes(layout):
        powers[amplitudes] = AMPLITUDE_POWER / len(amplitudes)
    return powers * min(1, rows / 2 / powers.sum())  # half the rows are always left


def _pools(layout: Layout) -> dict[str, Array]:
    """For each pooled parameter, its members' places in the unconstrained vector."""
    pools: dict[str, list[int]] = {}
    for index, entry in enumerate(layout.learned):
        if entry.is_pooled:
            pools.setdefault(entry.parameter, []).append(index)
    return {name: np.array(members) for name, members in pools.items() if len(members) > 1}


def _pooled_amplitudes(layout: Layout) -> list[int]:
    """The places of the amplitudes, if left out, of kernels whose lengthscales are pooled."""
    names = [name.removesuffix("lengthscale") + "amplitude" for name in _pools(layout)]
    return _left_out(layout, names)


def _left_out(layout: Layout, names: list[str]) -> list[int]:
    return [i for i, e in enumerate(layout.learned) if e.name in names and e.setting is None]


def _prior_of(entry: Entry, for_sampling: bool) -> Prior | None:
    if isinstance(entry.setting, Prior):
        return entry.setting
    return entry.default.prior if for_sampling else None
