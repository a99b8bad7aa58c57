"""The Dirichlet-process mixture of Gaussians."""

from typing import Any, Literal, Self

import numpy as np

from gpframe.data import Encoded, Schema, as_count, as_keys
from gpframe.foundation.alerts import warn_user
from gpframe.foundation.immutable import Immutable, lazy
from gpframe.foundation.linalg import Array, Seed
from gpframe.foundation.memory import require_memory
from gpframe.mixtures import layout as at
from gpframe.mixtures.base import NormalInverseWishart, one_setting
from gpframe.mixtures.bins import hides_groups, needs_bins
from gpframe.mixtures.chain import MixtureChain, Moves, Run
from gpframe.mixtures.columns import categorical_variables, independent_columns, jitter, originals
from gpframe.mixtures.hyperpriors import Hyperpriors
from gpframe.mixtures.levels import Levels
from gpframe.mixtures.posterior import MixturePosterior
from gpframe.mixtures.prior import MixtureState, require_stated
from gpframe.mixtures.summary import troubles
from gpframe.parameters import Setting
from gpframe.samplers.diagnostics import SamplingWarning
from gpframe.samplers.driver import Schedule

STARTS = {"both": ["many", "one"], "one": ["one"], "many": ["many"]}
LEAST_GAIN = 0.1  # nats a row, to give up bins; their steps alone lose a few hundredths a column


