"""What inducing points lose, judged against an exact fit to a few clusters of the rows.

The bound rewards parameters under which few points suffice, so nothing that is computed at the
fitted parameters can show what they miss. The exact fit therefore learns its own. Its clusters are
as dense as the data, so it sees any pattern that an exact fit to all the rows would.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gpframe.distributions.marginals import Marginals
from gpframe.foundation.linalg import Array
from gpframe.inference.base import Inference
from gpframe.inference.fit import Fit
from gpframe.inference.latent.base import Latent
from gpframe.inference.objective import Objective
from gpframe.inference.search.modes import ROUGH, modes
from gpframe.solvers import Dense
from gpframe.solvers.conditioned import Conditioned

CLUSTERS, CLUSTER_ROWS = 6, 56
NEGLIGIBLE = 1e-6  # of the variance of f: errors smaller than that do not count
OVERCONFIDENT = 1.5  # squared errors, over the variance that the fit gives them
OUTLIER = 3.0  # nats, the most that one row counts for


def subset_loss(inference: Inference, fit: Fit) -> float:
    """By how much the exact fit predicts its rows better, each given the others; 0 if unclear.

    At fixed parameters, what the points miss widens the bands. That is accepted if they cover.
    """
    problem, heaviest = fit.problem, int(fit.gps.weights.argmax())
    values, state = fit.gps.values[heaviest], fit.gps.states[heaviest]
    rows = np.flatnonzero(_clusters(fit, values)[problem.repeats.group])
    subset = replace(problem.with_data(problem.data.take(rows)), solver=Dense(), planned=None)
    latent, candidates = inference.latent(subset), [values]
    if learned := len(subset.layout.learned):
        best = modes(Objective(latent, inference.is_bayesian), ROUGH)[1][0]
        candidates.append(subset.layout.values(best.vector))
    data, floor = subset.data, NEGLIGIBLE * np.var(problem.signal)

    def left_out(latent: Latent, gps: list[Conditioned], state: Array, own: Any) -> Marginals:
        pairs = zip(latent.problem.functions, gps, latent.problem.split(state), strict=True)
        each = [latent.on(function).left_out(gp, sites) for function, gp, sites in pairs]
        mean, variance = (subset.stack(one)[..., own] for one in zip(*each, strict=True))
        return subset.likelihood.bind(gps[0].values).predict(mean, variance + floor, **data.known)

    ours = left_out(fit.gps.latent, [f.heaviest() for f in fit.gps.functions], state, rows)
    errors = (data.y - ours.mean) ** 2
    if not learned and errors.sum() < OVERCONFIDENT * ours.variance.sum():
        return 0.0
    losses = [0.0]
    for found in (latent.evaluate(one, tolerance=0.01) for one in candidates):
        exact = left_out(latent, found.gps, found.state, slice(None))
        each = [exact.log_density(data.y) - ours.log_density(data.y)]
        if subset.likelihood.is_gaussian:  # a fixed noise may make both sets of bands too narrow
            smaller = (data.y - exact.mean) ** 2
            scale = np.mean(errors + smaller) + NEGLIGIBLE * np.var(data.y) + 1e-300
            each.append((errors - smaller) / scale)
        for gains in np.clip(each, -OUTLIER, OUTLIER):
            if gains.mean() > 2 * gains.std() / len(rows) ** 0.5:
                losses.append(gains.mean() - learned / len(rows))  # less what fitting them gains
    return max(losses)


def _clusters(fit: Fit, values: Array) -> Array:
    """For each distinct row, whether it is among the nearest to one of a few random ones.

    Nearness is by turns that of the fitted kernel, and that of the kernel before the fit, which has
    not yet switched any column off.
    """
    X, kernels = fit.problem.distinct, (fit.problem.kernel.bind(values), fit.problem.kernel)
    chosen, order = np.zeros(len(X), dtype=bool), np.random.default_rng(0).permutation(len(X))
    for turn in range(min(CLUSTERS, -(-len(X) // CLUSTER_ROWS))):
        kernel, centre = kernels[turn % 2], order[np.argmin(chosen[order])]
        distances = kernel.variance(X) - 2 * kernel.matrix(X[[centre]], X)[0]
        distances[chosen] = np.inf
        chosen[np.argpartition(distances, min(CLUSTER_ROWS, len(X) - 1))[:CLUSTER_ROWS]] = True
    return chosen
