"""Rewrites docs/speed.md, from its marker down, with the results that are recorded."""

import ast
import json
import math
import re
import statistics
from decimal import ROUND_DOWN, ROUND_HALF_EVEN, ROUND_UP, Context
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results"
PAGE = ROOT / "docs" / "speed.md"
MARKER = "<!-- Everything below is written by benchmarks/report.py. -->"
OURS = "gpframe"
FIRST = [
    "default_fit",
    "outcomes",
    "groups",
    "series",
    "calls",
    "evidence",
    "fits",
    "predictions",
    "footprint",
    "hyperparameters",
    "latent",
]
FIRST += ["classification", "ionosphere", "loading"]  # other scripts follow, alphabetically

Record = dict[str, Any]


def number(value: float, rounding: str = ROUND_HALF_EVEN) -> str:
    """To three digits. Ratios are rounded against gpframe, so that no miss looks like a hit."""
    rounded = float(Context(3, rounding).create_decimal(str(value)))
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def amount(entry: Record, unit: str) -> str:
    value = statistics.median(entry["figures"])
    if unit == "s" and value < 1:
        value, unit = (1e3 * value, "ms") if value >= 1e-3 else (1e6 * value, "µs")
    return f"{over(entry)}{number(value)} {unit}".rstrip()


def over(entry: Record) -> str:
    return "over " if entry.get("bound") else ""


def figure(entry: Record, unit: str) -> str:
    remarks = "; ".join(filter(None, [entry["summary"].get("note"), entry.get("disagreement")]))
    return f"{amount(entry, unit)} ({remarks})" if remarks else amount(entry, unit)


def advantage(ours: Record, peer: Record) -> float:
    """How many times better gpframe is: round by round if they took turns, else by medians."""
    mine, theirs = ours["figures"], peer["figures"]
    if ours["run"] == peer["run"] and len(mine) == len(theirs):
        ratio = statistics.median(b / a for a, b in zip(mine, theirs, strict=True))
    else:
        ratio = statistics.median(theirs) / statistics.median(mine)
    return 1 / ratio if "work" in ours["summary"] else ratio


def best_peer(case: Record, name: str) -> str | None:
    entries = case["contenders"]
    peers = [peer for peer in entries if not peer.startswith(OURS)]
    return min(peers, key=lambda peer: advantage(entries[name], entries[peer]), default=None)


def against_best(case: Record, name: str) -> str:
    """The ratio of one of gpframe's entries to the best peer, if there is a peer."""
    if (best := best_peer(case, name)) is None:
        return ""
    ours, peer = case["contenders"][name], case["contenders"][best]
    ratio, mark = advantage(ours, peer), "" if ours["run"] == peer["run"] else "†"
    if case["at_most"] is not None:
        return f"{number(1 / ratio, ROUND_UP)}× the cost{mark}"
    return f"{over(peer)}{number(ratio, ROUND_DOWN)}×{mark}"


def meets_target(case: Record) -> bool | None:
    """None where there is no target, or nothing to hold to it."""
    entries = case["contenders"]
    if OURS not in entries:
        return None
    if best_peer(case, OURS) is None:
        if case["at_most"] is None or case["missing"]:
            return None
        return statistics.median(entries[OURS]["figures"]) <= case["at_most"]
    ratio = margin(case, OURS)
    if case["at_most"] is not None:
        return 1 / ratio <= case["at_most"]
    return None if case["at_least"] is None else ratio >= case["at_least"]


def margin(case: Record, name: str) -> float:
    """The advantage over the best peer, or infinity if there is none."""
    entries, best = case["contenders"], best_peer(case, name)
    return math.inf if best is None else advantage(entries[name], entries[best])


def loses(case: Record, name: str) -> bool:
    """Whether a peer beats this entry. Under `at_most` the other side is only a baseline."""
    return case["at_most"] is None and margin(case, name) < 1


def differs(case: Record) -> bool:
    return any(entry.get("disagreement") for entry in case["contenders"].values())


def verdict(case: Record) -> str:
    if differs(case):
        return "**answers differ**"
    if (met := meets_target(case)) is None:
        return ""
    unit = "×" if best_peer(case, OURS) else f" {case['unit']}"
    goal = f"≥ {case['at_least']:g}" if case["at_most"] is None else f"≤ {case['at_most']:g}"
    return f"{goal}{unit}: {'met' if met else '**missed**'}"


def label_of(name: str) -> str:
    return "" if name == OURS else f"{name.removeprefix(OURS).strip(', ')}: "


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def grouped(cases: list[Record], field: str) -> dict[str, list[Record]]:
    values = dict.fromkeys(case[field] for case in cases)
    return {value: [case for case in cases if case[field] == value] for value in values}


def write_row(case: Record) -> list[str]:
    ours, peers, ratios = [], [], []
    for name, entry in case["contenders"].items():
        label = label_of(name)
        (ours if name.startswith(OURS) else peers).append(label + figure(entry, case["unit"]))
        if name.startswith(OURS) and (ratio := against_best(case, name)):
            ratios.append(label + ratio)
    for name in case["missing"]:
        (ours if name.startswith(OURS) else peers).append(label_of(name) + "not run")
    return [case["title"], *map("<br>".join, (ours, peers, ratios)), verdict(case)]


