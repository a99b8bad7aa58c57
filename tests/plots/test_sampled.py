import numpy as np
import pytest
from artists import drawn

from gpframe import Learned, Model, plots
from gpframe.inference import MCMC, Laplace
from gpframe.kernels import SquaredExponential
from gpframe.likelihoods import Gaussian, Poisson

X = np.linspace(0, 5, 12)
Y = np.sin(X)
MODEL = Model(SquaredExponential(1, 1), Gaussian(0.3), mean=0)


@pytest.fixture(scope="module")
def sampled():
    return Model(SquaredExponential(), inference=MCMC(500, 300, 2)).fit(X, Y + X % 0.3, rng=0)


def test_traces_take_logs_of_the_positive_parameters_only(sampled):
    draws, axes = sampled.inference_data["posterior"], plots.traces(sampled)
    shown = {ax.get_title("left"): [line.get_ydata() for line in ax.lines] for ax in axes[:, 0]}
    assert list(shown) == ["log amplitude", "log lengthscale", "log noise_sd", "mean"]
    np.testing.assert_allclose(shown["log lengthscale"], np.log(draws["lengthscale"]))
    np.testing.assert_allclose(shown["mean"], draws["mean"])
    assert plots.traces(sampled, "noise_sd")[0, 1].get_xlabel() == "log noise_sd"
    with pytest.raises(ValueError, match="must be among"):
        plots.traces(sampled, "noise")


@pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")
def test_a_signed_parameter_is_not_logged_because_its_draws_are_positive():
    kernel = SquaredExponential(1, [2, 1], rotation=Learned(lower=10, upper=40))
    posterior = Model(kernel, Gaussian(0.3), MCMC(20, 20, 2), mean=0).fit(np.c_[X, Y], Y, rng=0)
    assert plots.traces(posterior)[0, 0].get_title("left") == "rotation"


def test_marginals_are_each_fits_density(sampled):
    fits = {"fixed": MODEL.fit(X, Y), "$sampled_$": sampled}
    ax = plots.marginal(fits, 5.5)
    ax.figure.canvas.draw()
    for name, posterior in fits.items():
        values, density = drawn(ax, name).get_data()
        assert np.trapezoid(density, values) == pytest.approx(1, abs=0.002)
        mean = np.trapezoid(values * density, values)
        assert mean == pytest.approx(posterior.latent([5.5]).mean[0], abs=0.005)


def test_sampled_latent_values_are_binned_at_a_training_row():
    model = Model(SquaredExponential(1, 1), Poisson(), MCMC(300, 100, 2), mean=0)
    counts = np.full(12, 30)  # so many that Laplace's Gaussian is close to the posterior
    fits = {
        "MCMC": model.fit(X, counts, rng=0),
        "L": model.replace(inference=Laplace()).fit(X, counts),
    }
    heights, edges, _ = drawn(plots.marginal(fits, X[3]), "MCMC").get_data()
    gap = np.cumsum(heights * np.diff(edges)) - fits["L"].latent(X[[3] * 40]).cdf(edges[1:])
    assert np.abs(gap).max() < 0.1
