"""The parameters averaged over: the posterior is a few dozen conditioned GPs, or fewer."""

import math

import numpy as np

from gpframe.foundation.alerts import warn_user
from gpframe.foundation.linalg import Array
from gpframe.inference.averaging.coordinates import Coordinates, coordinates_for
from gpframe.inference.averaging.curves import through_funnel
from gpframe.inference.averaging.evaluator import Evaluator
from gpframe.inference.averaging.importance import Sample, effective, importance_sample, weighed
from gpframe.inference.averaging.normal import draws_around, sigma_points
from gpframe.inference.averaging.reduction import divergence, reduce
from gpframe.inference.averaging.tempering import tempered_sample
from gpframe.inference.best_value import UNCONVERGED, ConvergenceWarning
from gpframe.inference.fit import Fit, Points
from gpframe.inference.latent.base import Evaluation, Marginalised
from gpframe.inference.latent.exact import ExactLatent
from gpframe.inference.objective import Objective
from gpframe.inference.search.modes import ROUGH, modes
from gpframe.inference.target import PosteriorTarget
from gpframe.inference.weighted import WeightedGPs
from gpframe.parameters.layout import Layout
from gpframe.parameters.log_prior import LogPrior

Records = dict[str, Array]

NEGLIGIBLE, MOST_MODES = 9.0, 5  # nats below the highest mode; of those above that
EFFECTIVE, FEWEST = 64, 20  # effective points: on cheap problems, and on costly ones that need any
# The distinct rows up to which a hundred evaluations take no noticeable time: exact, or iterated.
CHEAP_ROWS, CHEAP_ITERATED = 300, 120
COSTLY_ROWS = 2000
FEW_ROWS = 64  # on which predictions vary most with the parameters, and points cost least
# The divergence below which a few points serve if their weights are even, and whatever those are.
SMALL, TINY = 0.06, 0.01
MOST_WEIGHTED = 14  # parameters, beyond which plain importance weights are always too uneven
MANY = 100  # parameters, beyond which resampling leaves one ancestor however many points there are
CURVATURE_ACCURACY = (1e-8, 1e-4)  # nats, for the differences at a mode: on fewer rows, and on more
LEAST_SHARE = 0.6  # of the effective points, below which an update searches again
GROWTH = 1.5  # in rows since the last search, from which an update searches again
POOR_WEIGHTS = (
    "The parameters' posterior is too far from normal to average over without a chain, so the "
    "intervals may be too narrow. Use inference=MCMC()."
)


def fit(latent: Marginalised) -> Fit:
    objective, problem = Objective(latent, bayesian=True), latent.problem
    if not objective.layout.learned:  # there are just the mean's coefficients
        return _coefficients_alone(latent, latent.evaluate(objective.layout.start_values))
    objective, peaks = modes(objective, ROUGH)
    most = 1 if len(objective.layout.learned) > MANY else MOST_MODES
    peaks = [peak for peak in peaks[:most] if peak.value > peaks[0].value - NEGLIGIBLE]
    objective = objective.to_within(CURVATURE_ACCURACY[len(problem.distinct) > COSTLY_ROWS])
    target = PosteriorTarget(objective, peaks)
    evaluator = Evaluator(objective, objective.state)
    target.objective = evaluator.objective  # weights need less accuracy than the curvature did
    sample, records = _weighted_points(target, evaluator)
    return _result(evaluator, sample, records | {"searched": np.array(len(problem.data))})


def _weighted_points(target: PosteriorTarget, evaluator: Evaluator) -> tuple[Sample, Records]:
    """By the cheapest method that serves: sigma points, importance sampling, or tempering."""
    latent, space = target.objective.latent, target.space
    rows, size = len(latent.problem.plan.X), len(space.layout.learned)
    is_exact, plain = isinstance(latent, ExactLatent), Coordinates(evaluator, space, target.modes)
    thorough = is_exact and rows <= FEW_ROWS
    wanted = EFFECTIVE * (3 if thorough else 1)
    if funnel := through_funnel(plain):  # the ends of the curve's intervals lie far up it
        wanted = 4 * EFFECTIVE if rows <= CHEAP_ROWS else EFFECTIVE // 2
    elif rows > (CHEAP_ROWS if is_exact else CHEAP_ITERATED):
        heavy = [mode for mode in target.modes if mode.log_mass > target.modes[0].log_mass - 6]
        sample, nominal = sigma_points(plain, heavy)
        sensitivity = divergence(sample.found.means, sample.found.variances, nominal)
        if sensitivity < (SMALL if sample.effective * (nominal @ nominal) > 1 / 3 else TINY):
            draws = space.layout.values(draws_around(space, heavy, sample, nominal))
            return sample, {"normal": latent.in_effect(draws)}
        wanted = FEWEST if sensitivity < 2 * SMALL else EFFECTIVE // 2
    if size <= MOST_WEIGHTED:
        coordinates = funnel or coordinates_for(evaluator, space, target.modes)
        sample = importance_sample(coordinates, wanted, thorough)
        if sample.effective >= wanted:
            return sample, {}
    count = 16 if size > MANY else max(16, round(0.6 * wanted))
    sample, arrived = tempered_sample(target, plain, count)
    return sample, {"reliable": np.array(arrived)}


