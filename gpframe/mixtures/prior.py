"""One state of a mixture, as its prior draws it and its sampler moves it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpframe.foundation.linalg import Array, Seed
from gpframe.mixtures import layout as at
from gpframe.mixtures.base import correlation_of
from gpframe.mixtures.components import Clusters, bartlett, scale_of
from gpframe.mixtures.hyperpriors import parameter_names
from gpframe.mixtures.levels import Levels
from gpframe.mixtures.restaurant import chinese_restaurant
from gpframe.parameters import Setting
from gpframe.priors import Prior


@dataclass(frozen=True)
class MixtureState:
    """A partition of n rows, the concentration, and the numbers of the base."""

    labels: Array
    concentration: float
    mean_count: float
    dof: float
    mean: Array
    scale: Array
    lkj_shape: float = np.inf

    @classmethod
    def of(cls, labels: Array, packed: Array, d: int) -> Self:
        mean, diagonal = packed[at.MEANS : at.MEANS + 2 * d].reshape(2, d)
        concentration, mean_count, dof, lkj_shape = packed[: at.MEANS].tolist()
        scale = scale_of(diagonal, packed[at.MEANS + 2 * d :].reshape(d, d))
        return cls(labels, concentration, mean_count, dof, mean, scale, lkj_shape)

    @classmethod
    def draw(
        cls, settings: list[Setting], correlation: Array, rows: int, rng: np.random.Generator
    ) -> Self:
        d = len(correlation)
        names, least = parameter_names(d), [0, 0, d - 1, 0, *[-np.inf] * d, *[0] * d]
        theta = np.array([_draw(*each, rng) for each in zip(settings, names, least, strict=True)])
        if theta[at.LKJ] < np.inf:  # a Wishart matrix has such correlations
            root = bartlett(2 * theta[at.LKJ, None], d, rng)[0]
            correlation = correlation_of(root.T @ root)
        labels = chinese_restaurant(rows, theta[at.CONCENTRATION], rng)
        return cls.of(labels, np.append(theta, correlation), d)

    @property
    def n_clusters(self) -> int:
        return len(np.unique(self.labels))

    @property
    def packed(self) -> Array:
        """All but the labels, as the sampler holds them."""
        numbers = [self.concentration, self.mean_count, self.dof, self.lkj_shape]
        correlation = correlation_of(self.scale).ravel()
        return np.concatenate([numbers, self.mean, self.scale.diagonal(), correlation])

    def draw_data(self, rng: Seed = None) -> Array:
        """(n, d): a new Gaussian for each cluster, and each row from its cluster's."""
        excess = self.dof - len(self.mean) + 1
        draw, seats, count, excesses = np.array([[0], [1], [self.mean_count], [excess]])
        base = (draw, seats, count, excesses, self.mean[None], self.scale[None])
        none = Levels(np.empty((0, 1)), np.array([-1]))
        clusters = Clusters(*base, counts=np.zeros((1, 0)), levels=none)
        each = clusters.take(np.zeros(self.labels.max() + 1, int))
        return each.draw_rows(self.labels, np.random.default_rng(rng))


def require_stated(settings: list[Setting], d: int) -> None:
    pairs = zip(parameter_names(d), settings, strict=True)
    if names := {name: None for name, one in pairs if not isinstance(one, float | Prior)}:
        raise ValueError(
            f"Without data there is no prior for what was left out: {', '.join(names)}. "
            "Give each a number or a prior."
        )


def _draw(setting: Setting, name: str, least: float, rng: np.random.Generator) -> float:
    if not isinstance(setting, Prior):
        assert isinstance(setting, float)
        return setting
    for count in (1, 100, 100_000):  # the sampler cuts a prior off at `least`, and so must this
        values = setting.sample(count, rng)
        if np.any(values > least):
            return float(values[values > least][0])
    raise ValueError(f"{name} must exceed {least:g}, where {setting!r} has almost no mass.")
