"""Maps, and the approximate solvers."""

import inputs
import numpy as np
import pandas as pd
import peers
from task import task

from gpframe import Learned, Model
from gpframe.inference import Laplace
from gpframe.kernels import Geographic, Matern12, Matern32, SquaredExponential
from gpframe.likelihoods import BernoulliLogit, Gaussian, Poisson
from gpframe.means import LinearMean
from gpframe.solvers import Basis, InducingPoints, Vecchia

MATERN_32 = {"cov_function": "matern", "cov_fct_shape": 1.5}
ROUGH = {"cov_function": "exponential", "gp_approx": "vecchia", "num_neighbors": 30}


@task((150, 1200), "GPBoost")
def kriging(n, rng):
    """Stations on the globe, with their heights; and the averages of five regions."""
    X, f = inputs.field(n, rng, 1.5, 0.2)
    X = pd.DataFrame(20 * X + [5, 40], columns=["lon", "lat"]).assign(km=rng.gamma(2, 0.3, len(X)))
    d = inputs.noisy(X, f - 6 * X.km.to_numpy(), rng)
    region = (d.new.lon.to_numpy() - 5) // 4
    shares = np.array([(region == one) / np.sum(region == one) for one in range(5)])

    def ours():
        kernel = Geographic(Matern32(), longitude="lon", latitude="lat")
        posterior = Model(kernel, mean=LinearMean(columns="km")).fit(d.X, d.y)
        averages = posterior.average(d.new, by=region)
        return np.hstack([posterior.latent(d.new).interval(), averages.interval()])

    def theirs():
        lon, lat, fixed = np.radians(X.lon), np.radians(X.lat), np.c_[np.ones(len(X)), X.km]
        points = np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
        fitted = peers.gpboost(d.y, fixed[:n], gp_coords=points[:n], **MATERN_32)
        options = {"gp_coords_pred": points[n:], "X_pred": fixed[n:], "predict_cov_mat": True}
        found, rows = fitted.predict(False, **options), np.vstack([np.eye(inputs.NEW), shares])
        variance = np.append(found["cov"].diagonal(), (shares @ found["cov"] * shares).sum(axis=1))
        return peers.band(rows @ found["mu"], np.sqrt(variance))

    return ours, theirs, np.append(d.truth, shares @ d.truth)


@task((150, 800), "BoTorch")
def ridges(n, rng):
    """A map whose ridges run at an unknown angle, by `rotation=`."""
    X, angle = rng.random((n + inputs.NEW, 2)), rng.uniform(0, np.pi)
    turned = (X - 0.5) @ [1, 1j] * np.exp(-1j * angle)
    d = inputs.noisy(X, inputs.function(rng, 2)(np.c_[turned.real / 2, 2 * turned.imag] + 0.5), rng)

    def ours():
        return Model(Matern32(rotation=Learned())).fit(d.X, d.y).latent(d.new).interval()

    def theirs():
        import torch
        from gpytorch.kernels import MaternKernel, ScaleKernel

        class Turned(MaternKernel):
            def forward(self, first, second, **options):
                cosine, sine = self.angle.cos(), self.angle.sin()
                turn = torch.stack([cosine, -sine, sine, cosine]).reshape(2, 2)
                return super().forward(first @ turn, second @ turn, **options)

        kernel = Turned(1.5, ard_num_dims=2)
        kernel.angle = torch.nn.Parameter(torch.zeros(()))
        fitted = peers.botorch(d.X, d.y, ScaleKernel(kernel))
        with torch.no_grad():
            found = fitted.posterior(torch.tensor(d.new))
            return peers.band(found.mean.numpy(), found.variance.sqrt().numpy().ravel())

    return ours, theirs, d.truth


@task((1000, 10_000), "GPBoost")
def count_map(n, rng):
    """A map of counts, by `Basis`."""
    X, f = inputs.field(n, rng, 1.5, 0.1)
    d = inputs.split(X, rng.poisson(np.exp(0.7 * f)), 0.7 * f)

    def ours():
        return Model(Matern32(), Poisson(), solver=Basis()).fit(d.X, d.y).latent(d.new).interval()

    def theirs():
        options = {"gp_approx": "vecchia", "num_neighbors": 20, **MATERN_32}
        fitted = peers.gpboost(d.y, likelihood="poisson", gp_coords=d.X, **options)
        return peers.gpboost_band(fitted, d.new)

    return ours, theirs, d.truth


@task((2000, 20_000), "GPBoost")
def rough_map(n, rng):
    """A rough map, by `Vecchia`."""
    d = inputs.noisy(*inputs.field(n, rng, 0.5, 0.1), rng)

    def ours():
        model = Model(Matern12(isotropic=True), solver=Vecchia(30))
        return model.fit(d.X, d.y).latent(d.new).interval()

    def theirs():
        return peers.gpboost_band(peers.gpboost(d.y, gp_coords=d.X, **ROUGH), d.new)

    return ours, theirs, d.truth


@task((3000, 40_000), "GPBoost")
def filling(n, rng):
    """That map's band at as many new points, with given parameters."""
    X, f = inputs.field(2 * n, rng, 0.5, 0.1)
    (X, new), y = np.split(X, [n]), rng.normal(f[:n], 0.3)

    def ours():
        model = Model(Matern12(1, 0.1), Gaussian(0.3), mean=0, solver=Vecchia(30))
        return model.fit(X, y).latent(new).interval()

    def theirs():
        from gpboost import GPModel

        model = GPModel(gp_coords=X, num_parallel_threads=2, **ROUGH)
        found = model.predict(False, True, y=y, cov_pars=[0.09, 1, 0.1], gp_coords_pred=new)
        return peers.band(found["mu"], np.sqrt(found["var"]))

    return ours, theirs, f[n:]


@task((1000, 15_000), "GPy")
def inducing(n, rng):
    """A table of 5 columns, by 100 inducing points."""
    d = inputs.noisy(*inputs.table(n, rng, 5), rng)

    def ours():
        model = Model(SquaredExponential(), solver=InducingPoints(100))
        return model.fit(d.X, d.y).latent(d.new).interval()

    def theirs():
        import GPy

        (X, new), kernel = peers.standardised(d.X, d.new), GPy.kern.RBF(5, 1, [2] * 5, ARD=True)
        model = GPy.models.SparseGPRegression(X, d.y[:, None], kernel, Z=X[:100].copy())
        model.Z.fix()
        model.optimize()
        return peers.gpy_band(model, new)

    return ours, theirs, d.truth


@task((1000, 10_000), "GPBoost")
def inducing_classes(n, rng):
    """Two classes and 3 columns, by 100 inducing points."""
    X, f = inputs.table(n, rng, 3, relevant=3)
    d = inputs.split(X, rng.logistic(2 * f) > 0, 2 * f)

    def ours():
        model = Model(SquaredExponential(), BernoulliLogit(), Laplace(), solver=InducingPoints(100))
        return model.fit(d.X, d.y).latent(d.new).interval()

    def theirs():
        X, new = peers.standardised(d.X, d.new)
        options = {"gp_approx": "fitc", "num_ind_points": 100, "cov_function": "gaussian_ard"}
        fitted = peers.gpboost(d.y, likelihood="bernoulli_logit", gp_coords=X, **options)
        return peers.gpboost_band(fitted, new)

    return ours, theirs, d.truth
