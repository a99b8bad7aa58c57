"""Scores the default fit on held-out rows of real tables, and rewrites docs/defaults.md's tables.

With names of tables it prints their rows alone. With --peers it runs the peers again.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pages import bold, markdown, rewrite
from peers import with_gpframe, with_gpy, with_sklearn
from tables import CLASSICS, UNSEEN

SPLITS = {30: 10, 200: 3}  # by the most training rows
MOST_HELD_OUT = 1000
PEERS = {"scikit-learn": with_sklearn, "GPy": with_gpy}
RECORDED = Path(__file__).with_name("peers.json")
LEVEL = 0.02  # nats a row


def scores(fit, table, most):
    """For each split, the mean log density, in units of the outcome's sd, and the coverage."""
    X, y = table.arrays()
    rows = min(most, int(0.8 * len(y)))
    unit = np.log(y.std()) if table.kind == "real" else 0.0
    found = []
    for seed in range(SPLITS[most]):
        order = np.random.default_rng(seed).permutation(len(y))[: rows + MOST_HELD_OUT]
        train, test = np.split(order, [rows])
        log_density, covered = fit(table.kind, X[train], y[train], X[test], y[test])
        found.append({"density": log_density.mean() + unit, "coverage": np.mean(covered)})
    return pd.DataFrame(found)


def at_its_best(peer, table, most):
    """With one lengthscale or one for each column, whichever scores better on the held-out rows."""
    choices = [True, False] if table.arrays()[0].shape[1] > 1 else [True]
    each = [scores(partial(peer, isotropic=one), table, most) for one in choices]
    return max(each, key=lambda found: found.density.mean())


def peer_scores(table, most):
    """As recorded, to two decimals. With --peers, or for a new table, they are measured first."""
    recorded, key = json.loads(RECORDED.read_text()), f"{table.name}, {most}"
    if "--peers" in sys.argv or key not in recorded:
        recorded[key] = {}
        for name in PEERS if table.kind != "count" else ["GPy"]:
            found = at_its_best(PEERS[name], table, most).mean().round(2)
            recorded[key] |= {name: max(found.density, -10), f"{name} coverage": found.coverage}
        lines = (f"{json.dumps(name)}: {json.dumps(row)}" for name, row in recorded.items())
        RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return recorded[key]


def compare(table, most):
    ours, (size, width) = scores(with_gpframe, table, most).mean(), table.arrays()[0].shape
    row = {"name": table.name, "kind": table.kind, "rows": min(most, int(0.8 * size))}
    row |= {"columns": width, "gpframe": ours.density, "gpframe coverage": ours.coverage}
    row |= peer_scores(table, most)
    return row | {"lead": ours.density - max(row[name] for name in PEERS if name in row)}


def cell(row, name):
    if np.isnan(row[name]):
        return ""
    density = "below −10" if row[name] <= -10 else f"{row[name]:.2f}"
    return density + (f" ({row[f'{name} coverage']:.0%})" if row["kind"] == "real" else "")


def write_table(results):
    def cells(row):
        each = (cell(row, name) for name in ("gpframe", *PEERS))
        lead = bold(f"{row.lead:+.2f}", row.lead < -LEVEL)
        return row["name"], f"{row.rows} × {row['columns']}", *each, lead

    heads = ["Table", "Rows × columns", "gpframe", *PEERS, "Lead"]
    return markdown(heads, (cells(row) for _, row in results.iterrows()))


def write_summary(results):
    def cells(group, most, part):
        real, sides = part[part.kind == "real"], np.sign(part.lead) * (part.lead.abs() > LEVEL)
        return [
            f"{group}, up to {most} rows",
            len(part),
            ", ".join(str(sum(sides == side)) for side in (1, 0, -1)),
            f"{part.lead.median():+.3f}",
            f"{real['gpframe coverage'].mean():.1%} (least {real['gpframe coverage'].min():.0%})",
            ", ".join(f"{real[f'{name} coverage'].mean():.1%}" for name in PEERS),
        ]

    heads = [
        "Tables",
        "Count",
        "Ahead, level, behind",
        "Median lead",
        "Coverage",
        "Peers' coverage",
    ]
    parts = results.groupby(["group", "most"], sort=False)
    return markdown(heads, (cells(*key, part) for key, part in parts))


def measure(names):
    rows = []
    for group, tables in {"Unseen": UNSEEN, "Classic": CLASSICS}.items():
        for most in SPLITS:
            for table in tables:
                if (not names or table.name in names) and (most == 30 or len(table.read()) > 100):
                    row = compare(table, most)
                    single = group == "Classic" and row["columns"] == 1
                    rows.append(row | {"group": "One column" if single else group, "most": most})
    return pd.DataFrame(rows).reindex(columns=list(dict.fromkeys([*rows[0], *PEERS])))


if __name__ == "__main__":
    results = measure(names := [name for name in sys.argv[1:] if name != "--peers"])
    if names:
        print(write_table(results))
    else:
        sections = ["## In sum", write_summary(results)]
        for most, part in results.groupby("most"):
            sections += [f"## Up to {most} training rows", write_table(part)]
        rewrite("defaults", *sections)
