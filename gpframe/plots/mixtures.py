"""Plots of Dirichlet-process mixtures, and of Geweke's check."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpframe.data import Encoded, Key, as_count, as_keys
from gpframe.foundation.linalg import Array
from gpframe.mixtures import MixturePosterior
from gpframe.mixtures.columns import jitter, only
from gpframe.mixtures.partitions import evenly
from gpframe.plots import style
from gpframe.plots.style import Axes

if TYPE_CHECKING:
    from gpframe.testing import GewekeResult

# There is no grey among these, as that is kept for clusters too small to outline.
COLOURS = (style.BLUE, style.ORANGE, *(f"C{i}" for i in (2, 3, 4, 5, 6, 8, 9)), "k", "gold", "teal")
SMALL, LEAST_OUTLINED, MOST_NAMED = "0.6", 3, 9


def table_sizes(labels: Any, *, ax: Axes = None) -> Axes:
    """A bar for the size of each table, or cluster, largest first."""
    from matplotlib.ticker import MaxNLocator

    if np.ndim(labels) != 1:
        raise ValueError("labels must be one label for each customer, such as a fit's .labels.")
    sizes = np.sort(np.unique(labels, return_counts=True)[1])[::-1]
    ax = style.axes_or_new(ax)
    ax.bar(1 + np.arange(len(sizes)), sizes, 0.8 if len(sizes) < 60 else 1, color=style.BLUE)
    for axis, text in ((ax.xaxis, "table, largest first"), (ax.yaxis, "customers")):
        whole_numbers = MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        axis.set_major_locator(whole_numbers)
        style.label(axis, text)
    ax.set_xlim(0.3, len(sizes) + 0.7)
    return ax


def clusters(
    fit: MixturePosterior, columns: Any = None, *, level: float = 0.95, ax: Axes = None
) -> Axes:
    """The rows in two `columns`, coloured by the partition of least loss.

    By default they are the first two Gaussian ones. Each ellipse holds `level` of its
    cluster's Gaussian. Clusters of one or two rows are grey.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95: got {level!r}.")
    pair = _varying(fit)[:2] if columns is None else list(fit.schema.locate(as_keys(columns)))
    if len(pair) != 2:
        raise ValueError(f"clusters draws two columns, not {len(pair)}. For one, use density.")
    ax, shown = style.axes_or_new(ax), [fit.schema.columns[place] for place in pair]

    def coordinates(rows: Array) -> list[Array]:
        return [style.shown(column, values) for column, values in zip(shown, rows.T, strict=True)]

    angles = np.linspace(0, 2 * np.pi, 120)
    circle = np.sqrt(-2 * np.log1p(-level)) * np.column_stack([np.cos(angles), np.sin(angles)])
    rows, outlined = fit.X[:, pair], np.count_nonzero(fit.sizes >= LEAST_OUTLINED)
    means, covariances = fit.means[:, pair], fit.covariances[:, pair][:, :, pair]
    dots = style.dots(len(rows))
    for k in range(outlined):
        colour, name = COLOURS[k % len(COLOURS)], f"{k}: {fit.sizes[k]:,} rows"
        ax.scatter(*coordinates(rows[fit.labels == k]), color=colour, alpha=0.7, **dots)
        (var_x, cov), (_, var_y) = covariances[k]
        slope = cov / var_x**0.5 if var_x else 0.0
        root = np.array([[var_x**0.5, slope], [0, max(var_y - slope**2, 0) ** 0.5]])
        ax.plot(*coordinates(means[k] + circle @ root), color=colour, lw=1.2, zorder=4, label=name)
    if np.any(rest := fit.labels >= outlined):
        ax.scatter(*coordinates(rows[rest]), color=SMALL, label="smaller", **dots)
    for axis, column in zip((ax.xaxis, ax.yaxis), shown, strict=True):
        style.label_column(axis, column, fit.schema.width)
    if outlined <= MOST_NAMED:
        style.legend(ax)
    return ax


