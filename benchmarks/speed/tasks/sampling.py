"""MCMC, where both sides have the same priors, and the mixtures."""

import inputs
import numpy as np
import pandas as pd
import peers
from task import LOG_LOSS, Sampled, Score, task

import gpframe
from gpframe import Model
from gpframe.inference import MCMC
from gpframe.kernels import Matern52
from gpframe.likelihoods import BernoulliLogit, Gaussian
from gpframe.priors import LogNormal


def both_samplers(d, **priors):
    def ours():
        amplitude, lengthscale, *noise_sd = (LogNormal(*prior) for prior in priors.values())
        likelihood = Gaussian(*noise_sd) if noise_sd else BernoulliLogit()
        model = Model(Matern52(amplitude, lengthscale), likelihood, MCMC(1000, 500, 4), mean=0)
        posterior = model.fit(d.X, d.y, rng=0)
        return Sampled(posterior.latent(d.new).interval(), np.dstack([*posterior.draws.values()]))

    return ours, lambda: peers.numpyro(d.X, 1.0 * d.y, d.new, priors), d.truth


@task((40, 100), "NumPyro")
def mcmc_curve(n, rng):
    """MCMC on a curve, and its band."""
    X = rng.random((n + inputs.NEW, 1))
    d = inputs.noisy(X, inputs.function(rng)(X), rng)
    return both_samplers(d, amplitude=(0, 1), lengthscale=(-1, 1), noise_sd=(-1, 1))


@task((40, 60), "NumPyro")
def mcmc_wide(n, rng):
    """MCMC on 18 parameters, and a band."""
    X = rng.random((n + inputs.NEW, 16))
    d = inputs.noisy(X, inputs.function(rng, 3)(X[:, :3]), rng)
    return both_samplers(d, amplitude=(0, 1), lengthscale=(1, 1.5), noise_sd=(-1, 1))


@task((30, 200), "NumPyro")
def mcmc_classes(n, rng):
    """MCMC on two classes, and a band."""
    X = rng.random((n + inputs.NEW, 2))
    f = 2 * inputs.function(rng, 2)(X)
    d = inputs.split(X, rng.logistic(f) > 0, f)
    return both_samplers(d, amplitude=(0.7, 0.5), lengthscale=(-1, 1))


def variational_mixture(**options):
    from sklearn.mixture import BayesianGaussianMixture

    return BayesianGaussianMixture(n_components=10, max_iter=2000, random_state=0, **options)


def disagreement(labels, truth):
    from sklearn.metrics import adjusted_rand_score

    return 1 - adjusted_rand_score(truth, labels)


@task((300, 10_000), "scikit-learn", Score("1 − ARI", disagreement, absolute=0.02))
def clusters(n, rng):
    """`DPClusterer` on five clusters in the plane."""
    X, cluster = (values[:n] for values in inputs.blobs(n, rng, 2))

    def ours():
        return gpframe.sklearn.DPClusterer(random_state=0).fit_predict(X)

    return ours, lambda: variational_mixture().fit_predict(X), cluster


@task((150, 1000), "scikit-learn", LOG_LOSS)
def density(n, rng):
    """A mixture's density on 30 columns."""
    X = pd.DataFrame(inputs.blobs(n, rng, 30)[0]).add_prefix("x")

    def ours():
        return gpframe.mixtures.DirichletProcessMixture().fit(X[:n], rng=0).log_density(X[n:])

    def theirs():  # a covariance for each cluster would overfit
        return variational_mixture(covariance_type="tied").fit(X[:n]).score_samples(X[n:])

    return ours, theirs, None
