"""A noise level for each level of a column, and for each output."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from strategies import assert_gradient

from gpframe import Model, load
from gpframe.inference import EP, MCMC, Exact, Laplace
from gpframe.kernels import Categorical, Matern32, Matern52
from gpframe.likelihoods import Gaussian, StudentT
from gpframe.means import LevelMeans

rng = np.random.default_rng(0)
X = pd.DataFrame({"x": np.tile(np.linspace(0, 6, 20), 4), "output": np.repeat(["a", "b"], 40)})
SDS = np.where(X.output == "a", 0.1, 1.0)
Y = rng.normal(np.sin(X.x) * np.where(X.output == "a", 1, -4), SDS)
NEW = pd.DataFrame({"x": [1.0, 7.0, 1.0, 7.0], "output": ["a", "a", "b", "b"]})
OUTPUTS = Model(Matern52() * Categorical(columns="output"), mean=LevelMeans(columns="output"))


@pytest.mark.parametrize("inference", [Exact(), Laplace(), EP()])
def test_known_noises_equal_the_textbooks(inference):
    kernel = Matern32(1, 2, columns="x")
    posterior = Model(kernel, Gaussian([0.1, 1], by="output"), inference, mean=0).fit(X, Y)
    C, cross = kernel(X) + np.diag(SDS**2), kernel(NEW, X)
    assert posterior.log_evidence == pytest.approx(stats.multivariate_normal.logpdf(Y, cov=C))
    variance = 1 - np.diag(cross @ np.linalg.solve(C, cross.T)) + [0.01, 0.01, 1, 1]
    assert_allclose(posterior.predictive(NEW).variance, variance, rtol=1e-6)
    assert_allclose(posterior.loo().variance, 1 / np.linalg.inv(C).diagonal(), rtol=1e-6)


@pytest.mark.parametrize("inference", [Exact(), Laplace(), EP()])
@pytest.mark.parametrize("known", [{}, {"error_sd": 0.05}])
def test_the_gradient(inference, known):
    assert_gradient(OUTPUTS.replace(inference=inference).objective(X, Y, **known), tolerance=1e-4)


def test_each_output_has_its_own_noise_in_every_call(tmp_path):
    posterior = OUTPUTS.fit(X, Y)
    assert_allclose(posterior.parameters["noise_sd"], [0.1, 1], rtol=0.3)
    assert "noise_sd[b]" in posterior.summary().index
    predictive = posterior.predictive(NEW)
    assert_allclose(predictive.sd[[0, 2]], [0.1, 1], rtol=0.35)
    assert_allclose(predictive.sample(4000, rng=0).std(axis=0), predictive.sd, rtol=0.07)
    assert_allclose(posterior.loo().sd[[10, 50]], [0.1, 1], rtol=0.35)
    posterior.save(tmp_path / "fit")
    assert_allclose(load(tmp_path / "fit").predictive(NEW).sd, predictive.sd)
    for other in (posterior.model.fit(X, Y), posterior.update(NEW[:1], [0.85])):
        assert_allclose(other.predictive(NEW).sd[[0, 2]], predictive.sd[[0, 2]], rtol=0.1)


@pytest.mark.parametrize("unit", [1e-3, 1e5])
@pytest.mark.parametrize("output", ["a", "b"])
def test_no_outputs_units_affect_another(output, unit):
    plain = OUTPUTS.fit(X, Y).predictive(NEW)
    scaled = Model(OUTPUTS.kernel).fit(X, Y * np.where(X.output == output, unit, 1)).predictive(NEW)
    units = np.where(NEW.output == output, unit, 1)
    assert_allclose((scaled.mean / units - plain.mean) / plain.sd, 0, atol=0.05)
    assert_allclose(scaled.sd / units, plain.sd, rtol=0.05)


@pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")
def test_a_student_t_scale_for_each_level():
    kernel = Matern52(1, 2) * Categorical(1, 4, -3, columns="output")
    posterior = Model(kernel, StudentT(dof=30, by="output"), MCMC(100, 100, 2), mean=0).fit(
        X, Y, rng=0
    )
    assert_allclose(posterior.parameters["scale"], [0.1, 1], rtol=0.35)
    lower, upper = posterior.predictive(NEW).interval(0.6827)
    assert_allclose((upper - lower)[[0, 2]] / 2, [0.1, 1], rtol=0.4)


def test_noise_is_shared_on_request_and_among_groups_with_one_scale():
    groups = Model(Matern52() * Categorical(scales=1, columns="output"))
    for model in (OUTPUTS.replace(likelihood=Gaussian(by=False)), groups):
        assert np.ndim(model.fit(X, Y).parameters["noise_sd"]) == 0


def test_by_takes_one_column():
    with pytest.raises(ValueError, match="by takes one column"):
        Gaussian(by=["a", "b"])
