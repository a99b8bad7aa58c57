"""Inducing points.

Titsias's bound and its gradient with 500 inducing points, on the SE model and the simulated rows of
8 columns that the marginal likelihood is timed on, here 100,000 of them. GPyTorch's SGPR gets the
same points, held fixed, and Cholesky solves; value and gradient must agree to 1e-6. Choosing the
points is timed apart. Growth is from 50,000 rows to 500,000. Memory is the peak resident size,
workers included, of a new process that chooses the points and evaluates the bound and its gradient;
its growth is that of the rise.
"""

from functools import partial

import numpy as np
from evidence import AMPLITUDE, COLUMNS, LENGTHSCALES, NOISE_SD, log_parameters, simulate
from harness import Case, Contender, main
from state_space import scaling

ROWS, POINTS = 100_000, 500


def objective(X, y):
    from gpframe import Learned, Model
    from gpframe.kernels import SquaredExponential
    from gpframe.solvers import InducingPoints

    kernel = SquaredExponential(Learned(AMPLITUDE), Learned(LENGTHSCALES))
    return Model(kernel, mean=0, solver=InducingPoints(POINTS)).objective(X, y)


def with_gpframe(n):
    bound, vector = objective(*simulate(n)), log_parameters("se")
    return lambda: np.hstack(bound.value_and_gradient(vector))


def choosing():
    X, y = simulate(ROWS)
    return lambda: len(objective(X, y).problem.plan.points)


def with_gpytorch():
    import gpytorch
    import torch
    from gpytorch import kernels

    torch.set_default_dtype(torch.float64)
    X, y = simulate(ROWS)
    points = torch.tensor(objective(X, y).problem.plan.points)
    X, y = torch.tensor(X), torch.tensor(y)
    positive = partial(gpytorch.constraints.Positive, torch.exp, torch.log)
    base = kernels.RBFKernel(ard_num_dims=COLUMNS, lengthscale_constraint=positive())
    kernel = kernels.ScaleKernel(base, outputscale_constraint=positive())
    likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=positive())
    base.lengthscale, kernel.outputscale = torch.tensor(LENGTHSCALES), AMPLITUDE**2
    likelihood.noise = NOISE_SD**2

    class Sparse(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(X, y, likelihood)
            self.kernel = kernels.InducingPointKernel(kernel, points, likelihood)
            self.kernel.inducing_points.requires_grad_(False)

        def forward(self, X):
            return gpytorch.distributions.MultivariateNormal(torch.zeros(len(X)), self.kernel(X))

    model = Sparse().train()
    bound = gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model)
    raw = [kernel.raw_outputscale, base.raw_lengthscale, likelihood.raw_noise]
    powers = np.array([2, *[1] * COLUMNS, 2])  # it holds variances

    def run():
        with gpytorch.settings.debug(False):
            value = ROWS * bound(model(X), y)
            slopes = torch.autograd.grad(value, raw)
        return [value.item(), *powers * np.hstack([slope.ravel() for slope in slopes])]

    return run


if __name__ == "__main__":
    contenders = {
        "gpframe": Contender(partial(with_gpframe, ROWS)),
        "GPyTorch": Contender(with_gpytorch, ["gpytorch", "torch"]),
    }
    main(
        [
            Case("bound", "The bound with its gradient", contenders, at_least=2, rounds=3),
            Case("points", "Choosing the points", {"gpframe": Contender(choosing)}, rounds=3),
            *scaling(with_gpframe, with_gpframe, 5 * ROWS, "500,000 rows"),
        ]
    )