def density(
    fit: MixturePosterior,
    grid: Any = None,
    *,
    along: Key | None = None,
    level: float = 0.95,
    ax: Axes = None,
) -> Axes:
    """The predictive density and its pointwise credible band, over a histogram of the data.

    With several columns it is the marginal density `along` one of them, by default the first.
    A categorical column gets the probability of each of its values. A heap of equal values is
    left out of the histogram, and marked with its probability.
    """
    place = (_varying(fit) or [0])[0] if along is None else fit.schema.locate([along])[0]
    column, values = fit.schema.columns[place], fit.X[:, place]
    discrete, text = column.label in fit.categorical, f"{100 * level:g}% credible"
    if grid is not None:
        x = np.sort(only(fit.schema, [place]).encode(grid, "grid")[:, 0])
    elif discrete:
        x = np.unique(values)
    else:
        margin = 0.1 * np.ptp(values) + 2 * np.sqrt(fit.covariances[:, place, place].min())
        x = np.linspace(values.min() - margin, values.max() + margin, 400)
    heaps = fit.heaps.get(column.label, np.empty(0))
    x, rest = x[~np.isin(x, heaps)], values[~np.isin(values, heaps)]
    found = fit.density(Encoded(x[:, None]), columns=column.label)
    band, x = found.interval(level), style.shown(column, x)
    ax = style.axes_or_new(ax)
    if discrete:
        ax.plot(x, found.mean, "o", color=style.BLUE, label="posterior mean")
        ax.vlines(x, *band, color=style.BLUE, alpha=0.25, linewidth=8, label=text)
        ax.set(xticks=x, ylim=(0, 1.25 * band[1].max()))  # with room for the legend
    else:
        bins = int(np.clip(3 * len(rest) ** 0.5, 10, 80))
        heights, edges = np.histogram(
            rest + jitter(rest, np.random.default_rng(0)), bins, density=True
        )
        heights *= len(rest) / len(values)
        ax.stairs(heights, style.shown(column, edges), color="0.55", linewidth=0.8, label="data")
        ax.plot(x, found.mean, color=style.BLUE, label="posterior mean")
        ax.fill_between(x, *band, color=style.BLUE, alpha=0.25, linewidth=0, label=text)
    for heap, shown in zip(heaps, style.shown(column, heaps), strict=True):
        chance = fit.density(Encoded(np.array([[heap]])), columns=column.label).mean[0]
        name, dashes = f"heap, of probability {chance:.2f}", "--" if heap == heaps[0] else ":"
        ax.axvline(shown, color=style.ORANGE, linestyle=dashes, label=name)
    ax.set_ylim(bottom=0)
    style.label_column(ax.xaxis, column, fit.schema.width)
    unit = "density per day" if column.in_days else "density"
    style.label(ax.yaxis, "probability" if discrete else unit)
    style.legend(ax)
    return ax


def coclustering(fit: MixturePosterior, *, most: int = 1000, ax: Axes = None) -> Axes:
    """The probability that two rows share a cluster, for at `most` this many, evenly chosen.

    Rows go by their cluster in `labels`, and within it by how firmly they belong.
    """
    rows = np.argsort(fit.labels, kind="stable")[evenly(len(fit.X), as_count(most, "most"))]
    together, labels = fit.coclustering(rows), fit.labels[rows]
    firmness = np.sum(together, axis=1, where=labels[:, None] == labels)
    order = np.lexsort((-firmness, labels))
    ax = style.axes_or_new(ax)
    image = ax.imshow(together[order][:, order], cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="probability of sharing a cluster")
    some = f"{len(rows):,} of {len(fit.X):,} " if len(rows) < len(fit.X) else ""
    for axis in (ax.xaxis, ax.yaxis):
        style.label(axis, f"{some}rows, by cluster")
    return ax


def geweke(result: "GewekeResult", statistic: str | None = None, *, ax: Axes = None) -> Axes:
    """A statistic's histogram along the chain, under the outline of its prior's."""
    name = next(iter(result.z)) if statistic is None else statistic
    if name not in result.z:
        raise ValueError(f"The check has no statistic {name!r}. It has {list(result.z)}.")
    both = np.append(result.prior[name], result.chain[name])
    low, high = np.quantile(both, [0.001, 0.995], method="nearest")
    whole = np.all(both == np.round(both)) and high - low < 60
    edges = np.arange(low - 0.5, high + 1) if whole else np.histogram_bin_edges([low, high], 30)
    prior, chain = (
        np.histogram(draws[name], edges)[0] / (len(draws[name]) * np.diff(edges))
        for draws in (result.prior, result.chain)
    )
    ax = style.axes_or_new(ax)
    ax.stairs(chain, edges, fill=True, color=style.BLUE, alpha=0.35, label="sampler and fresh data")
    ax.stairs(prior, edges, color=style.INK, linewidth=1.2, label="prior")
    style.label(ax.xaxis, name)
    style.label(ax.yaxis, "probability" if whole else "density")
    style.legend(ax)
    return ax


def _varying(fit: MixturePosterior) -> list[int]:
    """The places of the columns that were modelled, with the Gaussian ones first."""
    labels = [column.label for column in fit.schema.columns]
    places = [j for j, label in enumerate(labels) if label not in fit.set_aside]
    return sorted(places, key=lambda j: labels[j] in fit.categorical + fit.binned)
