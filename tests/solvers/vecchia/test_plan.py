"""Vecchia's evidence and its gradient, against their definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from solvers.rounding import rounding_error
from solvers.vecchia.fields import field, plan_for, waves
from strategies import assert_gradient, problems

from gpframe import Model
from gpframe.kernels import Matern32
from gpframe.solvers import Vecchia


def test_blocks_with_more_pairs_than_sixteen_bits_can_number():
    X, y = waves(1200)
    X = np.column_stack([X, np.random.default_rng(1).random((1200, 10))])
    assert any(p.index.dtype == np.uint32 for p in plan_for(Matern32(1, 1), X).patches)
    assert_gradient(Model(Matern32(isotropic=True), solver=Vecchia()).objective(X, y))


def test_the_evidence_is_the_product_of_conditionals():
    model, X, y = field(500, Matern32(1, [0.3, 0.1]), 0.1)
    error_sd = np.random.default_rng(1).uniform(0, 0.3, len(y))
    plan, C = plan_for(model.kernel, X, 12), model.kernel(X) + np.diag(0.01 + error_sd**2)
    order, expected = plan.ordering.rows, 0
    for rank, row in enumerate(order):
        distance = np.linalg.norm(plan.metric(X[order[:rank]]) - plan.metric(X[[row]]), axis=1)
        near = order[np.argsort(distance)[:12]]
        slopes = np.linalg.solve(C[np.ix_(near, near)], C[near, row])
        expected += norm.logpdf(
            y[row], slopes @ y[near], (C[row, row] - slopes @ C[near, row]) ** 0.5
        )
    posterior = model.replace(solver=Vecchia(12)).fit(X, y, error_sd=error_sd)
    assert posterior.log_marginal_likelihood == pytest.approx(expected, rel=rounding_error(C))


@settings(max_examples=25)
@given(problems(fixed=False, least=8), st.integers(1, 6))
def test_the_gradient_with_few_neighbours(problem, neighbors):
    kernel, data = problem
    model = Model(kernel, mean="linear", solver=Vecchia(neighbors))
    assert_gradient(model.objective(data.X, data.y))
