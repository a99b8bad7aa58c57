"""A learned covariance between the levels of a categorical column."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpframe.data import Claim, Key, as_count, as_levels
from gpframe.foundation.linalg import Array
from gpframe.kernels.base import PullBack
from gpframe.kernels.elementary import Elementary
from gpframe.kernels.pairs import Pairs
from gpframe.parameters import Default, Defaults, Scales, as_setting
from gpframe.priors import HalfNormal, Normal

if TYPE_CHECKING:
    import pandas as pd

MOST_UNRESTRICTED = 5  # levels; beyond this the default rank is 2
FEW_OUTPUTS, OUTPUT_ROWS = 5, 5  # levels; rows that a typical level has
GROUP_SIGMA = 0.5  # of the log of a small group's scale


def are_outputs(codes: Array) -> bool:
    """Whether the levels may each have their own units, and are not just many small groups."""
    counts = np.bincount(codes.astype(int))
    return bool(len(counts) <= FEW_OUTPUTS or np.median(counts) >= OUTPUT_ROWS)


@lru_cache(maxsize=32)
def _lower_triangle(rows: int, columns: int, diagonal: int) -> tuple[Array, ...]:
    return np.tril_indices(rows, diagonal, columns)


class Categorical(Elementary):
    """k(a, b) = amplitude² · scale[a] · scale[b] · R[a, b], for the levels of one column.

    Times a kernel of the other columns, it models one output per level (Bonilla, Chai and Williams
    2008). The first level's scale is 1 and `scales` are those of the rest; `scales=1` makes all
    alike. Each level has `rank` loadings w = sinh(loadings) on shared factors, so that

        R[a, b] = wₐ · w_b / √((1 + |wₐ|²) (1 + |w_b|²))    for a ≠ b.

    With `rank=0` the levels are independent. From one less than the number of levels, which is the
    default for up to five, the levels themselves are the factors and R is any correlation matrix.

    >>> kernel = Categorical(amplitude=1, scales=3, loadings=np.arctanh(0.5))
    >>> kernel(["rain", "snow"]).round(6)
    array([[1. , 1.5],
           [1.5, 9. ]])
    """

    takes_categories = True

    def __init__(
        self,
        amplitude: Any = None,
        scales: Any = None,
        loadings: Any = None,
        *,
        rank: int | None = None,
        levels: Any = None,
        columns: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(amplitude, columns=columns, name=name)
        if self.columns is not None and len(self.columns) > 1:
            raise ValueError("Categorical takes one column. For several, multiply one for each.")
        self.scales = as_setting(scales, "scales")
        self.loadings = as_setting(loadings, "loadings", positive=False)
        self.rank = None if rank is None else as_count(rank, "rank", 0)
        self.levels = as_levels(levels)

    @property
    def correlation(self) -> "pd.DataFrame":
        """R, with the levels as its rows and columns."""
        import pandas as pd

        if not self.levels or (len(self._places()[0]) and np.array(self.loadings).dtype != float):
            raise ValueError(
                "The correlation is not known yet. Fit the model, and find this kernel in "
                "posterior.model.kernel."
            )
        return pd.DataFrame(self._factors()[0], list(self.levels), list(self.levels))

    def formula(self, pairs: Pairs) -> Array:
        scales = self._scales()
        table = np.outer(scales, scales) * self._factors()[0]
        return np.asarray(table.ravel(), like=pairs.X)[self._cells(pairs)]

    def differentiate(self, pairs: Pairs) -> tuple[Array, PullBack]:
        size, cells, sds = len(self.levels), self._cells(pairs), self.amplitude * self._scales()
        R, U, norms = self._factors()

        def pull_back(G: Array, gradient: Array) -> None:
            totals = np.bincount(cells.ravel(), G.ravel(), size**2)
            if type(totals) is not np.ndarray:
                totals = np.array(totals.tolist())  # leaves any device
            by_R = totals.reshape(size, size) * np.outer(sds, sds)
            by_R = by_R + by_R.T
            by_sd = (by_R * R).sum(axis=1)
            np.fill_diagonal(by_R, 0)
            by_U = by_R @ U
            by_w = (by_U - U * (by_U * U).sum(axis=1, keepdims=True)) / norms
            rows, factors = self._places()
            anchors = np.where(rows == factors, self._angles(), 1.0)  # which move as their logs
            slopes = {
                "amplitude": by_sd,
                "scales": by_sd[1:],
                "loadings": by_w[rows, factors] * np.cosh(self._angles()) * anchors,
            }
            for name, slot in self.free.items():
                gradient[slot] += slopes[name] if isinstance(slot, slice) else slopes[name].sum()

        table = np.outer(sds, sds) * R
        return np.asarray(table.ravel(), like=pairs.X)[cells], pull_back

    def claims(self) -> Iterator[Claim]:
        yield Claim(self.columns[0] if self.columns else None, levels=self.levels)

    def scaled_columns(self) -> set[Key]:
        return set() if isinstance(self.scales, float) else set(self.columns or ())

    def adapt(self, scales: Scales) -> Self:
        (column,) = self.own_columns(scales)
        if self.levels not in (None, column.levels):
            raise ValueError(f"Two kernels give different levels for {column.place()}.")
        return self.replace(levels=column.levels)

    def defaults(self, scales: Scales) -> Defaults:
        # A few rows say too little of a group's scale to centre its prior.
        sizes, sigma = np.ones(len(self.levels)), GROUP_SIGMA
        if has_outputs := are_outputs(scales.X[:, self.active[0]]):
            each = (scales.within(self.active[0], code) for code in range(len(self.levels)))
            sizes, sigma = np.array([one.size for one in each]), 1.0
        ratios = [
            Default.around(ratio, (ratio / 1e4, ratio * 1e4), 1.5, sigma).but(column=str(level))
            for level, ratio in zip(self.levels[1:], sizes[1:] / sizes[0], strict=True)
        ]
        # Factors could swap, turn and change sign. Each is tied to one level, with a positive load.
        anchor = Default(0.5, (0.3, 1.5), (1e-4, 8.0), HalfNormal(1))
        other = Default.real(0.0, 1.0, 8.0).but(starts=(-1.5, 1.5), prior=Normal(0, 1))
        names = self.levels if self._is_unrestricted() else range(1, len(self.levels))
        # Many outputs usually have much in common, so the first factor's loadings share a mean.
        is_pooled = has_outputs and not self._is_unrestricted()
        first = other.but(pooled=True, typical=1.0) if is_pooled else other
        loadings = [
            (anchor if row == factor else other if factor else first).but(
                column=f"{self.levels[row]}, {names[factor]}"
            )
            for row, factor in zip(*self._places(), strict=True)
        ]
        return {name: each for name, each in (("scales", ratios), ("loadings", loadings)) if each}

    def notes(self) -> list[str]:
        R, pairs = self._factors()[0], list(combinations(range(len(self.levels)), 2))
        if not pairs or self.rank == 0:
            return []
        shown = (f"{self.levels[a]} and {self.levels[b]} {R[a, b]:.3f}" for a, b in pairs)
        table = f"see model.kernel.find({self.label!r}).correlation"
        return [
            f"correlations in {self.label}: {', '.join(shown) if len(pairs) <= 10 else table}",
            f"{self.label}'s loadings only encode those correlations, and its scales are each "
            f"level's sd relative to that of {self.levels[0]}",
        ]

    def _cells(self, pairs: Pairs) -> Array:
        last = len(self.levels) - 1  # a solver that measures distances may step beyond it
        left, right = pairs.sides(lambda X: X[:, self.active[0]].clip(0, last).astype(int))
        return left * len(self.levels) + right

    def _scales(self) -> Array:
        scales = np.ones(len(self.levels))
        scales[1:] = 1.0 if self.scales is None else self.scales
        return scales

    def _is_unrestricted(self) -> bool:
        size = len(self.levels)
        return size <= MOST_UNRESTRICTED if self.rank is None else self.rank >= size - 1

    def _width(self) -> int:
        if self._is_unrestricted():
            return len(self.levels)
        return 2 if self.rank is None else self.rank

    def _places(self) -> tuple[Array, ...]:
        """The level and the factor of each loading."""
        return _lower_triangle(len(self.levels), self._width(), -self._is_unrestricted())

    def _angles(self) -> Any:
        return 0.0 if self.loadings is None else self.loadings

    def _factors(self) -> tuple[Array, Array, Array]:
        """R; U, which gives R as U Uᵀ off the diagonal; and the lengths that U's rows had."""
        U = np.zeros((len(self.levels), self._width()))
        U[self._places()] = np.sinh(self._angles())
        norms = np.sqrt(1 + np.square(U).sum(axis=1, keepdims=True))
        if self._is_unrestricted():
            np.fill_diagonal(U, 1.0)
        U /= norms
        R = U @ U.T
        np.fill_diagonal(R, 1.0)
        return R, U, norms
