"""Emulators of three noiseless test functions, against scikit-learn with ten restarts.

The functions are as in Surjanovic and Bingham's Virtual Library of Simulation Experiments.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.stats import qmc

from gpframe import Model
from gpframe.kernels import Matern52, SquaredExponential


def borehole(X):
    rw, r, Tu, Hu, Tl, Hl, L, Kw = X.T
    log = np.log(r / rw)
    return 2 * np.pi * Tu * (Hu - Hl) / (log * (1 + 2 * L * Tu / (log * rw**2 * Kw) + Tu / Tl))


def otl_circuit(X):
    Rb1, Rb2, Rf, Rc1, Rc2, beta = X.T
    Vb1, gain = 12 * Rb2 / (Rb1 + Rb2), beta * (Rc2 + 9)
    return ((Vb1 + 0.74) * gain + 11.35 * Rf + 0.74 * Rf * gain / Rc1) / (gain + Rf)


def ishigami(X):
    return np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2


RANGES = {
    borehole: (
        [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
        [0.15, 50000, 115600, 1110, 116, 820, 1680, 12045],
    ),
    otl_circuit: ([50, 25, 0.5, 1.2, 0.25, 50], [150, 70, 3, 2.5, 1.2, 300]),
    ishigami: ([-np.pi] * 3, [np.pi] * 3),
}


def by_sklearn(X, y, Z, nu):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    kernel = 1.0 * kernels.Matern(np.ones(X.shape[1]), nu=nu)
    regressor = GaussianProcessRegressor(
        kernel, n_restarts_optimizer=10, normalize_y=True, random_state=0
    )
    centre, spread = X.mean(axis=0), X.std(axis=0)
    return regressor.fit((X - centre) / spread, y).predict((Z - centre) / spread, return_std=True)


def design(function, runs, seed):
    rng, (low, high) = np.random.default_rng([seed, runs]), RANGES[function]
    X = qmc.scale(qmc.LatinHypercube(len(low), rng=rng).random(runs), low, high)
    Z = rng.uniform(low, high, (1000, len(low)))
    return X, function(X), Z, function(Z)


def measure(function, runs, seed, smooth):
    X, y, Z, truth = design(function, runs, seed)
    f = Model(SquaredExponential() if smooth else Matern52()).fit(X, y).latent(Z)
    (lower, upper), (mean, sd) = f.interval(0.95), by_sklearn(X, y, Z, np.inf if smooth else 2.5)
    return {
        "function": function.__name__.replace("_", " "),
        "runs": runs,
        "RMSE": np.sqrt(np.mean((f.mean - truth) ** 2)),
        "scikit-learn's RMSE": np.sqrt(np.mean((mean - truth) ** 2)),
        "coverage": np.mean((lower <= truth) & (truth <= upper)),
        "scikit-learn's coverage": np.mean(np.abs(mean - truth) < 1.96 * sd),
    }


def table(seeds, smooth=False):
    cases = [(f, runs, seed) for f in RANGES for runs in (20, 40, 60, 100) for seed in range(seeds)]
    rows = pd.DataFrame([measure(*case, smooth) for case in cases])
    means = rows.groupby(["function", "runs"], sort=False).mean()
    means.insert(0, "RMSE ratio", means.pop("RMSE") / means.pop("scikit-learn's RMSE"))
    return means


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--smooth", action="store_true", help="use the squared exponential")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(table(arguments.seeds, arguments.smooth).round(2).to_string())
