"""Plots over two columns."""

from itertools import cycle
from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference import MCMC
from gpframe.plots import style
from gpframe.plots.outcome import Outcome
from gpframe.plots.section import Held, Section
from gpframe.plots.style import Axes
from gpframe.posterior import Posterior

Limits = tuple[float, float] | None
# Which ends of a colour bar are arrows, by whether values lie below and above its limits.
ARROWS = {(True, False): "min", (False, True): "max", (True, True): "both"}


def mean_map(
    posterior: Posterior,
    x: Any = None,
    y: Any = None,
    *,
    limits: Limits = None,
    along: Any = None,
    at: Held = None,
    ax: Axes = None,
) -> Axes:
    """The posterior mean of f over two columns, with the data on it.

    `x` and `y` hold the grid's values, and by default span the data. `limits` fixes the colour
    scale, so that maps can be compared. With more than two columns, name two as `along=`: the
    others are held `at={column: value}`, or at their medians.
    """
    outcome, section = _plane(posterior, [x, y], along, at)
    mean = posterior.latent(section.rows).mean
    if not outcome.is_f_plus_noise:
        return _draw(ax, section, outcome, mean, "mean of f", "RdBu_r", limits or _about_0(mean))
    both = np.append(mean, outcome.values[section.on])
    limits = limits or (both.min(), both.max())
    return _draw(ax, section, outcome, mean, f"mean of {outcome.name}", "viridis", limits, True)


def variance_map(
    posterior: Posterior,
    x: Any = None,
    y: Any = None,
    *,
    limits: Limits = None,
    along: Any = None,
    at: Held = None,
    ax: Axes = None,
) -> Axes:
    """The posterior variance of f over two columns. The arguments are those of `mean_map`."""
    outcome, section = _plane(posterior, [x, y], along, at)
    variance = posterior.latent(section.rows).variance
    limits = limits or (0.0, variance.max())
    return _draw(ax, section, outcome, variance, "variance of f", "Purples", limits)


def probability_map(
    posterior: Posterior,
    x: Any = None,
    y: Any = None,
    *,
    label: Any = None,
    along: Any = None,
    at: Held = None,
    ax: Axes = None,
) -> Axes:
    """Pr(y = 1) over two columns, with a line at one half. Of several classes, name a `label`.

    The other arguments are those of `mean_map`.
    """
    outcome, section = _plane(posterior, [x, y], along, at)
    if outcome.labels and label not in outcome.labels:
        raise ValueError(f"label must be one of {list(outcome.labels)}: got {label!r}.")
    if not (outcome.labels or outcome.classes or "trials" in outcome.known):
        raise ValueError(
            "probability_map needs a binary outcome or classes, such as "
            "Model(kernel, BernoulliProbit()). For other outcomes use mean_map."
        )
    predictive = posterior.predictive(section.rows, **outcome.units(len(section.rows.rows)))
    name = f"Pr({outcome.name} = {label})" if outcome.labels else outcome.name
    probability = np.exp(predictive.log_density(label)) if outcome.labels else predictive.mean
    colours = "Greys" if outcome.labels else "RdBu_r"
    ax = _draw(ax, section, outcome, probability, name, colours, (0.0, 1.0), True)
    if probability.min() < 0.5 < probability.max():
        surface = probability.reshape(-1, len(section.grids[0]))
        ax.contour(*section.ticks, surface, [0.5], colors=style.INK, linewidths=1)
    return ax


def _plane(posterior: Posterior, grids: list[Any], along: Any, at: Held) -> tuple[Outcome, Section]:
    outcome = Outcome(posterior)
    size = 50 if isinstance(posterior.model.inference, MCMC) else 100  # draws are costly
    return outcome, Section(outcome.training, grids, along, at, size)


def _about_0(values: Array) -> tuple[float, float]:
    return -np.abs(values).max(), np.abs(values).max()


def _draw(
    ax: Axes,
    section: Section,
    outcome: Outcome,
    values: Array,
    name: str,
    colours: str,
    limits: tuple[float, float],
    colour_data: bool = False,
) -> Axes:
    ax, (low, high) = style.axes_or_new(ax), limits
    slack = 1e-3 * (high - low)
    beyond = values.min() < low - slack, values.max() > high + slack
    surface = values.reshape(-1, len(section.grids[0]))
    options = {"cmap": colours, "vmin": low, "vmax": high, "rasterized": True}
    filled = ax.pcolormesh(*section.ticks, surface, shading="gouraud", **options)
    ax.figure.colorbar(filled, ax=ax, extend=ARROWS.get(beyond, "neither")).set_label(
        name, parse_math=False
    )
    if section.on.any():
        _draw_data(ax, section, outcome, filled if colour_data else None)
    section.label(ax)
    ax.set(xlim=section.ticks[0][[0, -1]], ylim=section.ticks[1][[0, -1]])
    return ax


def _draw_data(ax: Axes, section: Section, outcome: Outcome, filled: Any) -> None:
    (x, y), values = section.points, outcome.values[section.on]
    dots = style.dots(len(values))
    if len(values) <= 2000:
        dots |= {"s": 1.6 * dots["s"], "linewidths": 0.5}
    if labels := outcome.labels or {label: code for code, label in enumerate(outcome.classes)}:
        looks = zip(cycle("o^sDv"), style.class_colours(len(labels)), strict=False)
        for (label, code), (marker, colour) in zip(labels.items(), looks, strict=True):
            chosen = values == code
            text = f"{outcome.training.y_name or 'y'} = {label}"
            options = {"marker": marker, "color": colour, "edgecolors": "white", "label": text}
            if chosen.any():
                ax.scatter(x[chosen], y[chosen], **options, **dots)
        style.legend(ax)
    elif filled:
        ax.scatter(x, y, c=values, cmap=filled.cmap, norm=filled.norm, edgecolors="white", **dots)
    else:
        ax.scatter(x, y, color=style.INK, edgecolors="white", **dots)
