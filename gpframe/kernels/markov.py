"""A kernel on one column as a linear stochastic differential equation (Särkkä and Solin, 2019)."""

from functools import cache, reduce
from math import comb
from typing import Any, NamedTuple

import numpy as np

from gpframe.foundation.linalg import Array, NotPositiveDefinite
from gpframe.kernels.algebra import Kernel, Product, Sum

MOST_STATES = 1024  # a step of the filter costs their square
FEWER_STATES = (
    "Periodic needs about 16 / lengthscale states, and a product multiplies those of its factors. "
    "Give it a longer lengthscale, or a lower bound with Learned(lower=), or use solver=Dense()."
)


class Markov(NamedTuple):
    """A state that follows ds = drift s dt + dw, where w gains the covariance `diffusion` dt.

    The process is the state's first entry. Each matrix is (d, d), or (count, d, d) for a sum of
    independent processes. `covariance` is the state's at the start, and at all times if it is
    `stationary`.
    """

    drift: Any
    diffusion: Any
    covariance: Any
    stationary: bool = True


class NoStateSpace(ValueError):
    """The kernel is no Markov process."""


class TooManyStates(NotPositiveDefinite):
    """To a search, these values of the parameters are as unusable as a singular matrix."""


def require_form(kernel: Kernel) -> None:
    """A subclass does not inherit a form, since it may have another formula."""
    if type(kernel) in (Sum, Product):
        for part in kernel.parts:  # type: ignore[attr-defined]
            require_form(part)
    elif "state_space" not in vars(type(kernel)):
        raise NoStateSpace(f"{kernel.outline()} has no state-space form")


def processes(kernel: Any, start: float) -> list[Markov]:
    """Stacks of independent processes which add up to a resolved kernel, from the time `start`."""
    if type(kernel) is Sum:
        return [process for part in kernel.parts for process in processes(part, start)]
    if type(kernel) is Product:
        factors = (processes(part, start) for part in kernel.parts)
        return reduce(lambda a, b: [_product(x, y, kernel) for x in a for y in b], factors)
    form = kernel.state_space(start)
    return [_stacked(one, kernel) for one in ([form] if isinstance(form, Markov) else form)]


def require_few_states(count: float, kernel: Kernel) -> None:
    if count > MOST_STATES:
        raise TooManyStates(
            f"To be exact, {kernel.outline()} needs {count:,.0f} states, and StateSpace() takes "
            f"{MOST_STATES}. {FEWER_STATES}"
        )


def _stacked(process: Markov, kernel: Kernel) -> Markov:
    drift, diffusion, covariance = (np.array(M, float, order="C", ndmin=3) for M in process[:3])
    if not drift.shape == diffusion.shape == covariance.shape == drift.mT.shape:
        raise ValueError(
            f"The state-space form of {kernel.outline()} needs three square matrices of one size: "
            f"got {', '.join(str(np.shape(M)) for M in process[:3])}."
        )
    return Markov(drift, diffusion, covariance, process.stationary)


def _product(a: Markov, b: Markov, kernel: Kernel) -> Markov:
    """The Kronecker product of the states (Solin and Särkkä, 2014)."""
    if (not a.stationary and b.diffusion.any()) or (not b.stationary and a.diffusion.any()):
        raise NoStateSpace(f"in {kernel.outline()}, the product's noise would grow with time")
    size = a.drift.shape[1] * b.drift.shape[1]
    require_few_states(len(a.drift) * len(b.drift) * size, kernel)

    def kron(left: Array, right: Array) -> Array:
        products = left[:, None, :, None, :, None] * right[:, None, :, None, :]
        return products.reshape(-1, size, size)

    identity_a, identity_b = (np.eye(one.drift.shape[1])[None] + 0 * one.drift for one in (a, b))
    return Markov(
        kron(a.drift, identity_b) + kron(identity_a, b.drift),
        kron(a.diffusion, b.covariance) + kron(a.covariance, b.diffusion),
        kron(a.covariance, b.covariance),
        a.stationary and b.stationary,
    )


def matern(states: int, amplitude: float, lengthscale: float) -> Markov:
    """Smoothness states − ½: white noise, passed that many times through one first-order filter."""
    drift, diffusion, covariance = _unit_matern(states)
    rate, variance = (2 * states - 1) ** 0.5 / lengthscale, amplitude**2
    return Markov(rate * drift, rate * variance * diffusion, variance * covariance)


@cache
def _unit_matern(states: int) -> tuple[Array, Array, Array]:
    depths = range(states)[::-1]  # the filters between each state and the noise
    moments = np.array([[comb(a + b, a) / 2 ** (a + b) for b in depths] for a in depths])
    diffusion = np.diag(2.0 * np.equal(depths, 0))
    return np.eye(states, k=1) - np.eye(states), diffusion / moments[0, 0], moments / moments[0, 0]


def line(slope_sd: float, elapsed: float) -> Markov:
    """A line through 0, with its slope, when this long has passed since it was there."""
    root = slope_sd * np.array([elapsed, 1.0])
    return Markov(np.eye(2, k=1), np.zeros((2, 2)), np.outer(root, root), stationary=False)
