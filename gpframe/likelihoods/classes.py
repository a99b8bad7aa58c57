"""What likelihoods of several classes share: reading their labels."""

from typing import Any, ClassVar, Self

import numpy as np

from gpframe.data import as_levels, read_column
from gpframe.data.columns import (
    labels_of,
    refuse_lookalikes,
    refuse_missing,
    sorted_levels,
)
from gpframe.distributions import Distribution
from gpframe.distributions.classes import ClassDistribution
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array
from gpframe.foundation.report import list_some
from gpframe.likelihoods.base import Likelihood
from gpframe.likelihoods.links import Logit
from gpframe.likelihoods.supports import refuse, suggestion

MOST_CLASSES = 100  # that are taken from y without being listed


class Classes(Likelihood):
    """y is one of `classes`. Inside, a class is its code: itself, or its place from 0."""

    ordered: ClassVar[bool]
    support, link = "classes", "logit"
    log_concave = one_sided = prefers_ep = True
    classes: Any

    def set_classes(self, classes: Any) -> None:
        self.classes = as_levels(classes)
        if classes is not None and len(self.classes) < 2:
            raise ValueError(f"classes must list two labels or more: got {classes!r}.")

    @lazy
    def codes(self) -> Array:
        """Numbers in rising order stand for themselves, so that a mean rating is in their units."""
        is_text = any(isinstance(label, str) for label in self.classes)
        if is_text or not self.ordered or list(self.classes) != sorted(self.classes):
            return np.arange(float(len(self.classes)))
        return np.array(self.classes, dtype=float)

    def adapt(self, y: Any) -> Self:
        if self.classes is not None:
            return self
        values, name = read_column(y, "y")[0], type(self).__name__
        refuse_missing(values.array, "y")
        seen = dict.fromkeys(labels_of(values.exact))
        if len(seen) > MOST_CLASSES or (len(seen) > 20 and 2 * len(seen) > len(values.array)):
            raise ValueError(
                f"y has {len(seen):,} different values, too many for {name}() to take as classes "
                f"unless you list them in classes=. {suggestion(values.array)}"
            )
        if values.categories is None:
            refuse_lookalikes(seen, "y", "list them in classes=")
            classes = sorted_levels(seen)
        else:
            listed = labels_of(values.categories)
            classes = tuple(label for label in listed if label in seen or values.ordered)
        if self.ordered and not values.ordered and any(isinstance(label, str) for label in seen):
            raise ValueError(
                f"The order of {list_some(classes)} is not known. List them from lowest to highest "
                "in classes=, or give y an ordered categorical type. Softmax() needs no order."
            )
        if len(classes) < 2:
            raise ValueError(f"y has one class, {classes[0]!r}. List them all in classes=.")
        return self.replace(classes=classes)

    def encode(self, y: Any) -> Any:
        values = read_column(y, "y")[0]
        refuse_missing(values.array, "y")
        labels, codes = labels_of(values.exact), dict(zip(self.classes, self.codes, strict=True))
        for row in (row for row, label in enumerate(labels) if label not in codes):
            cure = "List every class in classes=, if the training rows lack some."
            refuse(np.array(labels, dtype=object), row, f"one of {list_some(self.classes)}", cure)
        return np.array([codes[label] for label in labels]) if np.ndim(y) else codes[labels[0]]

    def is_possible(self, y: Array, **_: Any) -> Array:
        return np.isin(y, self.codes)

    def distribution(self, *arguments: Any, **options: Any) -> Distribution:
        options |= {"classes": self.classes, "codes": self.codes, "ordered": self.ordered}
        return ClassDistribution(*arguments, encode=self.encode, **options)

    def latent_spread(self, signal: Array) -> float:
        return float(np.hypot(np.std(signal), Logit.width))

    def latent_reach(self, size: float) -> float:
        return 30 * Logit.width