def write_cell(case: Record) -> str:
    """gpframe's figure, over its ratio to the best peer, which is bold if it misses the target."""
    if OURS not in case["contenders"]:
        return "not run"
    lines = [amount(case["contenders"][OURS], case["unit"])]
    if ratio := against_best(case, OURS):
        shown = f"**{ratio}**" if meets_target(case) is False else ratio
        lines.append(f"{shown} {best_peer(case, OURS)}")
    lines += [f"{name} not run" for name in case["missing"]]
    for name, entry in case["contenders"].items():
        if entry.get("disagreement"):
            lines.append(f"**{name}: {entry['disagreement']}**")
    return "<br>".join(lines)


def write_table(cases: list[Record]) -> str:
    """A row for each case; or, of those that name a column, a row for each title."""
    tables = []
    if cells := [case for case in cases if case.get("column")]:
        columns, rows = list(grouped(cells, "column")), []
        for title, row in grouped(cells, "title").items():
            written = {case["column"]: write_cell(case) for case in row}
            rows.append([title, *(written.get(column, "") for column in columns)])
        tables.append(markdown(["Call", *columns], rows))
    if rows := [write_row(case) for case in cases if not case.get("column")]:
        tables.append(markdown(["Case", "gpframe", "Peers", "Against the best", "Target"], rows))
    return "\n\n".join(tables)


def write_limits(cases: list[Record]) -> str:
    missed = [case for case in cases if case.get("limited_by") and meets_target(case) is False]
    lines = [
        f"- {reason[0].upper()}{reason[1:]} *{'; '.join(grouped(limited, 'title'))}.*"
        for reason, limited in grouped(missed, "limited_by").items()
    ]
    return "\n".join(["What limits those that miss:", "", *lines]) if lines else ""


def heading_and_method(script: str) -> tuple[str, str]:
    """The script's docstring gives both."""
    source = (ROOT / "benchmarks" / f"{script}.py").read_text()
    title, _, method = (ast.get_docstring(ast.parse(source)) or script).partition("\n\n")
    return title.rstrip("."), method


def write_section(script: str, cases: list[Record]) -> str:
    heading, method = heading_and_method(script)
    entries = [entry for case in cases for entry in case["contenders"].values()]
    machines = "; ".join(sorted({entry["machine"] for entry in entries}))
    versions = {f"{name} {v}" for e in entries for name, v in e["versions"].items()}
    listed = ", ".join(sorted(versions, key=str.lower))
    counts = sorted({len(entry["figures"]) for entry in entries})
    rounds = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
    source = f"`python benchmarks/{script}.py`. Rounds: {rounds}. {machines}; {listed}."
    parts = [f"## {heading}", method, write_table(cases), write_limits(cases), source]
    return "\n\n".join(filter(None, parts))


def shortfalls(cases: list[Record]) -> tuple[str, str]:
    """The entries that lose to a peer, and the others that miss a target or a check.

    A row of a compact table is named once, with its worst loss, and lesser misses are counted.
    """
    lost, missed, cells = [], [], 0
    for title, row in grouped(cases, "title").items():
        ours = [
            (case, name) for case in row for name in case["contenders"] if name.startswith(OURS)
        ]
        if losses := [entry for entry in ours if loses(*entry)]:
            case, name = min(losses, key=lambda entry: margin(*entry))
            where = f"{case['column'].lower()}: " if case.get("column") else label_of(name)
            more = f", and {len(losses) - 1} more" if len(losses) > 1 else ""
            lost.append(f"{title} ({where}{against_best(case, name)}{more})")
        if any(map(differs, row)):
            missed.append(f"{title} (answers differ)")
        for case in row:
            if meets_target(case) is not False or loses(case, OURS):
                continue
            if case.get("column"):
                cells += 1
            else:
                shown = against_best(case, OURS) or amount(case["contenders"][OURS], case["unit"])
                missed.append(f"{title} ({shown})")
    if cells:
        missed.append(f"{cells} cells that are ahead by too little, in bold there")
    return "<br>".join(lost), "<br>".join(missed)


def write_shortfalls(recorded: dict[str, list[Record]]) -> str:
    rows = []
    for script, cases in recorded.items():
        heading, found = heading_and_method(script)[0], shortfalls(cases)
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        if any(found):
            rows.append([f"[{heading}](#{anchor})", *found])
    judged = [meets_target(case) for cases in recorded.values() for case in cases]
    count = f"{judged.count(True)} of {len(judged) - judged.count(None)} targets are met."
    table = markdown(["Section", "Behind a peer", "Otherwise short of the target"], rows)
    return "\n\n".join(["## Losses and missed targets", count, table if rows else ""])


def write_page() -> None:
    paths = {path.stem: path for path in sorted(RESULTS.glob("*.json"))}
    order = [name for name in dict.fromkeys([*FIRST, *paths]) if name in paths]
    recorded = {name: list(json.loads(paths[name].read_text()).values()) for name in order}
    sections = [write_section(name, cases) for name, cases in recorded.items()]
    head = PAGE.read_text().partition(MARKER)[0]
    PAGE.write_text(head + "\n\n".join([MARKER, write_shortfalls(recorded), *sections]) + "\n")


if __name__ == "__main__":
    write_page()
