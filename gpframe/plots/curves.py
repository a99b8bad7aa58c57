"""Plots along one column."""

from typing import Any

import numpy as np

from gpframe.data import Data, Key, Schema, Training
from gpframe.distributions import Distribution
from gpframe.foundation.linalg import Array, Seed
from gpframe.kernels import Constant, Periodic
from gpframe.likelihoods import Ordinal
from gpframe.model import Model
from gpframe.plots import style
from gpframe.plots.outcome import Outcome, per_unit
from gpframe.plots.section import Held, Section
from gpframe.plots.style import Axes
from gpframe.posterior import Posterior


def bands(
    posterior: Posterior,
    grid: Any = None,
    *,
    level: float = 0.95,
    along: Key | None = None,
    at: Held = None,
    ax: Axes = None,
    **known: Any,
) -> Axes:
    """The data, the posterior mean, the credible band for it, and the predictive band for a new y.

    `grid` holds values of the column to run `along`, and by default spans the data. Other columns
    are held `at={column: value}`, or at their medians, and only rows that lie there are drawn.
    Every outcome is shown on the scale of y, and several classes as the probability of each. If the
    fit had values per row, such as `error_sd=`, the predictive band is drawn when you give one too.
    """
    outcome = Outcome(posterior)
    section = Section(outcome.training, [grid], along, at)
    rows, (x,) = section.rows, section.ticks
    if outcome.labels:
        return _class_bands(posterior, section, outcome, level, ax)
    expected = posterior.expected(rows, **outcome.units(len(x)))
    credible = np.array(expected.interval(level))
    ax = style.axes_or_new(ax)
    _draw_data(ax, section, outcome)
    _draw_band(ax, section, expected.mean, credible, level)
    noisy = getattr(outcome.likelihood, "noise_sd", None) != 0 or bool(known)
    if noisy and not outcome.classes and (known or not outcome.known):
        predictive = per_unit(np.array(posterior.predictive(rows, **known).interval(level)), known)
        text = f"{100 * level:g}% predictive"
        _fill(ax, section, predictive, text, color=style.PALE_BLUE, zorder=0.5)
    _finish(ax, section, outcome.name)
    style.legend(ax)
    return ax


def _class_bands(
    posterior: Posterior, section: Section, outcome: Outcome, level: float, ax: Axes
) -> Axes:
    """Each class's probability with its band, and below them a row of ticks for its data."""
    curves = [posterior.expected(section.rows, label) for label in outcome.labels]
    intervals = [np.array(curve.interval(level)) for curve in curves]
    ax, (x,), y = style.axes_or_new(ax), section.points, outcome.values[section.on]
    colours = style.class_colours(len(curves), isinstance(outcome.likelihood, Ordinal))
    for index, (label, code) in enumerate(outcome.labels.items()):
        marks, colour = "D" if section.has_levels else "-", colours[index]
        ax.plot(*section.ticks, curves[index].mean, marks, color=colour, label=f" {label}")
        _fill(ax, section, intervals[index], "", color=colour, alpha=0.2)
        own = x[y == code]
        ax.plot(own, np.full(len(own), -0.03 * (index + 1)), "|", color=colour, markersize=4)
    _finish(ax, section, f"probability of each {outcome.name}, with its {100 * level:g}% band")
    ax.set(yticks=np.linspace(0, 1, 6), ylim=(-0.03 * (len(curves) + 1), 1.15))
    style.legend(ax, loc="upper center", ncols=min(len(curves), 6))
    return ax


def draws(
    source: Model | Posterior,
    grid: Any = None,
    count: int = 5,
    *,
    level: float = 0.95,
    along: Key | None = None,
    at: Held = None,
    rng: Seed = None,
    ax: Axes = None,
) -> Axes:
    """Joint draws of f over its band, from a model's prior or from a posterior.

    A prior needs a `grid` of one column. The other arguments are those of `bands`.
    """
    outcome = None if isinstance(source, Model) else Outcome(source)
    f: Distribution
    if isinstance(source, Model):
        if grid is None:
            raise ValueError("A prior needs a grid, such as numpy.linspace(0, 5, 200).")
        schema, rows = Schema.read(grid)
        section = Section(Training(schema, Data(rows, rows[:, 0]), None), [grid], None, None)
        f, order = source.prior(grid), np.unique(rows[:, 0], return_index=True)[1]
    else:
        section = Section(source.training, [grid], along, at)
        f, order = source.latent(section.rows), np.arange(len(section.grids[0]))
    (x,), curves = section.ticks, f.sample(count, rng)[:, order]
    ax = style.axes_or_new(ax)
    for line in ax.plot(x, curves.T, linewidth=1)[:1]:
        line.set_label("posterior draws" if outcome else "prior draws")
    interval = np.array(f.interval(level))[:, order]
    _fill(ax, section, interval, f"{100 * level:g}% band", color="0.9", zorder=0.5)
    if outcome and outcome.is_f_plus_noise:
        _draw_data(ax, section, outcome)
    _finish(ax, section, outcome.name if outcome and outcome.is_f_plus_noise else "f")
    ax.margins(y=0.12)  # the curves fill the axes, so the legend needs room above them
    style.legend(ax, loc="upper center", ncols=3)
    return ax


