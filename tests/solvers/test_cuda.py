"""The dense solver on a GPU. All but the last two tests skip where there is none."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpframe import Learned, Model, load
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


def why_no_gpu():
    try:
        GPU.primitives()
    except (ImportError, RuntimeError) as error:
        return str(error)
    return ""


needs_gpu = pytest.mark.skipif(bool(why_no_gpu()), reason=why_no_gpu())


def data(rows, columns=3):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 3, (rows, columns))
    X[-5:] = X[:5]
    return X, np.sin(2 * X[:, 0]) + 0.3 * X[:, 1] + 0.3 * rng.normal(size=rows)


def assert_equal_to_1e8(found, expected):
    assert isinstance(found, float | np.ndarray)
    assert_allclose(found, expected, rtol=0, atol=1e-8 * np.abs(expected).max())


@needs_gpu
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


@needs_gpu
@pytest.mark.parametrize("rows", [3000, 9000], ids=["several tiles", "several blocks"])
def test_large_evidence_and_gradient_equal_the_cpus(rows):
    X, y = data(rows)
    models = (Model(Matern52(lengthscale=Learned()), solver=s) for s in (GPU, Dense()))
    found, expected = (o.value_and_gradient(o.start) for o in (m.objective(X, y) for m in models))
    assert_equal_to_1e8(found[0], expected[0])
    assert_equal_to_1e8(found[1], expected[1])


@needs_gpu
def test_a_factorisation_in_several_calls_equals_one(monkeypatch):
    objective = Model(Matern52(), solver=GPU).objective(*data(1500))
    whole = objective.value_and_gradient(objective.start)
    monkeypatch.setattr("gpframe.solvers.cuda.MOST_ENTRIES", 1500 * 400)
    for found, expected in zip(objective.value_and_gradient(objective.start), whole, strict=True):
        assert_equal_to_1e8(found, expected)


@needs_gpu
def test_categories_equal_the_cpus():
    X, y = data(200)
    X[:, 2] = np.floor(X[:, 2])
    kernel = Matern32(columns=[0, 1]) * Categorical(columns=2)
    objectives = (Model(kernel, solver=solver).objective(X, y) for solver in (GPU, Dense()))
    found, expected = (o.value_and_gradient(o.start)[1] for o in objectives)
    assert_equal_to_1e8(found, expected)


CELLS = {
    "Exact": (Gaussian(), Exact(), lambda y: y),
    "Laplace": (Poisson(), Laplace(), lambda y: np.round(np.exp(y))),
    "EP, probit": (BernoulliProbit(), EP(), lambda y: y > 0.5),
    "EP, logit": (BernoulliLogit(), EP(), lambda y: y > 0.5),
}


@needs_gpu
@pytest.mark.parametrize("cell", CELLS)
def test_every_result_equals_the_cpus(cell):
    likelihood, inference, outcome = CELLS[cell]
    X, y = data(700)
    y, grid = outcome(y), data(600)[0][10:] + 0.1
    kernel = Matern52(isotropic=True, name="smooth") + Linear(name="line")
    learned = Model(kernel, likelihood, inference, solver=GPU).fit(X[:650], y[:650])
    on_cpu = Model(kernel, likelihood, inference).fit(X[:650], y[:650])
    assert learned.log_marginal_likelihood == pytest.approx(
        on_cpu.log_marginal_likelihood, abs=1e-3
    )

    def results(posterior):
        return [
            posterior.log_marginal_likelihood,
            posterior.latent(grid).mean,
            posterior.latent(grid, "line").covariance,
            posterior.derivative(grid, 0).sd,
            posterior.predictive(grid).variance,
            posterior.loo().mean,
            posterior.update(X[650:], y[650:]).latent(grid).variance,
        ]

    fixed = learned.model
    same = Model(fixed.kernel, fixed.likelihood, inference, mean=fixed.mean).fit(X[:650], y[:650])
    for found, expected in zip(results(learned), results(same), strict=True):
        assert_equal_to_1e8(found, expected)


@needs_gpu
@pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")
def test_mcmc_agrees_with_the_cpu_and_opens_without_a_gpu(tmp_path):
    X, y = data(150, 2)
    inference, path = MCMC(draws=150, warmup=150), tmp_path / "posterior.gp"
    fits = [
        Model(Matern52(isotropic=True), inference=inference, solver=solver).fit(X, y, rng=0)
        for solver in (GPU, Dense())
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


@needs_gpu
def test_a_singular_matrix_gets_jitter():
    x = np.linspace(0, 1, 200)
    posterior = Model(SquaredExponential(1, 1), Gaussian(0), mean=0, solver=GPU).fit(x, np.sin(x))
    assert "jitter" in repr(posterior)
    assert_allclose(posterior.latent([0.505]).mean, np.sin(0.505), atol=1e-5)


@needs_gpu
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
    cause = "found no GPU" if importlib.util.find_spec("cupy") else "needs CuPy"
    assert cause in run.stderr.decode().splitlines()[-1]


def test_what_cannot_work_is_refused_when_built():
    with pytest.raises(ValueError, match="device must be"):
        Dense(device="gpu")
    with pytest.raises(ValueError, match="Leave the solver out"):
        Model(Matern52(), Poisson(), MCMC(), solver=GPU)
