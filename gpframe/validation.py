"""Which model predicts best: cross-validation, and the comparison of held-out scores."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gpframe.data import Data, as_count, column_or_values, read_column, read_groups
from gpframe.data.columns import labels_of
from gpframe.data.repeats import Repeats
from gpframe.distributions import Distribution
from gpframe.foundation.linalg import Array, Seed
from gpframe.inference.folds import Fold, refitted
from gpframe.inference.weighted import WeightedGPs
from gpframe.model import Model
from gpframe.posterior import Posterior

if TYPE_CHECKING:
    import pandas as pd


def cross_validate(
    model: Model,
    X: Any,
    y: Any,
    folds: Any = 10,
    groups: Any = None,
    *,
    forward: Any = None,
    rng: Seed = 0,
    **known: Any,
) -> Distribution:
    """The distribution of each y, from a fit to the other folds alone. It is used as `loo()` is.

    `folds` is their number, or a label for each row. Rows are assigned at random, in the same way
    for every model, and the rows of each of `groups` stay together. With `forward`, which gives the
    times, the rows are cut into folds + 1 blocks, and each is predicted from those before it. The
    first block is then not predicted, and the result's `rows` say which rows are.

    Labels, `groups` and `forward` each name a column of X, or give a value for each row.

    >>> from gpframe.kernels import Matern52
    >>> x = np.arange(12.0)
    >>> cross_validate(Model(Matern52()), x, np.sin(x), folds=2, forward=x).rows
    array([ 4,  5,  6,  7,  8,  9, 10, 11])
    """
    if not isinstance(model, Model):
        raise TypeError(f"model must be a Model, not yet fitted: got {type(model).__name__}.")
    model, problem = model.read(X, y, **known)
    size, generator = len(problem.given), np.random.default_rng(rng)

    def numbered(labels: Any, argument: str) -> Array:
        return read_groups(column_or_values(labels, X, argument), argument, size)[1]

    units = None if groups is None else numbered(groups, "groups")
    is_counted = np.ndim(folds) == 0 and not isinstance(folds, str)
    if (groups is not None) + (forward is not None) + (not is_counted) > 1:
        raise ValueError("Give one of groups=, forward=, or a label for each row as folds=.")
    if forward is not None:
        splits = _forward(_ranks(forward, X, size), as_count(folds, "folds"))
    elif is_counted:
        # Copies of a row share a fold, or one would predict the other.
        alike = np.arange(size) if problem.copies is None else problem.copies.group
        shuffled = np.random.default_rng(generator.integers(2**63))
        splits = _apart(_dealt(alike if units is None else units, folds, shuffled))
    else:
        splits = _apart(numbered(folds, "folds"))

    def fit(data: Data) -> WeightedGPs:
        return model.solve(model.observe(problem.schema, data, problem.y_name), generator).gps

    return refitted(problem, splits, fit, units)


def _dealt(units: Array, folds: int, rng: np.random.Generator) -> Array:
    """Each row's fold. The largest units go first, each to the fold that has the fewest rows."""
    sizes = np.bincount(units)
    fold, totals = np.empty(len(sizes), int), np.zeros(min(as_count(folds, "folds", 2), len(sizes)))
    for unit in np.lexsort([rng.random(len(sizes)), -sizes]):
        fold[unit] = totals.argmin()
        totals[fold[unit]] += sizes[unit]
    return fold[units]


def _apart(fold: Array) -> list[Fold]:
    if not fold.any():
        raise ValueError("Cross-validation needs at least two rows, groups or folds.")
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(fold.max() + 1)]


def _ranks(forward: Any, X: Any, size: int) -> Array:
    """Each row's place among the distinct times."""
    if isinstance(forward, bool):
        raise ValueError("forward must name the column of times, or give each row's time.")
    times = read_column(column_or_values(forward, X, "forward"), "forward")[0]
    labels, places = read_groups(times, "forward", size)
    if times.ordered and times.categories is not None:
        order = labels_of(times.categories)
        return np.argsort(np.argsort([order.index(label) for label in labels_of(labels)]))[places]
    if any(isinstance(label, str) for label in labels):
        raise ValueError(
            f"forward holds text, such as {labels[0]!r}, which has no order in time. Convert it to "
            "dates, numbers or an ordered categorical type."
        )
    return places


