"""The marginal likelihood with its gradient on a GPU, beside GPyTorch, for docs/gpu.md's table.

The kernel is SE, with a lengthscale for each of 8 columns. GPyTorch is held to Cholesky in float64,
and must give the same answer. At 50,000 rows it is not run, since it would need about 190 GB.
"""

import time
from functools import partial

import numpy as np

from gpframe import Learned, Model
from gpframe.kernels import SquaredExponential
from gpframe.solvers import Dense

COLUMNS, ROUNDS = 8, 5
CENTRE = np.log([1.2, *np.linspace(1.5, 3, COLUMNS), 0.3])  # amplitude, lengthscales and noise_sd


def with_gpframe(X, y, device):
    model = Model(SquaredExponential(lengthscale=Learned()), mean=0, solver=Dense(device=device))
    objective = model.objective(X, y)
    return lambda vector: np.hstack(objective.value_and_gradient(vector))


def with_gpytorch(X, y, device):
    import gpytorch
    import torch

    torch.set_default_dtype(torch.float64)
    positive = partial(gpytorch.constraints.Positive, torch.exp, torch.log)
    base = gpytorch.kernels.RBFKernel(ard_num_dims=COLUMNS, lengthscale_constraint=positive())
    kernel = gpytorch.kernels.ScaleKernel(base, outputscale_constraint=positive()).to(device)
    likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=positive()).to(device)
    X, y = (torch.tensor(values, device=device) for values in (X, y))
    raw = [kernel.raw_outputscale, base.raw_lengthscale, likelihood.raw_noise]
    powers = np.array([2, *[1] * COLUMNS, 2])  # it holds variances

    def call(vector):
        torch.nn.utils.vector_to_parameters(torch.tensor(powers * vector, device=device), raw)
        with gpytorch.settings.max_cholesky_size(len(y)), gpytorch.settings.debug(False):
            prior = gpytorch.distributions.MultivariateNormal(0 * y, kernel(X))
            value = likelihood(prior).log_prob(y)
            slopes = torch.cat([slope.ravel() for slope in torch.autograd.grad(value, raw)])
        return np.append(value.item(), powers * slopes.cpu().numpy())

    return call


def timed(prepare, rows, device):
    """The median time and the answers, at new parameters in each round. The first is a warm-up."""
    rng, times, answers = np.random.default_rng(0), [], []
    X = rng.standard_normal((rows, COLUMNS))
    call = prepare(X, rng.normal(np.sin(X[:, 0]) + 0.5 * X[:, 1] * X[:, 2], 0.3), device)
    for vector in rng.normal(CENTRE, 0.01, (1 + ROUNDS, len(CENTRE))):
        start = time.perf_counter()
        answers.append(call(vector))
        times.append(time.perf_counter() - start)
    return np.median(times[1:]), np.array(answers)


if __name__ == "__main__":
    import cupy
    import torch

    print(f"{torch.cuda.get_device_name()}, CuPy {cupy.__version__}, Torch {torch.__version__}")
    for rows in (5000, 20_000, 50_000):
        (ours, answers), pool = timed(with_gpframe, rows, "cuda"), cupy.get_default_memory_pool()
        print(f"{rows:,} rows: gpframe {ours:.3g} s, {pool.total_bytes() / 1e9:.1f} GB")
        pool.free_all_blocks()
        if rows < 50_000:
            theirs, others = timed(with_gpytorch, rows, "cuda")
            np.testing.assert_allclose(answers, others, atol=1e-6 * abs(others).max())
            held = torch.cuda.max_memory_reserved() / 1e9
            print(f"  GPyTorch {theirs:.3g} s, {held:.1f} GB: a ratio of {theirs / ours:.2f}")
            torch.cuda.empty_cache()
