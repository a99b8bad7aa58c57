"""Each call of solver_calls.py, as a user of each library would write it.

A library is a class, and a call is a method that returns the numbers to compare, or None. Building
one imports the library. `posterior` has fixed parameters; only `fit` learns them, and it returns a
function that scores held-out rows.
"""

import pickle
import tempfile
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import inputs
import numpy as np
from inputs import NOISE_SD

POINTS, FEW, ADDED, DRAWN = 500, 20, 10, 10  # predicted at, compared, given to update, joint draws
NEIGHBORS, INDUCING = 30, 200
LENGTHSCALES = {"clustered": np.array([1.5, 2.0]), "wide": np.linspace(3, 12, 30), "series": 1.0}
SLOW, FAST = (1.0, 3.0), (0.5, 0.5)  # the amplitude and lengthscale of a series' two Matérns
Z95 = 1.959963984540054


class Setting(NamedTuple):
    solver: str
    data: str  # a function in inputs.py
    inference: str = "Exact"


class Library:
    def __init__(self, setting, rows):
        self.setting, self.folder = setting, tempfile.TemporaryDirectory()
        self.path, self.lengthscale = Path(self.folder.name) / "saved", LENGTHSCALES[setting.data]
        self.binary = setting.inference in ("Laplace", "EP")
        self.X, self.y = self.simulate(rows, 0)
        self.more, self.more_y = self.simulate(ADDED, 1)
        self.new, self.new_y = self.simulate(POINTS, 2)
        self.all_X, self.all_y = np.vstack([self.X, self.more]), np.append(self.y, self.more_y)

    def simulate(self, rows, seed):
        X, f = getattr(inputs, self.setting.data)(rows, seed)
        return X, (inputs.labels if self.binary else inputs.noisy)(f, seed)

    @cached_property
    def posterior(self):
        return self.condition(self.X, self.y)

    def score(self, mean, variance):
        """The mean log density of the held-out y, from their predicted moments."""
        if self.binary:
            return np.log(np.where(self.new_y, mean, 1 - mean)).mean()
        return -0.5 * np.mean((self.new_y - mean) ** 2 / variance + np.log(2 * np.pi * variance))

    # A peer gives `condition`, and `moments` of f.

    def interval(self):
        mean, variance = self.moments(self.posterior, self.new)
        return (mean + np.outer([-Z95, Z95], np.sqrt(variance)))[:, :FEW]

    def update(self):
        return self.moments(self.condition(self.all_X, self.all_y), self.new[:FEW])[0]

    def load(self):
        self.path.write_bytes(pickle.dumps(self.posterior))
        return self.moments(pickle.loads(self.path.read_bytes()), self.new[:FEW])[0]


class Gpframe(Library):
    def __init__(self, setting, rows):
        super().__init__(setting, rows)
        import gpframe

        self.gp = gpframe

    def kernel(self, learned):
        k, setting = self.gp.kernels, self.setting
        if setting.solver == "StateSpace":
            slow, fast = ((), ()) if learned else (SLOW, FAST)
            return k.Matern32(*slow) + k.Matern32(*fast, name="part")
        if not learned:
            return k.Matern32(1, self.lengthscale, name="part")
        return inputs.five_parts() if setting.data == "series" else k.Matern32()

    def model(self, learned):
        gp, setting = self.gp, self.setting
        likelihood = gp.likelihoods.Gaussian(None if learned else NOISE_SD)
        inference = getattr(gp.inference, setting.inference)()
        if self.binary:
            likelihood = gp.likelihoods.BernoulliProbit()
        if setting.inference == "MCMC":
            inference = gp.inference.MCMC(draws=50, warmup=100, chains=2)
        size = {"Vecchia": [NEIGHBORS], "InducingPoints": [INDUCING]}.get(setting.solver, [])
        solver = getattr(gp.solvers, setting.solver)(*size)
        return gp.Model(self.kernel(learned), likelihood, inference, mean=0, solver=solver)

    def condition(self, X, y):
        return self.model(self.setting.inference == "MCMC").fit(X, y, rng=0)

    def moments(self, posterior, points):
        f = posterior.latent(points)
        variance = f.variance
        return f.mean, variance

    def fit(self):
        posterior = self.model(True).fit(self.X, self.y, rng=0)
        return lambda: posterior.predictive(self.new).log_density(self.new_y).mean()

    def mean(self):
        return self.posterior.latent(self.new).mean[:FEW]

    def interval(self):
        return np.array(self.posterior.latent(self.new).interval(0.95))[:, :FEW]

    def covariance(self):
        return self.posterior.latent(self.new).covariance.diagonal()[:FEW]

    def draws(self):
        self.posterior.latent(self.new).sample(DRAWN, rng=0)

    def update(self):
        return self.moments(self.posterior.update(self.more, self.more_y), self.new[:FEW])[0]

    def loo(self):
        return self.condition(self.X, self.y).loo().mean[:FEW]

    def part(self):
        return self.posterior.latent(self.new, "part").sd[:FEW]

    def derivative(self):
        return self.posterior.derivative(self.new, 0).mean[:FEW]

    def load(self):
        self.posterior.save(self.path)
        return self.moments(self.gp.load(self.path), self.new[:FEW])[0]


