"""Plots over two columns."""

from numbers import Real
from typing import Any, Literal

import numpy as np

from gpframe.data import Encoded
from gpframe.data.tables import read_table
from gpframe.distributions import Distribution
from gpframe.foundation.linalg import Array
from gpframe.plots import style, surfaces
from gpframe.plots.outcome import Outcome
from gpframe.plots.planes import Plane, Raster
from gpframe.plots.section import Held
from gpframe.plots.style import Axes
from gpframe.plots.surfaces import Limits
from gpframe.posterior import Posterior

Of = Literal["mean", "f", "y"]
Event = tuple[Array, str, str]  # the rows in which something happened; their name, and the others'


def mean_map(
    posterior: Posterior,
    x: Any = None,
    y: Any = None,
    *,
    grid: Any = None,
    of: Of | None = None,
    limits: Limits = None,
    along: Any = None,
    at: Held = None,
    data: bool = True,
    legend: bool = True,
    ax: Axes = None,
) -> Axes:
    """The posterior mean over two columns, with the rows on it in the same colours.

    `x` and `y` hold the values of the two columns, and by default span the data. Other columns are
    held `at={column: value}`, or at their medians, and the rows are adjusted to them as in `bands`.
    Or give a `grid`: a frame with a row for each cell of a raster, with its covariates. Cells that
    are absent, or have a missing value, stay blank. If no kernel has two columns of its own, name
    the two as `along=`.

    The map is `of="mean"` of y, such as a rate, or `of="f"`. Several classes are mapped as the most
    probable one. A binary outcome is mapped as f, since `probability_map` gives its mean. `limits`
    fixes the colour scale, so that maps can be compared.
    """
    outcome, plane = _prepare(posterior, x, y, grid, along, at)
    of = of or ("f" if outcome.is_binary else "mean")
    if outcome.has_classes and of != "f":
        ax = surfaces.regions(ax, plane, outcome, _class_chances(outcome, plane), data)
        text = f"most probable {outcome.y_name}, darker where Pr > {surfaces.SURE}"
        return _finish(ax, plane, legend, text)
    distribution, name = _distribution(outcome, plane, of, {})
    mean, colours = distribution.mean, "viridis"
    if of == "f" and outcome.likelihood.link in ("logit", "probit") and not outcome.has_classes:
        colours, limits = "RdBu_r", limits or (-abs(mean).max(), abs(mean).max())  # 0: even odds
    observed = outcome.adjusted(plane)[0] if data and _is_like_y(outcome, of) else None
    name, is_rate = f"mean of {name}", outcome.is_rate and of != "f"
    ax = surfaces.surface(ax, plane, mean, name, colours, limits, observed, is_rate)
    if data and observed is None:
        _draw_rows(ax, plane, outcome)
    return _finish(ax, plane, legend)


def variance_map(
    posterior: Posterior,
    x: Any = None,
    y: Any = None,
    *,
    grid: Any = None,
    of: Of | None = None,
    limits: Limits = None,
    along: Any = None,
    at: Held = None,
    data: bool = True,
    legend: bool = True,
    ax: Axes = None,
) -> Axes:
    """The posterior variance of what `mean_map` draws, or `of="y"` that of a new observation."""
    outcome, plane = _prepare(posterior, x, y, grid, along, at)
    of = of or ("f" if outcome.labels else "mean")
    distribution, name = _distribution(outcome, plane, of, {})
    variance, is_rate = distribution.variance, outcome.is_rate and of != "f"
    limits = limits or (None if is_rate else (0.0, variance.max()))
    name = f"variance of {'the mean of ' * (of == 'mean')}{name}"
    ax = surfaces.surface(ax, plane, variance, name, "Purples", limits, None, is_rate)
    if data:
        _draw_rows(ax, plane, outcome)
    return _finish(ax, plane, legend)


def probability_map(
    posterior: Posterior,
    x: Any = None,
    y: Any = None,
    *,
    grid: Any = None,
    label: Any = None,
    above: Any = None,
    below: Any = None,
    of: Of = "mean",
    along: Any = None,
    at: Held = None,
    data: bool = True,
    legend: bool = True,
    ax: Axes = None,
    **known: Any,
) -> Axes:
    """The probability of a class, or of lying `above` or `below` a value, with a line at one half.

    The class is that of y = 1, or of several the `label`. Ordered classes take a label as `above`
    or `below` too. What exceeds a value is the true surface that `mean_map` estimates. With
    `of="y"` it is a new observation, noise included, for which you may give values such as
    `exposure=`. The other arguments are those of `mean_map`.
    """
    outcome, plane = _prepare(posterior, x, y, grid, along, at)
    asked = {s: v for s, v in (("=", label), (">", above), ("<", below)) if v is not None}
    if len(asked) > 1:
        raise ValueError("Give just one of label=, above= and below=.")
    sign, value = next(iter(asked.items()), ("=", None))
    if outcome.has_classes or label is not None:
        chance, name, event = _of_classes(outcome, plane, sign, value)
    elif asked:
        chance, name, event = _beyond(outcome, plane, sign, value, of, known)
    elif outcome.is_binary or "trials" in outcome.known:
        chance, name, event = outcome.expected(plane).mean, outcome.name, None
    else:
        raise ValueError(
            "probability_map needs a binary outcome, classes, or a value to exceed, such as "
            f"above={np.nanmedian(outcome.values):.3g}."
        )
    ax = surfaces.surface(ax, plane, chance, name, "YlGnBu", (0.0, 1.0))
    if data and event:
        surfaces.events(ax, plane, *event)
    elif data:
        _draw_rows(ax, plane, outcome)
    surfaces.contour(ax, plane, chance, 0.5)
    return _finish(ax, plane, legend)


