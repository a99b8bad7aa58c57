"""MCMC on the latent values."""

import functools
import warnings
from dataclasses import replace
from typing import ClassVar

import joblib
import numpy as np
import pytest
from monte_carlo import assert_mean, assert_moments
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

from gpframe import Model, datasets
from gpframe.inference import MCMC
from gpframe.inference.mcmc import joint, latent
from gpframe.inference.mcmc.roots import Roots
from gpframe.inference.mcmc.sites import MovingSites
from gpframe.inference.mcmc.whitening import Whitening
from gpframe.inference.space import Space
from gpframe.kernels import Matern32, Matern52, SquaredExponential, Stationary
from gpframe.likelihoods import (
    BernoulliLogit,
    BernoulliProbit,
    Gaussian,
    Ordinal,
    Poisson,
    StudentT,
)
from gpframe.priors import Gamma, HalfNormal, LogNormal, Normal, Uniform
from gpframe.samplers import NUTS, EllipticalSlice, FittedProposal, SamplingWarning
from gpframe.samplers.split import SplitWalker
from gpframe.samplers.step_size import StepSize
from gpframe.samplers.target import Mode
from gpframe.testing import geweke

pytestmark = pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")


def ripley():
    table = datasets.ripley().to_numpy(float)
    return table[:, :2], table[:, 2]


def draws_of(posterior, name):
    return posterior.inference_data["posterior"][name].values


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize(
    "inference",
    [MCMC(), MCMC(latent_sampler=EllipticalSlice()), MCMC(300, 100, latent_sampler=NUTS())],
    ids=repr,
)
def test_ripley_matches_stan(shared, link, inference):
    stan, (X, y) = shared("ripley_stan_reference"), ripley()
    likelihood = BernoulliLogit() if link == "logit" else BernoulliProbit()
    posterior = Model(SquaredExponential(1, 0.5), likelihood, inference, mean=0).fit(X, y, rng=0)
    f = draws_of(posterior, "f")
    for row in range(0, 250, 10):
        assert_moments(f[..., row], stan[f"mean_{link}"][row], stan[f"sd_{link}"][row], 0.003)
    assert_allclose(posterior.latent(X).mean, f.mean(axis=(0, 1)), atol=1e-5)
    assert_allclose(posterior.latent(X).sd, f.std(axis=(0, 1)), atol=1e-5)


@pytest.mark.long
def test_ripley_with_its_parameters_sampled():
    kernel = SquaredExponential(LogNormal(1, 1), LogNormal(-0.5, 1), isotropic=True)
    posterior = Model(kernel, BernoulliLogit(), MCMC(300, 150), mean=0).fit(*ripley(), rng=0)
    assert_moments(np.log(draws_of(posterior, "amplitude")), 1.656, 0.374)
    assert_moments(np.log(draws_of(posterior, "lengthscale")), -0.777, 0.223)


def test_posteriordb_gp_pois_regr(shared):
    table, summary = shared("posteriordb_gp_pois_regr"), shared("posteriordb_reference_summary")
    kernel = SquaredExponential(HalfNormal(2), Gamma(25, 4))
    posterior = Model(kernel, Poisson(), MCMC(500, 200), mean=0).fit(table.x, table.k, rng=0)
    f = np.moveaxis(draws_of(posterior, "f"), 2, 0)
    found = [draws_of(posterior, "lengthscale"), draws_of(posterior, "amplitude"), *f]
    for draws, row in zip(
        found, summary[summary.model == "gp_pois_regr"].itertuples(), strict=True
    ):
        assert_moments(draws, row.mean, row.sd, row.mcse_mean)


def test_sampling_f_agrees_with_integrating_it_out():
    x = np.repeat(np.linspace(0, 4, 8), 2)
    y = np.sin(x) + 0.3 * np.random.default_rng(0).normal(size=16)
    kernel, likelihood = Matern32(LogNormal(0, 0.5), 2), Gaussian(LogNormal(-1, 0.5))
    sampled = Model(kernel, likelihood, MCMC(700, 150, latent_sampler=EllipticalSlice()))
    found, exact = (m.fit(x, y, rng=0) for m in (sampled, Model(kernel, likelihood, MCMC())))
    for name in ("amplitude", "noise_sd", "mean"):
        expected = draws_of(exact, name)
        assert_moments(draws_of(found, name), expected.mean(), expected.std(), expected.std() / 50)
    f, grid = exact.latent([1.1, 6.0]), found.predictive([1.1, 6.0]).sample(1000, rng=0)
    assert_mean([grid[:, 1]], f.mean[1], f.sd[1] / 30)
    assert_allclose(found.latent([1.1, 6.0]).sd, f.sd, rtol=0.1)


