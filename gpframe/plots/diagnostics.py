"""Checks of a fit against its own data, each row predicted from all the others."""

from typing import Any

import numpy as np
from scipy import special

from gpframe.data import Key
from gpframe.distributions import ClassDistribution
from gpframe.foundation.linalg import Seed
from gpframe.inference.residuals import normal_scores
from gpframe.plots import style
from gpframe.plots.outcome import Outcome
from gpframe.plots.section import ColumnAxis
from gpframe.plots.style import Axes
from gpframe.posterior import Posterior


def residuals(
    posterior: Posterior, *, along: Key | None = None, rng: Seed = None, ax: Axes = None
) -> Axes:
    """Leave-one-out residuals, against the prediction or `along` a column.

    Each is Φ⁻¹(Pr(Y ≤ y | the other rows)), so under a good model they are standard normal for any
    likelihood, and show no pattern. For discrete y, `rng` spreads each one across its step.
    """
    outcome = Outcome(posterior)
    if outcome.likelihood.is_relative:
        raise ValueError("Classes without an order have no residuals. Use calibration.")
    loo = posterior.loo()
    scores = normal_scores(outcome.likelihood, outcome.data, loo.cdf, rng)
    axis = None if along is None else ColumnAxis.of(outcome.inputs, outcome.inputs.locate(along)[0])
    ax = style.axes_or_new(ax)
    x = loo.mean if axis is None else axis.position(outcome.data.X[:, axis.place])
    ax.axhspan(-1.96, 1.96, color=style.PALE_BLUE, linewidth=0, label="95% expected here", zorder=0)
    ax.axhline(0, color=style.BLUE, linewidth=1)
    ax.scatter(x, scores, **style.data_dots(len(scores)))
    if axis is None:
        style.label_numbers(ax.xaxis, f"leave-one-out prediction of {outcome.y_name}")
    else:
        axis.label(ax, outcome.inputs.schema.width)
    style.label(ax.yaxis, "leave-one-out residual (sd)")
    style.legend_above(ax)
    return ax


def calibration(posterior: Posterior, *, rng: Seed = None, ax: Axes = None) -> Axes:
    """How often leave-one-out intervals hold their y, against how often they claim to.

    Below the diagonal the model is too sure of itself. For classes it is how often one occurs
    against its predicted probability, in groups. The shading or the bars show the range
    that chance allows 95% of the time, for independent rows. `rng` is as in `residuals`.
    """
    from scipy.stats import binom

    outcome, loo = Outcome(posterior), posterior.loo()
    y = outcome.data.y
    ax = style.axes_or_new(ax)
    ax.plot([0, 1], [0, 1], color="0.5", linewidth=1, linestyle="--", label="calibrated")
    chance: dict[str, Any] = {"color": style.PALE_BLUE, "label": "95% range by chance", "zorder": 0}
    if outcome.labels:
        name = "probability of a class" if outcome.has_classes else outcome.name
        if isinstance(loo, ClassDistribution):  # each class of each row is one binary event
            y = np.equal.outer(y, list(outcome.labels.values())).ravel()
        chances = loo.probabilities.ravel() if isinstance(loo, ClassDistribution) else loo.mean
        groups = np.array_split(np.argsort(chances), int(np.clip(len(y) // 20, 1, 10)))
        sizes = np.array([len(group) for group in groups])
        claimed = np.array([chances[group].mean() for group in groups])
        found = np.array([y[group].mean() for group in groups])
        ax.vlines(claimed, *np.divide(binom.interval(0.95, sizes, claimed), sizes), lw=6, **chance)
        ax.plot(claimed, found, "o", color=style.BLUE, label="observed")
        names = f"leave-one-out {name}", "observed share"
    else:
        claimed = np.linspace(0, 1, 101)
        scores = normal_scores(outcome.likelihood, outcome.data, loo.cdf, rng)
        needed = np.sort(2 * special.ndtr(np.abs(scores)) - 1)
        found = np.searchsorted(needed, claimed, side="right") / len(y)
        allowed = np.divide(binom.interval(0.95, len(y), claimed), len(y))
        ax.fill_between(claimed, *allowed, linewidth=0, **chance)
        ax.plot(claimed, found, color=style.BLUE, label="observed")
        names = "level of the leave-one-out interval", "share of rows inside it"
    style.label(ax.xaxis, names[0])
    style.label(ax.yaxis, names[1])
    style.legend(ax, loc="upper left")
    return ax
