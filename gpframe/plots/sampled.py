"""Plots of MCMC draws, and of one latent value under several fits."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpframe.data import Encoded
from gpframe.inference.mcmc.fit import SampledFit
from gpframe.linalg import Array
from gpframe.plots import style
from gpframe.plots.style import Axes
from gpframe.posterior import Posterior


def traces(posterior: Posterior, names: Any = None, *, axes: Any = None) -> Array:
    """Each chain's trace and the marginal of every sampled parameter, or of those in `names`.

    Positive parameters are shown as their natural logs. Returns the (parameters, 2) axes.
    """
    fit = _sampled(posterior)
    if fit is None:
        raise ValueError("traces needs draws. Fit with Model(..., inference=MCMC()).")
    entries = fit.problem.layout.learned
    if not entries:
        raise ValueError("Every parameter is fixed, so there are no traces to draw.")
    if names is not None:
        names = {names} if isinstance(names, str) else set(names)
        known = {name for entry in entries for name in (entry.name, entry.parameter)}
        if not names or not names <= known:
            raise ValueError(f"names must be among {sorted(known)}: got {sorted(names)}.")
        entries = [entry for entry in entries if names & {entry.name, entry.parameter}]
    if axes is None:
        axes = style.new_axes(len(entries), 2, (8.5, 0.4 + 1.7 * len(entries)), width_ratios=(2, 1))
    if np.size(axes) != 2 * len(entries):
        raise ValueError(f"axes must have the shape ({len(entries)}, 2): a row for each parameter.")
    watched, checks = fit.watched(), fit.diagnostics
    for entry, (left, right) in zip(entries, np.reshape(axes, (-1, 2)), strict=True):
        chains = np.log(watched[entry.name]) if entry.default.positive else watched[entry.name]
        name = "log " * entry.default.positive + entry.name + " (days)" * entry.default.in_days
        for index, chain in enumerate(chains):
            left.plot(chain, linewidth=0.5, alpha=0.8, label=f"chain {index}")
        left.set(xlim=(0, len(chain)), xlabel="draw")
        left.set_title(name, loc="left", fontsize="medium", parse_math=False)
        right.hist(chains.ravel(), 40, density=True, color=style.BLUE, alpha=0.6)
        mixing = f"ESS {checks.ess[entry.name]:.0f}, R-hat {checks.rhat[entry.name]:.3f}"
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
    latents = {name: fits[name].latent(Encoded(point)) for name, point in points.items()}
    ends = [latent.interval(0.999) for latent in latents.values()]
    values = np.linspace(np.min(ends), np.max(ends), 201)
    ax = style.axes_or_new(ax)
    for index, (name, posterior) in enumerate(fits.items()):
        there, fit = posterior.latent(Encoded(points[name].repeat(201, 0))), _sampled(posterior)
        options = {"label": str(name), "color": f"C{index}"}
        if fit is not None and fit.samples_f:
            # At a training row the draws are point masses, so they are binned by the cdf.
            heights = np.diff(there.cdf(values)[::5]) / np.diff(values[::5])
            ax.stairs(heights, values[::5], fill=True, alpha=0.35, **options)
        else:
            dashes = ("-", "--", "-.", ":")[len(ax.lines) % 4]
            ax.plot(values, np.exp(there.log_density(values)), dashes, **options)
    ax.set(xlabel="f", ylabel="density", xlim=values[[0, -1]], ylim=(0, None))
    style.legend(ax)
    return ax


def _sampled(posterior: Posterior) -> SampledFit | None:
    fit = getattr(posterior, "_fit", None)
    return fit if isinstance(fit, SampledFit) else None
