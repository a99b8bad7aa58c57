"""From f at the distinct inputs, with several functions end to end, to the rows of the data."""

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.inference.problem import Problem
from gpframe.likelihoods import Likelihood


def stacked_likelihood(problem: Problem, values: Array) -> Likelihood:
    """With a row of parameters for each of `values`."""
    return problem.likelihood.bind(values.T[..., None])


def log_likelihood(problem: Problem, likelihood: Likelihood, f: Array) -> Array:
    """Of all the rows, given f at the distinct inputs."""
    data = problem.data
    return likelihood.log_density(data.y, by_row(problem, f), **data.known).sum(axis=-1)


def by_row(problem: Problem, f: Array) -> Array:
    """f at the distinct inputs as the likelihood takes it: at every row, the functions first."""
    if (count := len(problem.functions)) > 1:
        f = f.reshape(*f.shape[:-1], count, -1).swapaxes(0, -2)
    return f[..., problem.repeats.group] if problem.repeats.any else f


def by_input(problem: Problem, rows: Array) -> Array:
    """The transpose of `by_row`: totals at each distinct input, the functions end to end."""
    if problem.repeats.any:
        totals = map(problem.repeats.total, rows.reshape(-1, rows.shape[-1]))
        rows = np.reshape(list(totals), (*rows.shape[:-1], -1))
    return np.concatenate(rows, axis=-1) if len(problem.functions) > 1 else rows