def _forward(ranks: Array, folds: int) -> list[Fold]:
    """Rows of the same time are in the same block."""
    if (times := ranks.max() + 1) <= folds:
        raise ValueError(f"{folds} forward folds need more than {times} distinct times. Use fewer.")
    block = ranks * (folds + 1) // times
    return [(np.flatnonzero(block < k), np.flatnonzero(block == k)) for k in range(1, folds + 1)]


def compare(fits: Mapping[Any, Any]) -> "pd.DataFrame":
    """Each fit's held-out score, the best first. A posterior stands for its `loo()`.

    `score` is the sum of the rows' log predictive densities, and `difference` is its gap to the
    best. Their standard errors come from the scatter of the rows, or of whole groups if those were
    left out (Vehtari, Gelman and Gabry, 2017). A gap within two of them says little.

    Beside a model of counts or classes, a continuous one is scored by its probability of rounding
    to y, since a density is no probability.
    """
    import pandas as pd

    if not isinstance(fits, Mapping) or not fits:
        raise TypeError('compare takes names and fits, as in compare({"a": first, "b": second}).')
    distributions = {name: _held_out(name, fit) for name, fit in fits.items()}
    (first, reference), *_ = distributions.items()
    for name, other in distributions.items():
        if not _same_rows(reference, other):
            raise ValueError(
                f"{first!r} and {name!r} were not scored on the same rows, with the same y in the "
                f"same order: they have {len(reference)} and {len(other)} rows. Fit both to one "
                "table. To model log y and still compare, use Gaussian(transform='log')."
            )
    observed: list[Any] = [one.held_out for one in distributions.values()]
    rounded = any(one.is_discrete for one in observed)
    scores = np.array([_scores(one, rounded) for one in distributions.values()])
    grouped = (one.groups for one in observed if one.groups is not None)
    groups = next(grouped, np.arange(len(reference)))
    gaps = scores - scores[scores.sum(axis=1).argmax()]
    table = {
        "score": scores.sum(axis=1),
        "score_se": _standard_errors(scores, groups),
        "difference": gaps.sum(axis=1),
        "difference_se": _standard_errors(gaps, groups),
    }
    names = pd.Index(list(fits), name="model", tupleize_cols=False)
    return pd.DataFrame(table, names).sort_values("score", ascending=False, kind="stable")


def _held_out(name: Any, fit: Any) -> Distribution:
    if isinstance(fit, Posterior):
        return fit.loo()
    if not isinstance(fit, Distribution) or fit.held_out is None:
        raise TypeError(
            f"{name!r} must be a posterior, or the result of loo() or cross_validate(): "
            f"got {fit!r}."
        )
    return fit


def _same_rows(one: Any, other: Any) -> bool:
    """Likelihoods code classes differently, so classes need only partition the rows alike."""
    has_classes = "classes" in (one.held_out.support, other.held_out.support)

    def identity(fit: Any) -> list[Array]:
        y = fit.held_out.y
        return [fit.rows, Repeats.of(y[:, None]).group if has_classes else y, fit.held_out.censored]

    return all(map(np.array_equal, identity(one), identity(other)))


def _scores(distribution: Any, rounded: bool) -> Array:
    """Each row's log density, or if `rounded` its log probability of lying within ½ of its y."""
    observed, y = distribution.held_out, distribution.held_out.y
    scores = np.concatenate([m.log_density(y[rows]) for rows, m in distribution.pieces()])
    if observed.is_discrete or not rounded:
        return scores
    lower, upper = distribution.cdf(y - 0.5), distribution.cdf(y + 0.5)
    mass = np.choose(observed.censored.astype(int) + 1, [lower, upper - lower, 1 - upper])
    # Far in a tail the difference of the cdfs is lost to rounding, so the density stands in.
    return np.where(mass > 1e-12, np.log(np.maximum(mass, 1e-12)), scores)


def _standard_errors(scores: Array, groups: Array) -> Array:
    """The cluster-robust standard error of each model's total score.

    `scores` is (models, rows), and `groups` gives each row's cluster.
    """
    centred = scores - scores.mean(axis=1, keepdims=True)
    squares = np.array([np.square(np.bincount(groups, row)).sum() for row in centred])
    count = len(np.unique(groups))
    return np.sqrt(squares * count / max(count - 1, 1))
