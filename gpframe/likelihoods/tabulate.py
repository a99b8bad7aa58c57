"""The moments and the cdf of y given f, for a likelihood that has only its density and draws."""

from typing import Any

import numpy as np
from numpy.polynomial import legendre

from gpframe.distributions.transforms import AXES
from gpframe.foundation.linalg import Array
from gpframe.foundation.memory import require_memory
from gpframe.likelihoods.density import Density

CURE = "Predict at fewer points, or give the likelihood its own moments() and cdf()."


def infer_support(likelihood: Density) -> str:
    """Which values y takes, judged from draws: "counts", "positive" or "real"."""
    y = probe(likelihood, np.linspace(-8, 8, 2000))
    return "real" if y.min() < 0 else "positive" if np.any(y % 1) else "counts"


def infer_power(likelihood: Density) -> float:
    """b, if y grows as exp(b f): 1 for a log scale, ½ for a log variance, −1 for a rate. Else 0."""
    sizes = [np.median(np.abs(probe(likelihood, np.full(99, f)))) for f in (-2.0, 0.0, 2.0)]
    if likelihood.support == "counts" or not min(sizes) > 0:
        return 0.0
    below, above = np.diff(np.log(sizes)) / 2
    return float(above) if abs(above - below) < 1e-3 * abs(above) else 0.0


def probe(likelihood: Density, f: Array) -> Array:
    """Draws from one seed, with a typical value for each parameter that is not a number yet."""
    typical = {name: default.typical for name, default in likelihood.shape_defaults().items()}
    unset = {n: x for n, x in typical.items() if not isinstance(getattr(likelihood, n), float)}
    learned = (*likelihood.free, *likelihood.varied)
    scalars = {name: np.median(getattr(likelihood, name)) for name in learned}
    known = dict.fromkeys(likelihood.takes, np.ones(len(f)))
    return likelihood.replace(**unset | scalars).draw(f, np.random.default_rng(0), **known)


def tabulate(likelihood: Density, f: Array, upto: Any, **known: Array) -> tuple[Array, Array]:
    """Values of y, along a new first axis, and the probability of each, as far as `upto`.

    Draws only place the nodes, so their seed does not show in the answer.
    """
    require_memory(1000 * f.size, "Tabulating the likelihood", CURE)
    draws = likelihood.draw(f + np.zeros((16, *f.shape)), np.random.default_rng(0), **known)
    if likelihood.support == "counts":
        most = 30 + 3 * int(draws.max())
        require_memory(6 * most * f.size, "Tabulating the likelihood", CURE)
        y = np.arange(float(most)).reshape(-1, *[1] * f.ndim)
        mass = np.nan_to_num(np.exp(likelihood.log_density(y, f, **known)), posinf=1)
        # A formula may go on past the greatest count that it was meant for.
        return y, np.diff(np.minimum(mass.cumsum(axis=0), 1), axis=0, prepend=0) * (y <= upto)
    nodes, weights = legendre.leggauss(64)
    scale, is_bounded = AXES[likelihood.support], likelihood.support != "real"
    ends = scale.inverse(np.array([-300, 36 if likelihood.support == "proportion" else 300]))
    inside = ends if is_bounded else scale.bounds
    draws, upto = scale.forward(np.clip(draws, *inside)), scale.forward(np.clip(upto, *inside))
    low, centre, high = np.quantile(draws, [0.15, 0.5, 0.85], axis=0)
    # y = centre + width sinh(t) puts most nodes in the bulk, and still reaches far into the tails.
    width, reach = (high - low) / 2, 5.0 if is_bounded else 9.0
    end = np.clip(np.arcsinh((upto - centre) / width), -reach, reach)
    ends = np.minimum(np.reshape([-reach, -1, 1, reach], (4, *[1] * f.ndim)), end)
    halves, axis = np.diff(ends, axis=0)[:, None] / 2, (-1, *[1] * f.ndim)
    t = (ends[:-1, None] + halves * (1 + nodes.reshape(axis))).reshape(-1, *f.shape)
    steps = (halves * weights.reshape(axis)).reshape(t.shape) * width * np.cosh(t)
    y = np.clip(scale.inverse(centre + width * np.sinh(t)), *inside)
    log_density = likelihood.log_density(y, f, **known) - scale.log_slope(y)
    return y, np.nan_to_num(steps * np.exp(log_density))