class DirichletProcessMixture(Immutable):
    """xᵢ ~ N(μᵢ, Σᵢ), (μᵢ, Σᵢ) ~ G, and G ~ DP(concentration, base).

    The concentration is a number or a prior, by default Gamma(1, 1). Whatever is left out of the
    base adapts to the data, in any units. `columns` chooses some of the data's columns. One with
    only a few values, such as 0 and 1, is categorical within each cluster. So are the bins of one
    that has a heap of equal values, or that is noise of a shape far from Gaussian.

    Each draw follows some rounds of split–merge proposals, a collapsed Gibbs sweep (Neal 2000,
    algorithm 3) and updates of all that is not fixed.

    >>> X = np.random.default_rng(0).normal([[0, 0]] * 60 + [[9, 9]] * 40)
    >>> DirichletProcessMixture().fit(X, rng=0).sizes
    array([60, 40])
    """

    def __init__(
        self,
        base: NormalInverseWishart | None = None,
        concentration: Any = None,
        *,
        columns: Any = None,
    ) -> None:
        if not isinstance(base, NormalInverseWishart | None):
            raise TypeError(
                f"base must be a NormalInverseWishart: got {base!r}. "
                "The concentration is given as concentration=."
            )
        self.base = base
        self.concentration = one_setting(concentration, "concentration")
        self.columns = as_keys(columns)

    def fit(
        self,
        X: Any,
        *,
        draws: int = 1000,
        warmup: int = 500,
        chains: int = 4,
        rng: Seed = None,
        start: Literal["both", "one", "many"] = "both",
        rounds: int | None = None,
    ) -> MixturePosterior:
        """Sample the posterior over partitions of the rows of X.

        Chains `start` from one cluster, from many, or from both in turn. A run that has not mixed
        is doubled in length a few times, unless the `rounds` of moves in each draw are given.
        """
        schedule = Schedule(draws, warmup, chains)
        if start not in STARTS:
            raise ValueError(f"start must be one of {list(STARTS)}: got {start!r}.")
        rounds = None if rounds is None else as_count(rounds, "rounds")
        schema, rows = self._read(X)
        options = (schedule, STARTS[start], rounds, np.random.default_rng(rng))
        posterior = self._sample(schema, rows, [], *options)
        binned = [j for j, column in enumerate(schema.columns) if column.label in posterior.binned]
        once = np.unique(originals(rows)) if binned else np.empty(0, int)
        if unbinned := [j for j in binned if hides_groups(rows[once, j], posterior.labels[once])]:
            posterior = self._sample(schema, rows, unbinned, *options)
        if len(judged := _comparable_rows(posterior)):
            gaussian = self._sample(schema, rows, binned, *options)
            gains = gaussian.log_density(Encoded(judged)) - posterior.log_density(Encoded(judged))
            posterior = gaussian if gains.mean() > LEAST_GAIN else posterior
        if messages := troubles(posterior):
            warn_user(" ".join(messages), SamplingWarning)
        return posterior

    def sample_prior(self, rows: int, rng: Seed = None) -> tuple[Array, Array]:
        """Data from the prior, of shape (rows, d), and each row's cluster.

        Nothing may be left out. d is the length of the base's mean or scale, or else 1.
        """
        generator = np.random.default_rng(rng)
        state = self.prior_state(rows, generator)
        return state.draw_data(generator), state.labels

    def prior_state(self, rows: int, rng: Seed = None) -> MixtureState:
        """A partition of this many rows, a concentration and a base, all from the prior."""
        generator = np.random.default_rng(rng)
        return MixtureState.draw(*self._stated(), as_count(rows, "rows"), generator)

    def step(self, state: MixtureState, X: Any, rng: Seed = None) -> MixtureState:
        """One round of the sampler's moves, as `gpframe.testing.geweke` needs it."""
        rows, hyperpriors = self._read(X)[1], self._hyperpriors
        if rows.shape != (shape := (len(state.labels), hyperpriors.width)):
            raise ValueError(f"For this state X must have the shape {shape}: got {rows.shape}.")
        labels = np.unique(state.labels, return_inverse=True)[1]
        chain = MixtureChain(rows, labels, hyperpriors, Moves(), np.random.default_rng(rng))
        chain.theta[:] = state.packed
        chain.step(warming=False)
        return MixtureState.of(chain.labels - 1, chain.theta, hyperpriors.width)

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed."""
        return type(self)(**self.arguments() | changes)

    @lazy
    def _hyperpriors(self) -> Hyperpriors:
        return Hyperpriors.of(*self._stated(), None)

    def _sample(
        self,
        schema: Schema,
        rows: Array,
        unbinned: list[int],
        schedule: Schedule,
        starts: list[str],
        rounds: int | None,
        generator: np.random.Generator,
    ) -> MixturePosterior:
        """One run, in which the `unbinned` columns are Gaussian whatever their shape."""
        kept, variables = self._modelled(schema, rows, unbinned)
        source = originals(rows[:, np.union1d(kept, np.flatnonzero(variables >= 0))])
        counted = rows[np.unique(source)]
        n, d = len(counted), len(kept)
        require_memory(
            schedule.chains * (300 * d**2 + 4 * schedule.draws * d + n * (10 + 3 * d)),
            f"A mixture of {n:,} rows in {d:,} columns",
            "Use fewer columns or draws.",
        )
        settings, correlation = self._settings(rows.shape[1], kept)
        offsets = np.zeros((n, d))
        for j, scale in enumerate(settings[at.MEANS + d :]):
            if not isinstance(scale, float):
                offsets[:, j] = jitter(counted[:, kept[j]], generator)
        levels = Levels(counted, variables)
        hyperpriors = Hyperpriors.of(settings, correlation, counted[:, kept], levels.counts)
        modelled = np.ascontiguousarray(np.hstack([counted[:, kept] + offsets, levels.codes]))
        run = Run(modelled, hyperpriors, schedule, rounds, generator)
        given = {"X": rows, "kept": kept, "variables": variables, "jitter": offsets}
        given |= {"originals": source, "thin": np.array(run.thin), "stride": np.array(run.stride)}
        given["sampled"] = np.array([not isinstance(setting, float) for setting in settings])
        found = run.sample(starts)
        posterior = MixturePosterior(self, schema, given | found)
        while rounds is None and run.should_double(found, posterior.diagnostics):
            found = run.double(found)
            posterior = MixturePosterior(self, schema, given | found)
        return posterior

    def _read(self, X: Any) -> tuple[Schema, Array]:
        schema, rows = Schema.read(X, self.columns)
        for column in schema.columns:
            column.require_numeric("A mixture")
        places = list(schema.locate(self.columns))
        settings = self.base.arguments().values() if self.base else ()
        if places != sorted(places) and any(isinstance(x, tuple | np.ndarray) for x in settings):
            raise ValueError(
                "The base has values for each column, whose order is in doubt. List both columns= "
                f"and those values in X's own order: {[c.label for c in schema.columns]}."
            )
        return schema, rows

    def _modelled(self, schema: Schema, rows: Array, unbinned: list[int]) -> tuple[Array, Array]:
        """The Gaussian columns, and each other column's variable or −1.

        A column whose scale is fixed is Gaussian. If all are fixed, none is set aside.
        """
        base, width = self.base or NormalInverseWishart(), rows.shape[1]
        base.require_width(width, "X")
        for column, spread in zip(schema.columns, np.ptp(rows, axis=0), strict=True):
            if spread and not 1e-100 < spread < 1e100:
                raise ValueError(
                    f"The values in {column.place()} span {spread:.1e}, and their squares would "
                    "overflow or vanish. Change their unit."
                )
        free = [not isinstance(setting, float) for setting in base.by_column(width)[1]]
        if not any(free):
            return np.arange(width), np.full(width, -1)
        if not len(kept := independent_columns(rows)):
            raise ValueError(
                f"X has {'only one row' if len(rows) == 1 else 'no two rows that differ'}, so a "
                "cluster's width cannot be learned. Fix it with NormalInverseWishart(scale=...)."
            )
        # One categorical variable alone says nothing of clusters, but its values' gaps may.
        places = [j for j in kept if free[j] and len(kept) > 1]
        variables = categorical_variables(rows, places)
        counted = rows[np.ix_(np.unique(originals(rows[:, kept])), kept)]
        for j in np.setdiff1d(places, unbinned):
            if needs_bins(counted, np.searchsorted(kept, j)):
                variables[j] = variables.max() + 1
        return kept[variables[kept] < 0], variables

    def _settings(self, width: int, kept: Array) -> tuple[list[Setting], Array]:
        """The settings in theta's order, and the scale's correlations if they are fixed."""
        base = self.base or NormalInverseWishart()
        base.require_dof(len(kept))
        mean, scale, correlation = base.by_column(width)
        shared = len(kept) > 1 and (base.scale is None or base.lkj_shape is not None)
        numbers = [self.concentration, *((base.mean_count, base.dof) if len(kept) else (1.0, 1.0))]
        numbers.append(base.lkj_shape if shared else np.inf)
        return numbers + [row[j] for row in (mean, scale) for j in kept], correlation[kept][:, kept]

    def _stated(self) -> tuple[list[Setting], Array]:
        width = (self.base and self.base.width) or 1
        settings, correlation = self._settings(width, np.arange(width))
        require_stated(settings, width)
        return settings, correlation


def _comparable_rows(fit: MixturePosterior) -> Array:
    """The rows on which to compare a fit that has bins and no Gaussian column with a Gaussian one.

    Such a fit may have missed clusters. Rows at heaps are left out, since a Gaussian's density is
    unbounded there. If the heaps do not coincide, Gaussian clusters would follow their patterns.
    """
    if not fit.binned or len(fit.parameters["mean"]):
        return fit.X[:0]
    places = fit.schema.locate(fit.binned)
    heaped = np.array(
        [np.isin(fit.X[:, j], h) for j, h in zip(places, fit.heaps.values(), strict=True)]
    )
    return fit.X[~heaped[0] & np.all(heaped == heaped[0])]
