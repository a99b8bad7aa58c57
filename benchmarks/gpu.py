"""The dense solver on a GPU.

The marginal likelihood with its gradient, in float64, for the SE kernel with a lengthscale for each
of 8 columns. GPyTorch is held to Cholesky, and must give the same value and gradient. Each call
ends by copying its result to the host. The notes give the card and the peak of its memory that was
held. At 50,000 rows GPyTorch is not run: it would need about 190 GB.
"""

import sys
from functools import partial

import numpy as np
from evidence import AMPLITUDE, COLUMNS, LENGTHSCALES, NOISE_SD, log_parameters, simulate
from harness import Case, Contender, main


def with_gpframe(n):
    from gpframe import Learned, Model
    from gpframe.kernels import SquaredExponential
    from gpframe.solvers import Dense

    model = Model(SquaredExponential(lengthscale=Learned()), mean=0, solver=Dense(device="cuda"))
    objective = model.objective(*simulate(n))
    vector = log_parameters("se")
    return lambda: np.hstack(objective.value_and_gradient(vector))


def with_gpytorch(n):
    import gpytorch
    import torch

    torch.set_default_dtype(torch.float64)
    positive = partial(gpytorch.constraints.Positive, torch.exp, torch.log)
    base = gpytorch.kernels.RBFKernel(ard_num_dims=COLUMNS, lengthscale_constraint=positive())
    kernel = gpytorch.kernels.ScaleKernel(base, outputscale_constraint=positive())
    likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=positive())
    base.lengthscale, kernel.outputscale = torch.tensor(LENGTHSCALES), AMPLITUDE**2
    likelihood.noise = NOISE_SD**2
    kernel, likelihood = kernel.cuda(), likelihood.cuda()
    X, y = (torch.tensor(values).cuda() for values in simulate(n))
    raw = [kernel.raw_outputscale, base.raw_lengthscale, likelihood.raw_noise]

    def run():
        with gpytorch.settings.max_cholesky_size(n), gpytorch.settings.debug(False):
            prior = gpytorch.distributions.MultivariateNormal(0 * y, kernel(X))
            value = likelihood(prior).log_prob(y)
            amplitude, lengthscales, noise = torch.autograd.grad(value, raw)
        found = (value.detach(), 2 * amplitude, lengthscales, 2 * noise)
        return torch.cat([part.ravel() for part in found]).cpu().numpy()

    return run


def summarise(result):
    """Each contender has its own process, so whichever library is loaded is the one to ask."""
    if torch := sys.modules.get("torch"):
        card, held = torch.cuda.get_device_name(), torch.cuda.max_memory_reserved()
    else:
        import cupy

        card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
        held = cupy.get_default_memory_pool().total_bytes()
    return {"answer": result.tolist(), "note": f"{card}, {held / 1e9:.1f} GB"}


def case(n, at_least=None):
    contenders = {"gpframe": Contender(partial(with_gpframe, n), packages=["cupy-cuda13x"])}
    if at_least:
        contenders["GPyTorch"] = Contender(partial(with_gpytorch, n), ["gpytorch", "torch"])
    return Case(f"n-{n}", f"n = {n:,}", contenders, at_least, rounds=5, summarise=summarise)


if __name__ == "__main__":
    main([case(5000, 2), case(20000, 3), case(50000)])