def update(old: Fit, latent: Marginalised) -> Fit:
    """The old points, reweighted by the ratio of the new posterior density to the old."""
    records, rows = old.records, len(latent.problem.data)
    if isinstance(latent, ExactLatent) and not latent.problem.layout.learned:
        return _coefficients_alone(latent, latent.extend(old.gps.conditioned(old.gps.runs[0])))
    if rows > GROWTH * records.get("searched", 0) or not records.get("reliable", True):
        return fit(latent)
    if old.problem.planned is not None:
        latent = latent.on(latent.problem.planned_at(old.problem.planned))
    layout, weights = latent.problem.layout, old.points.weights
    evaluator = Evaluator(Objective(latent, bayesian=True), latent.extended(old.gps.states[0]))
    vectors = layout.vector(records["points"])
    with np.errstate(divide="ignore"):
        log_proposal = records["log_density"] - np.log(weights * len(weights)) - records["log_mass"]
    sample = weighed(evaluator(vectors), log_proposal)
    if (kept := carried_over(records, layout, sample.weights)) is None:
        return fit(latent)
    return _result(evaluator, sample, kept)


def carried_over(records: Records, layout: Layout, weights: Array) -> Records | None:
    """What a search's records become when its points get new weights; None if those are uneven."""
    if not effective(weights) >= LEAST_SHARE * records.get("effective", 1):
        return None
    kept = {name: records[name] for name in records.keys() & {"searched", "effective"}}
    if "normal" in records:
        shift = (weights - records["weights"]) @ layout.vector(records["points"])
        kept["normal"] = layout.values(layout.vector(records["normal"]) + shift)
    return kept


def _coefficients_alone(latent: Marginalised, found: Evaluation) -> Fit:
    """Where every other parameter is fixed, one conditioned GP is the whole posterior."""
    if not found.converged:
        warn_user(UNCONVERGED, ConvergenceWarning)
    values, sds = found.gp.values.copy(), np.zeros(len(found.gp.values))
    for gp in found.gps:
        values[gp.trend.solved], sds[gp.trend.solved] = gp.coefficients.estimates(gp.trend)
    sds = sds[latent.problem.layout.integrated]
    records = {"points": values[None], "coefficient_sd": sds[None], "states": found.state[None]}
    records |= {"weights": np.ones(1), "chosen": np.arange(1), "shares": np.ones(1)}
    result = restore(latent, records | {"log_mass": np.array(found.log_evidence)})
    result.gps.keep(found)
    return result


def _result(evaluator: Evaluator, sample: Sample, records: Records) -> Fit:
    latent, layout = evaluator.objective.latent, evaluator.objective.layout
    possible = np.isfinite(sample.found.log_density)
    if not possible.any():
        raise np.linalg.LinAlgError(
            "The evidence is not finite near its own maximum. Check that the kernel is valid."
        )
    found, weights = sample.found.take(possible), sample.weights[possible]
    values = layout.values(found.vectors)
    values[:, layout.integrated] = found.coefficient_means
    thorough = len(latent.problem.plan.X) <= FEW_ROWS
    chosen, shares = reduce(found.vectors, found.means, found.variances, weights, thorough)
    records = {
        "effective": np.array(sample.effective),
        "points": values,
        "weights": weights,
        "log_density": found.log_density,
        "coefficient_sd": found.coefficient_sds,
        "chosen": chosen,
        "shares": shares,
        "states": evaluator.states(values[chosen]),
        "log_mass": np.array(sample.log_mass),
    } | records
    result = restore(latent, records)
    if problems := [*result.notes, *result.limits_reached()]:
        warn_user(" ".join(problems), ConvergenceWarning)
    return result


def restore(latent: Marginalised, records: Records) -> Fit:
    values, approximation = latent.in_effect(records["points"]), None
    gps = WeightedGPs(latent, values[records["chosen"]], records["shares"], records["states"])
    if (normal := records.get("normal")) is not None:
        approximation = Points(normal, np.full(len(normal), 1 / len(normal)))
    points = Points(values, records["weights"], records["coefficient_sd"]).centred(latent.problem)
    return Fit(
        gps, points, records, [] if records.get("reliable", True) else [POOR_WEIGHTS], approximation
    )


def at_every_point(fit: Fit) -> WeightedGPs:
    """Reweighting needs all the points, and not just those that predict."""
    (values, weights, _), gps = fit.points, fit.gps
    if len(values) == 1 or not isinstance(gps.latent, Marginalised):
        return gps
    evaluator = Evaluator(Objective(gps.latent, bayesian=True), gps.states[0])
    kept = weights > 1e-12
    return WeightedGPs(gps.latent, values[kept], weights[kept], evaluator.states(values[kept]))


def log_evidence(fit: Fit) -> float:
    """The integral of the likelihood times the priors, over that of the priors alone.

    They need not be normalised, since bounds cut them off and some are the user's own.
    """
    layout = fit.problem.layout
    log_mass = float(fit.records["log_mass"])
    for places in layout.exchangeable:
        # Every order of terms that are alike has the mass of the one that the points surround.
        in_order = np.all((fit.records["points"] == fit.points.values)[:, places], axis=(1, 2))
        log_mass += math.log(max(1.0, fit.points.weights @ in_order * math.factorial(len(places))))
    for symmetry, count in layout.symmetries:  # likewise
        moved, weights = symmetry(points := fit.records["points"]) != points, fit.points.weights
        alike = np.all(moved == moved[weights.argmax()], axis=1)
        log_mass += math.log(max(1.0, weights @ alike * count))
    return log_mass - LogPrior(layout).log_mass()
