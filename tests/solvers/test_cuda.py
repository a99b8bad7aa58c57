"""The dense solver on a GPU, or on a NumPy stand-in for CuPy where there is none."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from solvers import fake_cupy

from gpframe import Learned, Model, load, solvers
from gpframe.inference import EP, MCMC, Exact, Laplace
from gpframe.kernels import (
    Categorical,
    Constant,
    Geographic,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Periodic,
    RationalQuadratic,
    SquaredExponential,
    White,
)
from gpframe.likelihoods import BernoulliLogit, BernoulliProbit, Gaussian, Poisson
from gpframe.solvers import Dense
from gpframe.testing import check_solver

GPU = Dense(device="cuda")
BOTH = GPU, Dense()


def has_gpu():
    try:
        GPU.primitives()
    except (ImportError, RuntimeError):
        return False
    return True


HAS_GPU = has_gpu()
CUPY_IS_INSTALLED = importlib.util.find_spec("cupy") is not None


@pytest.fixture(autouse=True)
def gpu_or_stand_in(monkeypatch):
    if HAS_GPU:
        return
    for name, module in fake_cupy.modules().items():
        monkeypatch.setitem(sys.modules, name, module)
    for name in ("cublas", "cuda"):  # imported afresh, and forgotten afterwards
        spec = importlib.util.find_spec(f"gpframe.solvers.{name}")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, spec.name, module)
        monkeypatch.setattr(solvers, name, module, raising=False)
        spec.loader.exec_module(module)
    monkeypatch.setattr(module.Cuda, "tile", 2**16)  # so that hundreds of rows fill several
    monkeypatch.setattr(module.Cuda, "block", 2**16)


def data(rows, columns=3):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 3, (rows, columns))
    X[-5:] = X[:5]
    return X, np.sin(2 * X[:, 0]) + 0.3 * X[:, 1] + 0.3 * rng.normal(size=rows)


def assert_equal_to_1e8(found, expected):
    assert isinstance(found, float | np.ndarray)
    assert_allclose(found, expected, rtol=0, atol=1e-8 * np.abs(expected).max())


@pytest.mark.parametrize(
    "kernel",
    [
        SquaredExponential(),
        Matern12() + Constant() + White(),
        Matern32(isotropic=True) * Linear() + Matern52(columns=1),
        Periodic() * RationalQuadratic(),
        Geographic(Matern52(), longitude=0, latitude=1),
    ],
    ids=lambda kernel: kernel.outline(),
)
def test_conformance(kernel):
    check_solver(GPU, kernel, data(40)[0])


@pytest.mark.parametrize("rows", [3000, 9000] if HAS_GPU else [1100])
def test_large_evidence_and_gradient_equal_the_cpus(rows):
    X, y = data(rows)
    models = (Model(Matern52(lengthscale=Learned()), solver=s) for s in BOTH)
    found, expected = (o.value_and_gradient(o.start) for o in (m.objective(X, y) for m in models))
    assert_equal_to_1e8(found[0], expected[0])
    assert_equal_to_1e8(found[1], expected[1])


def test_a_factorisation_in_several_calls_equals_one(monkeypatch):
    objective = Model(Matern52(), solver=GPU).objective(*data(1500))
    whole = objective.value_and_gradient(objective.start)
    monkeypatch.setattr("gpframe.solvers.cuda.MOST_ENTRIES", 1500 * 400)
    for found, expected in zip(objective.value_and_gradient(objective.start), whole, strict=True):
        assert_equal_to_1e8(found, expected)


def test_categories_equal_the_cpus():
    X, y = data(200)
    X[:, 2] = np.floor(X[:, 2])
    kernel = Matern32(columns=[0, 1]) * Categorical(columns=2)
    objectives = (Model(kernel, solver=solver).objective(X, y) for solver in BOTH)
    found, expected = (o.value_and_gradient(o.start)[1] for o in objectives)
    assert_equal_to_1e8(found, expected)


CELLS = {
    "Exact": (Gaussian(0.3), Exact(), lambda y: y),
    "Laplace": (Poisson(), Laplace(), lambda y: np.round(np.exp(y))),
    "EP, probit": (BernoulliProbit(), EP(), lambda y: y > 0.5),
    "EP, logit": (BernoulliLogit(), EP(), lambda y: y > 0.5),
}


@pytest.mark.parametrize("cell", CELLS)
def test_every_result_equals_the_cpus(cell):
    likelihood, inference, outcome = CELLS[cell]
    rows = 650 if HAS_GPU else 60
    X, y = data(rows + 50)
    y, grid = outcome(y), data(600)[0][10:] + 0.1
    kernel = Matern52(isotropic=True, name="smooth") + Linear(name="line")
    objectives = (Model(kernel, likelihood, inference, solver=s).objective(X, y) for s in BOTH)
    assert_equal_to_1e8(*(np.hstack(o.value_and_gradient(o.start)) for o in objectives))

    def results(posterior):
        return [
            posterior.log_marginal_likelihood,
            posterior.latent(grid).mean,
            posterior.latent(grid, "line").covariance,
            posterior.derivative(grid, 0).sd,
            posterior.predictive(grid).variance,
            posterior.loo().mean,
            posterior.update(X[rows:], y[rows:]).latent(grid).variance,
        ]

    fixed = Matern52(1, 0.8, name="smooth") + Linear(0.3, name="line")
    models = (Model(fixed, likelihood, inference, mean="linear", solver=s) for s in BOTH)
    fits = (model.fit(X[:rows], y[:rows]) for model in models)
    for found, expected in zip(*map(results, fits), strict=True):
        assert_equal_to_1e8(found, expected)


def test_the_average_over_the_parameters_agrees_with_the_cpus():
    X, y = data(60)
    fits = [Model(Matern52(isotropic=True), solver=solver).fit(X, y) for solver in BOTH]
    found, expected = (fit.latent(X + 0.1) for fit in fits)
    assert_allclose([found.mean, found.sd], [expected.mean, expected.sd], atol=1e-4)


@pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")
def test_mcmc_agrees_with_the_cpu_and_opens_without_a_gpu(tmp_path):
    X, y = data(150 if HAS_GPU else 30, 2)
    inference, path = MCMC(draws=150, warmup=150), tmp_path / "posterior.gp"
    fits = [
        Model(Matern52(isotropic=True), inference=inference, solver=solver).fit(X, y, rng=0)
        for solver in BOTH
    ]
    found, expected = (fit.latent(X[:20]) for fit in fits)
    assert np.all(np.abs(found.mean - expected.mean) < 0.1 * expected.sd)
    fits[0].save(path)
    assert "cuda" in repr(load(path, device="cuda"))
    script = f"""
