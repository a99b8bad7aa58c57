"""What a fitted mixture says of itself: its table, and its one warning."""

from typing import TYPE_CHECKING

import numpy as np

from gpframe.alerts import warn_user
from gpframe.data import Column
from gpframe.parameters import show_duration
from gpframe.report import Report
from gpframe.samplers.diagnostics import SamplingWarning

if TYPE_CHECKING:
    from gpframe.mixtures.posterior import MixturePosterior

MOST_CLUSTERS, MOST_COLUMNS = 12, 4  # in the table
LEAST_TIED = 10  # rows of a cluster that share one value, before that is remarked on


def report(fit: "MixturePosterior") -> Report:
    n, sizes, columns = len(fit.X), fit.sizes, fit.schema.columns[:MOST_COLUMNS]
    names = [c.name or ("x" if fit.schema.width == 1 else f"x[{c.position}]") for c in columns]
    table = [["cluster", "rows", "weight", *(f"{name} ± sd" for name in names), ""]]
    sds = np.sqrt(fit.covariances.diagonal(axis1=1, axis2=2))
    for k, (mean, sd) in enumerate(zip(fit.means[:MOST_CLUSTERS], sds, strict=False)):
        cells = [_cell(column, mean[j], sd[j]) for j, column in enumerate(columns)]
        table.append([str(k), f"{sizes[k]:,}", f"{sizes[k] / n:.3f}", *cells, ""])
    hidden = {"clusters": len(sizes) - MOST_CLUSTERS, "columns": fit.X.shape[1] - MOST_COLUMNS}
    notes = [f"{count} more {what} are not shown" for what, count in hidden.items() if count > 0]
    notes.append(f"number of clusters: {_likeliest(fit.cluster_counts())}")
    if (least := -(-n // 50)) > 1:
        notes.append(f"with {least:,} rows or more: {_likeliest(fit.cluster_counts(least))}")
    notes.append(f"concentration: {fit.parameters['concentration']:.3g}")
    if fit.set_aside:
        notes.append(
            "set aside, as constant or linear in earlier columns: "
            + ", ".join(map(repr, fit.set_aside))
        )
    ess, rhat = (list(values.values()) for values in (fit.diagnostics.ess, fit.diagnostics.rhat))
    mixing = f"{fit.diagnostics.chains} chains, {len(fit.partitions):,} partitions stored"
    if not np.isnan(ess).all():
        mixing += (
            f", least effective size {np.nanmin(ess):,.0f}, greatest R-hat {np.nanmax(rhat):.2f}"
        )
    title = (
        f"Dirichlet-process mixture given {n:,} row{'s' * (n != 1)}: the partition of least loss"
    )
    return Report(title, table, [*notes, mixing, *_troubles(fit)])


def warn_of_trouble(fit: "MixturePosterior") -> None:
    if troubles := _troubles(fit):
        warn_user(" ".join(troubles), SamplingWarning)


def _troubles(fit: "MixturePosterior") -> list[str]:
    troubles = fit.diagnostics.problems()
    labels = fit.partitions[-1]
    sizes, firsts = np.bincount(labels), np.unique(labels, return_index=True)[1]
    for column, values in zip(fit.schema.columns, fit.X.T, strict=True):
        tied = np.bincount(labels, values != values[firsts][labels]) == 0
        if (
            column.label not in fit.set_aside
            and len(sizes) > 1
            and np.any(tied & (sizes >= LEAST_TIED))
        ):
            return [
                *troubles,
                f"Some clusters are just one repeated value of {column.place()}. If its values are "
                "codes or coarsely rounded, leave it out or add noise as wide as the rounding; if "
                "rows were copied, drop the copies.",
            ]
    return troubles


def _cell(column: Column, mean: float, sd: float) -> str:
    if column.kind == "time":
        return f"{np.datetime_as_string(column.decode(np.array(mean)), 'm')} ± {show_duration(sd)}"
    if column.kind == "duration":
        return f"{show_duration(mean)} ± {show_duration(sd)}"
    digits = 3 + int(np.clip(np.log10(abs(mean) / sd), 0, 12)) if sd and mean else 6
    return f"{float(f'{mean:.{digits}g}'):.15g} ± {float(f'{sd:.3g}'):g}"


def _likeliest(probabilities: dict[int, float]) -> str:
    likeliest = sorted(sorted(probabilities, key=probabilities.__getitem__)[-5:])
    return ", ".join(
        f"{k} ({probabilities[k]:.0%})" for k in likeliest if probabilities[k] >= 0.005
    )
