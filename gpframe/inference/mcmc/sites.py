"""Gaussian sites by which f is whitened. Poor ones slow the chains, but cause no bias."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.deterministic import best_approximation
from gpframe.inference.latent.base import Marginalised
from gpframe.inference.latent.laplace import LaplaceLatent
from gpframe.inference.latent.sites import Approximation
from gpframe.inference.mcmc.roots import Roots
from gpframe.inference.mcmc.rows import by_input, by_row, stacked_likelihood
from gpframe.inference.problem import Problem
from gpframe.inference.space import Space
from gpframe.samplers.driver import Draws
from gpframe.samplers.target import Mode

TOLERANCE = 0.003  # in sds of f
LONGEST_STEP = 0.5  # of a central difference, which is otherwise one posterior sd
REACH = 3.0  # of those steps from the mode, beyond which the shifts are not extrapolated
SEPARABLE = -0.85  # classes count as separable if precisions fall faster than this power of |f|


def guide_for(problem: Problem) -> Marginalised:
    """The method that gives the sites. Under Gaussian noise Laplace is exact."""
    return LaplaceLatent(problem) if problem.likelihood.is_gaussian else best_approximation(problem)


@dataclass(frozen=True, eq=False)
class MovingSites:
    """Sites that follow, to first order, the likelihood's parameters and the size of f.

    At u steps from the `origin` in those, the precisions and the shifts are `base` + u · `drift`,
    times exp(u · `growth`). The growth is the same for all the rows. Where classes are separable,
    for instance, the data fix only the sign of f, and the precisions fall as a power of its size.
    """

    base: Array  # (2, entries of f)
    origin: Array  # the predictors at the mode: the log size of f, and the likelihood's parameters
    steps: Array
    growth: Array  # (predictors, 2, entries of f)
    drift: Array  # likewise, and 0 for the precisions

    @classmethod
    def still(cls, problem: Problem, sites: Array) -> Self:
        """These sites of the rows, for a likelihood with no learned parameters."""
        base = _by_input(problem, sites)
        return cls(base, np.zeros(1), np.ones(1), 0 * base[None], 0 * base[None])

    @classmethod
    def around(cls, roots: Roots, space: Space, mode: Mode) -> Self:
        """By central differences about the mode."""
        problem, layout, guide = roots.problem, space.layout, guide_for(roots.problem)
        centre = space.vector(mode.centre)[0]
        base = guide.evaluate(values := layout.values(centre), tolerance=TOLERANCE).state

        def totals(sites: Array) -> Array:
            return np.abs(sites).sum(axis=-1, keepdims=True) + 1e-300

        def at(vector: Array) -> Array:
            """The log gains, and sites that keep the mean of f with the precisions of `base`."""
            found = guide.evaluate(layout.values(vector), start=base, tolerance=TOLERANCE)
            sites, mean = found.state, Approximation(problem, found.gps, found.state).mean
            change = base[0] * (totals(sites[0]) / totals(base[0])) - sites[0]
            sites = sites + np.array([change, change * mean])
            gains = totals(sites) / totals(base)
            each = np.log(gains).repeat(len(problem.distinct), axis=-1).reshape(2, -1)
            return np.array([each, _by_input(problem, sites / gains)])

        axes, own = np.eye(len(centre)), layout.positions(problem.likelihood.free.values())
        scales = problem.kernel.scale_slots() if problem.likelihood.one_sided else None
        directions = np.vstack([axes[layout.positions(scales or [])].sum(axis=0), axes[own]])
        sds = np.linalg.norm(mode.root[own], axis=1)
        steps = np.append(LONGEST_STEP, layout.units[own] * np.minimum(sds, LONGEST_STEP))
        slopes = np.zeros((2, len(steps), 2, roots.regressors.shape[1]))
        for index in np.flatnonzero(directions.any(axis=1)):
            step = steps[index] * directions[index]
            with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
                if np.isfinite(change := at(centre + step) - at(centre - step)).all():
                    slopes[:, index] = change / 2
        growth, drift = slopes
        drift[:, 0] = drift[0] = 0.0  # sizes range too widely for the shifts to follow a line
        origin = predictors(roots, values[None], roots.at(values[None]))[0]
        return cls(_by_input(problem, base), origin, steps, growth, drift)

    def fitted(self, problem: Problem, window: Draws) -> Self:
        """With the log likelihood's mean slope and curvature over these draws as the base."""
        f, values = (np.concatenate(window[name]) for name in ("f", "values"))
        f, likelihood = by_row(problem, f), stacked_likelihood(problem, values)
        first, second, _ = likelihood.derivatives(problem.data.y, f, **problem.data.known)
        precision = np.maximum(-second.mean(axis=-2), 0)
        shift = first.mean(axis=-2) + precision * f.mean(axis=-2)
        return replace(self, base=_by_input(problem, np.array([precision, shift])))

    def at(self, predictors: Array) -> tuple[Array, Array, Array]:
        """For each row: the precisions, the shifts, and the least gain in precision."""
        u = (predictors - self.origin) / self.steps
        gains = np.exp((u @ self.growth.swapaxes(0, 1)).clip(-50, 50))
        sites = gains * (self.base[:, None] + u.clip(-REACH, REACH) @ self.drift.swapaxes(0, 1))
        return sites[0], sites[1], gains[0].min(axis=1)

    @property
    def is_separable(self) -> bool:
        return bool(self.growth[0, 0].min() / self.steps[0] < SEPARABLE)


def _by_input(problem: Problem, sites: Array) -> Array:
    return np.array([by_input(problem, rows) for rows in sites])


def predictors(roots: Roots, values: Array, Lt: Array) -> Array:
    """For stacked values and their roots, the log size of f and the likelihood's parameters."""
    problem, entries = roots.problem, Lt[:, len(roots.solved) :].reshape(len(Lt), -1)
    own = problem.layout.positions(problem.likelihood.free.values())
    sizes = 0.5 * np.log(np.vecdot(entries, entries))
    return np.column_stack([sizes, problem.layout.vector(values)[:, own]])
