"""Ordered classes, such as ratings."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import special

from gpframe.distributions.classes import ClassMarginals
from gpframe.foundation.linalg import Array
from gpframe.likelihoods.binary import BernoulliLogit
from gpframe.likelihoods.classes import Classes
from gpframe.likelihoods.links import Logit
from gpframe.parameters import Default, Defaults, Scales, as_setting
from gpframe.parameters.layout import Layout


class Ordinal(Classes):
    """Proportional odds: Pr(y ≤ class k | f) = 1 / (1 + exp(f − cutpoint k)).

    y may be numbers, or an ordered categorical type; or `classes` lists its labels from lowest to
    highest. The lowest cutpoint is `first`, which is 0 if the mean learns the level of f. `gaps`
    holds the distance between the cutpoints below and above each of the middle classes.
    """

    ordered = True

    def __init__(self, classes: Any = None, *, first: Any = None, gaps: Any = None) -> None:
        self.set_classes(classes)
        self.first = as_setting(first, "first", positive=False)
        self.gaps = as_setting(gaps, "gaps")

    @property
    def _has_list(self) -> bool:
        """Whether the first axis of `gaps` is the classes. Any other is draws or rows."""
        return isinstance(self.gaps, tuple) or isinstance(self.slots.get("gaps"), slice)

    def _cutpoints(self) -> list[Any]:
        cutpoints = [self.first]
        for index in range(len(self.classes) - 2):
            cutpoints.append(cutpoints[-1] + (self.gaps[index] if self._has_list else self.gaps))
        return cutpoints

    def _ends(self, y: Array) -> tuple[Array, Array]:
        """The cutpoints below and above each y."""
        cutpoints, codes = self._cutpoints(), self.codes[1:]
        if isinstance(cutpoints[-1], float):  # and so are all, unless they vary with draws or rows
            ends, places = np.array([-np.inf, *cutpoints, np.inf]), codes.searchsorted(y, "right")
            return ends[places], ends[places + 1]
        lower: Any = -np.inf
        upper: Any = np.inf
        pairs = list(zip(codes, cutpoints, strict=True))
        for (code, cutpoint), (other, higher) in zip(pairs, pairs[::-1], strict=True):
            lower, upper = np.where(y >= code, cutpoint, lower), np.where(y < other, higher, upper)
        return lower, upper

    def log_density(self, y: Array, f: Array, **_: Any) -> Array:
        lower, upper = self._ends(y)
        walls = Logit.log_probability(f - lower) + Logit.log_probability(upper - f)
        return walls + np.log(-np.expm1(lower - upper))

    def derivatives(self, y: Array, f: Array, **_: Any) -> tuple[Array, ...]:
        lower, upper = self._ends(y)
        below, above = Logit.derivatives(f - lower), Logit.derivatives(upper - f)
        return below[0] - above[0], below[1] + above[1], below[2] - above[2]

    def draw(self, f: Array, rng: np.random.Generator, **_: Any) -> Array:
        score = rng.logistic(f)
        return self.codes[sum(1 * (score > cutpoint) for cutpoint in self._cutpoints())]

    def cdf(self, y: Array, f: Array, **_: Any) -> Array:
        return (y >= self.codes[0]) * Logit.probability(self._ends(y)[1] - f)

    def landmark(self, y: Array, **_: Any) -> tuple[Any, Any]:
        lower, upper = self._ends(y)
        lower = np.where(np.isfinite(lower), lower, upper)
        return np.where(np.isfinite(upper), (lower + upper) / 2, lower), Logit.width

    def moments(self, f: Array, **_: Any) -> tuple[Array, Array]:
        marginals = self.predict(f, 0 * f)
        return marginals.mean, marginals.variance

    def predict(self, mean: Array, variance: Array, **_: Any) -> ClassMarginals:
        above = BernoulliLogit().predictive_moments
        shares = [above(mean - cutpoint, variance)[0] for cutpoint in self._cutpoints()]
        shares = [1 + 0 * shares[0], *shares, 0 * shares[0]]
        return ClassMarginals(np.maximum(-np.diff(shares, axis=0), 1e-16), self.codes)

    def mapped(self, change: Callable[[Any], Array]) -> Self:
        def changed(value: Any) -> Any:
            return change(value) if np.ndim(value) else value

        gaps = [changed(gap) for gap in self.gaps] if self._has_list else changed(self.gaps)
        return self.replace(first=changed(self.first), gaps=gaps)

    def rough_latent(self, y: Array, **_: Any) -> Array:
        """The logit of each class's middle rank, counted from the lowest cutpoint's."""
        places = np.searchsorted(self.codes, y)
        counts = np.bincount(places, minlength=len(self.classes)) + 0.5
        below = np.cumsum(counts) / counts.sum()
        return special.logit(below - counts / counts.sum() / 2)[places] - special.logit(below[0])

    def defaults(self, scales: Scales) -> Defaults:
        gap = Default.around(min(2.0, 8 / len(self.classes)), (1e-3, 1e3), reach=1.5)
        gaps = [gap.but(column=str(label)) for label in self.classes[1:-1]]
        first = Default.real(-float(np.mean(scales.signal)), 2 * Logit.width, 100.0)
        return {"first": first} | ({"gaps": gaps} if gaps else {})

    def resolve(self, layout: Layout, scales: Scales) -> Self:
        is_held = scales.has_constant and self.first is None
        return Classes.resolve(self.replace(first=0.0) if is_held else self, layout, scales)

    def notes(self) -> list[str]:
        cutpoints = zip(self.classes, self._cutpoints(), strict=False)
        order = "".join(f"{label} < {cutpoint:.3g} < " for label, cutpoint in cutpoints)
        return [f"classes and cutpoints: {order}{self.classes[-1]}"]
