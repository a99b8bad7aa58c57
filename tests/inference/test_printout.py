import numpy as np

from gpframe import Model
from gpframe.kernels import Categorical, Matern32
from gpframe.likelihoods import Gaussian
from gpframe.solvers import InducingPoints

X = np.linspace(0, 5, 30)


def test_an_approximate_fit_is_not_headed_exact():
    model = Model(Matern32(1, 2), Gaussian(0.3))
    assert repr(model.fit(X, np.sin(X))).splitlines()[0].endswith("Exact")
    approximate = model.replace(solver=InducingPoints(20)).fit(X, np.sin(X))
    assert repr(approximate).splitlines()[0].endswith("Gaussian, InducingPoints approximation")


def test_loadings_are_explained():
    model = Model(Categorical(1, 1, 0.5), Gaussian(0.3))
    assert "loadings only encode" in repr(model.fit(["a", "b"] * 15, np.sin(X)))
