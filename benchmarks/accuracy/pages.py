"""Writes the manual's tables, and keeps the answers of long chains between runs."""

import re
from pathlib import Path

import joblib

ROOT = Path(__file__).resolve().parents[2]
remembered = joblib.Memory(ROOT / "build" / "chains", verbose=0).cache


def markdown(heads, rows):
    first, *rest = (f"| {' | '.join(map(str, cells))} |" for cells in [heads, *rows])
    return re.sub(r"(?<!\w)-(?=\d)", "−", "\n".join([first, "|---" * len(heads) + "|", *rest]))


def bold(text, condition):
    return f"**{text}**" if condition else text


def rewrite(name, *sections):
    """Replaces the end of the page that has the script's name."""
    page = ROOT / "docs" / f"{name}.md"
    marker = f"<!-- Everything below is written by benchmarks/accuracy/{name}.py. -->"
    page.write_text(page.read_text().partition(marker)[0] + "\n\n".join([marker, *sections]) + "\n")
