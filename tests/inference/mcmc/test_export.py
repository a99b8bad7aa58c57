"""What ArviZ can do with our draws. CI runs this under 0.23 and under 1.x."""

import arviz
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_mean, assert_moments
from numpy.testing import assert_allclose, assert_array_equal

from gpframe import Model
from gpframe.inference import MCMC
from gpframe.inference.latent.exact import ExactLatent
from gpframe.kernels import Constant, Matern52
from gpframe.likelihoods import Gaussian, Poisson
from gpframe.priors import Jeffreys, LogNormal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OLD = arviz.__version__.startswith("0.")
SHORT = MCMC(draws=150, warmup=150)
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(0, 3, (20, 2)), columns=["depth", "width"])
Y = np.sin(2 * X.depth.to_numpy()) + 0.2 * rng.normal(size=20)


def groups(data):
    return set(data.groups() if OLD else data.children)


@pytest.fixture(scope="module")
def posterior():
    kernel = Matern52(LogNormal(0, 0.5), name="smooth") + Constant(1)
    return Model(kernel, inference=SHORT, mean=0).fit(X, Y, error_sd=0.1, rng=0)


def test_groups_and_dimensions_are_named(posterior):
    data = posterior.inference_data
    assert groups(data) == {
        *("posterior", "sample_stats", "log_likelihood", "posterior_predictive"),
        *("observed_data", "constant_data", "prior"),
    }
    assert list(data["posterior"].data_vars) == [
        "smooth.amplitude",
        "smooth.lengthscale",
        "noise_sd",
    ]
    assert data["posterior"]["smooth.lengthscale"].sel(column="width").shape == (4, 150)
    assert data["log_likelihood"]["y"].dims == ("chain", "draw", "row")
    assert_array_equal(data["constant_data"]["X"], X)
    assert_array_equal(data["observed_data"]["y"], Y)
    assert "smooth.lengthscale[depth]" in arviz.summary(data).index
    assert_moments(np.log(data["prior"]["smooth.amplitude"].values), 0, 0.5)


def test_the_log_likelihood_leaves_each_row_out(posterior):
    data = posterior.inference_data
    amplitude, lengthscale, noise_sd = (
        v.values[1, 7] for v in data["posterior"].data_vars.values()
    )
    model = Model(Matern52(amplitude, lengthscale) + Constant(1), Gaussian(noise_sd), mean=0)
    rest = model.fit(X[1:], Y[1:], error_sd=0.1).predictive(X[:1], error_sd=0.1)
    assert_allclose(data["log_likelihood"]["y"][1, 7, 0], rest.log_density(Y[:1]))


def test_replicates_follow_the_predictive_distribution(posterior):
    predictive = posterior.predictive(X, error_sd=0.1)
    replicates = posterior.inference_data["posterior_predictive"]["y"].values
    assert_moments(replicates[..., 3], predictive.mean[3], predictive.sd[3])


def test_loo_and_compare(posterior):
    data = posterior.inference_data
    score = arviz.loo(data)
    ours = posterior.loo().log_density(Y).sum()
    assert (score.elpd_loo if OLD else score.elpd) == pytest.approx(ours, abs=0.1)
    flat = Model(Constant(1), Gaussian(Jeffreys()), SHORT, mean=0).fit(X, Y, rng=0).inference_data
    assert "prior" not in groups(flat)
    assert arviz.compare({"flat": flat, "smooth": data}).index[0] == "smooth"


def test_plots_draw(posterior):
    names = ["plot_posterior", "plot_ppc"] if OLD else ["plot_dist", "plot_ppc_dist"]
    for name in ["plot_trace", "plot_pair", *names]:
        options = {"num_pp_samples": 5} if name == "plot_ppc" else {}
        getattr(arviz, name)(posterior.inference_data, **options)
        assert any(ax.has_data() for ax in plt.gcf().axes)
        plt.close("all")


def test_netcdf_holds_every_group(posterior, tmp_path):
    data = posterior.inference_data
    data.to_netcdf(str(tmp_path / "draws.nc"))
    copy = arviz.from_netcdf(str(tmp_path / "draws.nc"))
    assert groups(copy) == groups(data)
    assert_array_equal(copy["log_likelihood"]["y"], data["log_likelihood"]["y"])


def test_costly_groups_wait_until_they_are_read(monkeypatch):
    monkeypatch.setattr(ExactLatent, "left_out", lambda *_: 1 / 0)
    data = Model(Matern52(), inference=SHORT).fit(X, Y, rng=0).inference_data
    assert len(arviz.summary(data)) == 5
    with pytest.raises(ZeroDivisionError):
        data["log_likelihood"]["y"].to_numpy()


@pytest.mark.parametrize("likelihood", [Poisson(), Gaussian(1)], ids=repr)
def test_latent_values_are_the_variable_f(likelihood):
    posterior = Model(Matern52(1, 1), likelihood, SHORT, mean=0).fit(X, np.round(Y + 2), rng=0)
    data = posterior.inference_data
    assert data["posterior"]["f"].dims == ("chain", "draw", "row")
    assert_mean(data["posterior"]["f"].values[..., 5], posterior.latent(X).mean[5])
    assert len(arviz.summary(data)) == 20
