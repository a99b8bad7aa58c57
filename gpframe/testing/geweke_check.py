"""Geweke's joint-distribution check of a Markov chain sampler."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator

from gpframe.data import as_count
from gpframe.foundation.linalg import Array, Seed
from gpframe.foundation.parallel import one_thread
from gpframe.foundation.report import Report

State = TypeVar("State")
Data = TypeVar("Data")

MOST_Z = 4.0  # a right sampler passes this on all but one statistic in several thousand
LEAST_ESS = 50  # below this a standard error cannot be trusted, and so nor can a pass


@dataclass(frozen=True, repr=False)
class GewekeResult:
    """For each statistic: its draws from the `prior` and from the `chain`, and how they differ.

    `z` holds two scores, for its location and for its spread. `ess` is the chain's effective size.
    """

    prior: dict[str, Array]
    chain: dict[str, Array]
    z: dict[str, tuple[float, float]]
    ess: dict[str, float]

    @property
    def passed(self) -> bool:
        return all(self._verdict(name) == "agrees" for name in self.z)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()

    def _verdict(self, name: str) -> str:
        if not np.abs(self.z[name]).max() < MOST_Z:
            return "differs"
        return "agrees" if self.ess[name] >= LEAST_ESS else "too few draws to tell"

    def _report(self) -> Report:
        table = [["statistic", "prior median", "chain median", "z location", "z spread", "ess", ""]]
        for name, scores in self.z.items():
            medians = [f"{np.median(draws[name]):.4g}" for draws in (self.prior, self.chain)]
            figures = [*medians, *(f"{z:.1f}" for z in scores), f"{self.ess[name]:.0f}"]
            table.append([name, *figures, self._verdict(name)])
        return Report(f"Geweke's check {'passed' if self.passed else 'failed'}", table, [])


def geweke(
    draw_prior: Callable[[Generator], State],
    draw_data: Callable[[State, Generator], Data],
    transition: Callable[[State, Data, Generator], State],
    statistics: Callable[[State, Data], Mapping[str, Any]],
    *,
    draws: int = 5000,
    rng: Seed = None,
) -> GewekeResult:
    """Check that `transition` leaves the posterior p(state | data) unchanged (Geweke 2004).

    If it does, alternating it with fresh data keeps (state, data) at their joint prior. So each of
    the named `statistics`, a number or an array, is compared along that chain with independent
    draws. The comparison is of ranks, so no moment need exist, and the standard errors allow for
    autocorrelation. Use few and weakly informative data, or the chain mixes slowly; the prior must
    not depend on the data, and the transition must not be tuning itself.

    Here θ ~ N(0, 1) and y ~ N(θ, 1), so that θ | y ~ N(y / 2, 1 / 2):

    >>> def check(sd):
    ...     return geweke(
    ...         lambda rng: rng.normal(),
    ...         lambda theta, rng: rng.normal(theta),
    ...         lambda theta, y, rng: rng.normal(y / 2, sd),
    ...         lambda theta, y: {"theta": theta, "residual": y - theta},
    ...         rng=0,
    ...     )
    >>> check(0.5**0.5).passed, check(0.5).passed
    (True, False)
    """
    draws, generator = as_count(draws, "draws", 2 * LEAST_ESS), np.random.default_rng(rng)
    independent, successive = [], []
    with one_thread:
        for _ in range(draws):
            state = draw_prior(generator)
            independent.append(_numbers(statistics(state, draw_data(state, generator))))
        state = draw_prior(generator)
        for _ in range(draws):
            data = draw_data(state, generator)
            state = transition(state, data, generator)
            successive.append(_numbers(statistics(state, data)))
    prior, chain = _columns(independent), _columns(successive)
    compared = {name: _compare(prior[name], chain[name]) for name in prior}
    z = {name: (location[0], spread[0]) for name, (location, spread) in compared.items()}
    ess = {name: min(location[1], spread[1]) for name, (location, spread) in compared.items()}
    return GewekeResult(prior, chain, z, ess)


def _numbers(statistics: Mapping[str, Any]) -> dict[str, float]:
    """Copied out as floats, since a transition may change its state in place."""
    if not statistics:
        raise ValueError("statistics must return at least one named number to compare.")
    return {
        f"{name}{list(index) or ''}": float(number)
        for name, value in statistics.items()
        for index, number in np.ndenumerate(value)
    }


def _columns(rows: Sequence[dict[str, float]]) -> dict[str, Array]:
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    for name, values in columns.items():
        if np.isnan(values).any():
            raise ValueError(f"The statistic {name} is nan at draw {np.isnan(values).argmax()}.")
    return columns


def _compare(prior: Array, chain: Array) -> list[tuple[float, float]]:
    """(z, effective size) for the mean rank, and for the ranks' mean square about the middle."""
    from arviz_stats.base import array_stats
    from scipy.stats import rankdata

    ranks = (rankdata(np.append(prior, chain)) - 0.5) / (2 * len(prior)) - 0.5
    results = []
    for values in (ranks, ranks**2):
        expected, found = np.split(values, 2)
        # If the sampler is right both share one variance, which holds even for a chain that sticks.
        variance, ess = values.var(), float(len(found))
        if np.ptp(found) > 0:
            ess = float(array_stats.ess(found[None], method="mean"))
        error = np.sqrt(variance / len(expected) + variance / ess)
        z = float((found.mean() - expected.mean()) / error) if np.ptp(values) > 0 else 0.0
        results.append((z, ess))
    return results
