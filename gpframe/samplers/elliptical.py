"""Elliptical slice sampling."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array, Seed, pivoted_root
from gpframe.samplers.base import Sampler, Walker, read_starts, report
from gpframe.samplers.driver import Schedule
from gpframe.samplers.target import FunctionTarget, Mode, Target


class EllipticalSlice(Sampler):
    """Slice sampling on an ellipse through a Gaussian draw (Murray, Adams and MacKay 2010).

    It has nothing to tune. Inside a model, the Gaussian is the best one known for the posterior.
    """

    def walker(self, target: Target, position: Array, rng: np.random.Generator) -> Walker:
        return EllipticalWalker(target, position, rng)

    def sample(  # type: ignore[override]
        self,
        log_likelihood: Callable[..., Any],
        start: Any,
        *,
        prior_covariance: Any,
        prior_mean: Any = 0.0,
        draws: int = 1000,
        warmup: int = 500,
        chains: int = 4,
        rng: Seed = None,
        names: Sequence[str] | None = None,
    ) -> Any:
        """Draw from N(prior_mean, prior_covariance) × likelihood. The prior may be singular."""
        schedule, starts = Schedule(draws, warmup, chains), read_starts(start, chains, names)
        size = starts.shape[1]
        schedule.require_room(size)
        covariance = np.array(prior_covariance, dtype=float, ndmin=2)
        if covariance.shape != (size, size) or np.shape(prior_mean) not in ((), (size,)):
            raise ValueError(f"The prior's mean and covariance must suit a vector of {size}.")
        scale = float(covariance.diagonal().max())
        root, _ = pivoted_root(covariance.copy(), scale)
        if not root.size or not np.allclose(root @ root.T, covariance, 0, 1e-8 * scale):
            raise ValueError("prior_covariance must be symmetric and positive semi-definite.")
        likelihood = FunctionTarget(log_likelihood, None, scalar=np.ndim(start) == 0)
        target = _Whitened(likelihood, np.asarray(prior_mean, dtype=float), root)
        spread = np.eye(root.shape[1]) * (len(starts) == 1)
        white = np.linalg.lstsq(root, (starts - target.mean).T, rcond=1e-6)[0].T
        found = self.run(
            target, [Mode(z, spread) for z in white], schedule, np.random.default_rng(rng)
        )
        found["position"] = target.mean + found["position"] @ root.T
        return report(found, np.ndim(start) == 0, names)


class _Whitened(Target):
    """The posterior of z, where x = mean + root z."""

    def __init__(self, likelihood: Target, mean: Array, root: Array) -> None:
        self.likelihood, self.mean, self.root = likelihood, mean, root

    def value(self, x: Array) -> float:
        return self.likelihood.value(self.mean + self.root @ x) - 0.5 * float(x @ x)

    def describe(self, x: Array) -> str:
        return self.likelihood.describe(self.mean + self.root @ x)


class EllipticalWalker(Walker):
    """Treats the target as its Gaussian guess, N(0, I) if it has none, times the remainder."""

    def step(self, warming: bool) -> dict[str, Any]:
        rng, guess = self.rng, self.target.modes[0] if self.target.modes else None
        here = self.position
        if guess:
            here = np.linalg.solve(guess.root, here - guess.centre)
        other = rng.standard_normal(len(here))
        level = self.lp + 0.5 * here @ here - rng.exponential()
        angle = 2 * math.pi * rng.random()
        low, high = angle - 2 * math.pi, angle
        while high - low > 1e-14:
            white = here * math.cos(angle) + other * math.sin(angle)
            position = guess.centre + guess.root @ white if guess else white
            if (lp := self.target.value(position)) + 0.5 * white @ white >= level:
                self.position, self.lp = position, lp
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = low + (high - low) * rng.random()
        return self.record()