@pytest.mark.parametrize("amplitude", [30, 1000])
def test_separable_classes_match_rejection_sampling_with_no_tuning(amplitude):
    x = np.linspace(-2, 2, 10)
    model = Model(SquaredExponential(amplitude, 1.5), BernoulliProbit(), MCMC(300, 100), mean=0)
    f = model.prior(x).sample(200_000, rng=0)
    kept = f[np.all((f + np.random.default_rng(1).normal(size=f.shape) > 0) == (x > 0), axis=1)]
    found = draws_of(model.fit(x, x > 0, rng=0), "f")
    for row in (0, 5):
        sd = kept[:, row].std()
        assert_moments(found[..., row], kept[:, row].mean(), sd, sd / len(kept) ** 0.5)


@pytest.mark.long
def test_separable_classes_with_the_amplitude_sampled_mix_with_no_warning():
    x, prior = np.linspace(-2, 2, 10), LogNormal(2, 1.5)
    with warnings.catch_warnings(action="error", category=SamplingWarning):
        model = Model(SquaredExponential(prior, 1.5), BernoulliProbit(), MCMC(), mean=0)
        found = np.log(draws_of(model.fit(x, x > 0, rng=0), "amplitude"))
    rng = np.random.default_rng(1)
    amplitudes = prior.sample(400_000, rng)
    f = amplitudes[:, None] * Model(SquaredExponential(1, 1.5)).prior(x).sample(400_000, rng)
    kept = np.log(amplitudes[np.all((f + rng.normal(size=f.shape) > 0) == (x > 0), axis=1)])
    assert_moments(found, kept.mean(), kept.std(), kept.std() / len(kept) ** 0.5)


@pytest.mark.long
def test_student_t_noise_ignores_an_outlier_with_no_warning():
    x = np.linspace(-3, 3, 40)
    y = np.sin(x) + 0.1 * np.random.default_rng(0).normal(size=40) + 8 * (np.arange(40) == 7)
    with warnings.catch_warnings(action="error", category=SamplingWarning):
        posterior = Model(SquaredExponential(), StudentT(), MCMC()).fit(x, y, rng=0)
    assert abs(posterior.latent(x).mean - np.sin(x)).max() < 0.2


def test_the_sites_follow_the_thresholds_of_ordered_classes():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 40)
    y = np.digitize(rng.logistic(3 * np.sin(x)), [-2, 0, 2])
    posterior = Model(Matern52(3, 2), Ordinal(), MCMC(50, 100, 2)).fit(x, y, rng=0)
    assert posterior.inference_data["sample_stats"]["proposal_acceptance"].mean() > 0.5


class Powered(Stationary):
    """It is a covariance only up to a power of 2."""

    shapes: ClassVar = {"power": 1.5}

    def profile(self, r2):
        return np.exp(-(r2 ** (self.power / 2)))

    def profile_slope(self, r2):
        return -self.power / 2 * r2 ** (self.power / 2 - 1) * self.profile(r2)


@pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")
def test_a_proposal_whose_kernel_cannot_be_factored_is_rejected():
    x = np.linspace(0, 6, 15)
    counts = np.random.default_rng(0).poisson(np.exp(1 + np.sin(x)))
    model = Model(Powered(power=Uniform(1, 2.1)), Poisson(), MCMC(30, 40, 2))
    assert np.median(model.fit(x, counts, rng=0).draws["power"]) < 2


def test_joint_draws_do_not_depend_on_the_workers(monkeypatch):
    monkeypatch.setattr(latent, "LOCKSTEP_UP_TO", 0)
    model, found = Model(Matern32(), Poisson(), MCMC(30, 50)), []
    for workers in (1, 2):
        with joblib.parallel_config(n_jobs=workers):
            found.append(draws_of(model.fit(range(6), [0, 1, 4, 2, 7, 3], rng=0), "f"))
    assert_array_equal(*found)


@pytest.mark.parametrize("options", [{"sampler": NUTS()}, {"latent_sampler": FittedProposal()}])
def test_samplers_that_cannot_serve_are_refused_when_built(options):
    with pytest.raises(ValueError, match="Leave"):
        Model(Matern32(), Poisson(), MCMC(**options))


# Geweke's check. The sites are fixed and poor on purpose: no draw may depend on how good they are.
POINTS = np.array([0.0, 0.7, 0.7, 2.0])
SITES = np.array([np.full(4, 0.4), [0.3, -0.2, 0.0, 0.5]])


def problem_of(model):
    problem = model.objective(POINTS, [0, 1, 1, 0]).problem.integrating()
    return cache_by_labels(lambda y: problem.with_data(type(problem.data)(problem.data.X, y)))


def cache_by_labels(function):
    cached = functools.cache(lambda labels: function(np.array(labels, dtype=float)))
    return lambda y: cached(tuple(y))


