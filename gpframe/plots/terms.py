"""Plots of the terms of a sum of kernels, on the scale of f."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpframe.data import Encoded, Key
from gpframe.foundation.linalg import Array
from gpframe.kernels import Interaction, Periodic
from gpframe.kernels.centred import columns_of
from gpframe.plots import marks, style, surfaces
from gpframe.plots.outcome import Outcome
from gpframe.plots.planes import Plane, Raster
from gpframe.plots.section import MOST_CURVES, ColumnAxis, Held, Section, split_by
from gpframe.plots.style import Axes
from gpframe.posterior import Posterior


def part(
    posterior: Posterior,
    name: str,
    grid: Any = None,
    *,
    centred: bool = True,
    level: float = 0.95,
    along: Any = None,
    by: Key | bool | None = None,
    at: Held = None,
    data: bool = True,
    legend: bool = True,
    ax: Axes = None,
) -> Axes:
    """One term of a sum of kernels, on the scale of f. The model's mean is left out.

    A term of one column is a curve with its credible band, over the partial residuals: one curve
    for each level, if it reads a categorical column too. A term of two columns is a map. A random
    effect is an interval for each group, or with slopes a line for each. A strictly periodic term
    shows its last two cycles, with all the rows folded into them.

    Terms can trade a constant with one another, which widens their bands and hides their shapes.
    So the term is `centred` on its average over the training rows.
    With `centred=False` it is `posterior.latent(grid, part=name, centred=False)`.

    `name` may also be one of `posterior.latents`. A varying parameter is drawn on its own scale.
    The other arguments are those of `bands`.
    """
    view = _View(_Term(Outcome(posterior), name, centred), grid, along, by, at)
    return view.draw(ax, level, data, legend)


def parts(
    posterior: Posterior,
    grid: Any = None,
    *,
    centred: bool = True,
    level: float = 0.95,
    along: Any = None,
    by: Key | bool | None = None,
    at: Held = None,
    data: bool = True,
    axes: Any = None,
) -> Array:
    """`part` for every term, or under `Softmax` for every class. Returns the axes.

    A term with too many columns for one panel gets a panel for each. `grid`, `along` and `by` apply
    to the terms that they suit.
    """
    outcome = Outcome(posterior)
    inputs, given = outcome.inputs, outcome.inputs.given(at)
    names = posterior.latents if outcome.likelihood.is_relative else posterior.parts
    terms, wanted, views = [_Term(outcome, n, centred) for n in names], inputs.locate(along), []
    for term in terms:
        numbers = [[j] for j in term.reads if j in inputs.numbers and j not in given]
        each = numbers if len(numbers) != 2 or term.groups else []
        each = [wanted] if wanted and set(wanted) <= set(term.reads) else each or [[]]
        split = by if set(inputs.locate(by)) <= set(term.reads) else None
        for places in each:
            keys = [inputs.columns[j].label for j in places] or None
            views.append(_View(term, grid if len(places) == 1 else None, keys, split, at))
    is_own, is_series = axes is None, len({j for term in terms for j in term.reads}) == 1
    axes = style.panels(axes, [view.term.name for view in views], stacked=is_series)
    # With levels, a colour may mean different things in two panels, so each has its own legend.
    has_levels = any(view.section.by and view.section.axes for view in views)
    kinds = [len(view.section.axes) for view in views]
    for index, (view, ax) in enumerate(zip(views, axes, strict=True)):
        view.draw(ax, level, data, has_levels or (not is_own and kinds[index] not in kinds[:index]))
    if is_own:
        for ax in axes[:-1] if is_series else ():
            ax.set_xlabel("")
        style.finish_panels(axes, not has_levels)
    return axes


class _Term:
    """A term of the kernel, or one of several latent functions, and the columns that it reads."""

    def __init__(self, outcome: Outcome, name: Any, centred: bool) -> None:
        posterior, inputs, likelihood = outcome.posterior, outcome.inputs, outcome.likelihood
        self.outcome, self.name, self.title = outcome, name, ""
        self.is_parameter = name in likelihood.varying
        self.kernel: Any = None
        if len(posterior.latents) > 1 and name in posterior.latents:
            self.reads, self.groups, self.centred = inputs.numbers + inputs.categories, [], False
            self.quantity = str(name) if self.is_parameter else outcome.latent_name
            if likelihood.is_relative:
                self.quantity = f"f of {name}, less the average"
            elif self.is_parameter:
                one = likelihood.varying[name]
                own = [*columns_of(one.kernel), *inputs.schema.locate(one.mean.used_columns())]
                self.reads = list(dict.fromkeys(own)) or self.reads
            return
        self.kernel = posterior.model.kernel.part(name)
        own = list(dict.fromkeys(columns_of(self.kernel)))
        self.reads = own or inputs.numbers[:1] or [0]  # a constant is drawn along any column
        self.groups = [j for j in own if j in inputs.groups]
        self.centred = bool(centred and own and not self.groups)
        self.quantity = f"effect on {outcome.latent_name}"
        # Its axes name a term well enough, unless another has the same ones.
        each = [set(columns_of(term)) for term in posterior.model.kernel.summands()]
        if not own or each.count(set(own)) > 1 or isinstance(self.kernel, Interaction):
            self.title = name

    def summary(self, section: Section, level: float | None) -> tuple[Array, Any]:
        """Its centre at each of the section's rows, and the ends of its interval at that level."""
        latent, rows = self.outcome.posterior.latent, Encoded(section.rows)
        f = latent(rows, self.name, centred=self.centred)
        ends = None if level is None else np.array(f.interval(level))
        if not self.is_parameter:
            return f.mean, ends
        value = partial(self.outcome.parameter, self.name)
        return value(f.quantile(0.5)), None if ends is None else value(ends)