class Celerite(Library):
    def __init__(self, setting, rows):
        super().__init__(setting, rows)
        import celerite2

        self.celerite2 = celerite2

    def term(self, amplitude, lengthscale):
        return self.celerite2.terms.Matern32Term(sigma=amplitude, rho=lengthscale, eps=1e-3)

    def kernel(self, values):
        return self.term(*values[:2]) + self.term(*values[2:4])

    def condition(self, X, y, values=(*SLOW, *FAST, NOISE_SD)):
        order, process = np.argsort(X[:, 0]), self.celerite2.GaussianProcess(self.kernel(values))
        process.compute(X[order, 0], diag=values[4] ** 2, check_sorted=False)
        return process, y[order]

    def at(self, posterior, points, **options):
        """Its conditional distribution at the sorted points, and where each point went."""
        t, places = np.unique(points, return_inverse=True)
        return posterior[0].condition(posterior[1], t, **options), places.ravel()

    def moments(self, posterior, points):
        f, places = self.at(posterior, points)
        return f.mean[places], f.variance[places]

    def fit(self):
        from scipy.optimize import minimize

        (process, y), t = self.condition(self.X, self.y), np.sort(self.X[:, 0])

        def loss(logs):
            process.kernel = self.kernel(np.exp(logs))
            process.compute(t, diag=np.exp(2 * logs[4]), check_sorted=False)
            return -process.log_likelihood(y)

        start = np.log([*SLOW, *FAST, 0.5])
        found = minimize(loss, start, method="L-BFGS-B", bounds=np.add.outer(start, [-4, 4]))

        def score():
            values = np.exp(found.x)
            f, places = self.at(self.condition(self.X, self.y, values), self.new)
            # On a long series f's variance is slight, and would take longer than the fit.
            variance = f.variance[places] if len(t) < 1000 else 0.0
            return self.score(f.mean[places], variance + values[4] ** 2)

        return score

    def mean(self):
        f, places = self.at(self.posterior, self.new)
        return f.mean[places[:FEW]]

    def covariance(self):
        f, places = self.at(self.posterior, self.new)
        return f.covariance.diagonal()[places[:FEW]]

    def draws(self):
        self.at(self.posterior, self.new)[0].sample(size=DRAWN, regularize=1e-9)

    def part(self):
        f, places = self.at(self.posterior, self.new, kernel=self.term(*FAST))
        return np.sqrt(f.variance[places[:FEW]])


class Tinygp(Library):
    def __init__(self, setting, rows):
        super().__init__(setting, rows)
        import jax

        jax.config.update("jax_enable_x64", True)
        from tinygp import GaussianProcess
        from tinygp.kernels.quasisep import Matern32

        def process(t):
            kernel = Matern32(*SLOW[::-1]) + Matern32(*FAST[::-1])
            return GaussianProcess(kernel, t, diag=NOISE_SD**2, assume_sorted=True)

        def mean(process, y, t):
            return process.predict(y, t)

        self.process, self._mean = jax.jit(process), jax.jit(mean)
        self._moments = jax.jit(lambda process, y, t: process.predict(y, t, return_var=True))

    def condition(self, X, y):
        order = np.argsort(X[:, 0])
        return self.process(X[order, 0]), y[order]

    def moments(self, posterior, points):
        return np.array(self._moments(*posterior, points[:, 0]))

    def mean(self):
        return np.array(self._mean(*self.posterior, self.new[:, 0]))[:FEW]


