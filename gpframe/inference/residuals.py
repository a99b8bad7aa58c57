"""Leave-one-out residuals, and what they say against the model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from gpframe.data import Data
from gpframe.foundation.linalg import Array, Seed
from gpframe.inference.deterministic import serving
from gpframe.inference.objective import Objective
from gpframe.inference.problem import Problem
from gpframe.inference.search.modes import ROUGH, modes
from gpframe.inference.weighted import WeightedGPs
from gpframe.likelihoods import Gaussian, Likelihood, NegativeBinomial, Poisson, ZeroInflated
from gpframe.likelihoods.base import CENSORED

FEWEST_ROWS, MOST_ROWS = 30, 2000
MOST_SECONDS = 2.0  # for a factorisation: a printout should not take much longer than that
FALSE_ALARM = 1e-4  # of each test
REFITTED_ROWS = 200  # on which another likelihood is tried
DECISIVE = 6.0  # nats by which that likelihood must win to be suggested
FAR = 4.5  # robust sds, beyond which a residual is an outlier

Tie = Callable[[Likelihood, Data], Problem]  # the model under another likelihood, on other rows


def normal_scores(
    likelihood: Likelihood, data: Data, cdf: Callable[[Array], Array], rng: Seed
) -> Array:
    """Quantile residuals (Dunn and Smyth, 1996). A discrete or censored y is drawn in its range."""
    lower = upper = cdf(data.y)
    if likelihood.is_discrete:
        lower = cdf(likelihood.just_below(data.y))
    side = np.asarray(data.known.get(CENSORED, 0), int)
    lower, upper = np.choose(side + 1, [(0 * lower, lower), (lower, upper), (upper, 1 + 0 * upper)])
    probability = lower + (upper - lower) * np.random.default_rng(rng).random(len(data))
    return special.ndtri(np.clip(probability, 1e-16, 1 - 1e-16))  # so at most 8.2 sd


def misfit(gps: WeightedGPs, likelihood: Likelihood, tie: Tie) -> list[str]:
    """A line that names a better model, if the residuals plainly contradict this one.

    They are those of the heaviest component, so that they cost one factorisation.
    """
    problem = gps.problem
    # Classes have no spread of their own, and a cdf that must be tabulated would be slow.
    is_tested = not likelihood.one_sided and type(likelihood).cdf is not Likelihood.cdf
    if not is_tested or len(problem.data) < FEWEST_ROWS or problem.plan.seconds > MOST_SECONDS:
        return []
    if getattr(likelihood, "noise_sd", None) == 0:
        return []
    best = [int(gps.weights.argmax())]
    one = WeightedGPs(gps.latent, gps.values[best], np.ones(1), gps.states[best])
    rows = np.unique(np.linspace(0, len(problem.data) - 1, MOST_ROWS).astype(int))
    data, (mean, variance) = problem.data.take(rows), (m[..., 0, rows] for m in one.left_out())
    bound = one.likelihood(one.values).on(data.X)
    predicted = bound.predict(mean, variance, **data.known)
    scores, level = normal_scores(likelihood, data, predicted.cdf, 0), np.atleast_2d(mean)[0]
    if likelihood.support == "counts":
        found = _of_counts(likelihood, data, scores, level, predicted.cdf(0 * data.y), tie)
    elif np.median(variance) > 3 * np.median(bound.landmark(data.y, **data.known)[1]) ** 2:
        found = None  # the residuals are mostly errors in f, and say little of the noise
    else:
        found = _of_spread(likelihood, problem, data, scores, level)
        found = found or _of_tails(likelihood, data.y, scores)
    found = found or _of_neighbours(problem, data, scores)
    return [] if found is None else [f"Leave-one-out residuals {found}."]


def _of_counts(
    likelihood: Likelihood, data: Data, scores: Array, level: Array, zeros: Array, tie: Tie
) -> str | None:
    """`zeros` is each row's probability of a 0, and `level` its mean of f."""
    if not isinstance(likelihood, Poisson | NegativeBinomial):
        return None
    y, name = data.y, type(likelihood).__name__
    inflated = f"show more zeros than {name} allows. Try ZeroInflated({name}())"
    excess, sd = np.sum(y == 0) - zeros.sum(), np.sqrt(zeros @ (1 - zeros))
    has_excess = excess > max(-special.ndtri(FALSE_ALARM) * sd, 0.03 * len(y), 3)
    wide = max(1.3, special.chdtri(len(y), FALSE_ALARM) / len(y))
    rate = data.known.get("exposure", 1.0) * np.exp(level)
    if not isinstance(likelihood, Poisson) or not np.mean((y - rate) ** 2 / rate) > wide:
        return inflated if has_excess else None
    # The counts scatter widely about their leave-one-out rates. Either f is rough, or a short
    # lengthscale is mimicking overdispersion. Only a fit under each likelihood tells which.
    few = data.take(np.unique(np.linspace(0, len(y) - 1, REFITTED_ROWS).astype(int)))
    rivals = [Poisson(), NegativeBinomial(), *[ZeroInflated(Poisson())] * (not few.y.all())]
    heights = np.array([_log_peak(tie(rival, few)) for rival in rivals])
    if heights.max() < heights[0] + DECISIVE and np.mean(scores**2) < wide:
        return inflated if has_excess else None
    is_inflated = heights.argmax() == 2
    return inflated if is_inflated else "vary more than Poisson counts do. Try NegativeBinomial()"


