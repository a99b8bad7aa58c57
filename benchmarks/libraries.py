"""Each call of calls.py, as a user of each library would write it.

A library is a class, and a call is a method that returns the numbers to compare, or None. Building
one imports the library. `posterior` has fixed parameters; only `fit` learns them.
"""

import pickle
import tempfile
from functools import cached_property, reduce
from operator import add
from pathlib import Path
from typing import NamedTuple

import inputs
import numpy as np
from inputs import NOISE_SD
from scipy.special import ndtri

POINTS, FEW, ADDED, DRAWN = 200, 3, 10, 10  # predicted at, compared, given to update, joint draws
WIDE, CLUSTERED = tuple(np.linspace(3, 12, 30)), (1.5, 2.0)  # lengthscales
GRID, SIDE = np.linspace(0, 10, 200), np.linspace(0, 10, 80)
Z95 = ndtri(0.975)


class Setting(NamedTuple):
    data: str  # a function in inputs.py
    inference: str = "Exact"
    outcome: str = "noisy"  # another there
    interface: str = "arrays"


class Library:
    reads_frames = True

    def __init__(self, setting, rows):
        self.setting, self.rows, self.folder = setting, rows, tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "posterior"
        X, self.y = self.simulate(rows, 0)
        more, self.more_y = self.simulate(ADDED, 1)
        new, self.new_y = self.simulate(POINTS, 2)
        self.X, self.more, self.new = map(self.table, (X, more, new))
        self.all_X, self.all_y = np.vstack([X, more]), np.append(self.y, self.more_y)

    def simulate(self, rows, seed):
        X, f = getattr(inputs, self.setting.data)(rows, seed)
        return X, getattr(inputs, self.setting.outcome)(f, seed)

    def table(self, X):
        names = [f"x{index}" for index in range(X.shape[1])]
        if self.reads_frames and self.setting.interface == "pandas":
            import pandas

            return pandas.DataFrame(X, columns=names)
        if self.reads_frames and self.setting.interface == "Polars":
            import polars

            return polars.DataFrame(X, names, orient="row")
        return X


def rendered(axes):
    from matplotlib import pyplot

    figure = np.ravel(axes)[0].figure
    figure.canvas.draw()
    pyplot.close(figure)