def _of_classes(
    outcome: Outcome, plane: Plane, sign: str, label: Any
) -> tuple[Array, str, Event | None]:
    labels = list(outcome.labels)
    if not labels:
        raise ValueError("y has no classes to label. Give a value as above= or below=.")
    if sign != "=" and not outcome.likelihood.ordered:
        raise ValueError("These classes have no order. Name one as label=.")
    if label not in labels:
        raise ValueError(
            f"label must be one of {labels}: got {label!r}. mean_map shows the most probable."
        )
    side = np.sign(np.arange(len(labels)) - labels.index(label))
    chosen, text = side == "<=>".index(sign) - 1, f"{outcome.y_name} {sign} {label}"
    happened = np.isin(outcome.values[plane.on], np.array([*outcome.labels.values()])[chosen])
    chance = _class_chances(outcome, plane)[chosen].sum(axis=0)
    return chance, f"Pr({text})", (happened, text, "other rows")


def _class_chances(outcome: Outcome, plane: Plane) -> Array:
    """(classes, points)."""
    if plane.free and outcome.has_classes:  # a prediction would be for a new group
        return np.array([outcome.expected(plane, label).mean for label in outcome.labels])
    if outcome.is_binary:
        return np.array([1 - (chance := outcome.expected(plane).mean), chance])
    new: Any = outcome.posterior.predictive(Encoded(plane.rows))
    return new.probabilities.T


def _beyond(
    outcome: Outcome, plane: Plane, sign: str, value: Any, of: Of, known: dict[str, Any]
) -> tuple[Array, str, Event | None]:
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise ValueError(f"above= or below= must be one finite number: got {value!r}.")
    distribution, name = _distribution(outcome, plane, of, known)
    value, event = float(value), None
    if sign == ">":
        chance = 1 - distribution.cdf(value)
    else:
        chance = distribution.cdf(outcome.likelihood.just_below(value) if of == "y" else value)
    text = style.number(value, 6)
    if _is_like_y(outcome, of) and not known:
        y, is_adjusted = outcome.adjusted(plane)
        own = "adjusted " * is_adjusted + outcome.name
        happened, opposite = (y > value, "≤") if sign == ">" else (y < value, "≥")
        event = happened, f"{own} {sign} {text}", f"{own} {opposite} {text}"
    return chance, f"Pr({'mean of ' * (of == 'mean')}{name} {sign} {text})", event


def _prepare(
    posterior: Posterior, x: Any, y: Any, grid: Any, along: Any, at: Held
) -> tuple[Outcome, Plane]:
    outcome = Outcome(posterior)
    inputs, given = outcome.inputs, outcome.inputs.given(at)
    if grid is None and x is not None and read_table(x, "x").width > 1:
        x, grid = None, x
    if grid is not None and (x is not None or y is not None):
        raise ValueError("Give x and y, or a grid that holds them: not both.")
    places = inputs.choose(2, along, [j for j in range(len(inputs.columns)) if j not in given])
    if grid is not None:
        return outcome, Raster(inputs, places, grid, given)
    return outcome, Plane.even(inputs, places, given, outcome.map_steps, (x, y))


def _distribution(
    outcome: Outcome, plane: Plane, of: Of, known: dict[str, Any]
) -> tuple[Distribution, str]:
    """What a map is of, and its name."""
    if of not in ("mean", "f", "y"):
        raise ValueError(f'of must be "mean", "f" or "y": got {of!r}.')
    if known and of != "y":
        raise TypeError(f'{", ".join(known)}= is for a new observation. Add of="y", or drop it.')
    if outcome.likelihood.is_relative:
        raise ValueError("Each class has its own f. Map one with part, or use probability_map.")
    if of == "mean":
        return outcome.expected(plane), outcome.name
    if of == "f":
        return outcome.latent(plane), outcome.latent_name
    rows = plane.rows
    new = outcome.posterior.predictive(Encoded(rows), **outcome.usual(len(rows)) | known)
    return new, f"new {outcome.y_name if known else outcome.name}"


def _is_like_y(outcome: Outcome, of: Of) -> bool:
    """Whether the rows' y can be set against the map."""
    return not outcome.labels and (of != "f" or outcome.likelihood.centred)


def _draw_rows(ax: Axes, plane: Plane, outcome: Outcome) -> None:
    if outcome.is_binary:
        zero, one = (f"{outcome.y_name} = {label}" for label in outcome.labels)
        surfaces.events(ax, plane, outcome.values[plane.on] == 1, one, zero)
    else:
        surfaces.places(ax, plane)


def _finish(ax: Axes, plane: Plane, legend: bool, text: str = "") -> Axes:
    style.note(ax, "; ".join(filter(None, [text, plane.describe()])))
    if legend:
        surfaces.legend(ax)
    return ax
