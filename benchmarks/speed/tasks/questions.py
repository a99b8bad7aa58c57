"""Slopes, contrasts, draws, checks of a model, and experiments on a simulator."""

import inputs
import numpy as np
import pandas as pd
import peers
from task import LOG_LOSS, RMSE, Score, clock, task

import gpframe
from gpframe import Model
from gpframe.kernels import Categorical, Linear, Matern52
from gpframe.likelihoods import Gaussian


@task((100, 800), "GPy")
def derivative(n, rng):
    """The slope of a surface, and its band."""
    X, f, step = rng.random((n + inputs.NEW, 2)), inputs.function(rng, 2), np.array([1e-5, 0])
    d = inputs.split(X, rng.normal(f(X), 0.3), (f(X + step) - f(X - step)) / 2e-5)

    def ours():
        return Model(Matern52()).fit(d.X, d.y).derivative(d.new, 0).interval()

    def theirs():
        from GPy.kern import RBF  # its Matérns have no second derivatives

        fitted = peers.gpy(d.X, d.y, RBF(2, lengthscale=[0.3, 0.3], ARD=True))
        mean, covariance = fitted.predict_jacobian(d.new)
        return peers.band(mean[:, 0], np.sqrt(covariance.reshape(-1, 2, 2)[:, 0, 0]))

    return ours, theirs, d.truth


@task((20, 200), "GPy")
def gradients(n, rng):
    """A surface from values and observed slopes."""
    X, f = rng.random((n + inputs.NEW, 2)), inputs.function(rng, 2)
    d = inputs.noisy(X, f(X), rng)
    slopes = rng.normal([(f(d.X + step) - f(d.X - step)) / 2e-5 for step in 1e-5 * np.eye(2)], 0.3)

    def ours():
        return Model(Matern52()).fit(d.X, d.y, gradients=slopes.T).latent(d.new).mean

    def theirs():
        import GPy

        kernel, ys = GPy.kern.RBF(2, 1, [0.3, 0.3], ARD=True), [y[:, None] for y in (d.y, *slopes)]
        kernels = [kernel, *(GPy.kern.DiffKern(kernel, column) for column in (0, 1))]
        noises = [GPy.likelihoods.Gaussian(variance=0.1) for _ in ys]
        model = GPy.models.MultioutputGP([d.X] * 3, ys, kernels, noises)
        model.optimize()
        return model.predict_noiseless([d.new])[0].ravel()

    return ours, theirs, d.truth


@task((120, 800), "mgcv")
def contrast(n, rng):
    """The difference of two groups' curves, with a simultaneous band."""
    x, arm, grid = rng.random(n), rng.choice(["a", "b"], n), np.linspace(0, 1, 200)
    common, extra = inputs.function(rng), inputs.function(rng)
    y = rng.normal(common(x) + 0.5 * extra(x) * (arm == "b"), 0.3)
    a, b = (pd.DataFrame({"x": grid, "arm": one}) for one in "ab")
    d = inputs.Split(pd.DataFrame({"x": x, "arm": arm}), y, pd.concat([b, a]), 0, None)
    simulated = """B <- predict(fit, new, type='lpmatrix'); B <- B[1:200, ] - B[-(1:200), ]
        V <- vcov(fit, unconditional=TRUE); sd <- sqrt(rowSums(B %*% V * B))
        z <- abs(B %*% t(rmvn(4000, 0 * coef(fit), V))) / sd
        c(B %*% coef(fit)) + outer(sd, c(-1, 1) * quantile(apply(z, 2, max), 0.95))"""

    def ours():
        return Model(Matern52() * Categorical(columns="arm")).fit(d.X, y).contrast(b, a).band(0.95)

    def theirs():
        formula = "y ~ arm + s(x, bs='cr', k=k) + s(x, by=ordered(arm), bs='cr', k=k)"
        return peers.mgcv(formula, d, then=simulated).reshape(2, -1)

    return ours, theirs, 0.5 * extra(grid)


