"""Plots of y, and of draws of f, along one column."""

from typing import Any

import numpy as np

from gpframe.data import Encoded, Key, Schema
from gpframe.distributions import Distribution
from gpframe.foundation.linalg import Array, Seed
from gpframe.model import Model
from gpframe.plots import marks, style
from gpframe.plots.outcome import Outcome, per_unit
from gpframe.plots.section import MOST_CURVES, ColumnAxis, Held, Section, split_by
from gpframe.plots.style import Axes
from gpframe.posterior import Posterior


def bands(
    posterior: Posterior,
    grid: Any = None,
    *,
    level: float = 0.95,
    along: Key | None = None,
    by: Key | bool | None = None,
    at: Held = None,
    data: bool = True,
    legend: bool = True,
    ax: Axes = None,
    **known: Any,
) -> Axes:
    """The data, the posterior mean, the credible band for it, and the predictive band for a new y.

    All are on the scale of y, and several classes are shown as the probability of each. `grid`
    holds values of the column to run `along`, and by default spans the data.

    The other columns are held `at={column: value}`, or at their medians or commonest levels. Every
    row is then drawn as a partial residual: its y, adjusted by the fit to those values.

    There is a curve, and no predictive band, for each level of the column `by`: by default the
    first that has a few categories, or one that `at` gives a list of values. `by=False` draws one.

    With groups, the curve is the population's and the predictive band is for a new group. If the
    fit had values per row, such as `error_sd=`, that band is drawn when you give one too.
    """
    outcome = Outcome(posterior)
    section = _section(outcome, grid, along, by, at)
    ax = _bands(ax, section, outcome, level, data, known)
    style.note(ax, section.describe())
    if legend:
        style.legend_above(ax)
    return ax


def effects(
    posterior: Posterior,
    columns: Any = None,
    *,
    level: float = 0.95,
    by: Key | bool | None = None,
    at: Held = None,
    data: bool = True,
    axes: Any = None,
) -> Array:
    """`bands` along each of the `columns`, on one scale of y. Returns the axes.

    By default there is a panel for every column but those of groups. No predictive band is drawn.
    """
    outcome = Outcome(posterior)
    inputs, given = outcome.inputs, outcome.inputs.given(at)
    every = sorted(inputs.numbers + inputs.categories) or inputs.groups
    places = every if columns is None else inputs.locate(columns)
    split = split_by(inputs, _by(outcome, by), given, range(len(inputs.columns)))
    is_own, axes = axes is None, style.panels(axes, [*map(inputs.name, places)], sharey=True)
    for place, ax in zip(places, axes, strict=True):
        section = Section(
            inputs, [ColumnAxis.of(inputs, place)], given, [j for j in split if j != place]
        )
        _bands(ax, section, outcome, level, data, None)
        if is_own and not ax.get_subplotspec().is_first_col():
            ax.set_ylabel("")
        elif not is_own:
            style.note(ax, section.describe())
    held = Section(inputs, [], given, split).describe() if len(every) > 1 + len(split) else ""
    title = "Other columns are held " + ("fixed" if held.endswith("held fixed") else f"at {held}")
    if is_own:
        style.finish_panels(axes, title=title if held else "")
    else:
        style.legend_above(axes[0], axes)
    return axes


def draws(
    source: Model | Posterior,
    grid: Any = None,
    count: int = 5,
    *,
    level: float = 0.95,
    along: Key | None = None,
    at: Held = None,
    rng: Seed = None,
    legend: bool = True,
    ax: Axes = None,
) -> Axes:
    """Joint draws of f over its band, from a model's prior or from a posterior.

    A prior needs a `grid` of one column. The other arguments are those of `bands`.
    """
    f: Distribution
    if isinstance(source, Model):
        schema, rows = Schema.read([0] if grid is None else grid)
        values, order = np.unique(rows[:, 0], return_index=True)
        if len(values) < 2 or schema.width > 1:
            raise ValueError("A prior needs a grid of one column, such as numpy.linspace(0, 5).")
        f, axis, kind = source.prior(grid), ColumnAxis(0, schema.columns[0], values), "prior"
    else:
        outcome = Outcome(source)
        section = _section(outcome, grid, along, False, at)
        f = outcome.latent(section)
        axis, order, kind = section.axes[0], np.arange(len(f)), "posterior"
    curves, ends = f.sample(count, rng)[:, order], np.array(f.interval(level))[:, order]
    ax = style.axes_or_new(ax)
    for line in ax.plot(axis.ticks, curves.T, linewidth=1)[:1]:
        line.set_label(f"{kind} draws")
    marks.band(ax, axis, ends, f"{100 * level:g}% band", color="0.9", zorder=0.5)
    if isinstance(source, Model):
        axis.label(ax, 1)
        style.label_numbers(ax.yaxis, "f")
    else:
        if outcome.likelihood.centred:
            _draw_rows(ax, section, outcome)
        section.label(ax)
        style.label_numbers(ax.yaxis, outcome.latent_name)
        style.note(ax, section.describe())
    if legend:
        style.legend_above(ax)
    return ax


