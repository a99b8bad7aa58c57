"""A log density, as samplers see it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from gpframe.foundation.linalg import Array


class Mode(NamedTuple):
    """A Gaussian guess at one part of a density: its covariance is root rootᵀ."""

    centre: Array
    root: Array
    log_mass: float = 0.0


class Target(ABC):
    """An unnormalised log density of a vector. −inf marks an impossible point; NaN is an error."""

    has_gradient = False
    most_tries = 8  # independent proposals that are worth making for one draw
    effort = 1.0  # the share to make of those that would leave a draw nearly independent
    threaded = False  # whether `prepare` does most of the work, and releases the GIL
    modes: Sequence[Mode] = ()  # what is known of its shape, the heaviest first
    prior: Mode | None = None  # a guess at the prior, if it is a posterior

    @abstractmethod
    def value(self, x: Array) -> float: ...

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        raise NotImplementedError

    def prepare(self, points: Array) -> Any:
        """Do, for many points at once, whatever part of `value` is cheaper that way."""
        return points

    def value_prepared(self, row: Any) -> float:
        """`value`, given one row of what `prepare` returned."""
        return self.value(row)

    def record(self, x: Array, lp: float, rng: np.random.Generator) -> dict[str, Any]:
        """What else to keep of a draw. `lp` is the very object that was returned for it."""
        return {}

    def describe(self, x: Array) -> str:
        return f"x={np.array2string(x, separator=', ', threshold=20)}"

    def checked(self, value: float, x: Array) -> float:
        if not value < np.inf:
            raise ValueError(
                f"The log density is {value} at {self.describe(x)}. "
                "It must be a number, or -inf where a point is impossible."
            )
        return value

    def guess(self, size: int) -> Mode:
        return self.modes[0] if self.modes else Mode(np.zeros(size), np.eye(size))

    def ascend(self, start: Array) -> Array:
        """The mode above a start."""
        from scipy.optimize import minimize

        with np.errstate(all="ignore"):  # a step outside the support is infinite, and is taken back
            if self.has_gradient:
                found = minimize(
                    lambda x: tuple(-v for v in self.value_and_gradient(x)),
                    start,
                    jac=True,
                    method="L-BFGS-B",
                )
            else:
                found = minimize(lambda x: -self.value(x), start, method="Nelder-Mead")
        return found.x if -found.fun > self.value(start) else start

    def mode_at(self, centre: Array) -> Mode:
        """The Gaussian that matches the curvature at `centre`, kept finite where that is flat."""
        from scipy.optimize import approx_fprime

        def gradient(x: Array) -> Array:
            if self.has_gradient:
                return self.value_and_gradient(x)[1]
            return approx_fprime(x, self.value, 1e-2 * steps)

        peak, widths = self.value(centre), np.ones(len(centre))
        for index, axis in enumerate(np.eye(len(centre))):
            for _ in range(12):  # the distance at which the density has fallen a little
                drop = peak - max(self.value(centre + s * widths[index] * axis) for s in (1, -1))
                if 0.02 < drop < 5:
                    break
                widths[index] *= 8.0 if drop <= 0.02 else max(0.1, drop**-0.5)
        steps = 0.02 * widths
        with np.errstate(all="ignore"):
            hessian = approx_fprime(centre, gradient, steps).reshape(len(centre), -1)
        scaled = -(hessian + hessian.T) / 2 * np.outer(widths, widths)
        scaled[~np.isfinite(scaled)] = 0.0
        np.fill_diagonal(scaled, np.maximum(scaled.diagonal(), 0.04))
        curvatures, axes = np.linalg.eigh(scaled)
        root = widths[:, None] * axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-3))
        return Mode(centre, root, peak + np.linalg.slogdet(root)[1])


class FunctionTarget(Target):
    """A user's functions. With `scalar` they take a float, not an array of one."""

    def __init__(
        self, log_density: Callable[..., Any], gradient: Callable[..., Any] | None, scalar: bool
    ) -> None:
        self.log_density, self.gradient, self.scalar = log_density, gradient, scalar
        self.has_gradient = gradient is not None

    def _argument(self, x: Array) -> Any:
        return x[0] if self.scalar else x.copy()

    def value(self, x: Array) -> float:
        value = np.asarray(self.log_density(self._argument(x)), dtype=float)
        if value.size != 1:
            raise ValueError(f"The log density must be one number: got shape {value.shape}.")
        return self.checked(value.item(), x)

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        value = self.value(x)
        if value == -np.inf or self.gradient is None:
            return value, np.zeros(len(x))
        gradient = np.array(self.gradient(self._argument(x)), dtype=float).ravel()
        if gradient.shape != x.shape or np.isnan(gradient).any():
            raise ValueError(
                f"The gradient must be {len(x)} numbers, but is {gradient} at {self.describe(x)}."
            )
        return value, gradient


def starts_apart(
    target: Target, origins: Sequence[Mode], streams: Sequence[np.random.Generator]
) -> list[Array]:
    """A start for each stream, around each of the origins in turn."""
    return [_start_apart(target, *pair) for pair in zip(cycle(origins), streams)]


def _start_apart(target: Target, mode: Mode, rng: np.random.Generator) -> Array:
    """A point well away from the mode's centre, drawn back as far as it takes to be plausible."""
    peak = target.value(mode.centre)
    if peak == -np.inf:
        raise ValueError(
            f"The start is impossible: the log density is -inf at {target.describe(mode.centre)}. "
            "Start inside the support."
        )
    step = 2 * mode.root @ rng.standard_normal(mode.root.shape[1])
    for _ in range(60):
        if target.value(mode.centre + step) > peak - 10 - 3 * len(step):
            return mode.centre + step
        step *= -0.5
    return mode.centre
