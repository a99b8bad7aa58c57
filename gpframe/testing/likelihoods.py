"""Check that a likelihood's density, derivatives, draws and integrals describe one distribution."""

from typing import Any

import numpy as np
from scipy import integrate, stats

from gpframe.data import Schema
from gpframe.distributions.transforms import AXES
from gpframe.foundation.linalg import Array, Seed
from gpframe.likelihoods import Likelihood
from gpframe.parameters import Scales
from gpframe.parameters.layout import Layout
from gpframe.testing.compare import require, require_close, slope_of

DRAWS = 20_000
FALSE_ALARM = 1e-7  # the chance that right draws fail, at one f


def check_likelihood(
    likelihood: Likelihood,
    f: Any = (-2.0, 0.3, 1.5),
    *,
    tolerance: float = 1e-6,
    rng: Seed = 0,
    **known: float,
) -> None:
    """Raise an AssertionError that says what is wrong with a likelihood.

    At each `f` the density must have mass 1, the draws must follow it, and the derivatives must
    match differences. Any closed form, and any claim such as `log_concave`, must agree with it.
    Sums and integrals are held to the square root of `tolerance`. `known` gives one number for each
    value per row, and parameters that are left out take typical values.

    >>> from gpframe.likelihoods import Poisson
    >>> check_likelihood(Poisson(), exposure=3)
    """
    rng, latents = np.random.default_rng(rng), np.array(f, dtype=float, ndmin=1)
    resolved = likelihood.resolve(Layout(), Scales(*Schema.read(latents), latents))
    given = resolved.read_known(known, 1)
    for value in latents:
        where = f"of {type(likelihood).__name__} at f = {value:g}"
        draws = resolved.draw(np.full(DRAWS, value), rng, **given)
        require(np.shape(draws) == (DRAWS,), f"draw {where} does not give one y for each f.")
        typical = np.quantile(draws, [0.01, 0.3, 0.7, 0.99], method="lower").astype(float)
        _check_derivatives(resolved, typical, value, given, tolerance, where)
        _check_distribution(resolved, draws, value, given, tolerance**0.5, where)
        _check_integrals(resolved, typical, value, given, tolerance**0.5, where)


def _check_derivatives(
    likelihood: Likelihood, y: Array, f: float, known: dict[str, Any], tolerance: float, where: str
) -> None:
    def orders(at: Array) -> list[Array]:
        found = [likelihood.log_density(y, at, **known), *likelihood.derivatives(y, at, **known)]
        require(len(found) == 4, f"derivatives {where} must give the first, second and third.")
        require(found[0].shape == (len(at), len(y)), f"log_density {where} does not broadcast.")
        return list(np.broadcast_arrays(*found))

    if type(likelihood).derivatives is Likelihood.derivatives:  # they are differences themselves
        tolerance **= 0.5
    near = f + np.array([[-0.3], [0.0], [0.4]])
    found = orders(near)
    require(np.isfinite(found[0]).all(), f"log_density {where} is not finite at its own draws.")
    expected = slope_of(lambda at: np.array(orders(at)), near, 1e-4)
    for order, name in enumerate(("first", "second", "third")):
        size = np.abs(expected[order]).max() + np.abs(found[order]).max()
        what = f"The {name} derivative {where}"
        require_close(found[order + 1], expected[order], tolerance, what, size)
    require_close(likelihood.slope(y, near, **known), found[1], tolerance, f"slope {where}")
    if likelihood.log_concave:
        second = orders(f + np.linspace(-8, 8, 65)[:, None])[2]
        complaint = f"log_concave is set, but the second derivative {where} ± 8 is positive."
        require(second.max() <= tolerance * np.abs(second).max(), complaint)


