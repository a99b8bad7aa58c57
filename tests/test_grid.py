"""Every likelihood × inference × solver either conforms, or is refused with a cure that works.

Which of the two is read from the manual's table, so the page cannot disagree with the code.
"""

import pickle
import re
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from strategies import best_value

import gpframe
from gpframe import Model, load
from gpframe.inference import EP, MCMC, Exact, Laplace, Variational
from gpframe.kernels import Constant, Matern32
from gpframe.likelihoods import (
    BernoulliLogit,
    BernoulliProbit,
    Beta,
    Binomial,
    Gamma,
    Gaussian,
    NegativeBinomial,
    Ordinal,
    Poisson,
    Softmax,
    StudentT,
    Weibull,
    ZeroInflated,
)
from gpframe.priors import LogNormal
from gpframe.solvers import Basis, Dense, InducingPoints, StateSpace, Vecchia
from gpframe.solvers.inducing.solver import InducingPlan

# Chains this short cannot mix, and nothing here needs them to.
pytestmark = pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")

X = np.array([2.9, 0.3, 4.4, 1.1, 5.8, 2.9, 3.6, 0.0, 5.1, 1.9, 0.3, 2.4])  # unsorted, with repeats
NEW = np.array([3.2, -0.5, 1.1, 6.4])
SAMPLES = 2000
KERNEL = Matern32(lengthscale=LogNormal(0.3, 0.3), amplitude=1, name="wave") + Constant(0.5)

# Each likelihood, and the values that it takes for each row.
LIKELIHOODS = {
    "Gaussian": (Gaussian(), {"error_sd": [0.1, 0.3]}),
    "BernoulliLogit": (BernoulliLogit(), {}),
    "BernoulliProbit": (BernoulliProbit(), {}),
    "Binomial": (Binomial(), {"trials": [3, 8]}),
    "Poisson": (Poisson(), {"exposure": [2.0, 5.0]}),
    "NegativeBinomial": (NegativeBinomial(LogNormal(-1.5, 0.3)), {"exposure": [2.0, 5.0]}),
    "StudentT": (StudentT(LogNormal(-1, 0.3), dof=8), {}),
    "Gamma": (Gamma(5), {}),
    "Weibull": (Weibull(2), {}),
    "Beta": (Beta(10), {}),
    "ZeroInflated": (ZeroInflated(Poisson(), 0.2), {"exposure": [2.0, 5.0]}),
    "Ordinal": (Ordinal([0, 1, 2], first=-0.5, gaps=1.5), {}),
    "Softmax": (Softmax(), {}),
}
TRUTHS = {
    "Gaussian": Gaussian(0.3),
    "NegativeBinomial": NegativeBinomial(0.2),
    "StudentT": StudentT(0.3, dof=8),
}
INFERENCES = {
    "Exact": Exact(),
    "Laplace": Laplace(),
    "EP": EP(),
    "Variational": Variational(),
    "MCMC": MCMC(25, 20, 2),
}
# With more neighbours and points than there are rows, the approximations are exact too.
SOLVERS = {
    "Basis": Basis(),
    "Dense": Dense(),
    "StateSpace": StateSpace(),
    "Vecchia": Vecchia(20),
    "InducingPoints": InducingPoints(20),
}


@pytest.fixture(autouse=True)
def no_shortcut_to_dense_algebra(monkeypatch):
    """With as many points as rows, InducingPoints would otherwise run the dense solver's code."""

    def plan(solver, kernel, X):
        return InducingPlan(solver.replace(count=len(X)), kernel, X)

    monkeypatch.setattr(InducingPoints, "plan", plan)
    monkeypatch.setattr(InducingPlan, "better_solver", lambda *_: None)  # every row is a point


def documented():
    """The cells that work, according to the manual's table."""
    page = (Path(__file__).parents[1] / "docs" / "grid.md").read_text("utf-8")
    header, _, *rows = (line.split("|")[1:-1] for line in page.splitlines() if line[:1] == "|")
    for likelihoods, *cells in rows:
        for inference, solvers in zip(header[1:], cells, strict=True):
            yield from product(
                *(re.findall(r"[A-Z]\w+", text) for text in (likelihoods, inference, solvers))
            )


def covering(cells):
    """Each likelihood under its best inference and MCMC, and each inference with each solver."""
    chosen, seen = [], set()
    for likelihood, inference, solver in sorted(cells, key=lambda cell: cell[2] == "Dense"):
        best = type(Model(KERNEL, LIKELIHOODS[likelihood][0]).chosen_inference()).__name__
        pairs = {(likelihood == "Gaussian", inference, solver)}
        pairs |= {(likelihood, inference)} if inference in (best, "MCMC") else set()
        if pairs - seen:
            chosen.append((likelihood, inference, solver))
            seen |= pairs
    return chosen


