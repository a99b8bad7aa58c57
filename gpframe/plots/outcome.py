"""How a posterior's y is shown beside its f."""

from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.likelihoods import BernoulliLogit, BernoulliProbit
from gpframe.likelihoods.base import CENSORED, SIZES
from gpframe.likelihoods.classes import Classes
from gpframe.posterior import Posterior


class Outcome:
    """The training y, per unit of exposure or per trial where the rows have those."""

    def __init__(self, posterior: Posterior) -> None:
        if not isinstance(posterior, Posterior):
            raise TypeError(
                f"This plot needs a posterior, from model.fit(X, y): got {posterior!r}."
            )
        self.training = posterior.training
        self.likelihood = posterior.model.likelihood
        data = self.training.data
        self.known = {name: values for name, values in data.known.items() if name != CENSORED}
        self.censored = data.known.get(CENSORED, np.zeros(len(data)))
        self.values = per_unit(data.y, data.known)
        self.classes: tuple[Any, ...] = ()  # the two labels of a binary outcome
        if isinstance(self.likelihood, BernoulliLogit | BernoulliProbit):
            self.classes = self.likelihood.classes or (0, 1)
        self.labels: dict[Any, float] = {}  # of several classes, each with its value in y
        if isinstance(self.likelihood, Classes):
            self.labels = dict(zip(self.likelihood.classes, self.likelihood.codes, strict=True))
        self.is_f_plus_noise = self.likelihood.centred

    @property
    def name(self) -> str:
        name = self.training.y_name or "y"
        if self.classes:
            return f"Pr({name} = {self.classes[1]})"
        return " / ".join([name, *(size for size in SIZES if size in self.known)])

    def units(self, rows: int) -> dict[str, Array]:
        """Known values for new rows that leave y on the scale on which it is drawn."""
        return {
            name: np.full(rows, 1.0 if name in SIZES else np.median(values))
            for name, values in self.known.items()
        }


def per_unit(y: Array, known: dict[str, Any]) -> Array:
    size = next((np.ravel(known[name]) for name in SIZES if name in known), 1.0)
    return y / np.where(np.greater(size, 0), size, np.nan)
