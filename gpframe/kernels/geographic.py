"""A stationary kernel on the globe."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpframe.data import Claim, Key
from gpframe.foundation.linalg import Array
from gpframe.kernels.pairs import Pairs
from gpframe.kernels.rotation import DEGREE
from gpframe.kernels.stationary import Stationary, lengthscale_default
from gpframe.parameters import Defaults, Scales

EARTH_RADIUS = 6371.0088  # km: the mean radius


class Geographic(Stationary):
    """`kernel`, of the straight-line distance in km between places given in degrees.

    Chords keep every kernel valid on the whole globe, which great-circle distances do not (Gneiting
    2013). At 1,000 km the two differ by 0.1%. The lengthscale is one number, in km.

    >>> from gpframe.kernels import Matern12
    >>> kernel = Geographic(Matern12(amplitude=1, lengthscale=111.2), longitude=0, latitude=1)
    >>> kernel([[179.5, 0]], [[-179.5, 0]]).round(3)
    array([[0.368]])
    """

    columns: tuple[Key, Key]

    def __init__(self, kernel: Stationary, *, longitude: Key, latitude: Key) -> None:
        if not isinstance(kernel, Stationary) or kernel.columns is not None:
            raise TypeError(
                "Geographic takes one stationary kernel with no columns of its own, such as "
                f"Matern52(): got {kernel!r}. Form sums and products outside it."
            )
        if kernel.rotation is not None:
            raise ValueError(
                "Geographic has no rotation. Project the places onto a plane for that."
            )
        self.kernel, self.shapes = kernel, kernel.shapes  # type: ignore[misc]
        super().__init__(
            kernel.amplitude,
            kernel.lengthscale,
            isotropic=True,
            columns=(longitude, latitude),
            name=kernel.name,
            **{shape: getattr(kernel, shape) for shape in kernel.shapes},
        )

    def profile(self, r2: Array) -> Array:
        return self._inner().profile(r2)

    def profile_slope(self, r2: Array) -> Array:
        return self._inner().profile_slope(r2)

    def _bend(self, r2: Array) -> Array:
        return self._inner()._bend(r2)

    def shape_slope(self, name: str, r2: Array, K: Array) -> Array:
        return self._inner().shape_slope(name, r2, K)

    def squared_distance(self, pairs: Pairs) -> Array:
        left, right = pairs.sides(self.place)
        squares = [np.square(left[..., axis] - right[..., axis]) for axis in range(3)]
        return (squares[0] + squares[1] + squares[2]) * self.lengthscale**-2.0

    def distance_slopes(self, pairs: Pairs, columns: Any) -> Array:
        dz = np.stack([self._velocity(pairs.Z, index)[pairs.right] for index in columns])
        gap = np.subtract(*pairs.sides(self.place))
        return -2 * self.lengthscale**-2.0 * (gap * dz).sum(axis=-1)

    def distance_curvatures(self, pairs: Pairs, left: Any, right: Any) -> Array:
        dx = np.stack([self._velocity(pairs.X, index)[pairs.left] for index in left])
        dz = np.stack([self._velocity(pairs.Z, index)[pairs.right] for index in right])
        return -2 * self.lengthscale**-2.0 * (dx[:, None] * dz).sum(axis=-1)

    def defaults(self, scales: Scales) -> Defaults:
        places = self.place(scales.X)
        radii = np.linalg.norm(places - places[0], axis=1)
        spread = float(np.sqrt((places - places[0]).var(axis=0).sum() / 2)) or 1.0
        lengthscale = lengthscale_default(radii, spread, 2)
        return {"lengthscale": lengthscale, **super(Stationary, self).defaults(scales)}

    def claims(self) -> Iterator[Claim]:
        yield Claim(self.columns[0], limits=(-360.0, 360.0), meaning="a longitude in degrees")
        yield Claim(self.columns[1], limits=(-90.0, 90.0), meaning="a latitude in degrees")

    def arguments(self) -> dict[str, Any]:
        return {"kernel": self._inner(), "longitude": self.columns[0], "latitude": self.columns[1]}

    def notes(self) -> list[str]:
        return [f"the lengthscale of {self.label} is in km"]

    def outline(self) -> str:
        return f"Geographic({self.kernel.outline()})"

    def _inner(self) -> Stationary:
        names = ("amplitude", "lengthscale", "name", *self.shapes)
        return self.kernel.replace(**{name: getattr(self, name) for name in names})

    def place(self, X: Array) -> Array:
        """(n, 3): km from the centre of the Earth."""
        east, north = (X[:, index] * DEGREE for index in self.active)
        ring = np.cos(north)
        return EARTH_RADIUS * np.stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)], 1)

    def _velocity(self, X: Array, index: int) -> Array:
        """d place / d degree. A quarter turn differentiates a sine or a cosine."""
        if index not in self.active:
            return np.zeros((len(X), 3))
        turned = X.copy()
        turned[:, index] += 90
        velocity = self.place(turned) * DEGREE
        if index == self.active[0]:
            velocity[:, 2] = 0
        return velocity
