"""One distribution per point, held as arrays whose last axis is the points."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import special

from gpframe.distributions.transforms import AXES, Transform
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import LOG_2PI, Array
from gpframe.foundation.memory import how_many_fit
from gpframe.foundation.parallel import in_threads


class Marginals(ABC):
    discrete = False
    axis = AXES["real"]  # the scale on which a continuous quantile is sought

    @property
    @abstractmethod
    def mean(self) -> Array: ...

    @property
    @abstractmethod
    def variance(self) -> Array: ...

    @abstractmethod
    def log_density(self, values: Array) -> Array: ...

    @abstractmethod
    def cdf(self, values: Array) -> Array: ...

    def cdf_and_density(self, values: Array) -> tuple[Array, Array]:
        return self.cdf(values), np.exp(self.log_density(values))

    def rough_location(self) -> tuple[Array, Array]:
        """A finite centre and width on the `axis`, from which to search for a quantile."""
        return self.mean, np.sqrt(self.variance)

    def mix(self, weights: Array) -> "Marginals":
        """The weighted average of these distributions, over their first axis."""
        return MixedMarginals(self, weights)

    def quantile(self, q: Any) -> Array:
        """The least value at which the cdf reaches q."""
        return self._secant(q) if self.discrete else self._newton(q, *self.rough_quantile(q))

    def quantiles(self, levels: Array) -> list[Array]:
        return [self.quantile(q) for q in levels]

    def rough_quantile(self, q: Any) -> tuple[Array, Array]:
        """Where to start the search, and how far off that may be."""
        centre, width = self.rough_location()
        return centre + special.ndtri(q) * width, width

    def _newton(self, q: Any, x: Array, width: Array) -> Array:
        """Newton's method on the cdf's normal score, which is nearly linear, kept in a bracket."""
        lower, upper = np.full(x.shape, -np.inf), np.full(x.shape, np.inf)
        target, done = special.ndtri(q), width <= 1e-13 * abs(x)
        for step in range(200):
            if done.all():
                break
            probability, density = self._unless(done, y := self.axis.inverse(x))
            done |= abs(probability - q) < 1e-12 * np.minimum(q, 1 - q)
            lower, upper = np.where(probability < q, (x, upper), (lower, x))
            with np.errstate(all="ignore"):
                score = special.ndtri(probability)
                slope = density / np.exp(self.axis.log_slope(y) - 0.5 * (score**2 + LOG_2PI))
                proposal = x + (target - score) / slope
                reach = width * 2.0**step
                trusted = (lower <= proposal) & (proposal <= upper) & (abs(proposal - x) <= reach)
                trusted &= np.isfinite(slope) & ((step < 8) | (step % 2 == 0))
                fallback = np.clip((lower + upper) / 2, x - reach, x + reach)
            x = np.where(done, x, np.where(trusted, proposal, fallback))
            # The error after a Newton step is below the square of the error before it.
            done |= trusted & (abs(target - score) < 5e-4)
            done |= upper - lower <= 1e-13 * (width + abs(x))
        return self.axis.inverse(x)

    def _unless(self, done: Array, values: Array) -> Any:
        """`cdf_and_density`, which may skip the points whose search has converged."""
        return self.cdf_and_density(values)

    def _secant(self, q: Any) -> Array:
        """For counts: the secant method on the cdf's normal score against log(y + 1).

        The quantile stays in (lower, upper]. Where a step fails or is slow, it bisects that range.
        """
        centre, width = self.rough_location()
        lower, upper = np.full(centre.shape, -1.0), np.full(centre.shape, 1e300)
        target, last_place, last_score = special.ndtri(q), np.nan, np.nan
        with np.errstate(all="ignore"):
            slope = np.sqrt(np.log1p((width / (centre + 1)) ** 2))  # as if y + 1 were log-normal
            guess = np.log1p(centre) + slope * (target - slope / 2)
            for step in range(200):
                unsettled = upper - lower > np.maximum(1, 1e-12 * lower)
                if not unsettled.any():
                    break
                trusted = np.isfinite(guess) & (step < 8 or step % 2 == 0)
                middle = np.sqrt(lower + 2) * np.sqrt(upper + 2) - 2
                x = np.ceil(np.where(trusted, np.expm1(guess), middle)).clip(lower + 1, upper - 1)
                probability = self.cdf(np.where(unsettled, x, -1))  # below 0 it costs nothing
                reached = probability >= q
                lower = np.where(unsettled & ~reached, x, lower)
                upper = np.where(unsettled & reached, x, upper)
                place, score = np.log1p(x), special.ndtri(probability)
                secant = (place - last_place) / (score - last_score)
                slope = np.where(secant > 0, secant, slope)
                guess, last_place, last_score = place + slope * (target - score), place, score
        return upper


class NormalMarginals(Marginals):
    """N(location, square_scale). A variance of 0 is a point mass."""

    def __init__(self, location: Array, square_scale: Array) -> None:
        self.location, self.square_scale = location, square_scale

    @property
    def mean(self) -> Array:
        return self.location

    @property
    def variance(self) -> Array:
        return self.square_scale

    @lazy
    def scale(self) -> Array:
        return np.sqrt(np.maximum(self.square_scale, np.finfo(float).tiny))

    def _standardise(self, values: Array) -> Array:
        return (values - self.location) / self.scale

    def log_density(self, values: Array) -> Array:
        with np.errstate(over="ignore"):  # away from a point mass it is −inf
            return self._standard_log_density(self._standardise(values)) - np.log(self.scale)

    def _standard_log_density(self, z: Array) -> Array:
        return -0.5 * (z * z + LOG_2PI)

    def cdf(self, values: Array) -> Array:
        return special.ndtr(self._standardise(values))

    def cdf_and_density(self, values: Array) -> tuple[Array, Array]:
        z = values - self.location  # in place from here: a mixture has a million of these
        z /= self.scale
        cdf = special.ndtr(z)
        np.square(np.clip(z, -30, 30, out=z), out=z)
        z += LOG_2PI
        z *= -0.5
        return cdf, np.divide(np.exp(z, out=z), self.scale, out=z)

    def rough_location(self) -> tuple[Array, Array]:
        return self.location, self.scale

    def quantile(self, q: Any) -> Array:
        return self.location + special.ndtri(q) * np.sqrt(self.square_scale)


class StudentMarginals(NormalMarginals):
    """location + scale · t, with t Student's on `dof` degrees of freedom."""

    def __init__(self, location: Array, square_scale: Array, dof: Any) -> None:
        super().__init__(location, square_scale)
        self.dof = dof

    @property
    def variance(self) -> Array:
        finite = self.square_scale * self.dof / np.maximum(self.dof - 2, 1e-100)
        return np.where((self.dof > 2) | (self.square_scale == 0), finite, np.inf)

    def _standard_log_density(self, z: Array) -> Array:
        return student_log_density(z, self.dof)

    cdf_and_density = Marginals.cdf_and_density

    def cdf(self, values: Array) -> Array:
        return special.stdtr(self.dof, self._standardise(values))

    def quantile(self, q: Any) -> Array:
        return self.location + special.stdtrit(self.dof, q) * np.sqrt(self.square_scale)


