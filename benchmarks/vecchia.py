"""Satellite temperatures.

`heaton_modis` has 105,569 pixels to fit and 42,740 under clouds to predict. The model is an
isotropic exponential kernel with a linear trend and 30 neighbours, and the time is that of a fit
from default starts and the predictions' means and variances. GPBoost has two threads, and a
tolerance of 1e-4 in place of its default, which makes it faster. On the whole scene it is stopped
after a minute, unless `--full` is given. On a corner of 5,291 rows it finishes, and gpframe's
evidence and RMSE must be no worse, to 0.001 a row and 2%. The two order the rows differently, so
their likelihoods at given parameters must agree to 0.002 a row. Scores are RMSE, CRPS and the
coverage of 95% intervals. The two-scale model is that of `examples/satellite.py`. Growth is from
100,000 simulated rows to a million. Memory is the peak resident size of a new process, with its
workers, that fits a Matérn-3/2 and predicts at 10,000 points; its growth is that of the rise.
"""

import sys
from functools import partial

import numpy as np
from harness import Case, Contender, main, shared_table
from scipy.stats import norm
from state_space import scaling

GIVEN = (2.5, 0.115, 0.05)  # amplitude, lengthscale and noise_sd, near the fitted ones
ANGLE = np.radians(29)


def scene(corner=False):
    """X and y to fit, and X and y to predict."""
    for name in ("train", "test"):
        table = shared_table(f"heaton_modis_{name}")
        table = table[(table["lon"] < -95.2) & (table["lat"] < 35)] if corner else table
        yield np.column_stack([table["lon"], table["lat"]])
        yield table["temp"].copy()  # GPBoost misreads an array with strides


def with_gpframe(corner=False, two_scales=False):
    from gpframe import Model
    from gpframe.kernels import Matern12, Matern32
    from gpframe.solvers import Vecchia

    X, y, new, truth = scene(corner)
    kernel = Matern12(isotropic=True)
    if two_scales:
        turn = np.array([[np.cos(ANGLE), -np.sin(ANGLE)], [np.sin(ANGLE), np.cos(ANGLE)]])
        kernel, X, new = Matern32() + Matern32(), X @ turn, new @ turn
    model = Model(kernel, mean="linear", solver=Vecchia(30))
    model.fit(X[:500], y[:500])  # loads the compiled loops

    def call():
        posterior = model.fit(X, y)
        predicted = posterior.predictive(new)
        sd = predicted.sd
        return posterior.log_marginal_likelihood / len(y), truth - predicted.mean, sd

    return call


def gpboost_model(X):
    from gpboost import GPModel

    options = {"cov_function": "exponential", "gp_approx": "vecchia", "num_neighbors": 30}
    return GPModel(gp_coords=X, num_parallel_threads=2, **options)


def with_gpboost(corner=False):
    import gpboost  # noqa: F401 (not timed)

    X, y, new, truth = scene(corner)
    basis, new_basis = (np.column_stack([np.ones(len(Z)), Z - X.mean(axis=0)]) for Z in (X, new))

    def call():
        model = gpboost_model(X)
        model.fit(y, basis, params={"delta_rel_conv": 1e-4})
        found = model.predict(gp_coords_pred=new, X_pred=new_basis, predict_var=True)
        evidence = -model.get_current_neg_log_likelihood() / len(y)
        return evidence, truth - found["mu"], np.sqrt(found["var"])

    return call


def scores(result):
    evidence, error, sd = result
    z, rmse = error / sd, float(np.sqrt(np.mean(error**2)))
    crps = np.mean(sd * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5))
    note = f"{rmse:.3f}, {crps:.3f}, {np.mean(np.abs(z) < norm.ppf(0.975)):.3f}"
    return {"evidence": evidence, "rmse": rmse, "note": note}


def no_worse(ours, theirs):
    if ours["evidence"] < theirs["evidence"] - 0.001:
        return "a better optimum"
    return "better predictions" if ours["rmse"] > 1.02 * theirs["rmse"] else None


def gpframe_likelihood():
    from gpframe import Model
    from gpframe.kernels import Matern12
    from gpframe.solvers import Vecchia

    X, y, *_ = scene()
    objective = Model(Matern12(isotropic=True), mean=y.mean(), solver=Vecchia(30)).objective(X, y)
    vector = np.log(GIVEN)
    return lambda: objective.value(vector) / len(y)


def gpboost_likelihood():
    X, y, *_ = scene()
    model, values = gpboost_model(X), np.array([GIVEN[2] ** 2, GIVEN[0] ** 2, GIVEN[1]])
    return lambda: -model.neg_log_likelihood(values, y - y.mean()) / len(y)


def same_likelihood(ours, theirs):
    gap = abs(ours["answer"][0] - theirs["answer"][0])
    return None if gap < 0.002 else f"differs by {gap:.1e} a row"


def simulated(n):
    """A model, and data for it at a density that does not depend on n."""
    from gpframe import Model
    from gpframe.kernels import Matern32
    from gpframe.solvers import Vecchia

    rng = np.random.default_rng(0)
    X = rng.uniform(0, n**0.5 / 5, (n, 2))
    y = np.cos(X @ rng.standard_t(3, (2, 20)) + rng.uniform(0, 7, 20)).sum(axis=1) / 10**0.5
    return Model(Matern32(), solver=Vecchia(30)), X, y + rng.normal(0, 0.2, n)


def gradient(n):
    model, X, y = simulated(n)
    objective = model.objective(X, y)
    return partial(objective.value_and_gradient, objective.start)


def fitting(n):
    model, X, y = simulated(n)
    model.fit(X[:500], y[:500]).latent(X[:1]).interval()
    return lambda: model.fit(X, y).latent(X[:10_000] + 0.1).interval()


def against_gpboost(key, title, corner):
    limit = None if corner or "--full" in sys.argv else 60
    ours, peer = partial(with_gpframe, corner), partial(with_gpboost, corner)
    contenders = {
        "gpframe": Contender(ours, ["numba"], warm_up=False),
        "GPBoost": Contender(peer, ["gpboost"], warm_up=False, rounds=1, limit=limit),
    }
    return Case(key, title, contenders, at_least=5, rounds=3, summarise=scores, check=no_worse)


if __name__ == "__main__":
    likelihoods = {
        "gpframe": Contender(gpframe_likelihood, ["numba"]),
        "GPBoost": Contender(gpboost_likelihood, ["gpboost"], rounds=2),
    }
    chosen = {"gpframe": Contender(partial(with_gpframe, two_scales=True), warm_up=False)}
    main(
        [
            against_gpboost("scene", "Fit and predict", corner=False),
            against_gpboost("corner", "Fit and predict, on a corner", corner=True),
            Case("likelihood", "One likelihood", likelihoods, at_least=2, check=same_likelihood),
            Case("two-scales", "Fit and predict, two scales", chosen, rounds=1, summarise=scores),
            *scaling(gradient, fitting, 1_000_000, "fit and predict"),
        ]
    )
