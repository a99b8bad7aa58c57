"""Effects that differ from group to group, as in a mixed model."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from gpframe.data import Claim, Key, as_keys
from gpframe.data.repeats import Repeats
from gpframe.foundation.linalg import Array
from gpframe.foundation.report import plural
from gpframe.kernels.base import PullBack
from gpframe.kernels.elementary import STEP, White, amplitude_for
from gpframe.kernels.pairs import Columns, Pairs
from gpframe.parameters import Default, Defaults, Scales, as_origin, as_setting, place_origin
from gpframe.parameters.layout import Slot
from gpframe.priors import Normal

# Few groups say little about a correlation, and its best value is then often ±1. This prior is
# close to LKJ(2), which keeps it inside.
CORRELATION = Default(0.0, (-0.3, 0.3), (-0.999, 0.999), Normal(0, 0.6), positive=False, unit=0.3)


class RandomEffect(White):
    """An offset for each group, of sd `amplitude`: lme4's `(1 | g)`, or with `slopes`, `(x | g)`.

    k(x, z) = φ(x)ᵀ Σ φ(z) within a group and 0 between groups, where φ is 1 and then each slope's
    column less its `origin`. Several `columns` name a group jointly, which nests one in another.
    An unseen group is a new draw. Kernels without `columns=` pass the groups' columns by.

    Σ has the sds `amplitude` and `slope_sd`, and a `correlation` for each pair of effects. That of
    two slopes is partial: given the offset and the earlier slopes. The origin is 0, or the first
    date. Where 0 lies further from a column's values than their range, it is their mean.

    >>> kernel = RandomEffect(2, slope_sd=1, correlation=0, columns="who", slopes="day")
    >>> kernel({"who": ["Ann", "Ann", "Bo"], "day": [1, 2, 1]})
    array([[5., 6., 0.],
           [6., 8., 0.],
           [0., 0., 5.]])
    """

    columns: tuple[Key, ...] | None
    centre: Array  # the origin, as the rows are encoded
    about: str  # the groups, in words

    def __init__(
        self,
        amplitude: Any = None,
        slope_sd: Any = None,
        correlation: Any = None,
        *,
        columns: Any = None,
        slopes: Any = None,
        origin: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(amplitude, columns=columns, name=name)
        self.slope_sd = as_setting(slope_sd, "slope_sd")
        self.correlation = as_setting(correlation, "correlation", positive=False)
        self.slopes, self.origin = as_keys(slopes), as_origin(origin)
        if self.slopes and not self.columns:
            raise ValueError("Say which column holds the groups: RandomEffect(columns=).")
        if not self.slopes and (slope_sd, correlation, origin) != (None, None, None):
            raise ValueError("slope_sd, correlation and origin need slopes=, the slopes' columns.")
        each = self.correlation if isinstance(self.correlation, tuple) else (self.correlation,)
        if any(isinstance(one, float) and abs(one) > 1 for one in each):
            raise ValueError(f"correlation must lie between -1 and 1: got {correlation!r}.")

    @property
    def groups(self) -> Columns:
        return self.active[: len(self.columns or (0,))]

    @property
    def sloped(self) -> Columns:
        """Where the slopes' columns lie in the encoded rows."""
        return self.active[len(self.groups) :]

    def covariance(self) -> Array:
        """Σ: the covariance of one group's offset and slopes."""
        size = 1 + len(self.sloped)
        root, sds = np.eye(size), np.full(size, self.amplitude)
        if self.sloped:
            sds[1:], root[np.tril_indices(size, -1)] = self.slope_sd, self.correlation
            # Any partial correlations in (−1, 1) give a valid Σ (Lewandowski and others, 2009).
            root[:, 1:] *= np.sqrt(np.cumprod(1 - np.tril(root, -1) ** 2, axis=1))[:, :-1]
        return root @ root.T * np.outer(sds, sds)

    def evaluate(self, pairs: Pairs) -> Array:
        if not self.sloped:
            return super().evaluate(pairs)
        left = (self.design(pairs.X) @ self.covariance())[pairs.left]
        right = self.design(pairs.Z)[pairs.right]
        return self.formula(pairs) * sum(
            left[..., j] * right[..., j] for j in range(left.shape[-1])
        )

    def differentiate(self, pairs: Pairs) -> tuple[Array, PullBack]:
        if not self.sloped:
            return super().differentiate(pairs)

        def pull_back(G: Array, gradient: Array) -> None:
            within = np.nonzero(self.formula(pairs))
            left, right = (
                np.broadcast_to(side, (*pairs.shape, side.shape[-1]))[within]
                for side in pairs.sides(self.design)
            )
            in_covariance = (left.T * G[within]) @ right
            for name, slot in self.free.items():
                slopes = [np.vdot(in_covariance, one) for one in self._covariance_slopes(name)]
                gradient[slot] += slopes if isinstance(slot, slice) else slopes[0]

        return self.evaluate(pairs), pull_back

    def _covariance_slopes(self, name: str) -> Iterator[Array]:
        """∂Σ in each number of a parameter: in the log of an sd, or in a correlation itself."""
        value = getattr(self, name)
        for step in STEP * np.eye(np.size(value)).reshape(-1, *np.shape(value)):
            moved = (
                value + s if name == "correlation" else value * np.exp(s) for s in (step, -step)
            )
            above, below = (self.replace(**{name: one}).covariance() for one in moved)
            yield (above - below) / (2 * STEP)

    def design(self, X: Array) -> Array:
        """φ at each row."""
        return np.column_stack([np.ones(len(X)), X[:, self.sloped] - self.centre])

    def slope(self, pairs: Pairs, index: int) -> Array:
        if index not in self.sloped:
            return super().slope(pairs, index)
        with_slope = self.covariance()[1 + self.sloped.index(index)]
        return self.formula(pairs) * (self.design(pairs.X) @ with_slope)[pairs.left]

    def curvature(self, pairs: Pairs, index: int) -> Array:
        if index not in self.sloped:
            return super().curvature(pairs, index)
        return self.formula(pairs) * self.covariance().diagonal()[1 + self.sloped.index(index)]

    def used_columns(self) -> tuple[Key, ...] | None:
        return self.columns and (*self.columns, *(self.slopes or ()))

    def claims(self) -> Iterator[Claim]:
        yield from (Claim(key, holds="ids") for key in self.columns or (None,))
        yield from (Claim(key, holds="numbers") for key in self.slopes or ())

    def labels(self) -> list[str]:
        """A lone column's name picks it out too."""
        names = [key for key in self.columns or () if isinstance(key, str)]
        return [self.label, *names * (len(self.groups) == 1)]

    def adapt(self, scales: Scales) -> Self:
        columns, values = self.own_columns(scales), scales.X[:, self.sloped]
        count = len(Repeats.of(scales.X[:, self.groups]).first)
        names = " and ".join(repr(column.label) for column in columns[: len(self.groups)])
        kernel = self.replace(about=f"{plural(count, 'group')} of column {names}")
        if not self.sloped:
            return kernel
        for column in (columns := columns[len(self.groups) :]):
            column.require_numeric("A slope")
        far = np.abs(values).min(axis=0) > np.ptp(values, axis=0)
        origin, centre = place_origin(self.origin, columns, far * values.mean(axis=0))
        return kernel.replace(origin=self.origin if origin == 0 else origin, centre=centre)

    def defaults(self, scales: Scales) -> Defaults:
        if not self.sloped:
            return {}
        names = [column.label for column in self.own_columns(scales)[len(self.groups) :]]
        sizes = np.sqrt(np.mean(self.design(scales.X)[:, 1:] ** 2, axis=0))
        effects, pairs = ["offset", *names], zip(*np.tril_indices(len(names) + 1, -1), strict=True)
        return {
            "slope_sd": [
                amplitude_for(scales, float(size)).but(column=name)
                for size, name in zip(sizes, names, strict=True)
            ],
            "correlation": [
                CORRELATION.but(column=f"{effects[j]}, {effects[i]}") for i, j in pairs
            ],
        }

    def amplitude_default(self, scales: Scales, others: Defaults) -> Default:
        return amplitude_for(scales, 1.0)

    def scale_slots(self) -> list[Slot] | None:
        names = ["amplitude", *["slope_sd"] * bool(self.sloped)]
        return [self.free[name] for name in names] if self.free.keys() >= set(names) else None

    def notes(self) -> list[str]:
        at = "" if self.origin is None else f", with offsets taken at {self.origin}"
        return [f"{self.label}: {self.about}{at}"]
