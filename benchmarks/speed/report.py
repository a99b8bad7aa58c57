"""Keeps results.json, and rewrites docs/speed.md from it and from limits.toml."""

import json
import textwrap
import tomllib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tasks  # noqa: F401 (it fills TASKS)
from task import TASKS

HERE = Path(__file__).resolve().parent
RESULTS, PAGE = HERE / "results.json", HERE.parents[1] / "docs" / "speed.md"
MARKER = "<!-- Everything below is written by benchmarks/speed/report.py. -->"
SIZES = ("small", "large")
TARGET, NOTICEABLE = 2, 0.05  # times the peer's speed, for whatever takes over so many seconds


def load():
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def save(results):
    lines = [f'"{name}": {json.dumps(results[name])}' for name in TASKS if name in results]
    RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    write_page()


def with_earlier_peer(result, earlier):
    """A round has the same data in every run, so recorded rounds pair with new ones."""
    if earlier["setting"]["machine"] == result["setting"]["machine"]:
        result["setting"] = earlier["setting"] | result["setting"]
        for label in result.keys() & SIZES:
            if earlier[label]["size"] == result[label]["size"]:
                result[label] |= {"peer": earlier[label]["peer"], "apart": True}
    return result


def digits(value, count=2):
    return f"{float(f'{value:.{count}g}'):,g}".replace("-", "−")


def duration(seconds):
    return f"{digits(1000 * seconds)} ms" if seconds < 0.995 else f"{digits(seconds)} s"


class Comparison(NamedTuple):
    cells: list[str]  # gpframe's time, the peer's, their ratio and the scores
    verdict: str
    falls_short: bool


def compare(score, rounds):
    paired = [(a, b) for a in rounds["ours"] for b in rounds["peer"] if a["seed"] == b["seed"]]
    sides = list(zip(*paired, strict=True)) or [rounds["ours"]]
    stopped = [any("stopped" in one for one in side) for side in sides]
    seconds = [np.median([one["seconds"] for one in side]) for side in sides]
    scores = [np.mean([one.get("score", np.nan) for one in side]) for side in sides]
    times = ["over " * over + duration(time) for over, time in zip(stopped, seconds, strict=True)]
    shown = ["?" if np.isnan(value) else digits(value, 3) for value in scores]
    if not paired:
        return Comparison([times[0], "", "", shown[0]], "not compared", False)
    if stopped[0]:
        return Comparison([*times, "", " / ".join(shown)], "stopped", True)

    # A sampler's time is scaled to the effective draws that gpframe made.
    worth = [a["ess"] / b["ess"] if "ess" in b else 1 for a, b in paired]
    ratios = np.multiply(worth, [b["seconds"] / a["seconds"] for a, b in paired])
    ratio = np.exp(np.median(np.log(ratios)))
    text = "over " * stopped[1] + f"{digits(ratio)}×" + "†" * rounds.get("apart", False)
    verdict = "slower" if ratio < 1 else "faster" if ratio < TARGET else "at least twice as fast"
    if not stopped[1] and score.is_worse(*scores):
        text, verdict, shown[1] = f"({text})", "less accurate", f"**{shown[1]}**"
    elif not stopped[1] and score.is_worse(*scores[::-1]):
        shown[0] = f"**{shown[0]}**"
    falls_short = verdict == "less accurate" or (ratio < TARGET and seconds[0] > NOTICEABLE)
    return Comparison([*times, text, " / ".join(shown)], verdict, falls_short)


def comparisons(name, result):
    return [compare(TASKS[name].score, result[label]) for label in SIZES if label in result]


def row(name, result):
    task, sizes = TASKS[name], [f"{result[label]['size']:,}" for label in SIZES if label in result]
    columns = zip(*(one.cells for one in comparisons(name, result)), strict=True)
    ours, theirs, ratios, scores = ("<br>".join(column) for column in columns)
    cells = [f"`{name}`: {task.title}", "<br>".join(sizes), duration(result["first call"]), ours]
    return f"| {' | '.join([*cells, task.peer, theirs, ratios, task.score.name, scores])} |"


def limits(results):
    """A line for each reason, with the tasks that fall short because of it."""
    written = tomllib.loads((HERE / "limits.toml").read_text())
    reasons = {name: reason for names, reason in written.items() for name in names.split()}
    found = {}
    for name, result in results.items():
        if any(one.falls_short for one in comparisons(name, result)):
            found.setdefault(reasons.get(name, "Not yet profiled."), []).append(f"`{name}`")
    return [f"| {', '.join(names)} | {reason} |" for reason, names in found.items()]


def summary(results):
    verdicts = Counter(one.verdict for item in results.items() for one in comparisons(*item))
    counts = ", ".join(f"{verdict} in {count}" for verdict, count in verdicts.most_common())
    peaks = {name: found["large"]["ours"][-1].get("GB", 0) for name, found in results.items()}
    settings = {}
    for result in results.values():
        for name, value in result["setting"].items():
            settings.setdefault(name, {})[value] = None
    machine = " and ".join(settings.pop("machine"))
    versions = ", ".join(f"{name} {' and '.join(values)}" for name, values in settings.items())
    missing = len(TASKS) - len(results)
    return f"{missing} tasks have no figures yet. " * bool(missing) + (
        f"Of {verdicts.total()} cases, gpframe is {counts}. Its process took at most "
        f"{max(peaks.values()):.1f} GB, in `{max(peaks, key=peaks.get)}`. "
        f"Measured on {machine}, with {versions}."
    )


def write_page():
    results = {name: result for name, result in load().items() if name in TASKS}
    heads = ["Task", "Size", "First call", "gpframe", "Peer", "Its time", "Ratio", "Score"]
    lines = [MARKER, "", "## Results", "", textwrap.fill(summary(results), 100), ""]
    lines += [f"| {' | '.join(heads)} | gpframe / peer |", "|---" * 9 + "|"]
    lines += [row(*item) for item in results.items()]
    lines += ["", "## What limits the slower tasks", ""]
    lines += ["These take over 50 ms and are under 2× their peer, or are less accurate.", ""]
    lines += ["| Tasks | Limit |", "|---|---|", *limits(results)]
    PAGE.write_text(PAGE.read_text().partition(MARKER)[0] + "\n".join(lines) + "\n")


if __name__ == "__main__":
    write_page()