def _check_distribution(
    likelihood: Likelihood,
    draws: Array,
    f: float,
    known: dict[str, Any],
    tolerance: float,
    where: str,
) -> None:
    y, mass, below = _tabulate(likelihood, draws, f, known)
    require_close(below[-1], 1.0, tolerance, f"The total probability {where}")
    shares = np.searchsorted(np.sort(draws), y, side="right") / DRAWS
    bound = np.sqrt(np.log(2 / FALSE_ALARM) / (2 * DRAWS))  # Dvoretzky, Kiefer and Wolfowitz
    require_close(shares, below, bound, f"The draws {where} miss the density: their cdf", 1.0)
    some, at = np.searchsorted(below, [0.1, 0.5, 0.9]), np.full(3, f)
    require_close(likelihood.cdf(y[some], at, **known), below[some], tolerance, f"cdf {where}")
    with np.errstate(divide="ignore"):
        logs = (likelihood.log_cdf, likelihood.log_survival)
        tails = [np.exp(log_tail(y[some], at, **known)) for log_tail in logs]
    require_close(tails, [below[some], 1 - below[some]], tolerance, f"A log tail {where}", 1.0)
    mean, variance = (moment[0] for moment in likelihood.moments(at, **known))
    if np.isfinite(variance):
        require_close(mean, mass @ y, tolerance, f"The mean {where}", variance**0.5)
        require_close(variance, mass @ (y - mean) ** 2, 10 * tolerance, f"The variance {where}")
        if likelihood.centred:
            what = f"centred is set, but the mean {where}"
            require_close(mean, f, tolerance, what, variance**0.5)


def _tabulate(
    likelihood: Likelihood, draws: Array, f: float, known: dict[str, Any]
) -> tuple[Array, Array, Array]:
    """Values of y, their weights in an integral, and the cdf: by brute force, from the density."""

    def density(y: Array) -> Array:
        with np.errstate(all="ignore"):  # a formula need not make sense where y cannot be
            values = np.exp(likelihood.log_density(y, np.full(len(y), f), **known))
        return np.where(likelihood.is_possible(y, **known) & np.isfinite(values), values, 0.0)

    if likelihood.is_discrete:
        y = getattr(likelihood, "codes", np.arange(10.0 * draws.max() + 50))
        return y, density(y), density(y).cumsum()
    axis, is_bounded = AXES[likelihood.support], likelihood.support != "real"
    low, centre, high = axis.forward(np.quantile(draws, [0.2, 0.5, 0.8]))
    t, step = np.linspace(-1, 1, 20_001, retstep=True)
    reach = 4.0 if is_bounded else 14.0
    z = centre + (high - low) * np.sinh(reach * t)
    y = axis.inverse(np.clip(z, -300, 300) if is_bounded else z)
    widths = (high - low) * np.cosh(reach * t) * reach * step
    mass = density(y) * widths * np.exp(-axis.log_slope(axis.inside(y)))
    return y, mass, integrate.cumulative_trapezoid(mass, initial=0)


def _check_integrals(
    likelihood: Likelihood, y: Array, f: float, known: dict[str, Any], tolerance: float, where: str
) -> None:
    sd, z = 0.6, np.linspace(-9, 9, 1801)
    nodes, prior = f + sd * z, stats.norm.pdf(z) * (z[1] - z[0])
    latent = np.full(len(y), f), np.full(len(y), sd**2)
    joint = prior * np.exp(likelihood.log_density(y[:, None], nodes, **known))
    total = joint.sum(axis=1)
    mean = joint @ nodes / total
    variance = (joint * (nodes - mean[:, None]) ** 2).sum(axis=1) / total
    found = likelihood.tilted(y, *latent, **known)
    require_close(found, [np.log(total), mean, variance], tolerance, f"tilted {where}", 1.0)
    predicted = likelihood.predict(*latent, **known)
    what = f"The predictive %s {where} ± {sd}"
    require_close(predicted.log_density(y), np.log(total), tolerance, what % "log density", 1.0)
    means, variances = likelihood.moments(nodes[::20], **known)
    if np.isfinite(variances).all():
        overall = 20 * prior[::20] @ means
        spread = 20 * prior[::20] @ (variances + (means - overall) ** 2)
        require_close(predicted.mean[0], overall, tolerance, what % "mean", spread**0.5)
        require_close(predicted.variance[0], spread, tolerance, what % "variance")