def normal_log_density(values, mean, sd):
    return -0.5 * ((values - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


class Gpframe(Library):
    def __init__(self, setting, rows):
        super().__init__(setting, rows)
        import gpframe

        self.gp = gpframe

    def kernel(self, learned):
        k = self.gp.kernels
        if self.setting.data == "wide":
            return k.Matern52() if learned else k.Matern52(1, WIDE)
        if self.setting.data == "clustered":
            return k.SquaredExponential() if learned else k.SquaredExponential(1, CLUSTERED)
        if learned:
            return inputs.five_parts()
        parts = [k.Linear(0.1), k.SquaredExponential(1, 2), k.Periodic(0.5, 1, 1, name="season")]
        return k.Sum(*parts, k.RationalQuadratic(0.5, 0.7, shape=1), k.Matern32(0.1, 0.2))

    def parts_of_model(self, learned):
        setting, likelihoods = self.setting, self.gp.likelihoods
        binary = "BernoulliLogit" if setting.inference == "Laplace" else "BernoulliProbit"
        likelihood = {
            "noisy": likelihoods.Gaussian(None if learned else NOISE_SD),
            "labels": getattr(likelihoods, binary)(),
            "counts": likelihoods.Poisson(),
        }[setting.outcome]
        inference = getattr(self.gp.inference, setting.inference)()
        return self.kernel(learned), likelihood, inference

    def condition(self):
        return self.gp.Model(*self.parts_of_model(False), mean=0).fit(self.X, self.y)

    @cached_property
    def posterior(self):
        return self.condition()

    def score(self, posterior):
        return lambda: posterior.predictive(self.new).log_density(self.new_y).mean()

    def fit(self):
        return self.score(self.gp.Model(*self.parts_of_model(True)).fit(self.X, self.y))

    def matrix(self):
        return self.kernel(False)(self.X)[0, :FEW]

    def prior(self):
        self.gp.Model(self.kernel(False)).prior(self.X).sample(DRAWN, rng=0)

    def evidence(self):
        return self.condition().log_marginal_likelihood

    def mean(self):
        return self.posterior.predictive(self.new).mean[:FEW]

    def sd(self):
        return self.posterior.latent(self.new).sd[:FEW]

    def interval(self):
        return np.array(self.posterior.latent(self.new).interval(0.95))[:, :FEW]

    def quantiles(self):
        self.posterior.predictive(self.new).quantile([0.025, 0.975])

    def log_density(self):
        return self.posterior.predictive(self.new).log_density(self.new_y)[:FEW]

    def covariance(self):
        return self.posterior.latent(self.new).covariance[0, :FEW]

    def draws(self):
        self.posterior.latent(self.new).sample(DRAWN, rng=0)

    def update(self):
        return self.posterior.update(self.more, self.more_y).log_marginal_likelihood

    def loo(self):
        return self.condition().loo().log_density(self.y)[:FEW]

    def part(self):
        return self.posterior.latent(self.new, part="season").sd[:FEW]

    def derivative(self):
        slope = self.posterior.derivative(self.new, 0)
        return slope.sd[:FEW], slope.mean[:FEW]

    def save(self):
        self.posterior.save(self.path)

    def load(self):
        if not self.path.exists():
            self.save()
        return self.gp.load(self.path).latent(self.new).sd[:FEW]

    def bands(self):
        rendered(self.gp.plots.bands(self.posterior, GRID))

    def map(self):
        rendered(self.gp.plots.mean_map(self.posterior, SIDE, SIDE))


class Estimators(Gpframe):
    """gpframe through its scikit-learn classes."""

    def estimator(self, learned):
        classes = self.gp.sklearn
        kind = classes.GPClassifier if self.setting.outcome == "labels" else classes.GPRegressor
        return kind(*self.parts_of_model(learned), mean=None if learned else 0).fit(self.X, self.y)

    def condition(self):
        return self.estimator(False)

    def fit(self):
        fitted = self.estimator(True)
        labels = self.setting.outcome == "labels"
        return self.score(fitted.posteriors_[0] if labels else fitted.posterior_)

    def probability(self):
        return self.posterior.predict_proba(self.new)[:FEW, 1]

    def sd(self):
        return self.posterior.predict(self.new, return_std=True)[1][:FEW]


class Sklearn(Library):
    """The noise is `alpha` where it is fixed, so that predictions are of f."""

    def __init__(self, setting, rows):
        super().__init__(setting, rows)
        from sklearn import gaussian_process

        self.gp = gaussian_process

    def kernel(self):
        k = self.gp.kernels
        if self.setting.data == "wide":
            return 1.0 * k.Matern(WIDE, nu=2.5)
        if self.setting.data == "clustered":
            return 1.0 * k.RBF(CLUSTERED)
        season = 0.25 * k.ExpSineSquared(1, 1, periodicity_bounds="fixed")
        parts = [0.01 * k.DotProduct(0, "fixed"), 1.0 * k.RBF(2), season]
        return reduce(add, [*parts, 0.25 * k.RationalQuadratic(0.7, 1), 0.01 * k.Matern(0.2)])

    def estimator(self):
        if self.setting.outcome == "labels":
            return self.gp.GaussianProcessClassifier(self.kernel(), optimizer=None)
        return self.gp.GaussianProcessRegressor(self.kernel(), alpha=NOISE_SD**2, optimizer=None)

    @cached_property
    def posterior(self):
        return self.estimator().fit(self.X, self.y)

    def fit(self):
        if self.setting.outcome == "labels":
            fitted = self.gp.GaussianProcessClassifier(self.kernel()).fit(self.X, self.y)
            return lambda: np.log(fitted.predict_proba(self.new)[range(POINTS), self.new_y]).mean()
        kernel = self.kernel() + self.gp.kernels.WhiteKernel()
        fitted = self.gp.GaussianProcessRegressor(kernel, normalize_y=True).fit(self.X, self.y)
        return lambda: normal_log_density(self.new_y, *fitted.predict(self.new, True)).mean()

    def matrix(self):
        return self.kernel()(self.X)[0, :FEW]

    def prior(self):
        self.estimator().sample_y(self.X, DRAWN)

    def evidence(self):
        return self.estimator().fit(self.X, self.y).log_marginal_likelihood_value_

    def mean(self):
        return self.posterior.predict(self.new)[:FEW]

    def probability(self):
        return self.posterior.predict_proba(self.new)[:FEW, 1]

    def moments(self):
        return self.posterior.predict(self.new, return_std=True)

    def sd(self):
        return np.hypot(self.moments()[1], NOISE_SD)[:FEW]

    def interval(self):
        mean, sd = self.moments()
        return np.array([mean - Z95 * sd, mean + Z95 * sd])[:, :FEW]

    def log_density(self):
        mean, sd = self.moments()
        return normal_log_density(self.new_y, mean, np.hypot(sd, NOISE_SD))[:FEW]

    def covariance(self):
        return self.posterior.predict(self.new, return_cov=True)[1][0, :FEW]

    def draws(self):
        self.posterior.sample_y(self.new, DRAWN)

    def update(self):
        return self.estimator().fit(self.all_X, self.all_y).log_marginal_likelihood_value_

    def save(self):
        self.path.write_bytes(pickle.dumps(self.posterior))

    def load(self):
        if not self.path.exists():
            self.save()
        return pickle.loads(self.path.read_bytes()).predict(self.new, return_std=True)[1][:FEW]

    def bands(self):
        from matplotlib import pyplot

        mean, sd = self.posterior.predict(GRID[:, None], return_std=True)
        ax = pyplot.subplots(layout="constrained")[1]
        for name, width in (("predictive", np.hypot(sd, NOISE_SD)), ("credible", sd)):
            ax.fill_between(GRID, mean - Z95 * width, mean + Z95 * width, label=name)
        ax.plot(self.X, self.y, ".", label="data")
        ax.plot(GRID, mean, label="mean")
        ax.set(xlabel="x", ylabel="y")
        ax.legend()
        rendered(ax)

    def map(self):
        from matplotlib import pyplot

        mean = self.posterior.predict(np.dstack(np.meshgrid(SIDE, SIDE)).reshape(-1, 2))
        figure, ax = pyplot.subplots(layout="constrained")
        figure.colorbar(ax.pcolormesh(SIDE, SIDE, mean.reshape(len(SIDE), -1)), label="mean")
        ax.scatter(*self.X.T, c=self.y, edgecolors="white")
        ax.set(xlabel="x0", ylabel="x1")
        rendered(ax)


class GPy(Library):
    reads_frames = False

    def __init__(self, setting, rows):
        super().__init__(setting, rows)
        import GPy

        self.gp = GPy

    def kernel(self):
        k = self.gp.kern
        if self.setting.data == "wide":
            return k.Matern52(len(WIDE), 1, WIDE, ARD=True)
        if self.setting.data == "clustered":
            return k.RBF(2, 1, CLUSTERED, ARD=True)
        season = k.StdPeriodic(1, 0.25, period=1, lengthscale=0.5)  # half of everyone else's
        season.period.fix()
        parts = [k.Linear(1, 0.01), k.RBF(1, 1, 2), season]
        return k.Add([*parts, k.RatQuad(1, 0.25, 0.7, power=1), k.Matern32(1, 0.01, 0.2)])

    def condition(self, X, y):
        likelihoods, methods = self.gp.likelihoods, self.gp.inference.latent_function_inference
        if self.setting.inference == "Exact":
            return self.gp.models.GPRegression(X, y[:, None], self.kernel(), noise_var=NOISE_SD**2)
        if self.setting.inference == "EP":
            likelihood, method = likelihoods.Bernoulli(), methods.EP(ep_mode="nested")
            method.parallel_updates, method.max_iters = True, 100  # with no limit it can hang
        else:
            likelihood, method = likelihoods.Poisson(), methods.Laplace()
        return self.gp.core.GP(X, y[:, None], self.kernel(), likelihood, inference_method=method)

    @cached_property
    def posterior(self):
        return self.condition(self.X, self.y)

    def fit(self):
        fitted = self.condition(self.X, self.y)
        fitted.optimize()
        return lambda: fitted.log_predictive_density(self.new, self.new_y[:, None]).mean()

    def mean(self):
        if self.setting.inference == "Exact":  # its `predict` always computes the variance too
            cross = self.posterior.kern.K(self.new, self.X)
            return (cross @ self.posterior.posterior.woodbury_vector)[:FEW]
        return self.posterior.predict(self.new)[0][:FEW]

    def sd(self):
        noisy = self.setting.inference == "Exact"
        return np.sqrt(self.posterior.predict(self.new, include_likelihood=noisy)[1][:FEW])

    def interval(self):
        mean, variance = self.posterior.predict_noiseless(self.new)
        return (mean + Z95 * np.sqrt(variance) * [-1, 1]).T[:, :FEW]

    def quantiles(self):
        self.posterior.predict_quantiles(self.new)

    def log_density(self):
        return self.posterior.log_predictive_density(self.new, self.new_y[:, None])[:FEW]

    def covariance(self):
        return self.posterior.predict_noiseless(self.new, full_cov=True)[1][0, :FEW]

    def draws(self):
        self.posterior.posterior_samples_f(self.new, DRAWN)

    def update(self):
        return self.condition(self.all_X, self.all_y).log_likelihood()

    def loo(self):
        model = self.condition(self.X, self.y)
        given = model.kern, model.X, model.Y, model.likelihood
        return model.inference_method.LOO(*given, posterior=model.posterior)[:FEW]

    def part(self):
        season = self.posterior.kern.parts[2]
        return np.sqrt(self.posterior.predict_noiseless(self.new, kern=season)[1][:FEW])

    def derivative(self):
        """Its `predict_jacobian` does every column at once, so this is its formula for one."""
        kernel, posterior, points = self.posterior.kern, self.posterior.posterior, self.new
        cross = kernel.dK_dX(points, self.X, 0)
        white = self.gp.util.linalg.dtrtrs(posterior.woodbury_chol, cross.T)[0]
        variance = kernel.dK2_dXdX2diag(points, 0, 0) - np.square(white).sum(axis=0)
        return np.sqrt(variance)[:FEW], (cross @ posterior.woodbury_vector)[:FEW, 0]
