"""The basis solver, against the dense one and against known truths."""

import pickle

import numpy as np
import pytest

import gpframe
from gpframe import Learned, Model
from gpframe.inference import EP, Laplace
from gpframe.kernels import (
    Constant,
    Geographic,
    Interaction,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Periodic,
    RandomEffect,
    SquaredExponential,
    White,
)
from gpframe.likelihoods import BernoulliProbit, Gaussian, Poisson
from gpframe.solvers import Basis, Dense
from gpframe.testing import check_solver


def table(rows, seed=0):
    """Two measurements, two columns of groups, and a number for each row."""
    rng = np.random.default_rng(seed)
    groups = rng.integers([12, 4], size=(rows, 2))
    return np.column_stack([rng.uniform(size=(rows, 2)), groups, np.arange(rows)])


def drawn(kernel, X, rng):
    return np.linalg.cholesky(kernel(X) + 1e-8 * np.eye(len(X))) @ rng.normal(size=len(X))


def assert_agree(found, expected):
    assert np.abs((found.mean - expected.mean) / expected.sd).max() < 0.1
    np.testing.assert_allclose(found.sd, expected.sd, rtol=0.05)


@pytest.mark.parametrize(
    "kernel",
    [
        Linear(columns=[0, 1]),
        RandomEffect(columns=2, slopes=[0, 1]) + RandomEffect(columns=3) + Constant(),
        RandomEffect(columns=[2, 3]) + White(columns=3) * Linear(columns=0),
        RandomEffect(columns=4) + RandomEffect(columns=2, slopes=0) + Linear(columns=1),
    ],
)
def test_exact_terms_are_exact(kernel):
    check_solver(Basis(), kernel, table(60), tolerance=1e-7, skip=["exact rows"])


LINE, MAP = {"columns": 0}, {"columns": [0, 1]}
A, B = Matern52(1, 0.2, columns=0, name="a"), Matern32(0.5, 0.3, columns=1, name="b")
LATTICES = {
    "rough line": Matern12(1, 0.3, **LINE),
    "smooth line": SquaredExponential(1, 0.05, **LINE),
    "cycle": Periodic(1, 0.7, 0.13, **LINE),
    "turned map": Matern32(1, [0.4, 0.15], rotation=30, **MAP),
    "smooth map": SquaredExponential(1, 0.15, **MAP),
    "globe": Geographic(Matern52(1, 25), longitude=0, latitude=1),
    "map and groups": Matern32(1, 0.3, **MAP) + RandomEffect(0.5, columns=2),
    "map and rows": Matern32(1, 0.3, **MAP) + RandomEffect(0.3, columns=4),
    "additive": A + B + Interaction(A, B) + RandomEffect(0.5, 0.5, 0.3, columns=2, slopes=0),
    "curve for each group": A + White(1, columns=2) * Matern32(0.5, 0.3, **LINE),
}


@pytest.mark.parametrize("name", LATTICES)
def test_a_lattice_gives_the_dense_answer(name):
    rng, X = np.random.default_rng(1), table(1000)
    model = Model(LATTICES[name], Gaussian(0.4), solver=Basis())
    y = drawn(model.kernel, X, rng) + rng.normal(0, 0.4, len(X))
    found, expected = model.fit(X, y), model.replace(solver=Dense()).fit(X, y)
    assert "Basis(), approximate\nlattices, in nodes:" in str(found)
    assert abs(found.log_evidence - expected.log_evidence) < 1.5
    # Training rows, new ones, new groups, and a few beyond the lattice.
    new = np.vstack([X[:300], table(100, 2), table(5, 3) + np.array([1, 0, 20, 0, 5000])])
    assert_agree(found.latent(new), expected.latent(new))
    for part in found.parts[: 2 * (len(found.parts) > 1)]:
        assert_agree(found.latent(new[:400], part), expected.latent(new[:400], part))
        assert_agree(found.latent(new, without=part), expected.latent(new, without=part))
    assert_agree(found.loo(), expected.loo())

    few = new[[0, 1, 1, 300, 301, -2, -1]]
    joint, exact = found.latent(few), expected.latent(few)
    sizes, draws = np.outer(exact.sd, exact.sd), joint.sample(2000, rng=0)
    assert np.abs((joint.covariance - exact.covariance) / sizes).max() < 0.06
    assert np.abs((np.cov(draws.T) - joint.covariance) / sizes).max() < 4 * (2 / 2000) ** 0.5
    np.testing.assert_allclose(draws[:, 1], draws[:, 2], atol=1e-3)


def places(rows, seed, east=(-180, 180), north=(-90, 90)):
    """Evenly spread over a part of the globe."""
    rng = np.random.default_rng(seed)
    latitudes = np.degrees(np.arcsin(rng.uniform(*np.sin(np.radians(north)), rows)))
    return np.column_stack([(rng.uniform(*east, rows) + 180) % 360 - 180, latitudes])


@pytest.mark.parametrize(
    ("lengthscale", "east", "north"),
    [(4000, (0, 360), (-90, 90)), (1500, (150, 210), (-20, 20)), (1500, (0, 170), (60, 90))],
)
def test_a_lattice_on_the_globe_has_no_seam(lengthscale, east, north):
    rng, X = np.random.default_rng(1), places(600, 0, east, north)
    kernel = Geographic(Matern32(1, lengthscale), longitude=0, latitude=1)
    model, y = Model(kernel, Gaussian(0.4)), drawn(kernel, X, rng) + rng.normal(0, 0.4, len(X))
    found, expected = model.replace(solver=Basis()).fit(X, y), model.fit(X, y)
    assert abs(found.log_evidence - expected.log_evidence) < 1.5
    near_seams = [places(40, 1, (middle - 3, middle + 3), north) for middle in (180, east[0])]
    new = np.vstack([X[:200], *near_seams, [[181, 5], [-179, 5], [30, north[1]], [0, -90]]])
    assert_agree(found.latent(new), expected.latent(new))


