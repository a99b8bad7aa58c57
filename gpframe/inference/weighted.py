"""A posterior of f, as a weighted list of conditioned GPs."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gpframe.data import take_known
from gpframe.distributions import Distribution, LatentDistribution
from gpframe.distributions.marginals import (
    Marginals,
    NormalMarginals,
    StudentMarginals,
)
from gpframe.distributions.sums import Asked, Sums
from gpframe.foundation.immutable import lazy
from gpframe.foundation.linalg import Array, chunks
from gpframe.foundation.memory import how_many_fit, require_memory
from gpframe.foundation.parallel import one_thread, share
from gpframe.foundation.progress import tracked
from gpframe.inference.latent.base import Evaluation, Latent
from gpframe.kernels.functional import VALUE, Functional
from gpframe.likelihoods import Likelihood
from gpframe.means.at_rows import MeanAtRows
from gpframe.solvers.base import require_joint_memory
from gpframe.solvers.conditioned import Conditioned

PIECES = 32  # that the components are cut into, whatever the number of workers
THREADS_FROM = 3e-3  # seconds for one run; less is mostly Python, which threads cannot share
MOST_MOMENTS = 2**22  # components × points that are held at once
SEVERAL = 16  # times as many numbers, for the nodes or the classes of several latent functions
MOST_KEPT = 2**24  # numbers in the factors that are kept between calls, unless there is just one
LONGEST_RUN = 256  # draws of f that are conditioned on together

Query = tuple[Asked, Functional, MeanAtRows]  # rows, what is asked of f there, and of its mean


class WeightedGPs:
    """Component s has the parameters `values[s]`, the `states[s]` of its sites, and `weights[s]`.

    A *run* of adjacent components is conditioned at once; only draws of f make runs longer than 1.
    Runs are factored when they are needed, and kept only if all of them together are small.
    """

    is_pinned = False  # whether the `kept` runs know of rows that the problem lacks

    def __init__(
        self,
        latent: Latent,
        values: Array,
        weights: Array,
        states: Array,
        runs: Array | None = None,
    ) -> None:
        """`runs` is True for each component that begins one."""
        self.latent, self.problem = latent, latent.problem
        self.values, self.weights, self.states = values, weights, states
        every = np.arange(len(values))
        starts = every if runs is None else np.flatnonzero(runs | (every % LONGEST_RUN == 0))
        self.runs = [slice(*ends) for ends in zip(starts, [*starts[1:], len(values)], strict=True)]
        count = len(values) * (SEVERAL if len(self.problem.functions) > 1 else 1)
        self.most_rows = max(1, MOST_MOMENTS // count) if count > 1 else None
        self.kept: dict[int, Conditioned] = {}

    def under(self, latent: Latent, states: Array | None = None) -> "WeightedGPs":
        """The same components, conditioned in another way."""
        other = WeightedGPs(
            latent, self.values, self.weights, self.states if states is None else states
        )
        other.runs = self.runs
        return other

    @property
    def functions(self) -> list["WeightedGPs"]:
        """The same components, for each latent function alone."""
        return self._several or [self]

    @lazy
    def _several(self) -> list["WeightedGPs"]:
        if len(problems := self.problem.functions) == 1:
            return []
        pairs = zip(problems, self.problem.split(self.states), strict=True)
        return [self.under(self.latent.on(problem), states) for problem, states in pairs]

    def keep(self, found: Evaluation) -> None:
        """Hold on to the factors of the first component."""
        for function, gp in zip(self.functions, found.gps, strict=True):
            function.kept[0] = gp

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) if self.is_pinned else vars(self) | {"kept": {}}

    def component(self, place: int) -> Conditioned:
        """One component alone, even if it lies in a longer run."""
        if (own := slice(place, place + 1)) in self.runs:
            return self.conditioned(own)
        return self.latent.condition(self.values[place], self.states[place])

    def conditioned(self, run: slice) -> Conditioned:
        if (gp := self.kept.get(run.start)) is None:
            which = run.start if run.stop == run.start + 1 else run
            gp = self.latent.condition(self.values[which], self.states[which])
            if self.keeps_factors:
                self.kept[run.start] = gp
        return gp

    @lazy
    def keeps_factors(self) -> bool:
        size = self.problem.plan.footprint + 2000  # with the objects around a factor
        return len(self.runs) == 1 or (len(self.runs) <= 64 and len(self.runs) * size <= MOST_KEPT)

    def likelihood(self, values: Array) -> Likelihood:
        """With a row of parameters for each of `values`, unless there is just one."""
        return self.problem.likelihood.bind(values[0] if len(values) == 1 else values.T[..., None])

    def mixed(
        self, marginals: Callable[..., Marginals], *moments: Array, fewer: int = 0
    ) -> Marginals:
        """The average over the components of marginals(mean, variance), given `fewer` rows."""
        if len(self.weights) > 1:
            return marginals(*moments).mix(self.weights[:, None])
        one = marginals(*(moment[..., 0, :] for moment in moments))
        return (
            StudentMarginals(one.mean, one.variance, dof - fewer)
            if (dof := self.latent.dof)
            else one
        )

    def heaviest(self) -> Conditioned:
        """The run that holds the component of greatest weight, conditioned."""
        first = self.weights.argmax()
        return self.conditioned(next(run for run in self.runs if first < run.stop))

    def notes(self) -> list[str]:
        """What a printed posterior should say about the heaviest component."""
        first, f = int(self.weights.argmax()), self.functions[0]
        with one_thread:
            return f.latent.notes(f.heaviest(), f.states[first])

    # The distributions that users hold.

    def of_f(self, X: Asked, of: Functional = VALUE) -> LatentDistribution:
        return LatentDistribution(
            len(X),
            lambda rows: self.mixed(NormalMarginals, *self.moments(X[rows], of)),
            lambda count, rng: self.sample(self.choose(count, rng), X, of, None, rng),
            mean=(lambda: self.mean(X, of)) if self.problem.plan.has_cheap_mean else None,
            covariance=lambda: self.covariance(X, of),
            sums=lambda weights: self.of_f(Sums.of(X, weights), of),
            most_rows=self.most_rows,
        )

    def of_y(self, X: Array, known: dict[str, Array]) -> Distribution:
        likelihood = self.likelihood(self.values)

        def marginals(rows: slice) -> Marginals:
            given = take_known(known, rows)
            moments = self.joint_moments(X[rows], VALUE)
            return self.mixed(lambda *f: likelihood.on(X[rows]).predict(*f, **given), *moments)

        has_shortcut = likelihood.centred and self.problem.plan.has_cheap_mean
        return likelihood.distribution(
            len(X),
            marginals,
            lambda count, rng: self.sample(self.choose(count, rng), X, VALUE, known, rng),
            mean=(lambda: self.functions[0].mean(X, VALUE)) if has_shortcut else None,
            most_rows=self.most_rows,
        )

    # Their ingredients.

    def moments(self, X: Asked, of: Functional) -> tuple[Array, Array]:
        """(components, m): the mean and the variance under each."""
        return _stacked(self._each(self._moments, self.runs, len(X), 0, self._query(X, of)))

    def joint_moments(self, X: Asked, of: Functional) -> tuple[Array, Array]:
        """`moments`, with a first axis of latent functions if there are several."""
        return self._joined(function.moments(X, of) for function in self.functions)

    def _joined(self, moments: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
        means, variances = zip(*moments, strict=True)
        return self.problem.stack(means), self.problem.stack(variances)

    def left_out(self) -> tuple[Array, Array]:
        """(components, n): the mean and variance of each training f, given the other rows."""
        count, rows = len(self.values), len(self.problem.data)
        what = f"Leaving out each of {rows:,} rows at {count:,} values of the parameters"
        require_memory(4 * count * rows * len(self.functions), what, "Keep fewer draws.")
        return self._joined(
            _stacked(f._each(f._left_out, f.runs, 3 * rows, 0)) for f in self.functions
        )

    def mean(self, X: Asked, of: Functional) -> Array:
        queries = (self._query(X[rows], of) for rows in chunks(len(X), self.most_rows or len(X)))
        return np.hstack([sum(self._each(self._mean, self.runs, len(q[0]), 0, q)) for q in queries])

    def covariance(self, X: Asked, of: Functional) -> Array:
        """The mean of the covariances, plus the covariance of the means."""
        size, dof, means, covariance = len(X), self.latent.dof, [], None
        if dof and dof <= 2:
            raise ValueError(
                "With the scale integrated out, a covariance needs three rows or more."
            )
        require_joint_memory(size, 2 if len(self.runs) == 1 else 5, 2 * len(self.values))
        work = size + size**2 // 100
        for some, part in self._each(self._joint, self.runs, work, 9 * size**2, self._query(X, of)):
            means.append(some)
            covariance = part if covariance is None else np.add(covariance, part, out=covariance)
        assert covariance is not None
        if len(self.values) > 1:
            covariance += self.between(np.vstack(means))
        return covariance * (dof / (dof - 2)) if dof else covariance

    def between(self, means: Array) -> Array:
        """The covariance of the components' means."""
        offsets = (means - self.weights @ means) * np.sqrt(self.weights)[:, None]
        with one_thread:
            return offsets.T @ offsets

    def sample(
        self,
        components: Array,
        X: Any,
        of: Functional,
        known: dict[str, Array] | None,
        rng: np.random.Generator,
    ) -> Array:
        """A joint draw from each of these components: of f, or of y if `known` is given."""
        draws = self.joint_sample(components, X, of, rng)
        if known is not None:
            values = self.values if len(self.values) == 1 else self.values[components]
            draws = self.likelihood(values).on(X).draw(draws, rng, **known)
        if dof := self.latent.dof:
            mean = self.mean(X, of)
            draws = mean + (draws - mean) * np.sqrt(dof / rng.chisquare(dof, (len(draws), 1)))
        return draws

    def joint_sample(
        self, components: Array, X: Asked, of: Functional, rng: np.random.Generator
    ) -> Array:
        """Draws of f, with a first axis of latent functions if there are several."""
        order, counts = np.argsort(components), np.bincount(components, minlength=len(self.values))
        runs, each = [run for run in self.runs if counts[run].any()], []
        for f in self.functions:
            shared = f._query(X, of), counts, int(rng.integers(2**63))
            draws = np.vstack(list(f._each(f._sample, runs, len(X), 4 * len(X) ** 2, *shared)))
            each.append(draws[np.argsort(order)] if len(self.values) > 1 else draws)
        return self.problem.stack(each)

    def choose(self, count: int, rng: np.random.Generator) -> Array:
        return rng.choice(len(self.weights), count, p=self.weights)

    def _query(self, X: Asked, of: Functional) -> Query:
        return X, of, MeanAtRows.of(self.problem.mean, self.problem.layout, X, of)

    def _each(
        self, compute: Callable[..., Any], runs: list[slice], points: int, room: int, *shared: Any
    ) -> Iterable[Any]:
        """compute(some runs, *shared) for each piece of these runs, perhaps in parallel.

        A piece needs `room` for that many numbers, beside its factors.
        """
        plan = self.problem.plan
        seconds = plan.seconds * (1 + points / max(len(plan.X), 100))
        tasks = [(runs[piece], *shared) for piece in chunks(len(runs), -(-len(runs) // PIECES))]
        threaded = len(tasks) > 1 and seconds >= THREADS_FROM
        most = how_many_fit(2 * plan.footprint + MOST_MOMENTS + room) if threaded else 1
        return tracked(share(compute, tasks, most), "averaging", "batches", len(tasks))

    def _moments(self, runs: list[slice], query: Query) -> tuple[Array, Array]:
        return _stacked(self.conditioned(run).moments(*query) for run in runs)

    def _left_out(self, runs: list[slice]) -> tuple[Array, Array]:
        gps = ((self.conditioned(run), self.states[run]) for run in runs)
        return _stacked(self.latent.left_out(gp, s[0] if len(s) == 1 else s) for gp, s in gps)

    def _mean(self, runs: list[slice], query: Query) -> Any:
        return sum(np.dot(self.weights[run], self.conditioned(run).mean(*query)) for run in runs)

    def _joint(self, runs: list[slice], query: Query) -> tuple[Array, Array | None]:
        """Each component's mean, and the weighted sum of their covariances."""
        means, total = [], None
        for run in runs:
            mean, covariance = self.conditioned(run).joint(*query)
            covariance *= self.weights[run].sum()
            means.append(mean)
            total = covariance if total is None else np.add(total, covariance, out=total)
        return np.vstack(means), total

    def _sample(self, runs: list[slice], query: Query, counts: Array, seed: int) -> Array:
        rng = np.random.default_rng([seed, runs[0].start])  # a stream for each piece
        rows = (np.repeat(np.arange(run.stop - run.start), counts[run]) for run in runs)
        pairs = zip(runs, rows, strict=True)
        return np.vstack([self.conditioned(run).sample(*query, own, rng) for run, own in pairs])


def _stacked(moments: Any) -> tuple[Array, Array]:
    """From means and variances, of which several means may share one variance."""
    means, variances = [], []
    for mean, variance in moments:
        means.append(mean)
        variances += [variance] * (mean.size // variance.size)
    return np.vstack(means), np.vstack(variances)
