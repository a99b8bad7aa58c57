"""The base measure: the prior of each cluster's mean and covariance."""

from typing import Any

import numpy as np

from gpframe.foundation.immutable import Immutable
from gpframe.foundation.linalg import Array
from gpframe.foundation.report import plural
from gpframe.parameters import Days, Setting, as_setting
from gpframe.priors import Jeffreys


class NormalInverseWishart(Immutable):
    """Σ ~ InverseWishart(dof, scale), and μ | Σ ~ N(mean, Σ / mean_count).

    A number is fixed, a prior is sampled, and what is left out is sampled under a weak prior on the
    scale of the data. `mean` is one setting for all columns, or a list of one for each. So is
    `scale`, which then gives the diagonal; a fixed one may be a whole matrix. `dof` must exceed the
    number of columns less one, and a prior for it is cut off there.

    The scale's correlations R, which the clusters share, have the prior |R|^(lkj_shape − 1). If
    `scale` is given and `lkj_shape` is not, they are 0, or those of the given matrix.

    >>> NormalInverseWishart(mean=[0, 0], mean_count=0.1, dof=4, scale=np.eye(2))
    NormalInverseWishart(mean=[0, 0], mean_count=0.1, dof=4, scale=[[1, 0], [0, 1]])
    """

    def __init__(
        self,
        mean: Any = None,
        mean_count: Any = None,
        dof: Any = None,
        scale: Any = None,
        lkj_shape: Any = None,
    ) -> None:
        self.mean = _proper(as_setting(mean, "mean", positive=False), "mean")
        self.mean_count = one_setting(mean_count, "mean_count")
        self.dof = one_setting(dof, "dof")
        if np.ndim(np.asarray(scale, dtype=object)) == 2:
            self.scale: Any = _as_matrix(scale)
        else:
            self.scale = _proper(as_setting(scale, "scale"), "scale")
        self.lkj_shape = one_setting(lkj_shape, "lkj_shape")
        if self.lkj_shape is not None and any(isinstance(x, float) for x in self.by_column(1)[1]):
            raise ValueError(
                "With lkj_shape the whole scale is sampled, so none of it can be fixed. "
                "Give scale a prior, or leave one of the two out."
            )
        if self.width:
            self.require_width(self.width, "the mean")
            self.require_dof(self.width)

    @property
    def width(self) -> int | None:
        """The number of columns, if the mean or the scale says."""
        return next((len(v) for v in (self.mean, self.scale) if isinstance(v, tuple)), None)

    def require_width(self, width: int, source: str) -> None:
        for name, value in (("mean", self.mean), ("scale", self.scale)):
            if isinstance(value, tuple) and len(value) != width:
                columns = plural(len(value), "column")
                raise ValueError(f"The base's {name} is for {columns}, but {source} has {width}.")

    def require_dof(self, width: int) -> None:
        most = self.dof if isinstance(self.dof, float) else getattr(self.dof, "upper", None)
        if most is not None and most <= width - 1:
            raise ValueError(f"In {width} columns, dof must exceed {width - 1}: got {self.dof!r}.")

    def by_column(self, width: int) -> tuple[list[Setting], list[Setting], Array]:
        """The settings of the mean and of the scale's diagonal, and its correlations."""
        mean = list(self.mean) if isinstance(self.mean, tuple) else [self.mean] * width
        scale = list(self.scale) if isinstance(self.scale, tuple) else [self.scale] * width
        if isinstance(scale[0], tuple):
            matrix = np.array(scale)
            return mean, matrix.diagonal().tolist(), correlation_of(matrix)
        return mean, scale, np.eye(width)


def correlation_of(covariance: Array) -> Array:
    sd = np.sqrt(covariance.diagonal())
    return covariance / np.outer(sd, sd)


def one_setting(value: Any, name: str) -> Setting:
    setting = _proper(as_setting(value, name), name)
    if isinstance(setting, tuple | Days):
        raise ValueError(f"{name} must be one number or one prior: got {value!r}.")
    return setting


def _proper(setting: Any, name: str) -> Any:
    settings = setting if isinstance(setting, tuple) else [setting]
    if any(isinstance(one, Jeffreys) for one in settings):
        raise ValueError(
            f"Jeffreys() for the {name} leaves a mixture's posterior improper. "
            "Use a proper prior, or leave it out."
        )
    return setting


def _as_matrix(scale: Any) -> tuple[tuple[float, ...], ...]:
    rows = np.asarray(scale, dtype=object)
    matrix = np.array([as_setting(row, "scale", positive=False) for row in rows])
    if matrix.dtype == float and matrix.shape == matrix.T.shape and np.all(matrix.diagonal() > 0):
        correlation = correlation_of(matrix)
        if np.allclose(correlation, correlation.T) and np.linalg.eigvalsh(correlation)[0] > 1e-14:
            return tuple(map(tuple, ((matrix + matrix.T) / 2).tolist()))
    raise ValueError(
        "As a matrix, scale must hold numbers and be symmetric and positive definite: "
        f"got {np.asarray(scale).tolist()}."
    )