@pytest.mark.parametrize(
    ("sampler", "planted_error"),
    [(None, False), (EllipticalSlice(), False), (NUTS(), False), (None, True)],
    ids=["split", "elliptical", "NUTS", "planted error"],
)
def test_geweke_for_the_latent_samplers(sampler, planted_error):
    model = Model(Matern32(2, 1), BernoulliLogit(), mean=0.5)
    given = problem_of(model)
    values = (problem := given(np.zeros(4))).layout.start_values
    trend, L = 0.5, Roots(problem, values).fixed.T

    @cache_by_labels
    def whitened(y):
        return Whitening(Roots(given(y), values), MovingSites.still(problem, SITES)).at(
            values[None]
        )[0]

    def transition(v, y, rng):
        target = whitened(1 - y if planted_error else y)
        if sampler is None:
            walker = SplitWalker(target, target.z(v)[None], rng, 8)
        else:
            walker = sampler.walker(target, target.z(v), rng)
            walker.step_size = StepSize(0.6, 0.8)  # not one chosen for this starting point
        return target.v(walker.step(False)["position"].ravel())

    def f(v):
        return (trend + L @ v)[problem.repeats.group]

    result = geweke(
        lambda rng: rng.normal(size=3),
        lambda v, rng: model.likelihood.draw(f(v), rng),
        transition,
        lambda v, y: {"f": f(v), "square": f(v) ** 2, "agreement": f(v) @ (2 * y - 1)},
        draws=2500,
        rng=0,
    )
    assert result.passed != planted_error, result


@pytest.mark.parametrize(
    ("sampler", "given_v"),
    [(FittedProposal(), False), (EllipticalSlice(), True)],
    ids=["given z", "given z and v"],
)
def test_geweke_for_the_joint_chains(sampler, given_v):
    """The first of two chains in lockstep, where the other goes its own way."""
    priors = LogNormal(0, 0.4), LogNormal(0, 0.6), Normal(0, 0.5)
    model = Model(Matern32(*priors[:2]), BernoulliProbit(), mean=priors[2])
    given = problem_of(model)
    problem = given(np.zeros(4))
    layout, space = problem.layout, Space(problem.layout)
    roots, start = Roots(problem, layout.start_values), np.zeros(2)
    shared = joint.Shared(space, [Mode(start, 0.5 * np.eye(2))], sampler, None)
    streams = np.random.default_rng(1).spawn(2)
    growth, drift = np.array([[[-1], [-0.5]]]), np.array([[[0, 0, 0], [0.2, -0.3, 0.1]]])
    sites = replace(MovingSites.still(problem, SITES), growth=growth, drift=drift)

    def f(state):
        values, v = state  # the mean is the first of v, in its prior's sds
        return (0.5 * v[0] + v[1:] @ roots.at(values[None])[0, 1:])[problem.repeats.group]

    @cache_by_labels
    def chains_for(y):
        whitening = Whitening(Roots(given(y), layout.start_values), sites)
        chains = joint.JointChains(shared, whitening, [start, start], streams)
        chains.strides = [StepSize(0.5, 0.4) for _ in range(2)] * given_v
        for walker in [] if given_v else chains.walkers:
            walker.adopt(walker.mixture, np.inf, 2)  # local steps have a test of their own
        return chains

    def transition(state, y, rng):
        chains, position = chains_for(y), space.position(layout.vector(state[0]))
        chains.place(np.array([position, start]), np.array([state[1], np.zeros(4)]))
        record = chains.step(False)
        return roots.completed(record["values"], record["white"])[0], record["white"][0]

    def from_the_prior(rng):
        values = np.hstack([prior.sample(1, rng) for prior in priors])
        return values, np.append(values[2] / 0.5, rng.normal(size=3))

    result = geweke(
        from_the_prior,
        lambda state, rng: model.likelihood.draw(f(state), rng),
        transition,
        lambda state, y: {"values": state[0], "squares": state[0] ** 2, "f": f(state)},
        draws=1500 - 500 * given_v,
        rng=0,
    )
    assert result.passed, result


@pytest.mark.parametrize("rows", [40, 150], ids=["together", "in turn"])
def test_the_density_of_z_is_exact_where_the_last_entries_are_left_unwhitened(rows):
    x, rng = np.linspace(0, 3, rows), np.random.default_rng(0)
    model = Model(Matern52(LogNormal(0, 1), LogNormal(0, 1)), Poisson(), mean=3)
    problem = model.objective(x, y := rng.poisson(np.exp(3 + np.sin(x)))).problem
    values = np.array([[1.0, 2.0, 3.0], [0.5, 4.0, 3.0]])
    whitening = Whitening(
        Roots(problem, values[0]), MovingSites.still(problem, np.array([y, y * np.log(y)]))
    )
    for one, alone in zip(whitening.at(values), values, strict=True):
        z, rank = rng.normal(size=rows), len(one.Rt)
        assert rank < rows
        assert_allclose(one.v(z), whitening.at(alone[None])[0].v(z), atol=1e-6)
        assert_allclose(one.Lt.T @ one.Lt, Matern52(*alone[:2])(x), atol=1e-10)
        jacobian = np.linalg.slogdet(one.v(np.eye(rows)) - one.v(0 * z))[1]
        expected = stats.poisson.logpmf(y, np.exp(one.f(v := one.v(z)))).sum() - v @ v / 2
        assert one.log_scale + one.value(z) == pytest.approx(expected + jacobian)
        slopes = optimize.approx_fprime(z, one.value, 1e-6)
        assert_allclose(one.value_and_gradient(z)[1], slopes, atol=1e-4)
