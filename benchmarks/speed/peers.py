"""How each peer is called, with the best settings that an ordinary user would find.

Nothing here imports a peer until it is called, since gpframe's process reads this file too.
"""

import os
import subprocess
import tempfile
from functools import cache

import numpy as np
import pandas as pd
from task import Sampled, clock

# For each peer, the modules that the runner imports ahead. The others are packages of R.
MODULES = {
    "BoTorch": ["botorch", "botorch.sampling.pathwise"],
    "celerite2": ["celerite2", "scipy.optimize"],
    "GPBoost": ["gpboost"],
    "GPy": ["GPy"],
    "NumPyro": ["numpyro"],
    "scikit-learn": ["sklearn.gaussian_process", "sklearn.mixture"],
    "statsmodels": ["statsmodels.tsa.api"],
}
SQRT_TAU = np.sqrt(2 * np.pi)


def band(mean, sd):
    return np.ravel(mean) + np.outer([-1.96, 1.96], sd)


def log_density(y, mean, sd):
    return -0.5 * ((y - np.ravel(mean)) / np.ravel(sd)) ** 2 - np.log(np.ravel(sd) * SQRT_TAU)


def standardised(X, *others):
    X, *others = (np.asarray(table, float).reshape(len(table), -1) for table in (X, *others))
    return [(table - X.mean(axis=0)) / X.std(axis=0) for table in (X, *others)]


def sklearn(columns, noise=True, classes=False):
    """An estimator with a scaler and a Matérn-5/2 kernel, which makes one start."""
    from sklearn import gaussian_process as gp
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    kernel = 1.0 * gp.kernels.Matern(np.full(columns, columns**0.5), nu=2.5)
    if classes:
        return make_pipeline(StandardScaler(), gp.GaussianProcessClassifier(kernel))
    kernel = kernel + gp.kernels.WhiteKernel(0.1) if noise else kernel
    return make_pipeline(StandardScaler(), gp.GaussianProcessRegressor(kernel, normalize_y=True))


def gpy(X, y, kernel=None):
    """A fitted regression on standardised X, from one start."""
    import GPy

    kernel = kernel or GPy.kern.Matern52(X.shape[1], 1, [X.shape[1] ** 0.5] * X.shape[1], ARD=True)
    model = GPy.models.GPRegression(X, y[:, None], kernel, noise_var=0.1)
    model.optimize()
    return model


def gpy_band(model, new):
    mean, variance = model.predict_noiseless(new)
    return band(mean, np.sqrt(variance))