LISTED = list(documented())
REFUSED = [cell for cell in product(LIKELIHOODS, INFERENCES, SOLVERS) if cell not in LISTED]
# Softmax has no single f, and on so few rows Basis is Dense. Each has tests of its own.
EVERY = [cell for cell in LISTED if cell[0] != "Softmax" and cell[2] != "Basis"]
WORKING = covering(EVERY)


def build(likelihood, inference, solver):
    """None leaves the inference or the solver out."""
    inference, solver = inference and INFERENCES[inference], solver and SOLVERS[solver]
    return Model(KERNEL, LIKELIHOODS[likelihood][0], inference, solver=solver)


def known(likelihood, rows):
    return {name: np.resize(values, rows) for name, values in LIKELIHOODS[likelihood][1].items()}


def outcomes(likelihood, x):
    chosen = TRUTHS.get(likelihood, LIKELIHOODS[likelihood][0])
    return chosen.draw(1.5 * np.sin(x), np.random.default_rng(1), **known(likelihood, len(x)))


@cache
def fitted(likelihood, inference, solver):
    model = build(likelihood, inference, solver)
    return model.fit(X, outcomes(likelihood, X), rng=0, **known(likelihood, len(X)))


def answers(posterior, likelihood, loo=True):
    """One figure from each kind of prediction."""
    f = posterior.latent(NEW)
    rest = posterior.loo() if loo else f
    y = posterior.predictive(NEW, **known(likelihood, len(NEW)))
    wave, slope = posterior.latent(NEW, "wave"), posterior.derivative(NEW)
    figures = [figure for one in (f, y, rest, wave, slope) for figure in (one.mean, one.sd)]
    return np.concatenate([*figures, f.covariance.ravel()])


def check_quantiles(distribution, discrete):
    levels = np.array([0.1, 0.9])
    quantiles = distribution.quantile(levels)
    assert_allclose(distribution.interval(0.8), quantiles, rtol=1e-9)
    for level, value in zip(levels, quantiles, strict=True):
        density = np.exp(distribution.log_density(value))
        if discrete:
            reached = distribution.cdf(value)
            assert np.all((reached >= level) & (reached - density < level))
            below = np.where(value > 0, distribution.cdf(np.maximum(value - 1, 0)), 0)
            assert_allclose(reached - below, density, atol=1e-5)
        else:
            assert_allclose(distribution.cdf(value), level, atol=1e-4)


def check_draws(distribution):
    """The draws' mean, and their share below the 70% point, within five standard errors."""
    draws, value = distribution.sample(SAMPLES, rng=0), distribution.quantile(0.7)
    assert draws.shape == (SAMPLES, len(distribution))
    assert np.all(abs(draws.mean(axis=0) - distribution.mean) < 5 * distribution.sd / SAMPLES**0.5)
    tails = stats.binom(SAMPLES, distribution.cdf(value)).interval(1 - 1e-6)
    below = (draws <= value).sum(axis=0)
    assert np.all((tails[0] <= below) & (below <= tails[1]))


@pytest.mark.parametrize(
    ("module", "base", "walked"),
    [
        (gpframe.likelihoods, "Likelihood", LIKELIHOODS),
        (gpframe.inference, "Inference", INFERENCES),
        (gpframe.solvers, "Solver", SOLVERS),
    ],
)
def test_the_grid_has_every_public_class(module, base, walked):
    kinds = {name for name in module.__all__ if issubclass(vars(module)[name], vars(module)[base])}
    assert kinds == {base, *walked}


def on_a_grid(log_density):
    """The mean and sd of a density in two dimensions."""
    nodes = np.array(list(product(np.linspace(-5, 5, 101), repeat=2)))
    weights = np.exp(log_density(nodes))
    mean = np.average(nodes, axis=0, weights=weights)
    return mean, np.average((nodes - mean) ** 2, axis=0, weights=weights) ** 0.5


def at_the_mode(log_density):
    """Those of Laplace's approximation to it, by Newton's method on central differences."""
    steps, mode = 3e-4 * np.eye(2), np.zeros(2)

    def gradient(f):
        return (log_density(f + steps) - log_density(f - steps)) / 6e-4

    for _ in range(20):
        hessian = np.array([gradient(mode + step) - gradient(mode - step) for step in steps]) / 6e-4
        mode -= np.linalg.solve(hessian, gradient(mode))
    return mode, np.linalg.inv(-hessian).diagonal() ** 0.5