def part(
    posterior: Posterior,
    name: str,
    grid: Any = None,
    *,
    centred: bool = True,
    level: float = 0.95,
    along: Key | None = None,
    at: Held = None,
    ax: Axes = None,
) -> Axes:
    """One term of a sum of kernels, with its credible band. The model's mean is left out.

    Terms can trade a constant with one another, which widens their bands and hides their shapes.
    So the term is `centred` on its average over the grid, and its band comes from 1,000 joint
    draws. With `centred=False` it is exactly `posterior.latent(grid, part=name)`.

    By default it runs along the term's own column, and shows a strictly periodic term's last two
    cycles. The other arguments are those of `bands`.

    `name` may also be one of `posterior.latents`. A varying parameter is drawn on its own scale.
    """
    training = Outcome(posterior).training
    if name in posterior.latents and len(posterior.latents) > 1:
        return _function(posterior, name, Section(training, [grid], along, at), level, ax)
    term = posterior.model.kernel.part(name)
    own = set(training.schema.locate(term.used_columns()))
    if along is None and len(own) == 1:
        along = training.schema.columns[min(own)].label
    section = Section(training, [grid], along, at)
    centred &= not isinstance(term, Constant)
    if grid is None and isinstance(term, Periodic) and np.ndim(term.period) == 0:
        first, last = section.grids[0][0], training.data.X[:, section.places[0]].max()
        section.grids = [np.linspace(max(first, last - 2 * term.period), last, 300)]
    f = posterior.latent(section.rows, part=name)
    if centred and 0 < level < 1:  # `interval` explains a level that is out of range
        mean, curves = f.mean - f.mean.mean(), f.sample(1000, rng=0)
        curves -= curves.mean(axis=1, keepdims=True)
        interval = np.quantile(curves, [(1 - level) / 2, (1 + level) / 2], axis=0)
    else:
        mean, interval = f.mean, np.array(f.interval(level))
    ax = style.axes_or_new(ax)
    _draw_band(ax, section, mean, interval, level)
    y_name = f"{name}, centred" if centred else name
    _finish(ax, section, y_name, say_held=not own.isdisjoint(section.held))
    style.legend(ax, ncols=2)
    return ax


def _function(posterior: Posterior, name: Any, section: Section, level: float, ax: Axes) -> Axes:
    curves = posterior.latent(section.rows, name).quantile([0.5, (1 - level) / 2, (1 + level) / 2])
    likelihood = posterior.model.likelihood
    if name in likelihood.varying:
        default = likelihood.shape_defaults().get(name)
        curves = curves if default and not default.positive else np.exp(curves)
        curves = curves / (1 + curves) if default and default.is_probability else curves
    ax = style.axes_or_new(ax)
    _draw_band(ax, section, curves[0], curves[1:], level, "median")
    _finish(ax, section, f"f of {name}, less the average" if likelihood.is_relative else name)
    style.legend(ax, ncols=2)
    return ax


def parts(posterior: Posterior, grid: Any = None, *, axes: Any = None, **options: Any) -> Array:
    """`part` for every term of the kernel, one panel each. Returns the axes."""
    names = posterior.parts
    if axes is None:
        axes = style.new_axes(len(names), 1, (7.5, 0.4 + 1.8 * len(names)))[:, 0]
    if np.size(axes) != len(names):
        raise ValueError(f"axes must hold {len(names)} axes, one for each of {names}.")
    for index, (name, ax) in enumerate(zip(names, np.ravel(axes), strict=True)):
        part(posterior, name, grid, ax=ax, **options)
        if index:
            ax.get_legend().remove()
    return axes


def _draw_band(
    ax: Axes, section: Section, mean: Array, interval: Array, level: float, name: str = "mean"
) -> None:
    (x,), marks = section.ticks, "D" if section.has_levels else "-"
    width = 1.5 if len(x) < 600 else 0.8
    ax.plot(x, mean, marks, color=style.BLUE, linewidth=width, label=name)
    _fill(ax, section, interval, f"{100 * level:g}% credible", color=style.BLUE, alpha=0.3)


def _fill(ax: Axes, section: Section, interval: Array, label: str, **options: Any) -> None:
    if section.has_levels:
        ax.vlines(*section.ticks, *interval, label=label, linewidth=12, **options)
    else:
        ax.fill_between(*section.ticks, *interval, label=label, linewidth=0, **options)


def _draw_data(ax: Axes, section: Section, outcome: Outcome) -> None:
    (x,), y = section.points, outcome.values[section.on]
    if not len(y):
        return
    if "error_sd" in outcome.known:
        ax.errorbar(x, y, outcome.known["error_sd"][section.on], fmt="none", color="0.4", lw=0.6)
    kinds = {0: ("o", "data"), 1: ("^", "lies above"), -1: ("v", "lies below")}
    for side, (marker, label) in kinds.items():
        if (rows := outcome.censored[section.on] == side).any():
            dots = style.data_dots(len(y)) | ({"color": style.ORANGE} if side else {})
            ax.scatter(x[rows], y[rows], label=label, marker=marker, **dots)


def _finish(ax: Axes, section: Section, y_name: str, say_held: bool = True) -> None:
    section.label(ax, say_held)
    style.label(ax.yaxis, y_name)
    ends = section.ticks[0][[0, -1]]
    ax.set_xlim(*(np.add(ends, [-0.5, 0.5]) if section.has_levels else ends))
