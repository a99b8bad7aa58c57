"""The coefficients of a mean, with their intervals."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpframe.foundation.report import list_some
from gpframe.plots import style
from gpframe.plots.outcome import Outcome
from gpframe.plots.section import Inputs
from gpframe.plots.style import Axes
from gpframe.posterior import Posterior

# Splits a name such as "oak.mean.slope[rain]" or "mean.rate". The groups are the latent function
# that it belongs to, if there are several; a column or a level; and a parametric mean's argument.
COEFFICIENT = re.compile(
    r"(?:(.*?)\.)??(?:part_\d+\.)?mean(?:(?:\.slope)?\[(.*)\]|\.(?!intercept$)(.+))", re.S
)


def coefficients(
    fits: Posterior | Mapping[str, Posterior],
    names: Any = None,
    *,
    level: float = 0.95,
    ratios: bool = False,
    ax: Axes = None,
) -> Axes:
    """The posterior mean and the interval of each coefficient of the mean, but the intercept.

    `fits` is a posterior, or {label: posterior} to compare several. `names` chooses columns, or
    any parameters as `summary()` names them. With `ratios`, each is exponentiated:
    under a log or a logit link, that makes it a rate ratio or an odds ratio.
    """
    fits = fits if isinstance(fits, Mapping) else {"": fits}
    scales = {Outcome(fit).latent_name for fit in fits.values()}
    series = _series(fits, level, [names] if isinstance(names, str) else names)
    rows = list(dict.fromkeys(row for table in series.values() for row in table))
    count, wrapped = len(series), [style.wrap(row, 36) for row in rows]
    if ax is None:
        lines = [text.splitlines() for text in wrapped]
        pitch = 0.16 + 0.15 * max(count, *map(len, lines))
        height = 0.9 + 0.3 * (count > 1) + max(len(rows), 2) * pitch
        width = 5.6 + 0.07 * max(len(line) for each in lines for line in each)
        ax = style.new_axes(1, 1, (width, height), gridspec_kw={"left": 0.4})[0, 0]
    heights, texts, span = [], [], [float(ratios)]
    for index, (label, table) in enumerate(series.items()):
        y = np.array([rows.index(row) for row in table]) + (index - (count - 1) / 2) * 0.75 / count
        values = np.array(list(table.values()))
        values = np.exp(values) if ratios else values
        colour = style.class_colours(count)[index]
        ax.hlines(y, values[:, 1], values[:, 2], color=colour, linewidth=1.8)
        ax.plot(values[:, 0], y, "o", color=colour, markersize=5, label=style.entry(label))
        heights += y.tolist()
        texts += [_text(mean, lower, upper, ratios) for mean, lower, upper in values]
        span += values.ravel().tolist()
    ax.axvline(float(ratios), color="0.5", linewidth=0.8, zorder=0.5)
    ax.set_yticks(range(len(rows)), wrapped, parse_math=False)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    right = ax.secondary_yaxis("right")
    right.set_yticks(heights, texts, fontsize="small")
    right.tick_params(length=0, pad=6)
    if ratios:
        from gpframe.plots import ticks

        ax.set_xscale("log")
        ticks.ratios(ax.xaxis, np.nanmin(span), np.nanmax(span))
    scale = scales.pop() if len(scales) == 1 else "f"
    kind = "odds ratio" if scale.startswith(("logit", "log odds")) else "ratio"
    quantity = kind if ratios else "coefficient" + f" for {scale}" * (scale != "f")
    quantity = quantity if names is None or ratios else "estimate"
    interval = "" if np.isnan(span).any() else f", with {100 * level:g}% interval"
    style.label_numbers(ax.xaxis, quantity + interval)
    if count > 1:
        style.legend_in_rows(ax, "lower center", bbox_to_anchor=(0.5, 1))
    return ax


def _series(fits: Mapping[str, Posterior], level: float, names: Any) -> dict[str, dict[str, Any]]:
    """For each fit, or each class of one, the mean and the interval in each row."""
    series: dict[str, dict[str, Any]] = {}
    offered, unknown = [], set(names or ())
    for label, fit in fits.items():
        classes = [*map(str, fit.latents)] if fit.model.likelihood.is_relative else []
        summary = fit.summary(level)[["mean", "lower", "upper"]]
        titles = _titles(fit, summary.index)
        for name, values in summary.iterrows():
            owner, key, row = "", name, name
            if match := COEFFICIENT.fullmatch(name):
                owner, key = match[1] or "", match[2] or match[3]
                row = titles.get(key, key)
                if owner and owner not in classes:  # a parameter that varies has a mean too
                    owner, row = "", f"{row}, in {owner}"
            keys = {name, name.partition("[")[0], key, key.partition("=")[0]}
            offered.append(key)
            unknown -= keys
            if match if names is None else keys & set(names):
                title = ", ".join(filter(None, [str(label), owner]))
                series.setdefault(title, {})[row] = values.to_numpy()
    if unknown or (names is not None and not series):
        raise ValueError(
            f"names must be among {list_some(list(dict.fromkeys(offered)))}: got {names!r}."
        )
    if not series:
        raise ValueError(
            "The model has no coefficients to draw. Give it mean=LinearMean(columns=[...]), or "
            "choose other parameters with names=."
        )
    return series


def _titles(fit: Posterior, summarised: Any) -> dict[str, str]:
    """How the slopes of each column are labelled: a level with the one that it is set against."""
    inputs, titles, text = Inputs(fit), {}, "\n".join(summarised)
    for place, column in enumerate(inputs.columns):
        name = titles[str(column.label)] = inputs.name(place)
        keys = {f"{column.label}={level}": level for level in column.levels}
        first = [level for key, level in keys.items() if f"[{key}]" not in text]
        against = f" vs {first[0]}" if len(first) == 1 else ""
        titles |= {key: f"{name}: {level}{against}" for key, level in keys.items()}
    return titles


def _text(mean: float, lower: float, upper: float, is_ratio: bool) -> str:
    """To two digits of the interval's width. With `average=False` there is no interval."""
    if not upper > lower:
        return style.number(mean, 3)
    detail = min(upper - lower, lower or 1.0) if is_ratio else upper - lower
    decimals = max(1 - int(np.floor(np.log10(detail))), 0)
    form = f"z.{decimals}f" if decimals < 7 and max(abs(lower), abs(upper)) < 1e7 else ".2e"
    return f"{mean:{form}} ({lower:{form}}, {upper:{form}})".replace("-", "−")
