"""One state of a mixture, as its prior draws it and its sampler moves it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpframe.foundation.linalg import Array, Seed
from gpframe.mixtures import layout as at
from gpframe.mixtures.components import Clusters
from gpframe.mixtures.hyperpriors import parameter_names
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

    @classmethod
    def of(cls, labels: Array, theta: Array, coupling: Array) -> Self:
        mean, diagonal = theta[at.MEANS : at.MEANS + 2 * len(coupling)].reshape(2, -1)
        concentration, mean_count, dof = theta[: at.MEANS].tolist()
        return cls(labels, concentration, mean_count, dof, mean, coupling + np.diag(diagonal))

    @classmethod
    def draw(
        cls, settings: list[Setting], coupling: Array, rows: int, rng: np.random.Generator
    ) -> Self:
        d = len(coupling)
        names, least = parameter_names(d), [0, 0, d - 1, *[-np.inf] * d, *[0] * d]
        theta = np.array([_draw(*each, rng) for each in zip(settings, names, least, strict=True)])
        return cls.of(chinese_restaurant(rows, theta[at.CONCENTRATION], rng), theta, coupling)

    @property
    def n_clusters(self) -> int:
        return len(np.unique(self.labels))

    @property
    def theta(self) -> Array:
        numbers = [self.concentration, self.mean_count, self.dof]
        return np.concatenate([numbers, self.mean, self.scale.diagonal()])

    def draw_data(self, rng: Seed = None) -> Array:
        """(n, d): a new Gaussian for each cluster, and each row from its cluster's."""
        excess = self.dof - len(self.mean) + 1
        draw, seats, count, excesses = np.array([[0], [1], [self.mean_count], [excess]])
        base = (draw, seats, count, excesses, self.mean[None], self.scale[None])
        clusters = Clusters(*base, counts=np.zeros((1, 0)), spans=())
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
