"""What a fitted mixture says of itself: its table, and its one warning."""

from typing import Any

import numpy as np

from gpframe.data import Column
from gpframe.foundation.report import Report, plural
from gpframe.parameters import show_duration
from gpframe.samplers.diagnostics import Diagnostics

MOST_CLUSTERS, MOST_COLUMNS = 12, 4  # in the table
# Small clusters come and go slowly while no summary moves much, so these are looser than for a GP.
MOST_RHAT, LEAST_COUNT_ESS = 1.1, 100
LEAST_TIED = 10  # rows of a cluster that share one value, before that is remarked on


def report(fit: Any) -> Report:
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
    if fit.copied_rows:
        notes.append(f"not counted, as copies of others: {plural(fit.copied_rows, 'row')}")
    treatments = {
        "categorical, having few values": fit.categorical,
        "binned, having a heap or being noise": fit.binned,
        "set aside, as constant or linear in earlier columns": fit.set_aside,
    }
    notes += [f"{how}: {', '.join(map(repr, some))}" for how, some in treatments.items() if some]
    ess, rhat = fit.diagnostics.ess["n_clusters"], fit.diagnostics.rhat["n_clusters"]
    mixing = f"chains: {fit.diagnostics.chains}, stored partitions: {len(fit.partitions):,}"
    if not np.isnan(ess):
        mixing += f"; the number of clusters has {ess:,.0f} effective draws, R-hat {rhat:.2f}"
    title = f"Dirichlet-process mixture given {plural(n, 'row')}: the partition of least loss"
    return Report(title, table, [*notes, mixing, *troubles(fit)])


def poor_mixing(found: Diagnostics) -> list[str]:
    """It goes by the partition alone: the data may say little of the base, which then drifts."""
    if found.rhat["partition"] > MOST_RHAT or found.rhat["n_clusters"] > MOST_RHAT:
        return [
            "The chains disagree about the partition, so its probabilities cannot be trusted. "
            "Raise draws, or use fewer columns."
        ]
    if (effective := found.ess["n_clusters"]) < LEAST_COUNT_ESS:
        return [f"The number of clusters has only {effective:.0f} effective draws. Raise draws."]
    return []


def troubles(fit: Any) -> list[str]:
    """Poor mixing, and a Gaussian column in which a sizeable cluster has a single value."""
    messages, labels = poor_mixing(fit.diagnostics), fit.partitions[-1]
    sizes, firsts = np.bincount(labels), np.unique(labels, return_index=True)[1]
    exempt = fit.categorical + fit.binned + fit.set_aside
    for column, values in zip(fit.schema.columns, fit.X.T, strict=True):
        tied = np.bincount(labels, values != values[firsts][labels]) == 0
        if column.label not in exempt and np.ptp(values) and np.any(tied & (sizes >= LEAST_TIED)):
            messages.append(
                f"Some clusters are just one repeated value of {column.place()}. If its values "
                "are codes, give it as 0/1 columns; if rows were copied, drop the copies."
            )
            break
    return messages


def _cell(column: Column, mean: float, sd: float) -> str:
    if column.kind == "time":
        return f"{np.datetime_as_string(column.decode(np.array(mean)), 'm')} ± {show_duration(sd)}"
    if column.kind == "duration":
        return f"{show_duration(mean)} ± {show_duration(sd)}"
    digits = 3 + int(np.clip(np.log10(abs(mean) / sd), 0, 12)) if sd and mean else 6
    return f"{float(f'{mean:.{digits}g}'):.15g} ± {float(f'{sd:.3g}'):g}"


def _likeliest(probabilities: dict[int, float]) -> str:
    likeliest = sorted(sorted(probabilities, key=probabilities.__getitem__)[-5:])
    shown = [f"{k} ({probabilities[k]:.0%})" for k in likeliest if probabilities[k] >= 0.005]
    return ", ".join(shown)