def test_the_gradient_round_the_globe_is_that_of_the_evidence():
    kernel = Geographic(Matern32(lengthscale=Learned(2000)), longitude=0, latitude=1)
    assert_gradient(kernel, places(500, 0))


@pytest.mark.parametrize(
    ("likelihood", "inference"), [(Poisson(), Laplace()), (BernoulliProbit(), EP())]
)
def test_other_likelihoods_get_the_dense_answer(likelihood, inference):
    rng, X = np.random.default_rng(2), table(600)
    model = Model(Matern52(1, 0.2, **MAP) + RandomEffect(0.5, columns=2), likelihood, inference)
    y = likelihood.draw(drawn(model.kernel, X, rng), rng)
    found, expected = model.replace(solver=Basis()).fit(X, y), model.fit(X, y)
    assert_agree(found.latent(X), expected.latent(X))
    assert_agree(found.derivative(X[:50], 0), expected.derivative(X[:50], 0))


@pytest.mark.parametrize(
    "kernel",
    [
        Matern32(lengthscale=Learned(0.1), rotation=Learned(), **MAP) + RandomEffect(columns=4),
        Matern52(lengthscale=Learned(0.005), **LINE) + RandomEffect(columns=2, slopes=1),
        Geographic(Matern32(lengthscale=Learned(10)), longitude=0, latitude=1),
        Interaction(Matern32(**LINE), Matern32(columns=1)) + Periodic(period=0.3, columns=1),
    ],
)
def test_the_gradient_is_that_of_the_evidence(kernel):
    assert_gradient(kernel, table(500))


def assert_gradient(kernel, X):
    y = np.random.default_rng(3).poisson(2, len(X))
    objective = Model(kernel, Poisson(), solver=Basis()).objective(X, y)
    at, steps = objective.start + 0.1, 1e-3 * np.eye(len(objective.start))
    differences = [(objective.value(at + s) - objective.value(at - s)) / 2e-3 for s in steps]
    np.testing.assert_allclose(
        objective.value_and_gradient(at)[1], differences, rtol=1e-3, atol=5e-3
    )


def test_the_lattice_follows_the_fit_to_fine_detail_and_is_saved(tmp_path):
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 100, 5000)
    f = np.sin(x / 10) + 0.4 * np.sin(5 * x)
    posterior = Model(Matern52(), solver=Basis()).fit(x, f + rng.normal(0, 0.7, len(x)))
    latent = posterior.latent(x)
    assert np.std(latent.mean - f) < 0.16  # missing the fast wave would give 0.28
    assert 0.93 < np.mean(np.abs(latent.mean - f) < 1.96 * latent.sd) < 0.99
    posterior.save(tmp_path / "file")
    for copy in (gpframe.load(tmp_path / "file"), pickle.loads(pickle.dumps(posterior))):
        np.testing.assert_allclose(copy.latent(x[:20]).mean, latent.mean[:20])
    assert posterior.update([101.0], [5.0]).latent([101.0]).mean > posterior.latent([101.0]).mean


def test_bands_cover_on_many_crossed_groups():
    rng = np.random.default_rng(5)
    X = rng.integers([2000, 150], size=(10_000, 2))
    f = rng.normal(0, 0.7, 2000)[X[:, 0]] + rng.normal(0, 0.4, 150)[X[:, 1]]
    model = Model(RandomEffect(columns=0) + RandomEffect(columns=1))
    posterior = model.fit(X, f + rng.normal(size=len(f)))
    assert str(posterior).endswith("solver: Basis(), exact")
    lower, upper = posterior.latent(X).interval()
    assert np.mean((lower < f) & (f < upper)) == pytest.approx(0.95, abs=0.02)


def test_what_cannot_be_held_is_refused():
    X = table(2000)
    with pytest.raises(MemoryError, match=r"too rough.*Vecchia"):
        Model(Matern12(1, 0.1, **MAP), Gaussian(0.01), solver=Basis()).fit(X, X[:, 0])
    crossed = np.random.default_rng(0).integers(10**6, size=(300_000, 2))
    with pytest.raises(MemoryError, match="dense coefficients"):
        Model(RandomEffect(columns=0) + RandomEffect(columns=1)).fit(crossed, crossed[:, 0])
    with pytest.raises(ValueError, match=r"up to three columns.*InducingPoints"):
        Model(Matern52(), solver=Basis()).fit(X, X[:, 0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("kernel", "likelihood", "solver"),
    [
        (Matern52(**MAP), Poisson(), "Basis"),
        (Matern52(**LINE) + RandomEffect(columns=2), Gaussian(), "Basis"),
        (Matern52(**MAP), Gaussian(), "Vecchia"),
        (Matern52(), Poisson(), "InducingPoints"),
    ],
)
def test_a_long_dense_fit_says_so_at_its_start(kernel, likelihood, solver):
    X = table(8000)
    with pytest.raises(UserWarning, match=rf"8,000 rows may take about \d+ minutes.*{solver}"):
        Model(kernel, likelihood).fit(X, X[:, 3] + X[:, 2])
