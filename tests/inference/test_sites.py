"""Laplace and EP."""

from typing import ClassVar

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import special, stats
from strategies import assert_gradient, assert_same_distribution, best_value, problems

from gpframe import Model, datasets
from gpframe.inference import EP, ConvergenceWarning, Exact, Laplace
from gpframe.kernels import Linear, Matern32, SquaredExponential
from gpframe.likelihoods import (
    BernoulliLogit,
    BernoulliProbit,
    Binomial,
    Gaussian,
    Likelihood,
    NegativeBinomial,
    Poisson,
    StudentT,
)
from gpframe.parameters import Default

both = pytest.mark.parametrize("inference", [Laplace(), EP()], ids=repr)

rng = np.random.default_rng(0)
X = rng.uniform(0, 3, (24, 2))
X[-4:], X[5] = X[:4], 0
F = np.sin(2 * X[:, 0]) + 0.5 * X[:, 1]
OUTCOMES = {
    "gaussian": (Gaussian(), F + 0.3 * rng.normal(size=24), {"error_sd": rng.uniform(0, 0.2, 24)}),
    "logit": (BernoulliLogit(), rng.random(24) < special.expit(F), {}),
    "probit": (BernoulliProbit(), rng.random(24) < special.ndtr(F), {}),
    "binomial": (
        Binomial(),
        rng.binomial(np.arange(24), special.expit(F)),
        {"trials": np.arange(24)},
    ),
    "poisson": (Poisson(), rng.poisson(3 * np.exp(F)), {"exposure": np.full(24, 3)}),
    "negative binomial": (NegativeBinomial(), rng.negative_binomial(3, special.expit(-F)), {}),
}


def ripley():
    table = datasets.ripley().to_numpy(float)
    return table[:, :2], table[:, 2]


@pytest.mark.parametrize(
    ("likelihood", "inference", "expected", "tolerance"),
    [
        (BernoulliLogit(), Laplace(), -103.604, 1e-3),
        (BernoulliProbit(), Laplace(), -90.339, 1e-3),
        (BernoulliProbit(), EP(), -90.329, 1e-3),
        (BernoulliLogit(), EP(), -103.584, 0.02),  # the exact evidence
    ],
)
def test_ripley_evidences(likelihood, inference, expected, tolerance):
    posterior = Model(SquaredExponential(1, 0.5), likelihood, inference, mean=0).fit(*ripley())
    assert posterior.log_marginal_likelihood == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("inference", "name", "square", "lengthscale"),
    [
        (Laplace(), "laplace", 26.451, [0.47015, 1.04318]),
        (EP(), "ep", np.exp(3.2607), np.exp([-0.7237, 0.0613])),
    ],
)
def test_gpstuffs_stored_predictions(shared, inference, name, square, lengthscale):
    stored, kernel = (
        shared("gpstuff_classific_reference"),
        SquaredExponential(square**0.5, lengthscale),
    )
    posterior = Model(kernel, BernoulliProbit(), inference, mean=0).fit(*ripley())
    latent = posterior.latent(stored[["xs", "ys"]].to_numpy())
    assert_allclose(latent.mean, stored[f"mean_{name}"], rtol=0.05, atol=0.01)
    assert_allclose(latent.variance, stored[f"var_{name}"], rtol=0.05)


class Shifted(Likelihood):
    """y ~ N(f + shift, 1), where the shift may have either sign."""

    log_concave = True
    shapes: ClassVar = {"shift": Default.real(0.0, 1.0, 8.0)}

    def log_density(self, y, f):
        return stats.norm.logpdf(y - f - self.shift)

    def derivatives(self, y, f):
        residual = y - f - self.shift
        return residual, np.full_like(residual, -1.0), np.zeros_like(residual)

    def draw(self, f, rng):
        return rng.normal(f + self.shift)


@pytest.mark.parametrize("inference", [Laplace(), EP()])
@pytest.mark.parametrize("shift", [-1.5, 0.0, 2.0])
def test_a_signed_parameter_of_a_likelihood_has_its_gradient(inference, shift):
    kernel, x = SquaredExponential(1, 1), np.linspace(0, 4, 9)
    objective = Model(kernel, Shifted(), inference, mean=0).objective(x, np.sin(x))
    expected = np.linalg.solve(kernel(x) + np.eye(9), np.sin(x) - shift).sum()
    assert_allclose(objective.value_and_gradient(np.array([shift]))[1], expected, rtol=1e-5)


def test_gpstuffs_evidence_for_ripleys_data():
    kernel = SquaredExponential(26.451**0.5, [0.47015, 1.04318])
    posterior = Model(kernel, BernoulliProbit(), Laplace(), mean=0).fit(*ripley())
    assert posterior.log_marginal_likelihood == pytest.approx(-79.063, abs=1e-3)


@both
@given(problem=problems())
def test_they_equal_exact_under_gaussian_noise(inference, problem):
    kernel, data = problem
    found, exact = (
        Model(kernel, Gaussian(0.3), one, mean=0.5).fit(data.X, data.y)
        for one in (inference, Exact())
    )
    assert found.log_marginal_likelihood == pytest.approx(exact.log_marginal_likelihood, 1e-6)
    assert_same_distribution(found.latent(data.grid), exact.latent(data.grid), 1e-6)
    assert_allclose(found.loo().log_density(data.y), exact.loo().log_density(data.y), 1e-5, 1e-5)