import sys; sys.modules["cupy"] = None
import gpframe
posterior = gpframe.load({str(path)!r})
assert "cuda" not in repr(posterior)
print(*posterior.latent({X[:20].tolist()}).mean)
"""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert_equal_to_1e8(np.array(output.split(), dtype=float), found.mean)


def test_a_singular_matrix_gets_jitter():
    x = np.linspace(0, 1, 200)
    posterior = Model(SquaredExponential(1, 1), Gaussian(0), mean=0, solver=GPU).fit(x, np.sin(x))
    assert "jitter" in repr(posterior)
    assert_allclose(posterior.latent([0.505]).mean, np.sin(0.505), atol=1e-5)


def test_too_little_memory_is_refused_with_the_size():
    with pytest.raises(MemoryError, match=r"400,000 rows, on the GPU, needs [\d,.]+ GB"):
        Model(Matern52(), solver=GPU).fit(np.arange(400_000), np.arange(400_000) % 7)


def test_without_a_gpu_the_error_names_the_cause():
    script = """
from gpframe import Model, kernels, solvers
Model(kernels.Matern52(), solver=solvers.Dense(device="cuda")).fit([0, 1], [0, 1])
"""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    cause = "found no GPU" if CUPY_IS_INSTALLED else "needs CuPy"
    assert cause in run.stderr.decode().splitlines()[-1]


def test_what_cannot_work_is_refused_when_built():
    with pytest.raises(ValueError, match="device must be"):
        Dense(device="gpu")
    with pytest.raises(ValueError, match="Leave the solver out"):
        Model(Matern52(), Poisson(), MCMC(), solver=GPU)