def botorch(X, y, kernel=None):
    """A fitted `SingleTaskGP`, for X in the unit cube."""
    import botorch
    import gpytorch
    import torch

    X, y = torch.tensor(X), torch.tensor(y[:, None])
    model = botorch.models.SingleTaskGP(X, y, covar_module=kernel)
    with gpytorch.settings.max_cholesky_size(len(y) + 1):
        botorch.fit_gpytorch_mll(gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def gpboost(y, covariates=None, **options):
    """A fitted model. Its tolerance is 1e-4, which is faster than its default."""
    from gpboost import GPModel

    covariates = np.ones((len(y), 1)) if covariates is None else covariates
    model = GPModel(num_parallel_threads=2, **options)
    return model.fit(np.array(y, float), covariates, params={"delta_rel_conv": 1e-4})


def gpboost_band(model, rows, covariates=None, kind="gp_coords_pred"):
    covariates = np.ones((len(rows), 1)) if covariates is None else covariates
    found = model.predict(False, True, X_pred=covariates, **{kind: rows})
    return band(found["mu"], np.sqrt(found["var"]))


def celerite(term, start, t, y, mean=lambda t, level: level, guess=None):
    """A fitted process, and the parameters of its `mean`, as in celerite2's tutorial.

    It runs L-BFGS-B on the logs of the term's parameters and of the noise, and on the mean's.
    """
    from celerite2 import GaussianProcess
    from scipy.optimize import minimize

    def process(vector):
        *values, noise_sd = np.exp(vector[:count])
        found = GaussianProcess(term(*values), mean=lambda t: mean(t, *vector[count:]))
        found.compute(t, diag=noise_sd**2, check_sorted=False, quiet=True)
        return found

    count, first = len(start) + 1, np.append(np.log([*start, y.std() / 3]), guess or y.mean())
    best = minimize(lambda v: -process(v).log_likelihood(y) / len(y), first, method="L-BFGS-B")
    return process(best.x), best.x[count:]


def numpyro(X, y, new, priors):
    """NUTS on a Matérn-5/2 model, and f's band from 1,000 draws. Compiling is not timed.

    `priors` gives the mu and sigma of each log-normal. Without a `noise_sd`, y is binary.
    """
    import jax
    import jax.numpy as jnp
    from numpyro import distributions, infer, sample

    def covariance(values, squares):
        r = jnp.sqrt(5 * squares @ values["lengthscale"] ** -2 + 1e-30)
        return values["amplitude"] ** 2 * (1 + r + r**2 / 3) * jnp.exp(-r)

    def factor(values):
        noise = values.get("noise_sd", 1e-3) ** 2 * jnp.eye(len(y))
        return jnp.linalg.cholesky(covariance(values, (X[:, None] - X) ** 2) + noise)

    def model():
        values, shapes = {}, {"lengthscale": X.shape[1:]}
        for name, prior in priors.items():
            values[name] = sample(
                name, distributions.LogNormal(*prior).expand(shapes.get(name, ()))
            )
        if "noise_sd" in priors:
            sample("y", distributions.MultivariateNormal(0, scale_tril=factor(values)), obs=y)
        else:
            white = sample("white", distributions.Normal().expand([len(y)]))
            sample("y", distributions.Bernoulli(logits=factor(values) @ white), obs=y)

    def predict(values):
        cross, L = covariance(values, (X[:, None] - new) ** 2), factor(values)
        cross, white = (jax.scipy.linalg.solve_triangular(L, b, lower=True) for b in (cross, y))
        variance = values["amplitude"] ** 2 - (cross**2).sum(axis=0)
        return values.get("white", white) @ cross, jnp.sqrt(variance)

    def chain(key):
        kernel = infer.NUTS(model, dense_mass="noise_sd" in priors)
        mcmc = infer.MCMC(kernel, num_warmup=500, num_samples=1000, progress_bar=False)
        mcmc.run(key)
        draws = mcmc.get_samples()
        moments = jax.lax.map(predict, {name: each[::4] for name, each in draws.items()})
        return jnp.column_stack([draws[name] for name in priors]), *moments

    keys = jax.random.split(jax.random.PRNGKey(0), 4)
    with clock.paused():
        chains = jax.pmap(chain).lower(keys).compile()
    draws, mean, sd = map(np.asarray, chains(keys))
    f = np.random.default_rng(0).normal(mean, sd)
    return Sampled(np.quantile(f, [0.025, 0.975], axis=(0, 1)), draws)


@cache
def _r_process():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # mgcv has threads of its own
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(["R", "--vanilla", "--no-echo"], env=environment, **pipes)


def ask_r(code):
    """The words that the last value of this code prints as."""
    process = _r_process()
    quiet = f"suppressWarnings(suppressMessages({{{code}}}))"
    print(f'cat({quiet}, "\\n"); flush(stdout())', file=process.stdin, flush=True)
    if not (line := process.stdout.readline()):
        raise RuntimeError("R stopped: see its message above.")
    return line.split()


def r(code, data):
    """The numbers that R computes from the frames `d` and `new`, whose reading is not timed."""
    for name, X, y in ("d", data.X, data.y), ("new", data.new, data.new_y):
        with clock.paused(), tempfile.NamedTemporaryFile(suffix=".csv") as file:
            pd.DataFrame(X).assign(y=y).to_csv(file.name, index=False)
            ask_r(f'{name} <- read.csv("{file.name}", stringsAsFactors=TRUE); NULL')
    return np.array(ask_r(code), float)


def mgcv(formula, data, family="gaussian", then=None):
    """Fits by REML, and gives f's band or what the code `then` makes of the `fit`.

    From 2,000 rows it uses `bam`, if that takes the family, and twice the knots `k`.
    """
    many = len(data.y) >= 2000
    call = "gam(method='REML'"
    if many and not formula.startswith("list"):
        call = "bam(discrete=TRUE, nthreads=2"
    code = f"library(mgcv); k <- {40 if many else 20}; fit <- {call}, {formula}, {family}, d); "
    if then:
        return r(code + then, data)
    return band(*r(code + "unlist(predict(fit, new, se.fit=TRUE))", data).reshape(2, -1))
