"""Random features: complex functions φ whose products φ(x) conj φ(z) average to k(x, z).

A stationary kernel's are waves whose frequencies come from its spectrum (Rahimi and Recht, 2007).
Independent features add and multiply as their kernels do.
"""

from collections.abc import Callable
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
from scipy import special

from gpframe.foundation.linalg import Array
from gpframe.kernels.algebra import Kernel, Product, Sum
from gpframe.kernels.categorical import Categorical
from gpframe.kernels.centred import Interaction
from gpframe.kernels.elementary import Constant, Linear, White
from gpframe.kernels.geographic import Geographic
from gpframe.kernels.groups import RandomEffect
from gpframe.kernels.oscillator import Oscillator
from gpframe.kernels.periodic import Periodic, harmonic_shares
from gpframe.kernels.rotation import turned
from gpframe.kernels.stationary import Stationary
from gpframe.kernels.trend import Trend

Features = Callable[[Array], Array]  # from (m, columns) encoded rows to (m, count)

BITS = 12
STEP = 2 * np.pi / 2**BITS
CIRCLE = np.exp(1j * STEP * np.arange(2**BITS))
RADII = np.geomspace(1e-4, 1e6, 321)  # the cells of a spectrum, in radians per lengthscale
FAR = 1e14  # steps around the circle, beyond which a point has no phase to speak of


