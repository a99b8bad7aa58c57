"""What the likelihoods y = f + noise share: a scale, which may differ between levels."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from gpframe.data import Claim, Key, as_keys, as_levels
from gpframe.foundation.linalg import Array
from gpframe.likelihoods.base import Likelihood
from gpframe.parameters import Default, Defaults, Role, Scales
from gpframe.parameters.layout import Layout
from gpframe.priors import HalfNormal

NOISE_FLOOR = 1e-6  # the least noise that is learned, as a share of the spread of y
SHARPNESS = 8  # of the bend in the prior at the rounding error of y


class AdditiveNoise(Likelihood):
    """The parameter that `noise` names has one value, or one for each level of the column `by`.

    The formulas never see levels: `on` gives them the parameter with a value for each row.
    """

    noise: ClassVar[str]
    centred = True
    support = "real"
    link = "identity"
    by: Key | bool | None
    index: int | None = None  # where the column `by` lies in the encoded rows
    by_level: Any  # the parameter, with the levels along its first axis
    codes: Array  # the level of each row

    def set_by(self, by: Any, levels: Any) -> None:
        if by is not None and by is not False and self.noise in self.varying:
            raise ValueError(
                f"{self.noise} is a kernel, so leave by= out and let the kernel read that column."
            )
        keys = () if by is None or by is False else as_keys(by) or ()
        if len(keys) > 1:
            raise ValueError(f"by takes one column: got {by!r}.")
        self.by = keys[0] if keys else by
        self.levels = as_levels(levels)

    def used_columns(self) -> tuple[Key, ...]:
        return () if self.by is None or self.by is False else (self.by,)

    def claims(self) -> Iterator[Claim]:
        return (Claim(key, self.levels) for key in self.used_columns())

    def for_outputs(self, column: Key) -> Self:
        left_out = self.by is None and getattr(self, self.noise) is None
        return self.replace(by=column) if left_out else self

    def defaults(self, scales: Scales) -> Defaults:
        if not self.used_columns():
            return {self.noise: _default(scales)}
        (index,) = scales.schema.locate(self.used_columns())
        levels = enumerate(scales.schema.columns[index].levels)
        each = [_default(scales.within(index, code)).but(column=str(name)) for code, name in levels]
        return {self.noise: each}

    def resolve(self, layout: Layout, scales: Scales) -> Self:
        resolved = super().resolve(layout, scales)
        if not isinstance(resolved.slots.get(self.noise), slice):
            return resolved
        (index,) = scales.schema.locate(self.used_columns())
        levels, by_level = scales.schema.columns[index].levels, getattr(resolved, self.noise)
        if self.levels not in (None, levels):
            raise ValueError("The model must list the same levels throughout, in one order.")
        return resolved.replace(index=index, levels=levels, by_level=by_level).on(scales.X)

    def on(self, X: Array) -> Self:
        if self.index is None:
            return self
        return self.replace(codes=X[:, self.index].astype(int))._by_row(self.by_level)

    def bind(self, values: Array) -> Self:
        bound = super().bind(values)
        if self.index is None or self.noise not in self.free:
            return bound
        return bound._by_row(getattr(bound, self.noise))

    def _by_row(self, by_level: Array) -> Self:
        """Stacked values, (levels, points, 1), become (points, rows)."""
        by_row = by_level[self.codes] if by_level.ndim == 1 else by_level[self.codes, :, 0].T
        return self.replace(by_level=by_level, **{self.noise: by_row})

    def fixed(self, layout: Layout, values: Array) -> Self:
        return super().fixed(layout, values).replace(index=None, codes=np.zeros(0, int))


class _AboveRounding(HalfNormal):
    """The default prior where values of y are tied, as when it has a floor at 0.

    If f can make two tied rows alike, their density grows without bound as the noise shrinks. But a
    tie only shows that they agree to y's resolution. Below that, this prior cancels what ties gain.
    """

    def __init__(self, sd: float, rounding: float, ties: int) -> None:
        super().__init__(sd)
        self.rounding, self.ties = rounding, ties

    def _depth(self, x: Any) -> Any:
        return SHARPNESS * np.log(self.rounding / np.maximum(x, 1e-300))

    def log_density(self, x: Any) -> Any:
        return super().log_density(x) - self.ties / SHARPNESS * np.logaddexp(0, self._depth(x))

    def slope(self, x: Any) -> Any:
        return super().slope(x) + self.ties * special.expit(self._depth(x)) / x

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        x = super().sample(20 * count, rng)
        return rng.choice(x, count, p=special.softmax(self.log_density(x) - super().log_density(x)))

    def __repr__(self) -> str:
        return f"{HalfNormal(self.sd)!r} above {self.rounding:.2g}"


def _default(scales: Scales) -> Default:
    spread, (distinct, counts) = scales.spread, np.unique(scales.rough, return_counts=True)
    prior, floor = HalfNormal(2 * spread), 0.0
    # Ties that all the values share alike come from a symmetric design, and are no such sign.
    if len(counts) > 1 and (ties := int(np.maximum(counts - np.median(counts), 0).sum())):
        floor = float(np.median(np.diff(distinct))) / 12**0.5
        prior = _AboveRounding(prior.sd, floor, ties)
    bounds = (NOISE_FLOOR * spread, 100 * scales.size)
    return Default(spread / 4, (spread / 30, spread), bounds, prior, floor=floor, role=Role.NOISE)
