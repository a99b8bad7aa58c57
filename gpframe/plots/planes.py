"""The planes on which maps are drawn: an even grid, or the cells of a user's raster."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpframe.data.tables import read_table
from gpframe.foundation.linalg import Array
from gpframe.plots.section import ColumnAxis, Inputs, Section

MOST_CELLS = 4000  # along one side of a lattice
PIXELS = 400  # along each side, for points that lie on no lattice


class Plane(Section):
    shading = "gouraud"

    @classmethod
    def even(
        cls,
        inputs: Inputs,
        places: Sequence[int],
        given: Mapping[int, Array],
        size: int,
        grids: Sequence[Any] = (None, None),
    ) -> "Plane":
        axes = [ColumnAxis.of(inputs, j, grid, size) for j, grid in zip(places, grids, strict=True)]
        return cls(inputs, axes, given)

    def image(self, values: Array) -> tuple[Array, Array, Array]:
        """The two axes' ticks, and the values at `rows` as a matrix."""
        x, y = (axis.ticks for axis in self.axes)
        return x, y, values.reshape(len(y), len(x))


class Raster(Plane):
    """A table with a row for each cell, in any order. Absent or incomplete cells stay blank."""

    shading = "nearest"

    def __init__(
        self, inputs: Inputs, places: Sequence[int], grid: Any, given: Mapping[int, Array]
    ) -> None:
        self.values = _read(inputs, grid, given)
        points = np.column_stack([self.values[place] for place in places])
        if len(np.unique(points, axis=0)) < len(points):
            names = " and ".join(map(inputs.name, places))
            raise ValueError(f"grid has several rows at the same {names}. Keep one for each cell.")
        if not len(points) or not np.ptp(points, axis=0).all():
            raise ValueError("grid must have complete rows at several values of each coordinate.")
        grids, self.cells = _lattice(points) or _nearest(points)
        axes = [
            ColumnAxis(j, inputs.columns[j], one, margin=(one[1] - one[0]) / 2)
            for j, one in zip(places, grids, strict=True)
        ]
        super().__init__(inputs, axes, given, varied=self.values)

    @property
    def rows(self) -> Array:
        rows = self.blank(len(self.values[self.axes[0].place]))
        rows[:, list(self.values)] = np.column_stack(list(self.values.values()))
        return rows

    def image(self, values: Array) -> tuple[Array, Array, Array]:
        return super().image(np.ma.masked_array(values[self.cells], self.cells < 0))


def _read(inputs: Inputs, grid: Any, given: Mapping[int, Array]) -> dict[int, Array]:
    """The encoded columns of the grid's complete rows. Those that are `given` are left out."""
    import pandas as pd

    table = read_table(grid, "grid")
    wanted = [j for j in range(len(inputs.columns)) if j not in given]
    if table.names is None or inputs.columns[0].name is None:
        rows = inputs.schema.encode(grid, "grid")
        return {j: rows[:, j] for j in wanted}
    found = {}
    for place in wanted:
        if (name := inputs.columns[place].name) in table.names:
            found[place] = table.column(table.names.index(name))
        elif place not in inputs.groups:
            raise ValueError(
                f"grid has no column {name!r}. Add it, or hold it with at={{{name!r}: value}}."
            )
    keep = ~np.any([pd.isna(values.array) for values in found.values()], axis=0)
    kept = {j: replace(one, array=one.exact[keep], integers=None) for j, one in found.items()}
    return {
        j: inputs.columns[j].encode(one, f"grid[{inputs.name(j)!r}]") for j, one in kept.items()
    }


def _lattice(points: Array) -> tuple[list[Array], Array] | None:
    """Evenly spaced grids through all the points, and the row in each cell, if there are such."""
    grids, indexes = [], []
    for values in points.T:
        distinct = np.unique(values)
        gaps = np.diff(distinct)
        gaps = gaps[gaps > np.ptp(distinct) / MOST_CELLS]  # smaller ones are rounding
        if not len(gaps):
            return None
        step = np.ptp(distinct) / np.rint(gaps / gaps.min()).sum()
        places = (values - distinct[0]) / step
        if np.abs(places - np.rint(places)).max() > 0.2:
            return None
        indexes.append(np.rint(places).astype(int))
        grids.append(distinct[0] + step * np.arange(indexes[-1].max() + 1))
    cells = np.full((len(grids[1]), len(grids[0])), -1)
    cells[indexes[1], indexes[0]] = np.arange(len(points))
    # Scattered points that were rounded lie on a lattice too, but have no neighbours on it.
    neighbours = np.sum((cells[1:] >= 0) & (cells[:-1] >= 0))
    return (grids, cells) if neighbours > len(points) / 4 else None


def _nearest(points: Array) -> tuple[list[Array], Array]:
    """Fine grids, with the nearest row in each cell unless that is far off."""
    from scipy.spatial import KDTree

    low, span = points.min(axis=0), np.ptp(points, axis=0)
    tree, steps = KDTree((points - low) / span), np.linspace(0, 1, PIXELS)
    spacing = np.median(tree.query(tree.data, [min(5, len(points))])[0])
    distances, cells = tree.query(np.stack(np.meshgrid(steps, steps), axis=-1))
    return list(low[:, None] + span[:, None] * steps), np.where(distances <= spacing, cells, -1)
