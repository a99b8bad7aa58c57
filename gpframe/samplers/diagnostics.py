"""Whether chains have mixed, and the one warning that says so if they have not."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpframe.foundation.alerts import warn_user
from gpframe.foundation.linalg import Array

MOST_RHAT = 1.02
LEAST_ESS = 100  # for each chain (Vehtari and others 2021)
LEAST_DRAWS = 8  # that ESS and R-hat can be computed from


class SamplingWarning(UserWarning):
    """The draws may not represent the posterior."""


@dataclass(frozen=True)
class Diagnostics:
    """For each named quantity, the lesser of its bulk and tail ESS, and its rank-based R-hat."""

    ess: dict[str, float]
    rhat: dict[str, float]
    chains: int
    divergences: int

    @classmethod
    def of(cls, quantities: dict[str, Array], statistics: dict[str, Array]) -> Self:
        """Each quantity is (chains, draws). `statistics` are the sampler's own records."""
        ess, rhat = {}, {}
        for name, values in quantities.items():
            ess[name], rhat[name] = _mixing(values)
        chains = len(next(iter(statistics.values())))
        return cls(ess, rhat, chains, int(np.sum(statistics.get("diverging", 0))))

    def problems(self) -> list[str]:
        problems, signs = [], []
        if high := {name: value for name, value in self.rhat.items() if value > MOST_RHAT}:
            worst = max(high, key=high.__getitem__)
            signs.append(f"R-hat is {high[worst]:.2f} for {worst}")
        if low := {name: v for name, v in self.ess.items() if v < LEAST_ESS * self.chains}:
            worst = min(low, key=low.__getitem__)
            signs.append(f"the effective sample size is {low[worst]:.0f} for {worst}")
        if signs:
            problems.append(
                f"The chains have not mixed well: {', and '.join(signs)}. Raise draws and warmup; "
                "if that does not help, give the parameters tighter priors."
            )
        if self.divergences:
            problems.append(
                f"There were {self.divergences} divergences, so a region may have been missed. "
                "Use NUTS(target_accept=0.95), or tighter priors."
            )
        return problems

    def warn(self, *further: str) -> None:
        if problems := [*self.problems(), *further]:
            warn_user(" ".join(problems), SamplingWarning)


def _mixing(values: Array) -> tuple[float, float]:
    """The ESS and the R-hat of (chains, draws) values, or NaN where they have none."""
    if values.shape[1] < LEAST_DRAWS or not np.ptp(values) > 0:
        return np.nan, np.nan
    from arviz_stats.base import array_stats  # ArviZ's numerics, at a third of its import time

    halves = values[:, values.shape[1] % 2 :].reshape(2, -1) if len(values) == 1 else values
    with np.errstate(all="ignore"):
        bulk = array_stats.ess(values, method="bulk")
        tail = array_stats.ess(values, method="tail", prob=(0.05, 0.95))
        return float(np.fmin(bulk, tail)), float(array_stats.rhat(halves))
