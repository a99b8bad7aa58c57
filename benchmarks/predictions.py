"""Predictions.

The mean and sd of f at 100,000 new points of 8 columns, under an SE kernel with fixed parameters,
from a posterior that is already fitted. In brackets is the peak allocation of the calling process.
"""

import tracemalloc
from functools import partial

import numpy as np
from evidence import AMPLITUDE, COLUMNS, LENGTHSCALES, NOISE_SD, simulate
from harness import Case, Contender, main

POINTS = 100_000


def with_gpframe(n):
    from gpframe import Model
    from gpframe.kernels import SquaredExponential
    from gpframe.likelihoods import Gaussian

    model = Model(SquaredExponential(AMPLITUDE, LENGTHSCALES), Gaussian(noise_sd=NOISE_SD), mean=0)
    posterior = model.fit(*simulate(n))

    def predict(X):
        latent = posterior.latent(X)
        return latent.mean, latent.sd

    return traced_once(predict)


def with_sklearn(n):
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF

    kernel = AMPLITUDE**2 * RBF(LENGTHSCALES)
    model = GaussianProcessRegressor(kernel, alpha=NOISE_SD**2, optimizer=None).fit(*simulate(n))
    return traced_once(partial(model.predict, return_std=True))


def traced_once(predict):
    """The call to time, after a first one that warms it up and measures its memory."""
    X = np.random.default_rng(1).standard_normal((POINTS, COLUMNS))
    tracemalloc.start()
    predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return lambda: (predict(X), peak)


def summarise(result):
    moments, peak = result
    sample = np.array(moments)[:, :: POINTS // 10]
    return {"answer": sample.ravel().tolist(), "note": f"{peak / 1e6:,.0f} MB"}


def case(n):
    contenders = {
        "gpframe": Contender(partial(with_gpframe, n), warm_up=False),
        "scikit-learn": Contender(partial(with_sklearn, n), ["scikit-learn"], warm_up=False),
    }
    return Case(f"predict-{n}", f"n = {n:,}", contenders, 2, rounds=3, summarise=summarise)


if __name__ == "__main__":
    main([case(200), case(1000)])