class IntegratedMarginals(Marginals):
    """Marginals whose mean and variance come from one numerical integral, which is made once."""

    @abstractmethod
    def find_moments(self) -> tuple[Array, Array]: ...

    @lazy
    def _moments(self) -> tuple[Array, Array]:
        return self.find_moments()

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def variance(self) -> Array:
        return self._moments[1]


class TransformedMarginals(IntegratedMarginals):
    """The distribution of y, where transform.forward(y) is `normal`."""

    def __init__(self, normal: NormalMarginals, transform: Transform) -> None:
        self.normal, self.transform, self.axis = normal, transform, AXES[transform.support]

    def find_moments(self) -> tuple[Array, Array]:
        return self.transform.moments(self.normal.mean, self.normal.variance)

    def log_density(self, values: Array) -> Array:
        y, transform = self.axis.inside(values), self.transform
        found = self.normal.log_density(transform.forward(y)) + transform.log_slope(y)
        return np.where(self.axis.contains(values), found, -np.inf)

    def cdf(self, values: Array) -> Array:
        found = self.normal.cdf(self.transform.forward(self.axis.inside(values)))
        return np.where(self.axis.contains(values), found, values >= self.axis.bounds[1])

    def rough_location(self) -> tuple[Array, Array]:
        centre, width = self.normal.rough_location()
        if self.transform is self.axis:
            return centre, width
        y = self.transform.inverse(centre)
        stretch = np.exp(self.axis.log_slope(y) - self.transform.log_slope(y))
        return self.axis.forward(y), width * stretch

    def quantile(self, q: Any) -> Array:
        return self.transform.inverse(self.normal.quantile(q))