class _View:
    """A term on one section: over the groups alone, along one column, or over two."""

    section: Section

    def __init__(self, term: _Term, grid: Any, along: Any, by: Any, at: Held) -> None:
        self.term, self.outcome, self.cycles = term, term.outcome, None
        inputs, given = term.outcome.inputs, term.outcome.inputs.given(at)
        free = [j for j in term.reads if j not in given and j not in inputs.locate(by)]
        numbers = [j for j in free if j in inputs.numbers]
        groups = [j for j in term.groups if j in free]
        if along is None and groups and groups == free:
            self.section = Section(inputs, [], given, groups)
        elif len(inputs.locate(along) or numbers) == 2 and not groups:
            places = numbers if along is None else inputs.choose(2, along, free)
            if grid is None:
                self.section = Plane.even(inputs, places, given, min(term.outcome.map_steps, 64))
            else:
                unread = {j: np.zeros(1) for j in range(len(inputs.columns)) if j not in term.reads}
                self.section = Raster(inputs, places, grid, unread | given)
        else:
            first = [j for j in free if j not in groups][:1]
            (place,) = inputs.choose(1, along, first if along is None and not numbers else free)
            others, groups = ([j for j in some if j != place] for some in (term.reads, groups))
            split = groups if groups and by is None else split_by(inputs, by, given, others)
            axis = ColumnAxis.of(inputs, place, grid)
            self.section = Section(inputs, [axis], given, split)
            if grid is None and isinstance(term.kernel, Periodic) and len(term.reads) == 1:
                last, period = inputs.X[:, place].max(), np.ravel(term.kernel.period)[0]
                self.cycles = np.linspace(max(last - 2 * period, axis.grid[0]), last, 200)
                self.section.axes = [replace(axis, grid=self.cycles)]  # all the rows stay drawn

    def draw(self, ax: Axes, level: float, data: bool, legend: bool) -> Axes:
        term, section = self.term, self.section
        if isinstance(section, Plane):
            ax = self._map(ax, section, level, data)
        else:
            ax = self._curves(ax, level, data) if section.axes else self._intervals(ax, level)
            if term.centred or term.groups:
                ax.axhline(0, color="0.6", linewidth=0.6, zorder=0.6)
            style.label_numbers(ax.yaxis, term.quantity)
        style.note(ax, held := section.describe(term.reads))
        if term.title:
            title = style.wrap(term.title, style.letters(ax)) + "\n" * bool(held)
            ax.set_title(title, loc="left", fontsize="medium", parse_math=False)
        if legend:
            (surfaces.legend if isinstance(section, Plane) else style.legend_above)(ax)
        return ax

    def _curves(self, ax: Axes, level: float, data: bool) -> Axes:
        term, section, (axis,) = self.term, self.section, self.section.axes
        has_bands = section.count <= MOST_CURVES
        centres, ends = term.summary(section, level if has_bands else None)
        ax = style.axes_or_new(ax)
        if data and has_bands and term.kernel is not None:
            x, y = self.outcome.data.X[section.on, axis.place], self.outcome.residuals[section.on]
            if self.cycles is not None:
                x = self.cycles[-1] - (self.cycles[-1] - x) % np.ptp(self.cycles)
            order, member = np.argsort(axis.grid), section.member[section.on]
            for index, curve in enumerate(centres.reshape(section.count, -1)):
                y[member == index] += np.interp(x[member == index], axis.grid[order], curve[order])
            marks.points(ax, section, self.outcome, y, "partial residuals", axis.position(x))
        looks = marks.looks(section, "median" if term.is_parameter else "mean")
        marks.curves(ax, axis, centres, ends, level, looks)
        if self.cycles is None:
            marks.rug(ax, section)
        section.label(ax)
        return ax

    def _intervals(self, ax: Axes, level: float) -> Axes:
        """Each group's effect. Many groups are put in order of it."""
        section, count = self.section, self.section.count
        (centres, ends), ax = self.term.summary(section, level), style.axes_or_new(ax)
        order = np.argsort(centres) if count > MOST_CURVES else np.arange(count)
        width, colour = np.clip(60 / count, 0.5, 2), style.BLUE if count < 100 else "#8fb4d4"
        look = {"marker": "o", "ls": "", "markersize": 3 * width, "markeredgewidth": 0}
        ax.plot(centres[order], color=style.BLUE, label="mean", **look)
        text = f"{100 * level:g}% credible"
        ax.vlines(range(count), *ends[:, order], color=colour, lw=width, label=text, zorder=1.5)
        title = ", ".join(map(section.inputs.name, section.by))
        title += f" ({count:,} groups, ranked)" * (count > MOST_CURVES)
        style.label_levels(ax.xaxis, title, np.array(section.level_names)[order].tolist())
        ax.set_xlim(-0.5 - 0.01 * count, 1.01 * count - 0.5)
        return ax

    def _map(self, ax: Axes, plane: Plane, level: float, data: bool) -> Axes:
        term = self.term
        centres, ends = term.summary(plane, level if term.centred else None)
        if term.centred:
            # The colours reach across the uncertainty, so that a term of no weight looks blank.
            reach = max(np.abs(centres).max(), np.median(ends[1] - ends[0]) / 2)
            ax = surfaces.surface(ax, plane, centres, term.quantity, "RdBu_r", (-reach, reach))
            text = f"{100 * level:g}% interval leaves out 0"
            surfaces.contour(ax, plane, np.maximum(ends[0], -ends[1]), 0.0, text)
        else:
            ax = surfaces.surface(ax, plane, centres, term.quantity)
        if data:
            surfaces.places(ax, plane)
        return ax
