"""The default fit.

`Model(Matern52()).fit(X, y)`, which averages over the parameters, and then the 95% intervals of f
at 200 new points. *Wave* has one column, *clustered* two and *wide* eight; nothing was tuned on
them. scikit-learn makes one start, from sensible values on standardised data, and gives a point
estimate, or is stopped after 45 s. In brackets is the RMSE of f: gpframe's may be no more than a
tenth worse. NumPyro samples the same posterior in 4 chains of 500 warm-up and 1,000 kept draws; its
compile time and its predictions are not counted. The last row fits 3,000 rows while another process
keeps one core busy.
"""

import time
import warnings
from functools import partial

import inputs
import numpy as np
from harness import ONE_THREAD, Case, Contender, main, one_core_busy, standardised

DATA = {
    "wave": partial(inputs.clustered, columns=1),
    "clustered": inputs.clustered,
    "wide": partial(inputs.wide, columns=8),
}


def simulate(data, rows):
    X, f = DATA[data](rows + 200)
    X = standardised(X)
    return X[:rows], inputs.noisy(f)[:rows], X[rows:], f[rows:]


def with_gpframe(data, rows, average=True):
    from gpframe import Model
    from gpframe.inference import Exact
    from gpframe.kernels import Matern52

    model, (X, y, Z, f) = Model(Matern52(), inference=Exact(average=average)), simulate(data, rows)
    return lambda: np.mean(model.fit(X, y).latent(Z).interval(0.95), axis=0) - f


def with_sklearn(data, rows):
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import Matern, WhiteKernel

    warnings.simplefilter("ignore")
    X, y, Z, f = simulate(data, rows)
    kernel = 1.0 * Matern(np.ones(X.shape[1]), nu=2.5) + WhiteKernel(0.1)
    model = GaussianProcessRegressor(kernel, normalize_y=True)
    return lambda: model.fit(X, y).predict(Z, return_std=True)[0] - f


def with_numpyro(data, rows):
    from hyperparameters import defaults_with_numpyro, unit_defaults

    sample = defaults_with_numpyro(lambda: unit_defaults(*simulate(data, rows)[:2]))
    return lambda: {"seconds": sample().seconds}


def beside_a_busy_core(data, rows):
    call = with_gpframe(data, rows)

    def run():
        with one_core_busy():
            start = time.perf_counter()
            return summarise(call()) | {"seconds": time.perf_counter() - start}

    return run


def summarise(errors):
    if isinstance(errors, dict):
        return errors
    rmse = float(np.sqrt(np.mean(errors**2)))
    return {"rmse": rmse, "note": f"{rmse:.3f}"}


def as_accurate(ours, theirs):
    return "more accurate" if ours["rmse"] > 1.1 * theirs.get("rmse", np.inf) else None


def case(key, title, data, rows, others, **target):
    contenders = {"gpframe": Contender(partial(with_gpframe, data, rows)), **others}
    title, options = (
        f"{data.capitalize()}, {rows:,} rows{title}",
        {"rounds": 3, "check": as_accurate},
    )
    return Case(f"{key}-{data}-{rows}", title, contenders, summarise=summarise, **options, **target)


def cases():
    from sampling import FOR_NUMPYRO

    for data in DATA:
        for rows in (500, 2000):
            peer = partial(with_sklearn, data, rows)
            options = {"environment": ONE_THREAD if rows < 1000 else {}, "warm_up": rows < 1000}
            options |= {"limit": 45, "rounds": 2 if rows < 1000 else 1}
            others = {"scikit-learn": Contender(peer, ["scikit-learn"], **options)}
            yield case("sklearn", "", data, rows, others, at_least=3)
    for data in DATA:
        for rows in (20, 100):
            others = {"`average=False`": Contender(partial(with_gpframe, data, rows, False))}
            yield case("point", ", beside a point fit", data, rows, others, at_most=3)
    for data in ("clustered", "wide"):
        options = {"environment": FOR_NUMPYRO, "warm_up": False, "rounds": 1}
        peer = Contender(partial(with_numpyro, data, 100), ["numpyro", "jax"], **options)
        yield case("numpyro", ", beside sampling", data, 100, {"NumPyro": peer}, at_least=30)
    others = {
        "gpframe": Contender(partial(beside_a_busy_core, "clustered", 3000), warm_up=False),
        "idle": Contender(partial(with_gpframe, "clustered", 3000), warm_up=False),
    }
    yield case("busy", ", one core busy", "clustered", 3000, others, at_most=3)


if __name__ == "__main__":
    main(list(cases()))