class GPBoost(Library):
    def __init__(self, setting, rows):
        super().__init__(setting, rows)
        import gpboost

        self.gpboost = gpboost
        self.values = np.hstack([NOISE_SD**2, 1, self.lengthscale])[int(self.binary) :]

    def model(self, X):
        options = {"gp_approx": "vecchia", "num_neighbors": min(NEIGHBORS, len(X) - 1)}
        if self.setting.solver == "InducingPoints":
            options = {"gp_approx": "fitc", "num_ind_points": min(INDUCING, len(X) - 1)}
        return self.gpboost.GPModel(
            "bernoulli_probit" if self.binary else "gaussian",
            gp_coords=X,
            cov_function="matern_ard" if X.shape[1] > 1 else "matern",
            **options,
        )

    def condition(self, X, y):
        return self.model(X), y

    def predict(self, posterior, points, **options):
        model, y = posterior
        return model.predict(False, y=y, cov_pars=self.values, gp_coords_pred=points, **options)

    def moments(self, posterior, points):
        found = self.predict(posterior, points, predict_var=True)
        return found["mu"], found["var"]

    def fit(self):
        model = self.model(self.X).fit(self.y, params={"delta_rel_conv": 1e-4})

        def score():
            found = model.predict(gp_coords_pred=self.new, predict_var=True)
            return self.score(found["mu"], found["var"])

        return score

    def mean(self):
        return self.predict(self.posterior, self.new)["mu"][:FEW]

    def joint(self):
        """By default it takes new points as independent given the rows."""
        self.posterior[0].set_prediction_data(vecchia_pred_type="order_obs_first_cond_all")
        return self.predict(self.posterior, self.new, predict_cov_mat=True)

    def covariance(self):
        return self.joint()["cov"].diagonal()[:FEW]

    def draws(self):
        """Its covariance of f is not positive definite, so these are draws of y."""
        found, rng = self.joint(), np.random.default_rng(0)
        covariance = found["cov"] + NOISE_SD**2 * np.eye(POINTS)
        rng.multivariate_normal(found["mu"], covariance, DRAWN, method="cholesky")


class GPBoostAtEqualRows(GPBoost):
    def condition(self, X, y):
        model = self.model(X)
        model.set_prediction_data(num_neighbors_pred=250)
        return model, y


class GPy(Library):
    """It is handed gpframe's inducing points, or in a fit a random set of rows, and keeps them."""

    def __init__(self, setting, rows):
        super().__init__(setting, rows)
        import GPy

        self.GPy, self.chosen = GPy, {}

    def model(self, X, y, points, kernel):
        noise = self.GPy.likelihoods.Gaussian(variance=NOISE_SD**2)
        method = self.GPy.inference.latent_function_inference.VarDTC()
        return self.GPy.core.SparseGP(X, y[:, None], points, kernel, noise, inference_method=method)

    def matern(self):
        return self.GPy.kern.Matern32(self.X.shape[1], 1, self.lengthscale, ARD=True)

    def condition(self, X, y):
        if len(X) not in self.chosen:  # in the call that warms up
            plan = Gpframe(self.setting, len(X)).model(False).objective(X, y).problem.plan
            self.chosen[len(X)] = plan.points if len(X) > INDUCING else X
        return self.model(X, y, self.chosen[len(X)], self.matern())

    def moments(self, posterior, points):
        return np.array(posterior.predict_noiseless(points))[..., 0]

    def fit(self):
        k = self.GPy.kern
        kernel = self.matern()
        if self.setting.data == "series":
            kernel += k.Linear(1) + k.RBF(1) + k.StdPeriodic(1) + k.RatQuad(1)
            kernel.std_periodic.period.fix()
        model = self.model(self.X, self.y, self.X[:INDUCING], kernel)
        model.Z.fix()
        model.optimize()
        return lambda: self.score(*np.array(model.predict(self.new))[..., 0])

    def mean(self):
        return self.moments(self.posterior, self.new)[0][:FEW]

    def covariance(self):
        found = self.posterior.predict_noiseless(self.new, full_cov=True)[1]
        return found.diagonal()[:FEW]

    def draws(self):
        self.posterior.posterior_samples_f(self.new, DRAWN)

    def derivative(self):
        return self.posterior.predictive_gradients(self.new)[0][:FEW, 0, 0]