class MixedMarginals(Marginals):
    """Σₛ weightsₛ · componentₛ, over the first axis. Weights are (draws, 1) or (draws, points)."""

    def __init__(self, components: Marginals, weights: Array) -> None:
        self.components, self.weights = components, weights
        self.discrete, self.axis = components.discrete, components.axis

    def _average(self, values: Array) -> Array:
        return np.einsum("s...,s...->...", self.weights, values)

    @lazy
    def mean(self) -> Array:
        return self._average(self.components.mean)

    @lazy
    def variance(self) -> Array:
        return self._average(self.components.variance + (self.components.mean - self.mean) ** 2)

    def rough_location(self) -> tuple[Array, Array]:
        centres, own = self._components_location
        centre = self._average(centres)
        return centre, np.sqrt(own**2 + self._average(np.square(centres - centre)))

    def quantiles(self, levels: Array) -> list[Array]:
        most = how_many_fit(6 * self._components_location[0].size)
        return in_threads(self.quantile, levels, most)

    def rough_quantile(self, q: Any) -> tuple[Array, Array]:
        guess, width = super().rough_quantile(q)
        centres, own = self._components_location
        # A mixture of near point masses, such as sampled f, has its quantile at one of them.
        if np.ndim(q) == 0 and (spiky := own < 1e-3 * width).any():
            weights = np.broadcast_to(self.weights, centres.shape)[:, spiky]
            steps = np.quantile(centres[:, spiky], q, 0, weights=weights, method="inverted_cdf")
            guess[spiky], width = steps, np.where(spiky, own, width)
        return guess, width

    @lazy
    def _components_location(self) -> tuple[Array, Array]:
        """Each component's centre, and their root mean square width."""
        centres, widths = self.components.rough_location()
        return centres, np.sqrt(self._average(widths * widths))

    def log_density(self, values: Array) -> Array:
        return special.logsumexp(self.components.log_density(values), axis=0, b=self.weights)

    def cdf_and_density(self, values: Array) -> tuple[Array, Array]:
        cdf, density = map(self._average, self.components.cdf_and_density(values))
        return cdf, density

    def _unless(self, done: Array, values: Array) -> Any:
        """Draws of f make a cdf nearly a staircase, on which a few points need many steps."""
        normals, left = self.components, np.flatnonzero(~done)
        is_plain = type(normals) is NormalMarginals and self.weights.shape[1:] == (1,)
        if not is_plain or values.shape != normals.mean.shape[1:] or len(left) > 0.8 * done.size:
            return self.cdf_and_density(values)
        both = np.broadcast_arrays(normals.mean, normals.variance)
        some = NormalMarginals(*(each.take(left, axis=1) for each in both)).mix(self.weights)
        found = np.full((2, done.size), np.nan)
        found[:, left] = some.cdf_and_density(values[left])
        return found

    def cdf(self, values: Array) -> Array:
        return np.minimum(self._average(self.components.cdf(values)), 1.0)


def student_log_density(t: Array, dof: Any) -> Array:
    constant = -special.betaln(dof / 2, 0.5) - 0.5 * np.log(dof)
    return constant - (dof + 1) / 2 * np.log1p(t**2 / dof)