def closest_normal(log_density, mean, sd):
    """Those of the normal whose Kullback–Leibler divergence from it is least."""
    z, weights = np.polynomial.hermite_e.hermegauss(20)
    nodes, weights = np.array(list(product(z, z))), np.outer(weights, weights).ravel() / (2 * np.pi)

    def root(x):
        return np.array([[np.exp(x[2]), 0], [x[4], np.exp(x[3])]])

    def loss(x):
        return -weights @ log_density(x[:2] + nodes @ root(x).T) - x[2] - x[3]

    best = optimize.minimize(loss, [*mean, *np.log(sd), 0]).x
    return best[:2], np.linalg.norm(root(best), axis=1)


@pytest.mark.parametrize(("likelihood", "inference", "solver"), EVERY)
def test_on_two_rows_f_agrees_with_brute_force(likelihood, inference, solver):
    kernel, formula = Matern32(1, 3), TRUTHS.get(likelihood, LIKELIHOODS[likelihood][0])
    x, y, given = X[:2], outcomes(likelihood, X)[:2], known(likelihood, 2)
    prior = stats.multivariate_normal(cov=kernel(x))

    def log_density(f):
        return prior.logpdf(f) + formula.log_density(y, f, **given).sum(axis=-1)

    mean, sd = (at_the_mode if inference == "Laplace" else on_a_grid)(log_density)
    chosen = MCMC(1500, 100, 4) if inference == "MCMC" else INFERENCES[inference]
    model = Model(kernel, formula, chosen, mean=0, solver=SOLVERS[solver])
    posterior = model.fit(x, y, rng=0, **given)
    f = posterior.latent(x)
    assert type(posterior._problem.plan).__name__ == solver.removesuffix("Points") + "Plan"
    # In sds: the error of the differences, and EP's own bias, which on these rows is up to 4e-4.
    allowed = 1e-3 if inference == "EP" and likelihood != "Gaussian" else 1e-5
    if inference == "Variational":
        mean, sd = closest_normal(log_density, mean, sd)
        allowed = 0.03 if likelihood == "ZeroInflated" else 1e-3  # no site's precision is negative
    if inference == "MCMC" and likelihood != "Gaussian":
        allowed = 4 / 3000**0.5  # four standard errors, if half of the draws are effective
    assert np.all(np.abs([f.mean - mean, f.sd - sd]) < allowed * sd)


@pytest.mark.parametrize(("likelihood", "inference", "solver"), WORKING)
def test_a_posterior_is_consistent_with_itself(likelihood, inference, solver):
    posterior = fitted(likelihood, inference, solver)
    discrete = LIKELIHOODS[likelihood][0].support in ("counts", "classes")
    f, y = posterior.latent(NEW), posterior.predictive(NEW, **known(likelihood, len(NEW)))
    assert_allclose(f.covariance.diagonal(), f.variance, rtol=1e-7)
    assert np.linalg.eigvalsh(f.covariance).min() > -1e-12
    for distribution, counts in ((f, False), (y, discrete), (posterior.loo(), discrete)):
        check_quantiles(distribution, counts)
    check_draws(f)
    check_draws(y)

    terms = sum(posterior.latent(NEW, part).mean for part in posterior.parts)
    # The summary reads all the weighted points, and predictions the few that stand for them.
    level = posterior.summary().loc["mean"]
    assert_allclose(f.mean - terms, (f.mean - terms)[0], atol=1e-8)
    error = 3 / 50**0.5 if inference == "MCMC" else 0.03  # its summary reads 50 draws of the mean
    assert (f.mean - terms)[0] == pytest.approx(level["mean"], abs=error * level["sd"])
    rise = posterior.latent(NEW + 1e-5).mean - posterior.latent(NEW - 1e-5).mean
    assert_allclose(posterior.derivative(NEW).mean, rise / 2e-5, atol=1e-4)
    is_approximate = inference == "Exact" and SOLVERS[solver].approximate
    method = "approximation" if is_approximate else inference
    for text in (repr(posterior), posterior._repr_html_()):
        assert all(word in text for word in (likelihood, method, solver, "wave.lengthscale"))


@pytest.mark.parametrize(("likelihood", "inference", "solver"), WORKING)
def test_a_posterior_survives_a_file_and_a_pickle(likelihood, inference, solver, tmp_path):
    posterior = fitted(likelihood, inference, solver)
    posterior.save(tmp_path / "posterior")
    for copy in (load(tmp_path / "posterior"), pickle.loads(pickle.dumps(posterior))):
        assert repr(copy) == repr(posterior)
        assert_allclose(*(answers(one, likelihood, False) for one in (copy, posterior)), atol=1e-12)