class FeatureSampler:
    """Draws `count` features of any resolved kernel. Phases count from the encoded row `origin`."""

    def __init__(self, count: int, origin: Array, rng: np.random.Generator) -> None:
        self.count, self.origin, self.rng = count, origin[None], rng

    def __call__(self, kernel: Any) -> Features:
        kind = type(kernel)  # a subclass may have another formula, unless it is a profile
        if isinstance(kernel, Stationary):
            return self.stationary(kernel)
        if kind in (Sum, Product):
            return _joined(np.add if kind is Sum else np.multiply, *map(self, kernel.parts))
        if kind is Interaction:
            return _joined(np.multiply, *map(self.centred, kernel.parts, kernel.averages))
        if kind is Periodic:
            return self.periodic(kernel)
        if kind is Oscillator:
            return self.oscillation(kernel.active, kernel.amplitude**2, *kernel.rates)
        if kind is Trend:
            steady = self.linear(kernel.active, kernel.centre, kernel.growth)
            return _joined(np.add, self.oscillation(kernel.active, *kernel.drift), steady)
        if kind is Linear:
            return self.linear(kernel.active, kernel.centre, kernel.amplitude)
        if kind is Constant:
            return self.finite(_ones, np.array([[kernel.amplitude**2]]))
        if kind is White or (kind is RandomEffect and not kernel.sloped):
            return self.groups(kernel.groups, kernel.amplitude)
        if kind is RandomEffect:
            within = self.finite(kernel.design, kernel.covariance())
            return _joined(np.multiply, self.groups(kernel.groups, 1.0), within)
        if kind is Categorical:
            levels = np.tile(np.arange(len(kernel.levels))[:, None], self.origin.shape[1])
            table = self.mixed(kernel.matrix(1.0 * levels))
            return partial(_by_level, kernel.active[0], table)
        raise _no_features(kernel, "its formula is not one of the library's")

    def stationary(self, kernel: Stationary) -> Features:
        dimensions = _coordinates(kernel, self.origin).shape[1]
        shapes = {name: float(getattr(kernel, name)) for name in kernel.shapes}
        unit = kernel.replace(amplitude=1.0, lengthscale=1.0, **shapes)
        masses = _spectrum(unit.replace(rotation=None), dimensions)
        radii, sizes = self.from_cells(RADII, kernel.amplitude**2 * masses)
        directions = self.rng.standard_normal((dimensions, self.count))
        frequencies = directions * (radii / np.linalg.norm(directions, axis=0))
        return self.waves(partial(_coordinates, kernel), frequencies, sizes)

    def periodic(self, kernel: Periodic) -> Features:
        shape, sizes, harmonics = len(kernel.active), kernel.amplitude, []
        for lengthscale in np.full(shape, kernel.lengthscale):
            chosen, size = self.choose(harmonic_shares(lengthscale))
            harmonics.append(chosen * self.rng.choice([-1, 1], self.count))
            sizes = sizes * size
        frequencies = np.array(harmonics) * (2 * np.pi / np.full(shape, kernel.period))[:, None]
        return self.waves(partial(_columns, kernel.active), frequencies, sizes)

    def oscillation(
        self, columns: Any, variance: float, frequency: float, damping: float
    ) -> Features:
        """The spectrum is in proportion to 1 / ((ω² − frequency²)² + (2 damping ω)²)."""
        ratio = damping / frequency
        peak = 1 + ratio * np.sinh(np.linspace(-20, 20, 401))
        wide = np.geomspace(1e-4 / (1 + ratio), 1e5 * (1 + ratio), 400)
        edges = np.union1d(wide, peak[np.abs(peak - 1) < 0.5])
        middle = np.sqrt(edges[1:] * edges[:-1])
        masses = np.diff(edges) / ((middle**2 - 1) ** 2 + (2 * ratio * middle) ** 2)
        radii, sizes = self.from_cells(frequency * edges, variance * masses / masses.sum())
        frequencies = radii * self.rng.choice([-1, 1], (1, self.count))
        return self.waves(partial(_columns, columns), frequencies, sizes)

    def linear(self, columns: Any, centre: Array, amplitude: Any) -> Features:
        variances = np.full(len(columns), amplitude) ** 2
        return self.finite(partial(_columns, columns, centre=centre), np.diag(variances))

    def groups(self, columns: Any, amplitude: float) -> Features:
        multipliers = self.rng.integers(2**64, size=self.count, dtype=np.uint64) | np.uint64(1)
        return partial(_hashed, columns, multipliers, amplitude * self.phases(self.count))

    def centred(self, kernel: Kernel, average: Any) -> Features:
        features = self(kernel)
        mean = average.weights @ features(average.rows(kernel, self.origin.shape[1]))
        return _joined(np.add, features, partial(_expansion, _ones, -mean[None]))

    def finite(self, basis: Callable[[Array], Array], covariance: Array) -> Features:
        """For the kernel basis(x)ᵀ covariance basis(z)."""
        return partial(_expansion, basis, self.mixed(covariance))

    def mixed(self, covariance: Array) -> Array:
        """Columns that have this covariance."""
        sds = np.sqrt(covariance.diagonal())
        units = np.where(sds > 0, sds, 1.0)
        sizes, vectors = np.linalg.eigh(covariance / np.outer(units, units))
        root = sds[:, None] * vectors * np.sqrt(np.maximum(sizes, 0))
        return root @ self.phases((len(root), self.count))

    def waves(self, place: Callable[[Array], Array], frequencies: Array, sizes: Array) -> Features:
        amplitudes = sizes * self.phases(self.count)
        return partial(_waves, place, place(self.origin), frequencies / STEP, amplitudes)

    def phases(self, shape: Any) -> Array:
        return self.rng.choice(CIRCLE, shape)

    def from_cells(self, edges: Array, masses: Array) -> tuple[Array, Array]:
        cells, sizes = self.choose(masses)
        lower, upper = edges[cells], edges[cells + 1]
        return lower * (upper / lower) ** self.rng.random(len(cells)), sizes

    def choose(self, masses: Array) -> tuple[Array, Array]:
        """Places by stratified importance sampling, and the roots of their weights.

        Half go to the spectrum's tails. Among many rows, what is left uncertain in f lies there.
        """
        if not masses.any():
            return np.zeros(self.count, int), np.zeros(self.count)
        tempered = masses**0.2
        proposal = (masses / masses.sum() + tempered / tempered.sum()) / 2
        levels = (self.rng.permutation(self.count) + self.rng.random(self.count)) / self.count
        chosen = np.searchsorted(ends := np.cumsum(proposal), levels * ends[-1])
        return chosen, np.sqrt(masses[chosen] / proposal[chosen])


