"""What a fitted mixture says of itself: its table, and its one warning."""

from dataclasses import replace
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
# With many rows, small clusters come and go slowly, and the log posterior leaps when they do, while
# no summary moves much. So these two are held to looser limits than the hyperparameters are.
MOST_PARTITION_RHAT, LEAST_COUNT_ESS = 1.1, 100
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
    ess, rhat = fit.diagnostics.ess["n_clusters"], fit.diagnostics.rhat["n_clusters"]
    mixing = f"chains: {fit.diagnostics.chains}, stored partitions: {len(fit.partitions):,}"
    if not np.isnan(ess):
        mixing += f"; the number of clusters has {ess:,.0f} effective draws, R-hat {rhat:.2f}"
    title = (
        f"Dirichlet-process mixture given {n:,} row{'s' * (n != 1)}: the partition of least loss"
    )
    return Report(title, table, [*notes, mixing, *_troubles(fit)])


def warn_of_trouble(fit: "MixturePosterior") -> None:
    if troubles := _troubles(fit):
        warn_user(" ".join(troubles), SamplingWarning)


def _troubles(fit: "MixturePosterior") -> list[str]:
    found, troubles = fit.diagnostics, []
    ess, rhat = dict(found.ess), dict(found.rhat)
    del ess["lp"]
    if max(np.nan_to_num([rhat.pop("lp"), rhat.pop("n_clusters")])) > MOST_PARTITION_RHAT:
        troubles.append(
            "The chains disagree about the partition, so its probabilities cannot be trusted. "
            "Raise rounds, which sets the moves in each draw."
        )
    elif ess["n_clusters"] < LEAST_COUNT_ESS:
        troubles.append(
            f"The number of clusters has only {ess['n_clusters']:.0f} effective draws. "
            "Raise draws or rounds."
        )
    del ess["n_clusters"]
    troubles = troubles or replace(found, ess=ess, rhat=rhat).problems()
    if column := _tied_column(fit):
        troubles.append(
            f"Some clusters are just one repeated value of {column.place()}. If its values are "
            "codes or coarsely rounded, leave it out or add noise as wide as the rounding; if "
            "rows were copied, drop the copies."
        )
    return troubles


def _tied_column(fit: "MixturePosterior") -> Column | None:
    """A column in which a sizeable cluster of the last draw has a single value."""
    labels = fit.partitions[-1]
    sizes, firsts = np.bincount(labels), np.unique(labels, return_index=True)[1]
    for column, values in zip(fit.schema.columns, fit.X.T, strict=True):
        tied = np.bincount(labels, values != values[firsts][labels]) == 0
        if np.ptp(values) and np.any(tied & (sizes >= LEAST_TIED)):
            return column
    return None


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
