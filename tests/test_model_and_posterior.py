import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from strategies import assert_same_distribution, best_value

from gpframe import Learned, Model, load
from gpframe.kernels import Categorical, Geographic, Linear, Matern32, Periodic, SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.means import LevelMeans
from gpframe.priors import LogNormal

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "lon": rng.uniform(0, 5, 20),
        "lat": rng.uniform(0, 5, 20),
        "day": pd.date_range("2020-01-01", periods=20, tz="Europe/Oslo"),
        "kind": ["a", "b"] * 10,
    }
)
x, y = FRAME.lon, np.sin(FRAME.lon) + rng.normal(0, 0.1, 20)
MODEL = Model(
    Geographic(Matern32(), longitude="lon", latitude="lat") * Categorical(columns="kind")
    + Periodic(LogNormal(0, 1), period=pd.Timedelta("7D"), columns="day")
    + Linear(columns="day"),
    Gaussian(Learned(lower=0.01)),
    mean=LevelMeans(columns="kind"),
)


def test_the_prior_is_the_kernel_about_a_mean_that_defaults_to_zero():
    kernel = Matern32(2, 1)
    assert_array_equal(Model(kernel).prior(x).mean, 0)
    assert_array_equal(Model(kernel, mean=3).prior(x).mean, 3)
    assert_allclose(Model(kernel).prior(x).covariance, kernel(x))


def test_the_fitted_model_has_nothing_left_to_learn_and_has_the_same_evidence():
    posterior = MODEL.fit(FRAME, y)
    assert posterior.model.objective(FRAME, y).names == []
    again = posterior.model.fit(FRAME, y)
    assert again.log_marginal_likelihood == pytest.approx(posterior.log_marginal_likelihood)
    best = best_value(**MODEL.arguments()).fit(FRAME, y)
    assert_same_distribution(best.model.fit(FRAME, y).predictive(FRAME), best.predictive(FRAME))


def test_models_and_posteriors_pickle():
    assert pickle.loads(pickle.dumps(MODEL)) == MODEL
    posterior = MODEL.fit(FRAME, y)
    copy = pickle.loads(pickle.dumps(posterior))
    assert_array_equal(copy.predictive(FRAME).interval(), posterior.predictive(FRAME).interval())
    assert str(copy) == str(posterior)


def test_places_dates_and_categories_of_any_type_are_saved(tmp_path):
    frame = FRAME.assign(kind=pd.cut(FRAME.lat, 2))
    posterior = MODEL.fit(frame, y)
    posterior.save(tmp_path / "posterior")
    loaded = load(tmp_path / "posterior")
    assert loaded.model == posterior.model
    assert_array_equal(loaded.latent(frame[:3]).interval(), posterior.latent(frame[:3]).interval())


def test_fitting_leaves_the_model_unchanged():
    before = pickle.dumps(MODEL)
    MODEL.fit(FRAME, y)
    assert pickle.dumps(MODEL) == before


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (Matern32(), "lengthscale"),
        (Matern32() + Linear(), "parts"),
        (Gaussian(), "noise_sd"),
        (LogNormal(0, 1), "mu"),
        (MODEL, "kernel"),
    ],
)
def test_nothing_can_be_assigned(value, name):
    with pytest.raises(AttributeError, match="cannot be changed"):
        setattr(value, name, 1.0)


def test_arrays_given_or_returned_are_not_shared():
    lengthscales, X = np.array([1.0, 2.0]), FRAME[["lon", "lat"]]
    kernel = Matern32(1, lengthscales)
    posterior = Model(kernel).fit(X, y)
    before = posterior.latent(X).interval()
    lengthscales[:] = posterior.parameters["lengthscale"][:] = 9
    latent = posterior.latent(X)
    latent.variance[:] = latent.mean[:] = 9
    assert kernel == Matern32(1, [1, 2])
    assert_array_equal(posterior.parameters["lengthscale"], [1, 2])
    assert_array_equal(posterior.latent(X).interval(), before)


def test_a_posterior_prints_each_parameter_and_the_evidence():
    kernel = SquaredExponential(2, LogNormal(0, 1))
    posterior = best_value(kernel, Gaussian(Learned(lower=0.5))).fit(x, y)
    rows = {line.split()[0]: line.split(maxsplit=2)[1:] for line in str(posterior).splitlines()}
    for name, status in {
        "amplitude": "fixed",
        "lengthscale": "learned under LogNormal(mu=0, sigma=1)",
        "noise_sd": "learned, at its lower bound",
        "mean": "learned",
    }.items():
        assert float(rows[name][0]) == pytest.approx(posterior.parameters[name], rel=1e-4)
        assert rows[name][1] == status
    assert f"log marginal likelihood {posterior.log_marginal_likelihood:.3f}" in str(posterior)
    assert len(rows) < 10


def test_users_names_are_escaped_in_notebooks():
    frame = pd.DataFrame({"<b>": x, "x": x**2, "kind": ["<i>", "&"] * 10})
    html = Model(Matern32(name="<u>") * Categorical(columns="kind")).fit(frame, y)._repr_html_()
    assert "&lt;u&gt;.lengthscale[&lt;b&gt;]" in html
    assert "<u>" not in html and "<i>" not in html
