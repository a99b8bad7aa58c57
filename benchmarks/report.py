"""Rewrites docs/speed.md, from its marker down, with the results that are recorded."""

import ast
import json
import statistics
from decimal import ROUND_DOWN, ROUND_HALF_EVEN, ROUND_UP, Context
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results"
PAGE = ROOT / "docs" / "speed.md"
MARKER = "<!-- Everything below is written by benchmarks/report.py. -->"
OURS = "gpframe"
FIRST = ["evidence", "fits", "predictions", "footprint", "hyperparameters", "latent"]
FIRST += ["classification", "ionosphere", "loading"]  # other scripts follow, alphabetically

Record = dict[str, Any]


def number(value: float, rounding: str = ROUND_HALF_EVEN) -> str:
    """To three digits. Ratios are rounded against gpframe, so that no miss looks like a hit."""
    rounded = float(Context(3, rounding).create_decimal(str(value)))
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def figure(entry: Record, unit: str) -> str:
    value = statistics.median(entry["figures"])
    if unit == "s" and value < 1:
        value, unit = (1e3 * value, "ms") if value >= 1e-3 else (1e6 * value, "µs")
    note = entry["summary"].get("note")
    remarks = [text for text in (note, entry.get("disagreement")) if text]
    shown = f"{'over ' * entry.get('bound', False)}{number(value)} {unit}".rstrip()
    return shown + (f" ({'; '.join(remarks)})" if remarks else "")


def advantage(ours: Record, peer: Record) -> float:
    """How many times better gpframe is: round by round if they took turns, else by medians."""
    mine, theirs = ours["figures"], peer["figures"]
    if ours["run"] == peer["run"] and len(mine) == len(theirs):
        ratio = statistics.median(b / a for a, b in zip(mine, theirs, strict=True))
    else:
        ratio = statistics.median(theirs) / statistics.median(mine)
    return 1 / ratio if "work" in ours["summary"] else ratio


def compare(case: Record, name: str) -> tuple[str, bool | None]:
    """One of gpframe's entries against the best peer, and whether that meets the target."""
    entries = case["contenders"]
    ours, peers = entries[name], [peer for peer in entries if not peer.startswith(OURS)]
    if not peers:
        if case["at_most"] is None or case["missing"]:
            return "", None
        return "", statistics.median(ours["figures"]) <= case["at_most"]
    best = min(peers, key=lambda peer: advantage(ours, entries[peer]))
    ratio, mark = advantage(ours, entries[best]), "" if ours["run"] == entries[best]["run"] else "†"
    if case["at_most"] is not None:
        return f"{number(1 / ratio, ROUND_UP)}× the cost{mark}", 1 / ratio <= case["at_most"]
    text = f"{'over ' * entries[best].get('bound', False)}{number(ratio, ROUND_DOWN)}×{mark}"
    return text, None if case["at_least"] is None else ratio >= case["at_least"]


def verdict(case: Record) -> str:
    entries = case["contenders"]
    if any(entry.get("disagreement") for entry in entries.values()):
        return "**answers differ**"
    met = compare(case, OURS)[1] if OURS in entries else None
    if met is None:
        return ""
    alone = all(name.startswith(OURS) for name in entries)
    unit = f" {case['unit']}" if alone else "×"
    goal = f"≥ {case['at_least']:g}" if case["at_most"] is None else f"≤ {case['at_most']:g}"
    return f"{goal}{unit}: {'met' if met else '**missed**'}"


def label_of(name: str) -> str:
    return "" if name == OURS else f"{name.removeprefix(OURS).strip(', ')}: "


def write_table(cases: list[Record]) -> str:
    lines = ["| Case | gpframe | Peers | Against the best | Target |", "|---|---|---|---|---|"]
    for case in cases:
        ours, peers, ratios = [], [], []
        for name, entry in case["contenders"].items():
            label = label_of(name)
            (ours if name.startswith(OURS) else peers).append(label + figure(entry, case["unit"]))
            if name.startswith(OURS) and (ratio := compare(case, name)[0]):
                ratios.append(label + ratio)
        for name in case["missing"]:
            (ours if name.startswith(OURS) else peers).append(label_of(name) + "not run")
        cells = [case["title"], *map("<br>".join, (ours, peers, ratios)), verdict(case)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def write_section(script: str, cases: list[Record]) -> str:
    """The script's docstring, which gives the title and the method, then its table."""
    source = (ROOT / "benchmarks" / f"{script}.py").read_text()
    title, _, method = (ast.get_docstring(ast.parse(source)) or script).partition("\n\n")
    entries = [entry for case in cases for entry in case["contenders"].values()]
    machines = "; ".join(sorted({entry["machine"] for entry in entries}))
    versions = {f"{name} {v}" for e in entries for name, v in e["versions"].items()}
    listed = ", ".join(sorted(versions, key=str.lower))
    counts = sorted({len(entry["figures"]) for entry in entries})
    rounds = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
    source_line = f"`python benchmarks/{script}.py`. Rounds: {rounds}. {machines}; {listed}."
    return "\n\n".join([f"## {title.rstrip('.')}", method, write_table(cases), source_line])


def write_page() -> None:
    recorded = {path.stem: json.loads(path.read_text()) for path in sorted(RESULTS.glob("*.json"))}
    order = [name for name in dict.fromkeys([*FIRST, *recorded]) if name in recorded]
    sections = [write_section(name, list(recorded[name].values())) for name in order]
    head = PAGE.read_text().partition(MARKER)[0]
    PAGE.write_text(head + "\n\n".join([MARKER, *sections]) + "\n")


if __name__ == "__main__":
    write_page()