def _section(outcome: Outcome, grid: Any, along: Any, by: Any, at: Held) -> Section:
    inputs = outcome.inputs
    given, every = inputs.given(at), range(len(inputs.columns))
    (place,) = inputs.choose(1, along, [j for j in every if j not in (*given, *inputs.locate(by))])
    split = split_by(inputs, _by(outcome, by), given, [j for j in every if j != place])
    return Section(inputs, [ColumnAxis.of(inputs, place, grid)], given, split)


def _by(outcome: Outcome, by: Any) -> Any:
    if outcome.has_classes and outcome.inputs.locate(by):
        raise ValueError("Each class has a curve already. Draw a panel for each level, with at=.")
    return False if outcome.has_classes else by


def _bands(
    ax: Axes, section: Section, outcome: Outcome, level: float, data: bool, known: Any
) -> Axes:
    """With `known` None, there is no predictive band."""
    if outcome.has_classes:
        return _class_bands(ax, section, outcome, level, data)
    expected, (axis,) = outcome.expected(section), section.axes
    ends = expected.interval(level) if len(section.levels) <= MOST_CURVES else None
    ax = style.axes_or_new(ax)
    if data:
        _draw_rows(ax, section, outcome)
    name = ("population" if outcome.omits_groups else "a new group") if section.free else "mean"
    marks.curves(ax, axis, expected.mean, ends, level, marks.looks(section, name))
    is_noisy = getattr(outcome.likelihood, "noise_sd", None) != 0 and not outcome.known
    if known is not None and (known or is_noisy) and not section.by and not outcome.is_binary:
        new = outcome.posterior.predictive(Encoded(section.rows), **known)
        wide, text = per_unit(np.array(new.interval(level)), known), f"{100 * level:g}% predictive"
        marks.band(ax, axis, wide, text, color=style.PALE_BLUE, zorder=0.5)
    section.label(ax)
    style.label_numbers(ax.yaxis, outcome.name)
    if data and outcome.is_binary:  # its rows are ticks already
        ax.set_yticks(np.linspace(0, 1, 6))
    else:
        marks.rug(ax, section)
    return ax


def _draw_rows(ax: Axes, section: Section, outcome: Outcome) -> None:
    y, is_adjusted = outcome.adjusted(section)
    marks.points(ax, section, outcome, y, "partial residuals" if is_adjusted else "data")


def _class_bands(ax: Axes, section: Section, outcome: Outcome, level: float, data: bool) -> Axes:
    """Each class's probability with its band, and below them a row of ticks for its data."""
    each = [outcome.expected(section, label) for label in outcome.labels]
    ends = np.stack([one.interval(level) for one in each], axis=1)
    colours = style.class_colours(len(each), outcome.likelihood.ordered)
    looks = [(style.entry(str(label)), c) for label, c in zip(outcome.labels, colours, strict=True)]
    ax, (axis,) = style.axes_or_new(ax), section.axes
    marks.curves(ax, axis, np.array([one.mean for one in each]), ends, level, looks)
    (x,), y = section.points, outcome.values[section.on]
    for index, code in enumerate(outcome.labels.values() if data and not axis.discrete else ()):
        own, height = np.unique(x[y == code]), -0.04 - min(0.035, 0.3 / len(each)) * index
        ax.plot(own, np.full(len(own), height), "|", color=colours[index], markersize=4)
    section.label(ax)
    style.label(ax.yaxis, f"probability of each {outcome.y_name}")
    ax.update_datalim([(0, 0), (0, 1)], updatex=False)
    ax.set_yticks(np.linspace(0, 1, 6))
    return ax
