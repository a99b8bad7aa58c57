"""Which rows become inducing points."""

import numpy as np
import pytest
from solvers.inducing.surfaces import points_of, surface

from gpframe import Model
from gpframe.kernels import Linear, Matern52, SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.solvers import InducingPoints
from gpframe.solvers.inducing import points


def test_each_point_is_where_the_variance_is_greatest():
    (X, y), kernel = surface(200), Matern52(1, 1) + Linear(0.2)
    Z = points_of(Model(kernel, mean=0, solver=InducingPoints(15)), X, y)
    np.testing.assert_array_equal(Z[0], X[kernel.diagonal(X).argmax()])
    for count in range(1, 15):
        given_them = Model(kernel, Gaussian(0), mean=0).fit(Z[:count], np.zeros(count))
        np.testing.assert_array_equal(Z[count], X[given_them.latent(X).variance.argmax()])


def test_a_far_row_outside_the_pool_is_found(monkeypatch):
    monkeypatch.setattr(points, "pool_size", lambda count: 4 * count)
    X, y = surface(5000)
    X[[17, 4000]] = [[30, 30], [-20, 5]]
    Z = points_of(Model(Matern52(1, 2), solver=InducingPoints(40)), X, y)
    assert {30, -20} <= set(Z[:, 0])


@pytest.mark.parametrize("lengthscale", [1e-4, 1e4])
def test_points_spread_over_sorted_rows_at_a_poor_lengthscale(lengthscale):
    x = np.linspace(0, 1, 1000)
    Z = points_of(Model(SquaredExponential(1, lengthscale), solver=InducingPoints(40)), x, x)
    assert len(np.unique(Z)) == 40
    assert np.diff(np.sort([0, *Z[:, 0], 1])).max() < 0.2
