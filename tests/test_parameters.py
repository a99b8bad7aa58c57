import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from strategies import assert_gradient, best_value, textbook

from gpframe import Learned, Model
from gpframe.kernels import Matern32, Periodic, RationalQuadratic, SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.priors import Gamma, Jeffreys, LogNormal, Prior, Uniform

rng = np.random.default_rng(0)
X = rng.uniform(0, 5, (30, 2))
x, y = X[:, 0], np.sin(X[:, 0]) + 0.1 * rng.standard_normal(30)


class InverseGamma(Prior):
    """A prior as a user would write it."""

    def log_density(self, x):
        return stats.invgamma.logpdf(x, 5, scale=2)


@pytest.mark.parametrize("prior", [Gamma(20, 40), LogNormal(2, 0.2), InverseGamma()])
def test_a_prior_gives_the_mode_on_the_parameters_own_scale(prior):
    def log_posterior(lengthscale):
        evidence = textbook(Matern32(1, lengthscale), x, y, 0.01, x)[2]
        return evidence + prior.log_density(lengthscale)

    model = best_value(Matern32(1, prior), Gaussian(0.1), mean=0)
    mode = optimize.minimize_scalar(lambda value: -log_posterior(value), bounds=(0.05, 20)).x
    posterior, objective = model.fit(x, y), model.objective(x, y)
    assert posterior.parameters["lengthscale"] == pytest.approx(mode, rel=1e-3)
    expected = log_posterior(mode) - prior.log_density(mode)
    assert posterior.log_marginal_likelihood == pytest.approx(expected, abs=0.02)
    assert objective.value([np.log(2)]) == pytest.approx(log_posterior(2))
    assert_gradient(objective)


def test_one_row_leaves_a_gamma_prior_at_its_mode():
    posterior = best_value(SquaredExponential(1, Gamma(3, 1)), Gaussian(1), mean=0).fit([0], [1])
    assert posterior.parameters["lengthscale"] == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize(
    ("setting", "value", "side"),
    [
        (Learned(lower=10), 10, "lower"),
        (Learned(0.1, upper=0.2), 0.2, "upper"),
        (Uniform(7, 9), 7, "lower"),
    ],
)
def test_bounds_hold_and_are_reported(setting, value, side):
    posterior = best_value(SquaredExponential(1, setting), Gaussian(0.1)).fit(x, y)
    assert posterior.parameters["lengthscale"] == pytest.approx(value)
    assert f"at its {side} bound" in str(posterior)


def test_a_bounded_amplitude_is_not_solved_past_its_bound():
    posterior = best_value(Matern32(amplitude=Learned(upper=0.1))).fit(x, y)
    assert posterior.parameters["amplitude"] == pytest.approx(0.1)


def test_the_objective_starts_where_it_is_told():
    model = Model(Matern32(Learned(start=3), Learned(start=[0.5, 7])), Gaussian(0.1), mean=0)
    objective = model.objective(X, y)
    assert objective.names == ["amplitude", "lengthscale[0]", "lengthscale[1]"]
    assert_allclose(np.exp(objective.start), [3, 0.5, 7])
    with pytest.raises(ValueError, match="one number for each"):
        objective.value([0])


def test_each_column_may_have_its_own_setting():
    lengthscale = Model(Matern32(lengthscale=[None, 50])).fit(X, y).parameters["lengthscale"]
    assert 1 < lengthscale[0] < 10 and lengthscale[1] == 50


def test_a_parameter_is_a_float_unless_there_are_several():
    assert Model(Matern32()).fit(X, y).parameters["lengthscale"].shape == (2,)
    for kernel in (Matern32(isotropic=True), Matern32(lengthscale=1), Matern32(columns=0)):
        assert {type(value) for value in Model(kernel).fit(X, y).parameters.values()} == {float}


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Matern32(lenghtscale=2), "no argument 'lenghtscale'"),
        (lambda: Periodic(perod=2), "'perod'"),
        (lambda: Matern32(lengthscale=-1), "lengthscale must be finite and positive"),
        (lambda: Matern32(lengthscale=[1, 0]), "lengthscale must be finite and positive"),
        (lambda: Matern32(amplitude=np.inf), "amplitude must be finite"),
        (lambda: Matern32(amplitude=np.nan), "amplitude cannot be nan"),
        (lambda: Matern32(amplitude=True), "amplitude must be a number"),
        (lambda: Matern32(amplitude=LogNormal), "amplitude must be a number"),
        (lambda: Matern32(amplitude=stats.gamma(2)), "gpframe.priors.Prior"),
        (
            lambda: Matern32(lengthscale=np.ones((2, 2))),
            "lengthscale must be one value, or a flat list",
        ),
        (lambda: Matern32(lengthscale=Learned(start=-1)), "lengthscale is positive"),
        (lambda: Matern32(lengthscale=Uniform(-2, -1)), "lengthscale is positive"),
        (lambda: Matern32(columns=[0, 0]), "columns must be distinct"),
        (lambda: Matern32(name="a/b"), "name must be text"),
        (lambda: RationalQuadratic(shape=0), "shape must be"),
        (lambda: Gaussian(noise_sd=-1), "noise_sd must be"),
        (lambda: Learned(start=5, upper=1), "start between"),
        (lambda: Learned(start=[1, 2], upper=[3, 4, 5]), "same length"),
        (lambda: LogNormal(0, -1), "sigma must be a positive"),
        (lambda: Matern32(1, [1, 2, 3])(X), "lengthscale has 3 values, but it applies to 2"),
        (lambda: Matern32(amplitude=1)(X), "needs a number for lengthscale"),
        (lambda: Model(Matern32(lengthscale=1)).prior(X), "needs a number for amplitude"),
        (lambda: best_value(Matern32(), Gaussian(Jeffreys())), r"Exact\(integrate_scale=True\)"),
        (lambda: Model(Matern32), r"Matern32\(\), with brackets"),
    ],
)
def test_mistakes_name_the_argument(attempt, message):
    with pytest.raises((TypeError, ValueError), match=message):
        attempt()