@task((2000, 100_000), "BoTorch")
def functions(n, rng):
    """After a fit to 100 rows, 100 draws called at this many points."""
    (X, new), f = np.split(rng.random((100 + n, 3)), [100]), inputs.function(rng, 3)
    y = rng.normal(f(X), 0.3)

    def ours():
        with clock.paused():
            posterior = Model(Matern52()).fit(X, y)
        return posterior.functions(100, rng=0)(new)

    def theirs():
        import torch
        from botorch.sampling.pathwise import draw_matheron_paths

        with clock.paused():
            fitted = peers.botorch(X, y)
        with torch.no_grad():
            paths = draw_matheron_paths(fitted, torch.Size([100]))
            return torch.hstack([paths(part) for part in torch.tensor(new).split(2000)]).numpy()

    return ours, theirs, f(new)


@task((100, 800), "GPy", LOG_LOSS)
def loo(n, rng):
    """A surface and a plane in 4 columns, by `compare`, which leaves each row out."""
    d = inputs.noisy(*inputs.table(n, rng, 4), rng)

    def ours():
        fits = {kind: Model(kind()).fit(d.X, d.y) for kind in (Matern52, Linear)}
        return gpframe.compare(fits).score.max() / n

    def theirs():
        from GPy import kern

        (X,), scores = peers.standardised(d.X), []
        for kernel in None, kern.Linear(4) + kern.Bias(4):
            fit = peers.gpy(X, d.y, kernel)
            arguments = fit.kern, fit.X, fit.Y, fit.likelihood, fit.posterior
            scores.append(fit.inference_method.LOO(*arguments).mean())
        return max(scores)

    return ours, theirs, None


@task((60, 300), "scikit-learn", LOG_LOSS)
def cross_validation(n, rng):
    """Ten-fold cross-validation on 4 columns."""
    d = inputs.noisy(*inputs.table(n, rng, 4), rng)

    def ours():
        return gpframe.cross_validate(Model(Matern52()), d.X, d.y, folds=10).log_density(d.y)

    def theirs():
        found = np.empty(n)
        for out in np.arange(n) % 10 == np.arange(10)[:, None]:
            moments = peers.sklearn(4).fit(d.X[~out], d.y[~out]).predict(d.X[out], return_std=True)
            found[out] = peers.log_density(d.y[out], *moments)
        return found

    return ours, theirs, None


@task(
    (30, 200),
    "BoTorch",
    Score("f at that row", lambda row, f: f(np.asarray(row))[0], absolute=0.25),
)
def suggest(n, rng):
    """A fit to 6 columns, and the next row to try for a minimum."""
    X, f = rng.random((n, 6)), inputs.function(rng, 6)
    y = f(X)

    def ours():
        return gpframe.experiments.suggest(Model(Matern52()).fit(X, y), [(0, 1)] * 6, rng=0)

    def theirs():
        import botorch
        import torch

        gain = botorch.acquisition.LogExpectedImprovement(peers.botorch(X, -y), -y.min())
        bounds = torch.tensor([[0] * 6, [1] * 6], dtype=torch.float64)
        return botorch.optim.optimize_acqf(gain, bounds, 1, num_restarts=10, raw_samples=512)[0]

    return ours, theirs, f


def total_indices(f, count, rng):
    """Jansen's estimator of Sobol's total indices, on the unit cube in 5 columns."""
    A, B = rng.random((2, count, 5))
    base, mixed = f(A), (f(np.where(column, B, A)) for column in np.eye(5, dtype=bool))
    return np.array([np.mean((base - values) ** 2) for values in mixed]) / (2 * base.var())


@task((50, 400), "scikit-learn", RMSE._replace(absolute=0.01))
def sobol(n, rng):
    """An emulator on 5 columns, and its Sobol indices."""
    X, f = rng.random((n, 5)), inputs.function(rng, 5)
    y = f(X)

    def ours():
        posterior = Model(Matern52(), Gaussian(0)).fit(X, y)
        return gpframe.experiments.sobol(posterior, [(0, 1)] * 5)["total"].to_numpy()

    def theirs():
        from scipy import stats

        fitted = peers.sklearn(5, noise=False).fit(X, y)
        columns = [stats.uniform()] * 5
        found = stats.sobol_indices(
            func=lambda Z: fitted.predict(Z.T), n=2048, dists=columns, rng=0
        )
        found.bootstrap()
        return found.total_order

    return ours, theirs, total_indices(f, 100_000, rng)
