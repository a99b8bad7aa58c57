"""The joint prior of a model's learned parameters."""

import numpy as np

from gpframe.layout import Entry, Layout
from gpframe.linalg import Array
from gpframe.priors import Prior

# Pooled lengthscales: each log, in units of its column's spread, is Student-t about their mean.
# The heavy tails are what lets a column go its own way when the data insist.
POOL_SCALE = 0.5
POOL_DOF = 4.0


class LogPrior:
    """log p(parameters) on their own scale, as a function of the unconstrained vector.

    With `proper`, parameters that have no prior get their default one. Vectors may be stacked.
    """

    def __init__(self, layout: Layout, proper: bool) -> None:
        self.layout = layout
        self.proper = proper
        pools: dict[str, list[int]] = {}
        for index, entry in enumerate(layout.learned):
            if entry.is_pooled:
                pools.setdefault(entry.parameter, []).append(index)
        self.pools = [np.array(members) for members in pools.values() if len(members) > 1]
        self.pooled = {int(index) for members in self.pools for index in members}
        self.priors = {
            index: prior
            for index, entry in enumerate(layout.learned)
            if (prior := self.prior_of(entry)) is not None and index not in self.pooled
        }

    def prior_of(self, entry: Entry) -> Prior | None:
        if isinstance(entry.setting, Prior):
            return entry.setting
        return entry.default.prior if self.proper else None

    def __call__(self, vector: Array) -> Array:
        total = np.zeros(vector.shape[:-1])
        if self.priors:
            values = self.layout.constrain(vector)
            for index, prior in self.priors.items():
                total += prior.log_density(values[..., index])
        for members in self.pools:
            common, deviations = self._split(vector, members)
            penalty = np.log1p(deviations**2 / (POOL_DOF * POOL_SCALE**2))
            total -= (POOL_DOF + 1) / 2 * penalty.sum(axis=-1)
            if self.proper:  # the first member's prior, as a density of the common log
                first = self.layout.learned[members[0]].default
                value = first.typical * np.exp(common)
                total += first.prior.log_density(value) + np.log(value)
                total -= vector[..., members].sum(axis=-1)
        return total

    def gradient(self, vector: Array) -> Array:
        gradient = np.zeros(len(vector))
        if self.priors:
            values = self.layout.constrain(vector)
            for index, prior in self.priors.items():
                gradient[index] = prior.slope(values[index])
            gradient *= np.where(self.layout.positive, values, 1.0)
        for members in self.pools:
            common, deviations = self._split(vector, members)
            pull = -(POOL_DOF + 1) * deviations / (POOL_DOF * POOL_SCALE**2 + deviations**2)
            gradient[members] = pull - pull.mean()
            if self.proper:
                first = self.layout.learned[members[0]].default
                value = first.typical * np.exp(common)
                gradient[members] += (first.prior.slope(value) * value + 1) / len(members) - 1
        return gradient

    def _split(self, vector: Array, members: Array) -> tuple[Array, Array]:
        relative = vector[..., members] - self.layout.start[members]
        common = relative.mean(axis=-1)
        return common, relative - common[..., None]
