"""A titled table with notes, as text or as HTML."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any


def list_some(items: Sequence[Any]) -> str:
    shown = ", ".join(map(repr, items[:12]))
    return f"{shown}, …" if len(items) > 12 else shown


def plural(count: int, noun: str) -> str:
    """A count with its noun.

    >>> plural(1, "row"), plural(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


@dataclass(frozen=True)
class Report:
    """The first row is the header. The first and last columns are words, the rest numbers."""

    title: str
    table: list[list[str]]
    notes: list[str]

    def _is_words(self, column: int) -> bool:
        return column in (0, len(self.table[0]) - 1)

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.table, strict=True)]
        rows = [
            "  ".join(
                cell.ljust(width) if self._is_words(index) else cell.rjust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            for row in self.table
        ]
        return "\n".join([self.title, *(f"  {row}".rstrip() for row in rows), *self.notes])

    def html(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            sides = ("left" if self._is_words(index) else "right" for index in range(len(cells)))
            return "".join(
                f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )

        rows = [row(self.table[0], "th"), *(row(cells, "td") for cells in self.table[1:])]
        # The classes keep a notebook from reading dollar signs in names as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(self.title)}</b>'
            f"<table>{''.join(f'<tr>{cells}</tr>' for cells in rows)}</table>"
            f"{'<br>'.join(map(escape, self.notes))}</div>"
        )
