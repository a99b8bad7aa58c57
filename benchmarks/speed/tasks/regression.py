"""Curves and tables with Gaussian noise."""

import io
import pickle
import tempfile
from pathlib import Path

import inputs
import numpy as np
import pandas as pd
import peers
from task import LOG_LOSS, clock, task

import gpframe
from gpframe import Model
from gpframe.inference import Exact
from gpframe.kernels import Categorical, Matern52, SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.means import LinearMean


@task((100, 50_000), "mgcv")
def curve(n, rng):
    """A curve and its band."""
    d = inputs.noisy(*inputs.curve(n, rng), rng)

    def ours():
        return Model(Matern52()).fit(d.X, d.y).latent(d.new).interval()

    return ours, lambda: peers.mgcv("y ~ s(x, bs='cr', k=k)", d), d.truth


@task((100, 600), "scikit-learn")
def figure(n, rng):
    """A curve's figure, as a PNG."""
    d = inputs.noisy(*inputs.curve(n, rng), rng)
    grid = pd.DataFrame({"x": np.linspace(20, 70, 200)})

    def ours():
        posterior = Model(Matern52()).fit(d.X, d.y)
        gpframe.plots.bands(posterior).figure.savefig(io.BytesIO())
        return posterior.latent(d.new).mean

    def theirs():
        from matplotlib import pyplot

        fitted, ax = peers.sklearn(1).fit(d.X, d.y), pyplot.subplots(layout="constrained")[1]
        mean, sd = fitted.predict(grid, return_std=True)
        ax.fill_between(grid.x, *peers.band(mean, sd), alpha=0.3)
        ax.plot(d.X.x, d.y, ".", grid.x, mean)
        ax.figure.savefig(io.BytesIO())
        return fitted.predict(d.new)

    return ours, theirs, d.truth


def held_out(estimator, d):
    return peers.log_density(d.new_y, *estimator.fit(d.X, d.y).predict(d.new, return_std=True))


@task((100, 1000), "scikit-learn", LOG_LOSS)
def regressor(n, rng):
    """`GPRegressor` on clumps in two columns."""
    d = inputs.noisy(*inputs.clumps(n, rng), rng)

    def ours():
        return held_out(gpframe.sklearn.GPRegressor(), d)

    return ours, lambda: held_out(peers.sklearn(2), d), None


@task((100, 800), "scikit-learn", LOG_LOSS)
def table(n, rng):
    """A pandas table of 8 columns."""
    d = inputs.noisy(*inputs.table(n, rng, 8), rng)

    def ours():
        return Model(Matern52()).fit(d.X, d.y).predictive(d.new).log_density(d.new_y)

    return ours, lambda: held_out(peers.sklearn(8), d), None


@task((50, 300), "scikit-learn", LOG_LOSS)
def wide(n, rng):
    """A Polars table of 30 columns."""
    import polars

    X, f = inputs.table(n, rng, 30)
    d = inputs.noisy(polars.DataFrame(X.to_numpy()), f, rng)

    def ours():
        return Model(Matern52()).fit(d.X, d.y).predictive(d.new).log_density(d.new_y)

    return ours, lambda: held_out(peers.sklearn(30), d), None


@task((150, 1000), "GPy", LOG_LOSS._replace(name="−evidence a row", absolute=0.001))
def best_values(n, rng):
    """Maximum likelihood on 5 columns, by `average=False`."""
    d = inputs.noisy(*inputs.table(n, rng, 5), rng)

    def ours():
        model = Model(Matern52(), inference=Exact(average=False), mean=0)
        return model.fit(d.X.to_numpy(), d.y).log_marginal_likelihood / n

    return ours, lambda: peers.gpy(*peers.standardised(d.X), d.y).log_likelihood() / n, None


@task((60, 360), "GPy")
def categories(n, rng):
    """Related curves, with 12 rows to a level."""
    (X, f), levels = inputs.curve(n, rng), n // 12
    level, offset = inputs.groups(n, rng, levels, 0.5)
    f = f * rng.normal(1, 0.5, levels)[level] + offset
    d = inputs.noisy(X.assign(level=pd.Categorical(level)), f, rng)

    def ours():
        model = Model(Matern52() * Categorical(columns="level"))
        return model.fit(d.X, d.y).latent(d.new).interval()

    def theirs():
        from GPy.kern import Coregionalize, Matern52

        x, new = peers.standardised(d.X.x, d.new.x)
        kernel = Matern52(1) * Coregionalize(1, levels, rank=2, active_dims=[1])
        return peers.gpy_band(peers.gpy(np.c_[x, d.X.level], d.y, kernel), np.c_[new, d.new.level])

    return ours, theirs, d.truth


@task((200, 20_000), "mgcv")
def coefficients(n, rng):
    """Coefficients beside a curve, with the printout."""
    (X, f), effects = inputs.curve(n, rng), rng.normal(0, 0.5, 4)
    X = X.assign(dose=rng.normal(X.x / 25), arm=rng.choice(list("abcd"), len(X)))
    f = f + np.c_[X.dose, pd.get_dummies(X.arm, drop_first=True, dtype=float)] @ effects
    d = inputs.noisy(X, f, rng)

    def ours():
        model = Model(Matern52(columns="x"), mean=LinearMean(columns=["dose", "arm"]))
        repr(posterior := model.fit(d.X, d.y))
        return posterior.summary()["mean"].filter(regex="dose|arm").to_numpy()

    def theirs():
        formula = "y ~ dose + arm + s(x, bs='cr', k=k)"
        return peers.mgcv(formula, d, then="summary(fit)$p.coeff[-1]")

    return ours, theirs, effects


@task((2000, 200_000), "scikit-learn")
def predictions(n, rng):
    """Means and sds at this many points, given 500 rows and the parameters."""
    X, f = rng.random((500 + n, 4)), inputs.function(rng, 4)
    (X, new), y = np.split(X, [500]), rng.normal(f(X[:500]), 0.3)

    def ours():
        found = Model(SquaredExponential(2, 0.6), Gaussian(0.3), mean=0).fit(X, y).latent(new)
        sd = found.sd
        return peers.band(found.mean, sd)

    def theirs():
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        model = GaussianProcessRegressor(4 * kernels.RBF(0.6), alpha=0.09, optimizer=None)
        return peers.band(*model.fit(X, y).predict(new, return_std=True))

    return ours, theirs, f(new)


@task((100, 500), "scikit-learn")
def saving(n, rng):
    """Saving a fit, loading it and predicting."""
    d, folder = inputs.noisy(*inputs.table(n, rng, 4), rng), tempfile.TemporaryDirectory()

    def ours():
        with clock.paused():
            posterior, path = Model(Matern52()).fit(d.X, d.y), Path(folder.name, "fit")
        posterior.save(path)
        return gpframe.load(path).predictive(d.new).interval()

    def theirs():
        with clock.paused():
            fitted, path = peers.sklearn(4).fit(d.X, d.y), Path(folder.name, "fit")
        path.write_bytes(pickle.dumps(fitted))
        return peers.band(*pickle.loads(path.read_bytes()).predict(d.new, return_std=True))

    return ours, theirs, d.truth
