"""Plots of MCMC draws, and of one latent value under several fits."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpframe.data import Encoded
from gpframe.foundation.linalg import Array
from gpframe.inference import MCMC
from gpframe.plots import style
from gpframe.plots.style import Axes
from gpframe.posterior import Posterior
from gpframe.samplers.diagnostics import Diagnostics


def traces(posterior: Posterior, names: Any = None, *, axes: Any = None) -> Array:
    """Each chain's trace and the marginal of every sampled parameter, or of those in `names`.

    Parameters that must be positive are shown as their natural logs. Returns (parameters, 2) axes.
    """
    if not isinstance(posterior.model.inference, MCMC):
        raise ValueError("traces needs draws. Fit with Model(..., inference=MCMC()).")
    draws = _choose(posterior.draws, names)
    if axes is None:
        axes = style.new_axes(len(draws), 2, (8.5, 0.4 + 1.7 * len(draws)), width_ratios=(2, 1))
    if np.size(axes) != 2 * len(draws):
        raise ValueError(f"axes must have the shape ({len(draws)}, 2): a row for each parameter.")
    checks = Diagnostics.of(draws, draws)
    defaults = {entry.name: entry.default for entry in posterior.gps.problem.layout.entries}
    for key, (left, right) in zip(draws, np.reshape(axes, (-1, 2)), strict=True):
        name, chains = key + " (days)" * defaults[key].in_days, draws[key]
        if defaults[key].positive:
            name, chains = f"log {name}", np.log(chains)
        for index, chain in enumerate(chains):
            left.plot(chain, linewidth=0.5, alpha=0.8, label=f"chain {index}")
        left.set(xlim=(0, len(chain)), xlabel="draw")
        left.set_title(name, loc="left", fontsize="medium", parse_math=False)
        heights, edges = np.histogram(chains, 40, density=True)
        right.stairs(heights, edges, fill=True, color=style.BLUE, alpha=0.6)
        mixing = f"ESS {checks.ess[key]:.0f}, R-hat {checks.rhat[key]:.3f}"
        right.set_title(mixing, loc="right", fontsize="small")
        right.set_ylabel("density")
        style.label(right.xaxis, name)
    return axes


def marginal(fits: Mapping[str, Posterior] | Posterior, x: Any, *, ax: Axes = None) -> Axes:
    """The density of f at one point, under each of several fits, given as {label: posterior}.

    `x` is a table of one row, or that row's values. Sampled values of f are shown as a histogram.
    """
    fits = {"posterior": fits} if isinstance(fits, Posterior) else fits
    row = x if hasattr(x, "columns") else np.array(x, dtype=object).reshape(1, -1)
    points = {name: fit.training.schema.encode(row, "x") for name, fit in fits.items()}
    if not points or any(len(point) != 1 for point in points.values()):
        raise ValueError("marginal needs at least one fit, and x must be one row.")
    latents = {name: fits[name].latent(Encoded(points[name].repeat(201, 0))) for name in fits}
    ends = [f.mean[0] + side * f.sd[0] for f in latents.values() for side in (-3.6, 3.6)]
    values = np.linspace(min(ends), max(ends), 201)
    ax = style.axes_or_new(ax)
    for index, (name, there) in enumerate(latents.items()):
        model = fits[name].model
        options = {"label": str(name), "color": f"C{index}"}
        if isinstance(model.inference, MCMC) and model.inference.samples_f(model.likelihood):
            # At a training row the draws are point masses, so they are binned by the cdf.
            heights = np.diff(there.cdf(values)[::5]) / np.diff(values[::5])
            ax.stairs(heights, values[::5], fill=True, alpha=0.35, **options)
        else:
            dashes = style.DASHES[len(ax.lines) % len(style.DASHES)]
            ax.plot(values, np.exp(there.log_density(values)), dashes, **options)
    ax.set(xlabel="f", ylabel="density", xlim=values[[0, -1]], ylim=(0, None))
    style.legend(ax)
    return ax


def _choose(draws: dict[str, Array], names: Any) -> dict[str, Array]:
    """The draws of these `names`, in which "lengthscale" stands for that of every column."""
    if not draws:
        raise ValueError("Every parameter is fixed, so there are no traces to draw.")
    if names is None:
        return draws
    names = {names} if isinstance(names, str) else set(names)
    known = {*draws, *map(_parameter, draws)}
    if not names or not names <= known:
        raise ValueError(f"names must be among {sorted(known)}: got {sorted(names)}.")
    return {key: chains for key, chains in draws.items() if names & {key, _parameter(key)}}


def _parameter(key: str) -> str:
    return key.partition("[")[0] if key.endswith("]") else key
