"""Frames and scikit-learn's interface.

What a pandas frame, a Polars frame and `GPRegressor` cost, as multiples of the same work on NumPy
arrays. The data are 1,000 simulated rows in 4 columns, and the model is `Model(Matern52())`. A fit
learns every parameter. Predictions are at 1,000 new rows, and must agree to 1e-6.
"""

from functools import partial

import numpy as np
from harness import Case, Contender, main

ROWS, NAMES = 1000, ["a", "b", "c", "d"]


def work(interface, task):
    import pandas as pd

    from gpframe import Model
    from gpframe.kernels import Matern52
    from gpframe.sklearn import GPRegressor

    rng = np.random.default_rng(0)
    X, Z = rng.uniform(0, 3, (2, ROWS, len(NAMES)))
    y = np.sin(X @ [2, 1, 0.5, 0.2]) + rng.normal(0, 0.1, ROWS)
    if interface == "pandas":
        X, Z = (pd.DataFrame(rows, columns=NAMES) for rows in (X, Z))
        y = pd.Series(y)
    if interface == "Polars":
        import polars as pl

        X, Z = (pl.DataFrame(rows, NAMES) for rows in (X, Z))
        y = pl.Series(y)

    if interface == "GPRegressor":
        regressor = GPRegressor().fit(X, y)
        return {
            "fit": lambda: GPRegressor().fit(X, y).posterior_.log_marginal_likelihood,
            "mean": lambda: regressor.predict(Z)[:5],
            "sd": lambda: regressor.predict(Z, return_std=True)[1][:5],
        }[task]
    posterior = Model(Matern52()).fit(X, y)
    return {
        "fit": lambda: Model(Matern52()).fit(X, y).log_marginal_likelihood,
        "mean": lambda: posterior.predictive(Z).mean[:5],
        "sd": lambda: posterior.predictive(Z).sd[:5],
    }[task]


def case(interface, task, title):
    contenders = {
        "gpframe": Contender(partial(work, interface, task)),
        "arrays": Contender(partial(work, "arrays", task)),
    }
    key = f"{task}-{interface.lower()}"
    return Case(key, f"{title}, through {interface}", contenders, at_most=1.1, rounds=7)


if __name__ == "__main__":
    titles = {"fit": "A fit", "mean": "Means", "sd": "Means and sds"}
    interfaces = ("pandas", "Polars", "GPRegressor")
    main([case(one, task, title) for task, title in titles.items() for one in interfaces])