def _log_peak(problem: Problem) -> float:
    """The log of the parameters' unnormalised posterior density, at its mode."""
    latent = serving(problem.likelihood)[0].method(problem.integrating())
    objective = Objective(latent, bayesian=True)
    if not objective.layout.learned:
        return objective.value([])
    return modes(objective, ROUGH)[1][0].value


def _of_spread(
    likelihood: Any, problem: Problem, data: Data, scores: Array, level: Array
) -> str | None:
    """Kruskal and Wallis's test of the residuals' size, across quarters of f and of each column."""
    parameter = getattr(likelihood, "noise", None) or next(iter(likelihood.shapes), None)
    if likelihood.varying or parameter is None:
        return None
    sizes = np.abs(scores)
    ranks = (np.argsort(np.argsort(sizes)) + 0.5) / len(sizes) - 0.5
    along, bar = None, special.chdtri(3, FALSE_ALARM / (data.X.shape[1] + 1))
    for index, values in enumerate([level, *data.X.T]):
        quarters = np.searchsorted(np.quantile(values, [0.25, 0.5, 0.75]), values)
        groups = [quarters == quarter for quarter in np.unique(quarters)]
        statistic = 12 * sum(ranks[group].sum() ** 2 / group.sum() for group in groups)
        medians = [np.median(sizes[group]) for group in groups]
        if statistic > bar and max(medians) > 2 * min(medians):
            along, bar, grows = index, statistic, index == 0 and medians[-1] > 2 * medians[0]
    if along is None:
        return None
    name = _name(problem, along - 1) if along else "the level of y"
    if grows and _could_be_logged(likelihood, data.y):
        return 'grow with the level of y. Try Gaussian(transform="log") or Gamma()'
    return f"vary in size with {name}. Try {type(likelihood).__name__}({parameter}=Matern52())"


def _of_tails(likelihood: Likelihood, y: Array, scores: Array) -> str | None:
    if not isinstance(likelihood, Gaussian):
        return None
    offsets = scores - np.median(scores)
    far = offsets[np.abs(offsets) > FAR * 1.4826 * np.median(np.abs(offsets))]
    if len(far) < max(2, 0.005 * len(y)) or np.abs(scores).max() < 3.5:
        return None
    if far.min() > 0 and _could_be_logged(likelihood, y):
        return 'have a long upper tail. Try Gaussian(transform="log"), or StudentT()'
    return "have heavier tails than Gaussian noise. Try StudentT()"


def _of_neighbours(problem: Problem, data: Data, scores: Array) -> str | None:
    """The lag-one autocorrelation of the residuals, in the order of each column."""
    offsets, bar = scores - scores.mean(), -special.ndtri(FALSE_ALARM / data.X.shape[1])
    for index, values in enumerate(data.X.T):
        ordered = offsets[np.argsort(values, kind="stable")]
        correlation = ordered[1:] @ ordered[:-1] / (offsets @ offsets or 1.0)
        if correlation > max(bar / len(scores) ** 0.5, 0.15) and 2 * len(set(values)) > len(values):
            return (
                f"are alike at nearby values of {_name(problem, index)}, so f has detail that its "
                "band misses. Try adding a second kernel, such as Matern32()"
            )
    return None


def _name(problem: Problem, column: int) -> str:
    return repr(problem.schema.columns[column].label) if problem.schema.width > 1 else "X"


def _could_be_logged(likelihood: Likelihood, y: Array) -> bool:
    return isinstance(likelihood, Gaussian) and likelihood.centred and bool(y.min() > 0)