@both
@pytest.mark.parametrize("name", OUTCOMES)
@pytest.mark.parametrize("kernel", [Matern32() + Linear(), Linear()], ids=["sum", "line"])
def test_evidence_gradients_equal_finite_differences(inference, name, kernel):
    likelihood, y, known = OUTCOMES[name]
    assert_gradient(Model(kernel, likelihood, inference, mean="linear").objective(X, y, **known))


@both
@pytest.mark.parametrize("name", OUTCOMES)
def test_updating_equals_fitting_all_the_rows(inference, name):
    likelihood, y, known = OUTCOMES[name]
    first, rest = ({k: v[rows] for k, v in known.items()} for rows in (np.s_[:15], np.s_[15:]))
    posterior = best_value(Matern32(1.5, 1), likelihood, inference).fit(X[:15], y[:15], **first)
    updated, whole = posterior.update(X[15:], y[15:], **rest), posterior.model.fit(X, y, **known)
    assert updated.log_marginal_likelihood == pytest.approx(whole.log_marginal_likelihood)
    assert_same_distribution(updated.latent(X + 0.1), whole.latent(X + 0.1), 1e-6)


@pytest.mark.parametrize("name", ["logit", "poisson"])
def test_ep_is_close_to_importance_sampling_and_its_loo_to_refitting(name):
    likelihood, y, known = OUTCOMES[name]
    rows, known = np.arange(6), {k: v[0] for k, v in known.items()}
    model = Model(Matern32(1, 2), likelihood, EP(), mean=0.5)
    posterior = model.fit(X[rows], y[rows], **known)
    f = model.prior(X[rows]).sample(400_000, rng=0)
    weights = np.exp(likelihood.log_density(1.0 * y[rows], f, **known).sum(axis=1))
    assert posterior.log_marginal_likelihood == pytest.approx(np.log(weights.mean()), abs=0.04)
    assert_allclose(posterior.latent(X[rows]).mean, weights @ f / weights.sum(), atol=0.02)
    refit = model.fit(X[1:6], y[1:6], **known).predictive(X[:1], **known)
    assert_allclose(posterior.loo().log_density(y[rows])[0], refit.log_density(y[:1]), atol=0.01)


@both
def test_counts_near_2000_under_a_wide_prior(inference):
    x, y = np.linspace(0, 5, 30), np.random.default_rng(0).poisson(2000, 30)
    posterior = Model(SquaredExponential(10, 1), Poisson(), inference, mean=0).fit(x, y)
    assert_allclose(posterior.latent(x).mean, np.log(y), atol=3 / 2000**0.5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("likelihood", [BernoulliLogit(), BernoulliProbit()], ids=repr)
def test_separable_classes_at_a_huge_amplitude(likelihood):
    x = np.linspace(-3, 3, 40)
    laplace, default = (
        Model(SquaredExponential(1e3, 1), likelihood, one, mean=0).fit(x, x > 0)
        for one in (Laplace(), None)
    )
    assert np.isfinite([laplace.log_marginal_likelihood, *laplace.loo().log_density(x > 0)]).all()
    assert 0.5 < laplace.predictive([2]).mean < 0.55
    assert default.predictive([2]).mean > 0.99


@pytest.mark.parametrize("likelihood", [BernoulliLogit(), BernoulliProbit()], ids=repr)
def test_one_binary_point_has_evidence_one_half(likelihood):
    posterior = Model(SquaredExponential(3, 1), likelihood, mean=0).fit([0], [1])
    assert posterior.log_marginal_likelihood == pytest.approx(np.log(0.5))


@both
def test_a_row_that_the_mean_makes_certain_or_impossible(inference):
    model = Model(SquaredExponential(1, 0.01), BernoulliProbit(), inference, mean=-60)
    found = model.fit([0, 1], [0, 1]).log_marginal_likelihood
    assert found == pytest.approx(stats.norm.logcdf(-60 / 2**0.5), abs=1e-3)


def test_left_out_laplace_gives_way_to_ep_among_zeros():
    x, generator = np.linspace(0, 10, 60), np.random.default_rng(0)
    bump, model = generator.poisson(8 * np.exp(-2 * (x - 5) ** 2)), Model(Matern32(), Poisson())
    for y in (bump, 0 * bump):
        posterior = model.fit(x, y)
        assert posterior.predictive([0.1]).mean < 0.2
    assert model.fit(x, bump).model.inference == EP()
    assert model.fit(x, generator.poisson(3 + np.sin(x))).model.inference == Laplace()
    assert "Use EP()" in repr(Model(Matern32(), Poisson(), Laplace()).fit(x, bump))


def test_all_zero_counts_leave_the_mean_at_its_bound():
    text = repr(best_value(Matern32(), Poisson()).fit(np.arange(20), np.zeros(20)))
    assert "at its lower bound" in next(line for line in text.splitlines() if " mean " in line)


@pytest.mark.parametrize("inference", [Laplace(), EP(), Exact()], ids=repr)
def test_student_t_is_refused_naming_what_serves(inference):
    with pytest.raises(ValueError, match=r"Variational\(\) or MCMC"):
        Model(Matern32(), StudentT(), inference)


@both
def test_failure_to_converge_is_reported(inference, monkeypatch):
    monkeypatch.setattr("gpframe.inference.latent.laplace.MOST_STEPS", 1)
    monkeypatch.setattr("gpframe.inference.latent.sites.MOST_SWEEPS", 1)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        posterior = Model(Matern32(5, 1), BernoulliLogit(), inference, mean=0).fit(X, F > 1)
    assert "did not converge" in repr(posterior)