@lru_cache(maxsize=64)
def _spectrum(kernel: Stationary, dimensions: int) -> Array:
    """The variance in each cell of `RADII`.

    A profile that is valid in any number of columns is a mixture of squared exponentials
    (Schoenberg, 1938), whose spectra are normal. The mixture is found by least squares.
    """
    from scipy.optimize import nnls

    r2, rates = np.append(0, np.geomspace(1e-12, 1e8, 400)), 2 ** np.arange(-27, 40, 0.5)
    mixture, error = nnls(np.exp(-np.outer(r2, rates)), kernel.profile(r2), maxiter=10_000)
    if error > 1e-2 * mixture.sum():
        raise _no_features(kernel, "its profile is no mixture of squared exponentials")
    rates, mixture = rates[mixture > 0], mixture[mixture > 0]
    beyond = special.gammaincc(dimensions / 2, RADII[1:-1, None] ** 2 / (4 * rates)) @ mixture
    return np.maximum(-np.diff([mixture.sum(), *beyond, 0.0]), 0.0)


def _no_features(kernel: Kernel, why: str) -> ValueError:
    return ValueError(
        f"Draws that can be called need the spectrum of {kernel.outline()}, and {why}. "
        "Draw at all the points together, with latent(X).sample(count)."
    )


def _coordinates(kernel: Stationary, X: Array) -> Array:
    """Points between which the kernel's r is the plain distance."""
    points = kernel.place(X) if isinstance(kernel, Geographic) else X[:, kernel.active]
    if kernel.rotation is not None:
        points = np.column_stack(turned(points[:, 0], points[:, 1], kernel.rotation))
    return points / kernel.lengthscale


def _columns(columns: Any, X: Array, centre: Any = 0.0) -> Array:
    return X[:, columns] - centre


def _ones(X: Array) -> Array:
    return np.ones((len(X), 1))


def _expansion(basis: Callable[[Array], Array], coefficients: Array, X: Array) -> Array:
    return (basis(X) @ coefficients.view(float)).view(complex)


def _by_level(column: int, table: Array, X: Array) -> Array:
    return table[X[:, column].astype(int)]


def _joined(operation: Any, *parts: Features) -> Features:
    return partial(_reduced, operation, parts)


def _reduced(operation: Any, parts: tuple[Features, ...], X: Array) -> Array:
    return reduce(operation, (part(X) for part in parts))


def _waves(place: Any, origin: Array, frequencies: Array, amplitudes: Array, X: Array) -> Array:
    """amplitudes · exp(i STEP x · frequencies), to 1e-14.

    A table and a short series take a quarter of the time of NumPy's sine and cosine.
    """
    limit = FAR / (np.abs(frequencies).max() or 1.0)
    steps = np.dot(np.clip(place(X) - origin, -limit, limit), frequencies)
    nearest = np.rint(steps)
    steps -= nearest
    square, waves = steps * steps, np.empty(steps.shape, complex)
    np.subtract(1, square * (STEP**2 / 2), out=waves.real)
    np.multiply(steps, STEP - square * (STEP**3 / 6), out=waves.imag)
    waves *= CIRCLE.take(nearest.astype(np.int64) & (len(CIRCLE) - 1))
    waves *= amplitudes
    return waves


def _hashed(columns: Any, multipliers: Array, amplitudes: Array, X: Array) -> Array:
    """Phases that are equal for equal rows, and otherwise unrelated."""
    key = np.zeros(len(X), np.uint64)
    for column in columns:
        key ^= (X[:, column] + 0.0).view(np.uint64)  # adding 0 makes −0 and 0 alike
        for multiplier in multipliers[:3]:
            key = (key ^ (key >> np.uint64(31))) * multiplier + multipliers[3]
    return amplitudes * CIRCLE[(key[:, None] * multipliers) >> np.uint64(64 - BITS)]
