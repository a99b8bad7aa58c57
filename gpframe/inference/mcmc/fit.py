"""A posterior held as draws."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from gpframe.data import Data, take_known
from gpframe.distributions.marginals import Marginals, MixedMarginals
from gpframe.foundation.alerts import warn_user
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.foundation.report import plural
from gpframe.inference.base import Fit
from gpframe.inference.mcmc.averaged import HELD, Averaged
from gpframe.inference.mcmc.space import sampling_limits
from gpframe.inference.problem import Problem
from gpframe.parameters.layout import Entry
from gpframe.parameters.log_prior import POOL_SCALE
from gpframe.priors import Jeffreys, Prior
from gpframe.samplers import SamplingWarning
from gpframe.samplers.diagnostics import Diagnostics
from gpframe.samplers.driver import Draws

DRAWS = "draws."  # before their names, in a saved state
NEAR_LIMIT = 10.0  # draws within this factor of a bound have reached it
LEAST_TO_REWEIGHT = 25  # draws, of which a fifth are the tail that is smoothed
MOST_PARETO_K = 0.7  # beyond this, importance weights are too uneven to trust


class SampledFit(Fit):
    """`draws` holds "values", of shape (chains, draws, values), beside the sampler's records."""

    samples_f = False

    def __init__(self, problem: Problem, draws: Draws, seed: int) -> None:
        self.draws, self.seed, self.shape = draws, seed, draws["values"].shape[:2]
        self.flat = draws["values"].reshape(np.prod(self.shape), -1)
        super().__init__(problem, np.median(self.flat, axis=0))
        self.most_rows = max(1, HELD // len(self.flat))

    @property
    @abstractmethod
    def belief(self) -> Averaged: ...

    @abstractmethod
    def given_others(self, rows: slice) -> tuple[Array, Array]:
        """(draws, rows): the mean and variance of each training f, given a draw but not its y."""

    @abstractmethod
    def training_f(self) -> Array:
        """(draws, rows): f at the training rows."""

    def watched(self) -> dict[str, Array]:
        """The quantities whose mixing is checked."""
        learned = zip(self.problem.layout.learned, self.problem.layout.free, strict=True)
        return {entry.name: self.draws["values"][..., place] for entry, place in learned}

    @property
    def log_marginal_likelihood(self) -> float:
        raise ValueError(
            "MCMC gives no marginal likelihood. Compare models by posterior.loo(), "
            "or by arviz.loo(posterior.inference_data)."
        )

    def update(self, problem: Problem, more: Data) -> Fit:
        raise ValueError("Draws from MCMC cannot be updated. Refit the model on all the rows.")

    def state(self) -> dict[str, Array]:
        return {"seed": np.array(self.seed)} | {DRAWS + n: v for n, v in self.draws.items()}

    def pointwise(self, rows: slice) -> Marginals:
        """(draws, rows): the distribution of each training y, given a draw and the other rows."""
        likelihood = self.problem.likelihood.bind(self.flat.T[..., None])
        known = take_known(self.problem.data.known, rows)
        return likelihood.predict(*self.given_others(rows), **known)

    def loo(self) -> Callable[[slice], Marginals]:
        if len(self.flat) < LEAST_TO_REWEIGHT:
            raise ValueError(f"loo() needs {LEAST_TO_REWEIGHT} draws in all. Raise draws.")
        return self._reweighted

    def _reweighted(self, rows: slice) -> Marginals:
        """Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017)."""
        from arviz_stats.base import array_stats

        components = self.pointwise(rows)
        log_likelihood = components.log_density(self.problem.data.y[rows])
        weights = np.full(log_likelihood.shape, 1 / len(log_likelihood))
        if (varied := np.ptp(log_likelihood, axis=0) > 1e-9).any():
            with np.errstate(all="ignore"):  # a tail of repeated draws cannot be fitted, and stays
                log_weights, shapes = array_stats.psislw(log_likelihood[:, varied].T)
            weights[:, varied] = np.exp(log_weights).T
            # A short, lumpy tail can give a large k to weights that are in fact nearly even.
            uneven = np.exp(2 * log_weights).sum(axis=1) * len(weights) > 4
            if len(poor := rows.start + np.flatnonzero(varied)[uneven & (shapes > MOST_PARETO_K)]):
                _warn_of_uneven_weights(poor)
        return MixedMarginals(components, weights)

    @lazy
    def diagnostics(self) -> Diagnostics:
        return Diagnostics.of(self.watched(), self.draws)

    def limits_reached(self) -> list[str]:
        """Where an improper prior's cut-off, not the data, is what holds a parameter."""
        found = []
        for entry, draws in zip(self.problem.layout.entries, self.flat.T, strict=True):
            if isinstance(entry.setting, Jeffreys):
                lower, upper = sampling_limits(entry)
                sides = {"floor": draws < NEAR_LIMIT * lower, "ceiling": draws > upper / NEAR_LIMIT}
                found += [
                    f"Draws of {entry.name} reach its {side} of {entry.show(bound)}: under "
                    "Jeffreys() the posterior is improper there, so the result depends on that "
                    "bound. Give it a proper prior, or leave it out."
                    for (side, near), bound in zip(sides.items(), (lower, upper), strict=True)
                    if near.any()
                ]
        return found

    def table(self) -> list[list[str]]:
        rows = [["parameter", "mean", "sd", "2.5%", "97.5%", "ESS", "R-hat", "prior"]]
        for entry, draws in zip(self.problem.layout.entries, self.flat.T, strict=True):
            if not entry.is_free:
                rows.append([entry.name, entry.show(draws[0]), *[""] * 5, "fixed"])
                continue
            summary = (draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.975]))
            ess, rhat = self.diagnostics.ess[entry.name], self.diagnostics.rhat[entry.name]
            mixing = (f"{ess:.0f}", f"{rhat:.3f}")
            rows.append([entry.name, *map(entry.show, summary), *mixing, _prior(entry)])
        return rows

    def notes(self) -> list[str]:
        counts = f"{plural(self.shape[0], 'chain')} of {plural(self.shape[1], 'draw')}"
        return [counts, *self.diagnostics.problems(), *self.limits_reached()]


def _warn_of_uneven_weights(rows: Array) -> None:
    more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
    warn_user(
        f"Leaving out row {rows[0]}{more} changes the posterior too much for reweighting to be "
        f"reliable (Pareto k above {MOST_PARETO_K}). Refit without such a row to score it.",
        SamplingWarning,
    )


def _prior(entry: Entry) -> str:
    lower, upper = sampling_limits(entry)
    limits = f", from {entry.show(lower)} to {entry.show(upper)}"
    if isinstance(entry.setting, Jeffreys):
        return repr(entry.setting) + limits
    if isinstance(entry.setting, Prior):
        return repr(entry.setting)
    text = f"{entry.default.prior!r}{' in days' if entry.default.in_days else ''}, by default"
    if entry.is_pooled:
        return f"{text}, pooled (scale {POOL_SCALE})"
    return text if entry.is_unconstrained else text + limits
