"""Heavy-tailed noise."""

from typing import Any

import numpy as np
from scipy import special

from gpframe.distributions.marginals import StudentMarginals, student_log_density
from gpframe.foundation.linalg import Array
from gpframe.likelihoods.noise import AdditiveNoise
from gpframe.likelihoods.varying import as_parameter
from gpframe.parameters import Default, Defaults, Scales
from gpframe.priors import Gamma


class StudentT(AdditiveNoise):
    """y = f + scale · t, with t Student's on `dof` degrees of freedom: outliers pull on f little.

    Left out, `dof` is learned above 2. `scale` may be a kernel, and `by` is as for `Gaussian`.
    """

    noise = "scale"

    def __init__(
        self, scale: Any = None, dof: Any = None, *, by: Any = None, levels: Any = None
    ) -> None:
        self.scale = as_parameter(scale, "scale")
        self.dof = as_parameter(dof, "dof")
        self.set_by(by, levels)

    def log_density(self, y: Array, f: Array, **_: Any) -> Array:
        return student_log_density((y - f) / self.scale, self.dof) - np.log(self.scale)

    def derivatives(self, y: Array, f: Array, **_: Any) -> tuple[Array, ...]:
        gap, square = y - f, self.dof * self.scale**2
        total = square + gap**2
        weight = (self.dof + 1) / total
        second = weight * (gap**2 - square) / total
        return weight * gap, second, 2 * weight * gap * (gap**2 - 3 * square) / total**2

    def draw(self, f: Array, rng: np.random.Generator, **_: Any) -> Array:
        return f + self.scale * rng.standard_t(self.dof, f.shape)

    def landmark(self, y: Array, **_: Any) -> tuple[Any, Any]:
        return y, self.scale * np.minimum(np.sqrt(self.dof) / 2, 1)

    def cdf(self, y: Array, f: Array, **_: Any) -> Array:
        return special.stdtr(self.dof, (y - f) / self.scale)

    def log_survival(self, y: Array, f: Array, **_: Any) -> Array:
        return self.log_cdf(f, y)

    def moments(self, f: Array, **_: Any) -> tuple[Array, Array]:
        return f, StudentMarginals(f, self.scale**2 + 0 * f, self.dof).variance

    def predictive_moments(self, mean: Array, variance: Array, **_: Any) -> tuple[Array, Array]:
        return mean, variance + self.moments(mean)[1]

    def rough_location(self, mean: Array, variance: Array, **_: Any) -> tuple[Array, Array]:
        return mean, np.sqrt(variance + 1.5 * self.scale**2)

    def rough_latent(self, y: Array, **_: Any) -> Array:
        """y, but a gross outlier counts as the median, lest it set the scale of every default."""
        low, middle, high = np.quantile(y, [0.1, 0.5, 0.9])
        return np.where(np.abs(y - middle) > (5 * (high - low) or np.inf), middle, y)

    def defaults(self, scales: Scales) -> Defaults:
        dof = Default(4.0, (3.0, 10.0), (2.0, 1e3), Gamma(2, 0.1))
        return super().defaults(scales) | {"dof": dof}