@pytest.mark.parametrize(
    ("likelihood", "inference", "solver"), {c[1:]: c for c in WORKING}.values()
)
def test_update_and_evidence(likelihood, inference, solver):
    posterior = fitted(likelihood, inference, solver)
    y, more = outcomes(likelihood, X), outcomes(likelihood, NEW)
    given, further = known(likelihood, len(X)), known(likelihood, len(NEW))
    both = {name: np.append(given[name], further[name]) for name in given}
    rows = np.append(X, NEW), np.append(y, more)
    at_values = posterior.model.objective(X, y, **given).value([])
    assert posterior.log_marginal_likelihood == pytest.approx(at_values, abs=1e-6)
    # With this few unknowns, integrating over them costs a few nats at most.
    assert 0 < posterior.log_marginal_likelihood - posterior.log_evidence < 6
    if inference == "MCMC":
        assert len(posterior.update(NEW, more, **further).training.data) == len(rows[0])
        data = posterior.inference_data
        assert_array_equal(data["observed_data"]["y"], y)
        for group in ("log_likelihood", "posterior_predictive"):
            values = data[group]["y"].values
            assert values.shape == (2, 25, len(X))
            assert np.isfinite(values).all()
        return
    model = build(likelihood, inference, solver)
    updated, refitted = posterior.update(NEW, more, **further), model.fit(*rows, **both)
    # Each is a quasi-random average of about 100 points.
    assert_close_in_sds(updated.latent(NEW), refitted.latent(NEW), 0.06)
    assert updated.log_evidence == pytest.approx(refitted.log_evidence, abs=0.2)
    best = best_value(**model.arguments()).fit(X, y, **given)
    updated, refitted = best.update(NEW, more, **further), best.model.fit(*rows, **both)
    assert updated.parameters == best.parameters
    assert updated.log_marginal_likelihood == pytest.approx(refitted.log_marginal_likelihood)
    assert_allclose(answers(updated, likelihood), answers(refitted, likelihood), atol=1e-5)


def assert_close_in_sds(found, expected, share):
    assert np.all(
        np.abs([found.mean - expected.mean, found.sd - expected.sd]) < share * expected.sd
    )


@pytest.mark.parametrize(
    ("likelihood", "inference", "solver"), [cell for cell in WORKING if cell[2] != "Dense"]
)
def test_a_solver_agrees_with_the_dense_one(likelihood, inference, solver):
    posterior, dense = fitted(likelihood, inference, solver), fitted(likelihood, inference, "Dense")
    y, given = outcomes(likelihood, X), known(likelihood, len(X))
    one, other = (
        build(likelihood, inference, s).objective(X, y, **given) for s in (solver, "Dense")
    )
    point = one.start + 0.2
    assert_allclose(*(np.hstack(o.value_and_gradient(point)) for o in (one, other)), atol=1e-5)
    if inference != "MCMC":  # an approximate solver's search ends within 0.01 nats
        assert_allclose(*(answers(one, likelihood, False) for one in (posterior, dense)), atol=1e-3)
    models = posterior.model, posterior.model.replace(solver=Dense())
    posterior, dense = (model.fit(X, y, rng=0, **given) for model in models)
    assert_allclose(answers(posterior, likelihood), answers(dense, likelihood), atol=1e-5)


def cures(message, inference, solver):
    """Each (inference, solver) that a refusal offers. What it does not mention stays as it was."""
    for cure in re.split(r"Use |Leave ", message)[1].split(", or "):
        named = re.findall(r"(\w+)\(\)", cure)
        inferences = [name for name in named if name in INFERENCES]
        solvers = [name for name in named if name in SOLVERS]
        yield from product(
            inferences or [None if "the inference" in cure else inference],
            solvers or [None if "the solver" in cure else solver],
        )


@pytest.mark.parametrize(("likelihood", "inference", "solver"), REFUSED)
def test_a_refusal_names_combinations_that_work(likelihood, inference, solver):
    with pytest.raises(ValueError, match=r"Use |Leave ") as refusal:
        build(likelihood, inference, solver)
    for cure in cures(str(refusal.value), inference, solver):
        build(likelihood, *cure)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("solver", [*SOLVERS, None])
def test_an_inference_that_is_left_out_is_one_that_works(likelihood, solver):
    serving = [one for one in INFERENCES if (likelihood, one, solver or "Dense") in LISTED]
    if set(serving) - {"MCMC"}:
        assert type(build(likelihood, None, solver).chosen_inference()).__name__ in serving
    else:
        test_a_refusal_names_combinations_that_work(likelihood, None, solver)
