"""The regret of an optimisation loop, beside BoTorch's from the same first rows.

python benchmarks/accuracy/experiments.py [gpframe | botorch] [first seed] [seeds] [functions...]
"""

import sys
import time
import warnings

import numpy as np
from scipy.stats import qmc

from gpframe import Model
from gpframe.experiments import suggest
from gpframe.kernels import Matern52

# The constants of Hartmann's function, from Dixon and Szegő (1978).
DEPTHS = np.array([1.0, 1.2, 3.0, 3.2])
RATES = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def branin(U):
    a, b = 15 * U[:, 0] - 5, 15 * U[:, 1]
    valley = (b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6) ** 2
    return valley + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10 - 0.397887


def hartmann(U):
    return 3.32237 - np.exp(-(RATES * (U[:, None] - CENTRES) ** 2).sum(axis=2)) @ DEPTHS


def levy(U):
    w = 1 + (20 * U - 11) / 4
    inner = (w[:, :-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:, :-1] + 1) ** 2)
    last = (w[:, -1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[:, -1]) ** 2)
    return np.sin(np.pi * w[:, 0]) ** 2 + inner.sum(axis=1) + last


def ackley(U):
    X = 15 * U - 5
    bowl = np.exp(-0.2 * np.sqrt(np.mean(X**2, axis=1)))
    return 20 + np.e - 20 * bowl - np.exp(np.cos(2 * np.pi * X).mean(axis=1))


# Each is on the unit cube, with a least value of 0: its columns, and the rows in all.
FUNCTIONS = {branin: (2, 30), hartmann: (6, 60), levy: (4, 40), ackley: (4, 40)}


def ours(function, X, rows, seed):
    y, rng = function(X), np.random.default_rng(seed)
    posterior = Model(Matern52()).fit(X, y)
    while len(y) < rows:
        new = suggest(posterior, [(0, 1)] * X.shape[1], rng=rng)
        posterior, y = posterior.update(new, function(new)), np.append(y, function(new))
    return y


def theirs(function, X, rows, seed):
    import torch
    from botorch.acquisition import LogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    cube = torch.tensor([[0.0], [1.0]], dtype=torch.double).repeat(1, X.shape[1])
    while len(X) < rows:
        gain = torch.tensor(-function(X))[:, None]
        model = SingleTaskGP(torch.tensor(X), gain)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        acquisition = LogExpectedImprovement(model, gain.max())
        new = optimize_acqf(acquisition, cube, q=1, num_restarts=10, raw_samples=512)[0]
        X = np.vstack([X, new.numpy()])
    return function(X)


def main(side="gpframe", first=0, seeds=20, *names):
    warnings.simplefilter("ignore")
    loop = {"gpframe": ours, "botorch": theirs}[side]
    for function, (columns, rows) in FUNCTIONS.items():
        if names and function.__name__ not in names:
            continue
        regrets, seconds = [], []
        for seed in range(int(first), int(first) + int(seeds)):
            X = qmc.LatinHypercube(columns, rng=seed).random(2 * columns + 2)
            start = time.process_time()
            regrets.append(loop(function, X, rows, seed).min())
            seconds.append((time.process_time() - start) / (rows - len(X)))
        quartiles = ", ".join(f"{one:.3g}" for one in np.quantile(regrets, [0.25, 0.5, 0.75]))
        step = f"{np.median(seconds):.3f} s of processor time a step"
        print(f"{side} on {function.__name__}: quartiles of regret {quartiles}; {step}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
