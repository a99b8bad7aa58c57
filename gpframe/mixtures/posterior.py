"""What a user holds after fitting a mixture."""

from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from gpframe import archive
from gpframe.data import Key, Schema, as_count, as_keys
from gpframe.distributions import Distribution
from gpframe.foundation.immutable import Immutable
from gpframe.foundation.linalg import Array, Seed, read_only
from gpframe.foundation.memory import require_memory
from gpframe.mixtures import layout as at
from gpframe.mixtures import partitions, summary
from gpframe.mixtures.chain import PREDICTION_DRAWS
from gpframe.mixtures.columns import embedding, only
from gpframe.mixtures.components import Clusters, scale_of
from gpframe.mixtures.density import density_distribution
from gpframe.mixtures.hyperpriors import NAMES
from gpframe.mixtures.levels import Levels
from gpframe.samplers.diagnostics import Diagnostics
from gpframe.samplers.export import Variable, to_arviz

DIAGNOSED_ROWS = 250
MOST_NUMBERS = 2**20  # in the covariance matrices of the draws that predictions average over


class MixturePosterior:
    """Draws from a mixture's posterior, and summaries that do not depend on clusters' numbers.

    `labels` is one partition to report. `sizes`, `weights`, `means` and `covariances` describe its
    clusters, largest first. Everything else averages over the draws. Print it for an overview.
    """

    def __init__(self, model: Immutable, schema: Schema, arrays: dict[str, Array]) -> None:
        self.model, self.schema = model, schema
        self._arrays = {name: read_only(values) for name, values in arrays.items()}
        self.X, self._kept = self._arrays["X"], self._arrays["kept"]
        self._modelled = np.union1d(self._kept, np.flatnonzero(self._arrays["variables"] >= 0))
        self._counted, self._copies = np.unique(self._arrays["originals"], return_inverse=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.schema, self._arrays)

    @cached_property
    def partitions(self) -> Array:
        """(stored draws, n), chain after chain. Clusters are numbered by first appearance."""
        stored = self._arrays["partitions"].reshape(-1, len(self._counted))
        return read_only(stored.take(self._copies, 1)) if self.copied_rows else stored

    @property
    def copied_rows(self) -> int:
        """How many rows were taken for copies. They share a cluster with their original."""
        return len(self.X) - len(self._counted)

    @cached_property
    def labels(self) -> Array:
        """(n,): the partition of least expected variation of information. 0 is the largest."""
        return read_only(partitions.least_loss(self.partitions))

    def expected_loss(self, labels: Any = None) -> float:
        """A partition's posterior mean variation of information, in nats; by default `labels`."""
        labels = self.labels if labels is None else np.asarray(labels)
        if labels.shape != (len(self.X),):
            raise ValueError(f"labels must have the shape ({len(self.X)},): got {labels.shape}.")
        return float(partitions.losses(self.partitions, partitions.by_size(labels)).mean())

    @property
    def sizes(self) -> Array:
        """(k,): the number of rows in each cluster."""
        return np.bincount(self.labels)

    @property
    def weights(self) -> Array:
        """(k,): each cluster's share of the rows."""
        return self.sizes / len(self.X)

    @property
    def means(self) -> Array:
        """(k, d): the posterior mean of each cluster's centre. Other columns are plain averages."""
        means = np.array([self.X[self.labels == k].mean(axis=0) for k in range(len(self.sizes))])
        means[:, self._kept] = self._reported.mean
        return self._embed(means)

    @property
    def covariances(self) -> Array:
        """(k, d, d): each cluster's covariance, as the shape of its posterior Student-t.

        A variance is then the inverse of the posterior mean of its own inverse, however many the
        other columns. A categorical or binned column has the covariance of the cluster's own rows.
        """
        dof, width = self._reported.excess, self.X.shape[1]
        found = np.zeros((len(dof), width, width))
        found[:, self._kept[:, None], self._kept] = self._reported.scale / dof[:, None, None]
        for k, columns in product(range(len(dof)), self._levels.columns):
            rows = self.X[np.ix_(self.labels == k, columns)]
            found[k, columns[:, None], columns] = np.cov(rows.T, ddof=0)
        return self._embedding.T @ found[:, self._modelled][:, :, self._modelled] @ self._embedding

    @property
    def parameters(self) -> dict[str, Any]:
        """The concentration and the base's numbers: posterior medians, or as they were fixed.

        The scale's correlations are posterior means.
        """
        mean, diagonal = self._median[at.MEANS :].reshape(2, len(self._kept))
        named = dict(zip(NAMES, self._median.tolist(), strict=False))
        if named["lkj_shape"] == np.inf:
            del named["lkj_shape"]
        return {**named, "mean": mean, "scale": scale_of(diagonal, self._correlation)}

    @property
    def set_aside(self) -> list[Key]:
        """Columns that have no density to fit, being constant or linear in earlier ones."""
        return [c.label for j, c in enumerate(self.schema.columns) if j not in self._modelled]

    @property
    def categorical(self) -> list[Key]:
        """Columns that have so few values that they are modelled as categories."""
        places = np.setdiff1d(self._modelled, [*self._kept, *self._levels.binned])
        return [self.schema.columns[j].label for j in places]

    @property
    def binned(self) -> list[Key]:
        """Columns that are modelled by a histogram: those with a heap of equal values, or noise."""
        return [self.schema.columns[j].label for j in self._levels.binned]

    @property
    def heaps(self) -> dict[Key, Array]:
        """For each binned column, the values that have a probability of their own."""
        return {self.schema.columns[j].label: bins.heaps for j, bins in self._levels.binned.items()}

    def cluster_counts(self, least: int = 1) -> dict[int, float]:
        """The posterior probability of each number of clusters that have at least `least` rows."""
        counts = self._arrays["n_clusters"]
        if as_count(least, "least") > 1:
            counts = (self.ranked_sizes >= least).sum(axis=1)
        values, times = np.unique(counts, return_counts=True)
        return dict(zip(values.tolist(), (times / times.sum()).tolist(), strict=True))

    @cached_property
    def ranked_sizes(self) -> Array:
        """(stored draws, most clusters): each draw's cluster sizes, largest first, then zeros."""
        most = int(self.partitions.max()) + 1
        sizes = np.array([np.bincount(labels, minlength=most) for labels in self.partitions])
        return read_only(-np.sort(-sizes))

    def coclustering(self, rows: Any = None) -> Array:
        """(n, n): the probability that two rows share a cluster; or that of some `rows` alone."""
        chosen = self.partitions if rows is None else self.partitions[:, np.ravel(rows)]
        size = chosen.shape[1]
        require_memory(size**2, f"The co-clustering of {size:,} rows", "Choose some, with rows=.")
        return partitions.coclustering(chosen)

    def membership(self, X: Any) -> Array:
        """(m, k): the probability that a new row belongs with each cluster of `labels`.

        In each draw a new row joins a sampled cluster, which is shared among the reported ones as
        its own rows are. It is taken not to open a new cluster: `novelty` gives the chance of that.
        """
        return self._clusters.average(self._encode(X), self._shares)

    def novelty(self, X: Any) -> Array:
        """(m,): the probability that a new row opens a cluster that the data have not shown."""
        is_base = self._clusters.is_base
        return self._clusters.average(self._encode(X), np.column_stack([is_base, ~is_base]))[:, 0]

    def log_density(self, X: Any) -> Array:
        """(m,): the log of the posterior predictive density, new clusters included."""
        return self._clusters.log_density(self._encode(X))

    def density(self, X: Any, columns: Any = None, rng: Seed = 0) -> Distribution:
        """The posterior of the density at the rows of X: `.mean`, `.interval(0.95)`, `.sample()`.

        With `columns`, it is their marginal density, and an array X holds just those. The bands
        come from one draw of all the weights, means and covariances for each partition.
        """
        clusters, places = self._clusters, self.schema.locate(as_keys(columns))
        if columns is None:
            points = self._encode(X)
        else:
            if idle := [self.schema.columns[p] for p in places if p not in self._modelled]:
                raise ValueError(
                    f"There is no density for {idle[0].place()}, which was set aside as constant "
                    "or linear in earlier columns."
                )
            rows = only(self.schema, places).encode(X)
            gaussian = np.isin(places, self._kept)
            whole = np.full((len(rows), self.X.shape[1]), np.nan)
            whole[:, places] = rows
            points = np.hstack([rows[:, gaussian], whole])
            clusters = clusters.marginal(np.searchsorted(self._kept, np.compress(gaussian, places)))
        return density_distribution(clusters, points, np.random.default_rng(rng))

    def sample(self, count: int = 1, rng: Seed = None) -> Array:
        """(count, d): independent new rows from the posterior predictive distribution."""
        count = as_count(count, "count", 0)
        require_memory(
            4 * count * (self.X.shape[1] + 1), f"{count:,} rows", "Ask for fewer at a time."
        )
        generator, rows = np.random.default_rng(rng), np.empty((count, self.X.shape[1]))
        rows[:, self._kept], members = self._clusters.draw_predictive(count, generator)
        self._levels.fill(rows, self._clusters.counts, members, generator)
        return self._embed(rows)

    @cached_property
    def inference_data(self) -> Any:
        """ArviZ data: `n_clusters`, `concentration`, and whatever of the base was sampled."""
        theta, sampled, d = self._arrays["theta"], self._arrays["sampled"], len(self._kept)
        found = {"n_clusters": Variable(self._arrays["n_clusters"])}
        for index, name in enumerate(NAMES):
            if sampled[index] or index == at.CONCENTRATION:
                found[name] = Variable(theta[..., index])
        for name, first in (("mean", at.MEANS), ("scale", at.MEANS + d)):
            if sampled[first : first + d].any():
                found[name] = Variable(theta[..., first : first + d], ("column",))
        statistics = {name: Variable(self._arrays[name]) for name in ("lp", "splits_and_merges")}
        groups = {"posterior": found, "sample_stats": statistics}
        return to_arviz(groups, {"column": [self.schema.columns[j].label for j in self._kept]})

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Effective sample sizes and R-hat, of label-free quantities.

        `partition` is each draw's variation of information from the last one, on some of the rows.
        """
        arrays = self._arrays
        some = self.partitions[:, partitions.evenly(len(self.X), DIAGNOSED_ROWS)]
        distances = partitions.losses(some, some[-1]).round(9).reshape(len(arrays["lp"]), -1)
        quantities = {"n_clusters": arrays["n_clusters"].astype(float), "partition": distances}
        quantities["lp"] = arrays["lp"]
        for index, name in enumerate(NAMES):
            if arrays["sampled"][index]:
                quantities[name] = arrays["theta"][..., index]
        return Diagnostics.of(quantities, {"lp": arrays["lp"]})

    def save(self, path: archive.Location) -> None:
        """Write the data and the draws to a file that holds no code, for `gpframe.load`."""
        archive.write(path, "mixture", {"model": self.model, "schema": self.schema}, self._arrays)

    def __repr__(self) -> str:
        return summary.report(self).text()

    def _repr_html_(self) -> str:
        return summary.report(self).html()

    @cached_property
    def _median(self) -> Array:
        return read_only(np.median(self._arrays["theta"], axis=(0, 1)))

    @cached_property
    def _correlation(self) -> Array:
        return self._arrays["correlations"].mean(axis=(0, 1))

    @cached_property
    def _embedding(self) -> Array:
        return embedding(self.X, self._modelled)

    @cached_property
    def _levels(self) -> Levels:
        return Levels(self.X[self._counted], self._arrays["variables"])

    @cached_property
    def _used(self) -> dict[str, Array]:
        """The partitions, theta and correlations of the draws that predictions average over."""
        arrays, d = self._arrays, len(self._kept)
        theta = arrays["theta"][:, :: int(arrays["stride"])]
        stored = self.partitions.reshape(len(theta), -1, len(self.X))
        each = (arrays["n_clusters"].mean() + 1) * (d**2 + self._levels.shares.shape[1])
        most = int(np.clip(MOST_NUMBERS / each, *PREDICTION_DRAWS))
        picked = np.divmod(partitions.evenly(theta[..., 0].size, most), theta.shape[1])
        correlations = np.broadcast_to(arrays["correlations"], (*theta.shape[:2], d, d))
        return {
            "labels": stored[:, :: int(arrays["stride"] // arrays["thin"])][picked],
            "theta": theta[picked],
            "correlations": correlations[picked],
        }

    @cached_property
    def _clusters(self) -> Clusters:
        return self._given(**self._used, jitter=self._arrays["jitter"])

    @cached_property
    def _shares(self) -> Array:
        """How each sampled cluster's rows are shared among the reported ones. A base has none."""
        overlaps = partitions.overlaps_of(self._used["labels"], self.labels, len(self.sizes))
        shares = np.zeros((len(self._clusters.draw), len(self.sizes)))
        shares[~self._clusters.is_base] = overlaps / overlaps.sum(axis=1, keepdims=True)
        return shares

    @cached_property
    def _reported(self) -> Clusters:
        """The clusters of `labels`, under the base's posterior medians."""
        clusters = self._given(self.labels[None], self._median[None], self._correlation[None], 0.0)
        firsts = np.unique(self.labels, return_index=True)[1]
        return clusters.take(1 + np.argsort(np.argsort(firsts)))

    def _given(self, labels: Array, theta: Array, correlations: Array, jitter: Any) -> Clusters:
        X = self.X[np.ix_(self._counted, self._kept)] + jitter
        return Clusters.given(X, labels[:, self._counted], theta, correlations, self._levels)

    def _encode(self, X: Any) -> Array:
        rows = self.schema.encode(X)
        return np.hstack([rows[:, self._kept], rows])

    def _embed(self, rows: Array) -> Array:
        """These rows, with the columns that were set aside filled in from the others."""
        aside = np.setdiff1d(range(self.X.shape[1]), self._modelled)
        centre = self.X[0] + (self.X - self.X[0]).mean(axis=0)
        offsets = rows[:, self._modelled] - centre[self._modelled]
        rows[:, aside] = centre[aside] + offsets @ self._embedding[:, aside]
        return rows
