"""A resolved likelihood as inference sees it, if rows are censored or a parameter varies."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from gpframe.distributions.marginals import Marginals
from gpframe.foundation.linalg import Array
from gpframe.likelihoods.base import CENSORED, Likelihood
from gpframe.likelihoods.density import differences
from gpframe.likelihoods.gaussian import Gaussian
from gpframe.likelihoods.quadrature import product_rule

LEAST_LOG = -1e4  # stands for the log of a tail probability that has underflowed
# For predictions: the Gauss–Hermite nodes that suit a parameter's log, up to each variance of it.
NODES = {0.003: 3, 0.05: 5, 0.3: 9, np.inf: 21}


def observation(likelihood: Likelihood, known: dict[str, Array]) -> Any:
    """The likelihood of rows that have these `known` values."""
    inner: Any = Censored(likelihood) if CENSORED in known else likelihood
    return Varied(inner) if likelihood.varying else inner


class _Wrapper:
    """It answers as `inner` does, but for the methods that it has itself."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # pickle asks for these before there is an `inner`
            raise AttributeError(name)
        return getattr(self.inner, name)


class _Wrapped(_Wrapper):
    is_gaussian = False

    def bind(self, values: Array) -> Self:
        return type(self)(self.inner.bind(values))

    def on(self, X: Array) -> Self:
        return type(self)(self.inner.on(X))

    def mapped(self, change: Callable[[Any], Array]) -> Self:
        return type(self)(self.inner.mapped(change))

    def replace(self, **changes: Any) -> Self:
        return type(self)(self.inner.replace(**changes))

    def slope(self, y: Array, f: Array, **known: Any) -> Array:
        return self.derivatives(y, f, **known)[0]


class Censored(_Wrapped):
    """A row whose value lies above y counts by Pr(Y > y | f), and one below by Pr(Y < y | f)."""

    one_sided = prefers_ep = True
    nodes = Likelihood.nodes

    def outline(self) -> str:
        return f"censored {self.inner.outline()}"

    def log_density(self, y: Array, f: Array, censored: Any = 0.0, **known: Any) -> Array:
        found = self.inner.log_density(y, f, **known)
        with np.errstate(divide="ignore", over="ignore"):
            if np.any(above := censored > 0):
                upper = self.inner.log_survival(y, f, **known)
                found = np.where(above, np.maximum(upper, LEAST_LOG), found)
            if np.any(below := censored < 0):
                lower = self.inner.log_cdf(self.inner.just_below(y), f, **known)
                found = np.where(below, np.maximum(lower, LEAST_LOG), found)
        return found

    def derivatives(
        self, y: Array, f: Array, censored: Any = 0.0, **known: Any
    ) -> tuple[Array, ...]:
        log_density = partial(self.log_density, y, censored=censored, **known)
        return differences(log_density, f, self.inner.landmark(y, **known)[1])

    @property
    def has_closed_tilt(self) -> bool:
        return isinstance(self.inner, Gaussian)

    def tilted(self, y: Array, mean: Array, variance: Array, **known: Any) -> tuple[Array, ...]:
        if not self.has_closed_tilt:
            return Likelihood.tilted(self, y, mean, variance, **known)  # type: ignore[arg-type]
        side, known = known.get(CENSORED, 0), _seen(known)
        beyond = self.inner.tilted_beyond(y, mean, variance, side, **known)
        return tuple(np.where(side == 0, self.inner.tilted(y, mean, variance, **known), beyond))

    def predict(self, mean: Array, variance: Array, censored: Any = 0.0, **known: Any) -> Any:
        marginals = self.inner.predict(mean, variance, **known)
        return _Bounds(marginals, censored, self.inner.just_below)

    def draw(self, f: Array, rng: np.random.Generator, **known: Any) -> Array:
        return self.inner.draw(f, rng, **_seen(known))

    def moments(self, f: Array, **known: Any) -> tuple[Array, Array]:
        return self.inner.moments(f, **_seen(known))

    def landmark(self, y: Array, **known: Any) -> tuple[Any, Any]:
        return self.inner.landmark(y, **_seen(known))

    def rough_latent(self, y: Array, **known: Any) -> Array:
        return self.inner.rough_latent(y, **_seen(known))

    def first_sites(self, y: Array, **known: Any) -> Array:
        return self.inner.first_sites(y, **_seen(known))


def _seen(known: dict[str, Any]) -> dict[str, Any]:
    return {name: values for name, values in known.items() if name != CENSORED}


class _Bounds(_Wrapper):
    """Marginals that score a censored value by the probability of lying beyond it."""

    def __init__(self, inner: Marginals, censored: Any, just_below: Callable[[Array], Array]):
        self.inner, self.censored, self.just_below = inner, censored, just_below

    def log_density(self, values: Array) -> Array:
        if not np.any(self.censored):
            return self.inner.log_density(values)
        cdf = self.inner.cdf(np.where(self.censored < 0, self.just_below(values), values))
        tail = np.maximum(np.where(self.censored < 0, cdf, 1 - cdf), np.finfo(float).tiny)
        return np.where(self.censored == 0, self.inner.log_density(values), np.log(tail))

    def mix(self, weights: Array) -> "_Bounds":
        return _Bounds(self.inner.mix(weights), self.censored, self.just_below)


class Varied(_Wrapped):
    """Its f has a first axis of latent functions: f itself, and then each parameter that varies."""

    log_concave = False

    def given(self, functions: Sequence[Array] | Array) -> Any:
        """The likelihood of f alone, where the others have these values."""
        pairs = zip(self.varied, self.varying.values(), functions, strict=True)
        return self.inner.replace(**{name: one.parameter(g) for name, one, g in pairs})

    def log_density(self, y: Array, f: Any, **known: Any) -> Array:
        return self.given(f[1:]).log_density(y, f[0], **known)

    def derivatives(self, y: Array, f: Array, **known: Any) -> tuple[Array, ...]:
        """In each function, with the others held."""

        def along(index: int, g: Array) -> Array:
            return self.log_density(y, [*f[:index], g, *f[index + 1 :]], **known)

        others = [differences(partial(along, j), f[j], 1.0) for j in range(1, len(f))]
        own = self.given(f[1:]).derivatives(y, f[0], **known)
        return tuple(np.swapaxes(np.array([own, *others]), 0, 1))

    def draw(self, f: Array, rng: np.random.Generator, **known: Any) -> Array:
        return self.given(f[1:]).draw(f[0], rng, **known)

    def moments(self, f: Array, **known: Any) -> tuple[Array, Array]:
        return self.given(f[1:]).moments(f[0], **known)

    def predict(self, mean: Array, variance: Array, **known: Any) -> Marginals:
        """A mixture over Gauss–Hermite nodes of the other functions."""
        counts = [next(n for most, n in NODES.items() if v.max() <= most) for v in variance[1:]]
        (_, z, weights), shape = product_rule(tuple(counts)), (-1, *[1] * mean[0].ndim)
        others = mean[1:, None] + np.sqrt(variance[1:, None]) * z.reshape(len(z), *shape)
        own = (np.broadcast_to(moment[0], others.shape[1:]) for moment in (mean, variance))
        marginals = self.given(others).predict(*own, **known)
        return marginals.mix(weights.reshape(shape))

    def first_sites(self, y: Array, **known: Any) -> Array:
        """Each other function starts at its typical value, about as surely as a row tells it."""
        others = [np.outer([1.0, one.typical], np.ones(len(y))) for one in self.varying.values()]
        return np.stack([self.inner.first_sites(y, **known), *others], axis=1)
