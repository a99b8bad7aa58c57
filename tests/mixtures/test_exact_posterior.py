"""The sampler against the posterior found by enumerating every partition of a few rows."""

import math
from functools import cache

import numpy as np
import pytest
from scipy import special, stats

from gpframe.mixtures import DirichletProcessMixture, NormalInverseWishart
from gpframe.mixtures.base import correlation_of
from gpframe.mixtures.chain import MixtureChain, Moves, Run
from gpframe.mixtures.hyperpriors import Hyperpriors
from gpframe.priors import Gamma, LogNormal, Normal, Uniform
from gpframe.samplers.driver import Schedule

ALPHA, MEAN_COUNT = 1.3, 0.4


def every_partition(n):
    found = [[0]]
    for _ in range(n - 1):
        found = [[*labels, k] for labels in found for k in range(max(labels) + 2)]
    return np.array(found)


def predictive(rows, mean, dof, scale):
    """Student-t, by the textbook's update one row at a time."""
    count, d = MEAN_COUNT, len(mean)
    for x in rows:
        scale = scale + count / (count + 1) * np.outer(x - mean, x - mean)
        mean, count, dof = (count * mean + x) / (count + 1), count + 1, dof + 1
    return stats.multivariate_t(mean, scale * (count + 1) / (count * (dof - d + 1)), dof - d + 1)


def log_joints(X, partitions, *base):
    @cache
    def evidence(members):
        *earlier, last = members
        before = evidence(tuple(earlier)) if earlier else 0
        return before + predictive(X[earlier], *base).logpdf(X[last])

    def cluster(members):
        return math.log(ALPHA) + math.lgamma(len(members)) + evidence(tuple(members))

    return np.array(
        [sum(cluster(np.flatnonzero(p == k)) for k in range(p.max() + 1)) for p in partitions]
    )


@cache
def problem(n, d):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(n, d)) + 2.0 * (np.arange(n) % 2)[:, None]
    base = (np.full(d, 0.5), d + 1.5, 2 * (np.eye(d) + 0.3))
    partitions = every_partition(n)
    return X, base, partitions, special.softmax(log_joints(X, partitions, *base))


def stated(mean, dof, scale, levels=(), lkj_shape=np.inf):
    """The scale is a matrix, or a list of its diagonal's priors."""
    correlation = np.eye(len(mean))
    if isinstance(scale, np.ndarray):
        scale, correlation = scale.diagonal(), correlation_of(scale)
    settings = [ALPHA, MEAN_COUNT, dof, lkj_shape, *mean, *scale]
    return Hyperpriors.of(settings, correlation, None, levels)


def sampled(X, hyperpriors, moves, steps):
    chain = MixtureChain(X, np.zeros(len(X)), hyperpriors, moves, np.random.default_rng(0))
    return chain.advance(steps, warming=False)


def chi_square_p(draws, partitions, probabilities):
    """Pearson's test, with the rarest partitions pooled."""
    powers = partitions.shape[1] ** np.arange(partitions.shape[1])[::-1]
    counts = np.bincount(
        np.searchsorted(partitions @ powers, draws @ powers), None, len(partitions)
    )
    expected = probabilities * len(draws)
    groups = np.unique(np.where(expected < 10, -1, np.arange(len(counts))), return_inverse=True)[1]
    return stats.chisquare(np.bincount(groups, counts), np.bincount(groups, expected)).pvalue


# Enough moves lie between draws for them to be as good as independent.
MOVES = {
    "gibbs": Moves(sweeps=5, splits=0.0),
    "split-merge": Moves(sweeps=0, splits=15.0, merges=30.0, guided_share=0.0),
    "all": Moves(sweeps=3, splits=4.5, merges=3.0, guided_share=0.8),
}


@pytest.mark.parametrize(("n", "d"), [(7, 1), (7, 2), (6, 3)])
@pytest.mark.parametrize("moves", MOVES)
def test_partition_frequencies_equal_the_enumerated_posterior(moves, n, d):
    X, base, partitions, exact = problem(n, d)
    draws = sampled(X, stated(*base), MOVES[moves], 10_000)["partitions"][0]
    assert chi_square_p(draws, partitions, exact) > 1e-3
    nearly = exact * 1.15 ** partitions.max(axis=1)  # as if the concentration were 15% more
    assert chi_square_p(draws, partitions, nearly / nearly.sum()) < 1e-3


def log_urn(codes, counts):
    """The log chance of these levels in turn, by Pólya's urn."""
    counts, total = np.array(counts), 0.0
    for code in codes:
        total += np.log(counts[code] / counts.sum())
        counts[code] += 1
    return total


@pytest.mark.parametrize("moves", MOVES)
def test_categorical_columns_have_their_enumerated_posterior(moves):
    X, base, partitions, gaussian = problem(6, 1)
    codes, counts = np.array([[0, 0, 0, 1, 1, 0], [0, 1, 2, 2, 2, 0]]), [[1.5, 0.5], [0.4, 0.6, 1]]
    urns = [
        sum(log_urn(c[p == k], each) for c, each in zip(codes, counts, strict=True) for k in set(p))
        for p in partitions
    ]
    rows = np.column_stack([X, codes[0], 2 + codes[1]])
    draws = sampled(rows, stated(*base, np.concatenate(counts)), MOVES[moves], 6000)["partitions"][
        0
    ]
    assert chi_square_p(draws, partitions, special.softmax(np.log(gaussian) + urns)) > 1e-3
    assert chi_square_p(draws, partitions, gaussian) < 1e-3


def test_the_mean_has_its_posterior_by_quadrature_in_correlated_columns():
    correlation = 0.99 + 0.01 * np.eye(3)
    X = np.random.default_rng(0).multivariate_normal([1, 1, 1], correlation, 8)
    base = NormalInverseWishart([Uniform(0, 3), 1.2, Normal(0, 0.5)], 2, 6, correlation)
    found = DirichletProcessMixture(base, 1e-9).fit(X, draws=2000, chains=1, rounds=1, rng=0)
    axes = np.meshgrid(np.linspace(0.005, 2.995, 300), 1.2, np.linspace(-2, 3, 300))
    grid = np.reshape(axes, (3, -1)).T
    offsets, scatter = grid - X.mean(axis=0), correlation + 7 * np.cov(X.T)
    volumes = np.linalg.det(scatter + 1.6 * offsets[:, :, None] * offsets[:, None, :])
    weights = volumes**-7 * stats.norm(0, 0.5).pdf(grid[:, 2])
    draws = found.inference_data["posterior"]["mean"].values[0]
    for power in (1, 2):
        batches = (draws**power).reshape(40, -1, 3).mean(axis=1)
        error = batches.mean(axis=0) - np.average(grid**power, axis=0, weights=weights)
        assert np.all(np.abs(error) < 4 * stats.sem(batches) + 1e-9)
    assert np.corrcoef(draws[1:, 2], draws[:-1, 2])[0, 1] < 0.5


def test_guided_moves_that_rescale_the_base_keep_the_posterior():
    X, (mean, dof, _), partitions, _ = problem(5, 1)
    scales = np.exp(np.linspace(-4.5, 4.5, 31))  # even in log scale, where the prior is N(0, 1)
    joint = np.array([log_joints(X, partitions, mean, dof, np.array([[s]])) for s in scales])
    joint = special.softmax(joint - 0.5 * np.log(scales)[:, None] ** 2)
    moves = Moves(rounds=3, sweeps=0, splits=15.0, merges=30.0, guided_share=0.9)
    found = sampled(X, stated(mean, dof, [LogNormal(0, 1)]), moves, 6000)
    assert chi_square_p(found["partitions"][0], partitions, joint.sum(axis=0)) > 1e-3
    logs = np.log(found["theta"][0, :, -1])
    expected = joint.sum(axis=1) @ np.log(scales)
    assert logs.mean() == pytest.approx(expected, abs=4 * logs.std() / len(logs) ** 0.5)


def test_moves_of_the_shared_correlations_keep_the_posterior():
    """Against importance sampling from the prior, whose correlations SciPy's Wishart gives."""
    rng, partitions, size = np.random.default_rng(0), every_partition(4), 20_000
    X = rng.normal(size=(4, 3)) + np.array([[3], [-3], [2], [-2]]) * [1, 1, -1]
    wisharts = stats.wishart(2 * 1.5 + 2, np.eye(3)).rvs(size, rng)
    sds = np.sqrt(rng.lognormal(2.5, 1, (size, 3)) / np.einsum("sii->si", wisharts))
    scales = wisharts * sds[:, :, None] * sds[:, None, :]

    @cache
    def cluster(members):
        rows, n = X[list(members)], len(members)
        after = scales + rows.T @ rows - np.outer(rows.sum(0), rows.sum(0)) / (MEAN_COUNT + n)
        volumes = 8 * np.linalg.slogdet(scales)[1] - (8 + n) * np.linalg.slogdet(after)[1]
        constant = special.multigammaln((8 + n) / 2, 3) - special.multigammaln(4, 3)
        return np.log(ALPHA * math.gamma(n) / (1 + n / MEAN_COUNT) ** 1.5) + constant + volumes / 2

    joint = special.softmax(
        [sum(cluster(tuple(np.flatnonzero(p == k))) for k in set(p)) for p in partitions]
    )
    moves = Moves(rounds=2, sweeps=0, splits=10.0, merges=20.0, guided_share=1.0)
    hyperpriors = stated(np.zeros(3), 8.0, [LogNormal(2.5, 1)] * 3, lkj_shape=1.5)
    found = sampled(X, hyperpriors, moves, 3000)
    assert chi_square_p(found["partitions"][0], partitions, joint.sum(axis=1)) > 1e-3
    drawn, weights = found["correlations"][0, :, 2, 0], joint.sum(axis=0)
    expected = weights @ (scales[:, 2, 0] / np.sqrt(scales[:, 0, 0] * scales[:, 2, 2]))
    error = drawn.std() * np.sqrt(2 / len(drawn) + weights @ weights)
    assert expected < -0.1 and drawn.mean() == pytest.approx(expected, abs=4 * error)


def test_a_doubled_run_keeps_the_posterior():
    X, base, partitions, exact = problem(6, 3)
    run = Run(X, stated(*base), Schedule(2000, 20, 2), 4, np.random.default_rng(0))
    first = run.sample(["one", "many"])
    draws = run.double(run.double(first))["partitions"]
    np.testing.assert_array_equal(draws[:, :500], first["partitions"][:, ::4])
    assert chi_square_p(draws.reshape(4000, 6), partitions, exact) > 1e-3


def test_the_log_posterior_is_the_enumerated_one():
    X, base, partitions, exact = problem(6, 3)
    found = sampled(X, stated(*base), Moves(), 50)
    places = [np.flatnonzero((partitions == p).all(axis=1))[0] for p in found["partitions"][0]]
    assert np.ptp(found["lp"][0] - np.log(exact[places])) < 1e-9


def test_the_concentration_has_its_posterior_by_quadrature():
    X, (mean, dof, scale), partitions, exact = problem(7, 2)
    alphas = np.linspace(0.005, 30, 3000)[:, None]
    counts = partitions.max(axis=1) + 1
    seating = (
        special.gammaln(alphas) - special.gammaln(alphas + 7) + counts * np.log(alphas / ALPHA)
    )
    weights = (exact * np.exp(seating)).sum(axis=1) * stats.gamma(2).pdf(alphas[:, 0])
    model = DirichletProcessMixture(NormalInverseWishart(mean, MEAN_COUNT, dof, scale), Gamma(2, 1))
    fit = model.fit(X, rng=0, rounds=1)
    draws = fit.inference_data["posterior"]["concentration"].values
    error = draws.std() / fit.diagnostics.ess["concentration"] ** 0.5
    assert draws.mean() == pytest.approx(np.average(alphas[:, 0], weights=weights), abs=4 * error)


@pytest.mark.parametrize("d", [1, 2, 9])
def test_the_fast_sweep_makes_the_draws_of_the_textbook_one(d):
    X = np.random.default_rng(d).normal(2.5 * (np.arange(75) % 3)[:, None], size=(75, d))
    mean, dof, labels = np.full(d, 2.0), d + 2.0, np.arange(75) % 3
    hyperpriors = stated(mean, dof, 2 * np.eye(d))
    chain = MixtureChain(X, labels, hyperpriors, Moves(splits=0.0), np.random.default_rng(0))
    found = chain.step(warming=False)["partitions"][0]

    # A row's own cluster comes first, then a new one, then the others in order.
    for i, uniform in enumerate(np.random.default_rng(0).random(75)):
        own, labels[i] = labels[i], -1
        others = sorted(set(labels) - {own, -1})
        new = min(set(range(75)) - set(labels))
        choices = [own, new, *others] if own in labels else [own, *others]
        weights = [
            (np.sum(labels == k) or ALPHA)
            * predictive(X[labels == k], mean, dof, 2 * np.eye(d)).pdf(X[i])
            for k in choices
        ]
        labels[i] = choices[np.searchsorted(np.cumsum(weights), uniform * sum(weights))]
    assert np.any(labels != np.arange(75) % 3)
    np.testing.assert_array_equal(found[:, None] == found, labels[:, None] == labels)


@pytest.mark.long
def test_splitting_clusters_of_hundreds_agrees_with_gibbs():
    """Only in such clusters are some rows dealt without being learned from."""
    X = np.random.default_rng(0).normal(1.8 * (np.arange(200) % 2))[:, None]
    runs = [
        Moves(sweeps=10, splits=0.0),
        Moves(sweeps=0, splits=5.0, merges=10.0, guided_share=0.2),
    ]
    means, errors = [], []
    for moves in runs:
        found = sampled(X, stated([1.0], 4.0, [3.0]), moves, 3000)
        largest = np.array([np.bincount(p).max() for p in found["partitions"][0]])
        batches = (
            np.column_stack([found["n_clusters"][0], largest])[120:].reshape(24, -1, 2).mean(axis=1)
        )
        means.append(batches.mean(axis=0))
        errors.append(stats.sem(batches))
    assert np.all(np.abs(means[0] - means[1]) < 4 * np.hypot(*errors))


@pytest.fixture(scope="module")
def fit():
    X, (mean, dof, scale), _, _ = problem(7, 2)
    base = NormalInverseWishart(mean, MEAN_COUNT, dof, scale)
    return DirichletProcessMixture(base, ALPHA).fit(X, rng=0, rounds=2)


def test_coclustering_and_counts(fit):
    _, _, partitions, exact = problem(7, 2)
    together = np.tensordot(exact, partitions[:, :, None] == partitions[:, None, :], 1)
    np.testing.assert_allclose(fit.coclustering(), together, atol=0.03)
    np.testing.assert_array_equal(fit.coclustering([4, 1]), fit.coclustering()[[4, 1]][:, [4, 1]])
    for least in (1, 3):
        counts = np.array([(np.bincount(p) >= least).sum() for p in partitions])
        for count, probability in fit.cluster_counts(least).items():
            assert probability == pytest.approx(exact[counts == count].sum(), abs=0.03)


def test_labels_have_the_least_loss_of_all_partitions(fit):
    def entropy(*labelings):
        cells = np.unique(np.array(labelings), axis=1, return_counts=True)[1]
        return stats.entropy(cells)

    drawn, times = np.unique(fit.partitions, axis=0, return_counts=True)
    losses = [2 * entropy(p, fit.labels) - entropy(p) - entropy(fit.labels) for p in drawn]
    assert fit.expected_loss() == pytest.approx(np.average(losses, weights=times))
    own = drawn[:, :, None] == drawn[:, None, :]
    every = problem(7, 2)[2]
    other = (every[:, :, None] == every[:, None, :]).astype(float)
    shared = np.log(np.einsum("aij,bij->abi", other, own)).mean(axis=2)
    sizes = np.log(other.sum(axis=2)).mean(axis=1)[:, None] + np.log(own.sum(axis=2)).mean(axis=1)
    assert fit.expected_loss() == pytest.approx(((sizes - 2 * shared) @ times).min() / times.sum())


def test_density_and_novelty(fit):
    X, base, partitions, exact = problem(7, 2)
    points = np.array([[0, 0], [2, 2.5], [-6, 9]])
    term = cache(lambda rows: len(rows) * predictive(X[list(rows)], *base).pdf(points))
    old = [sum(term(tuple(np.flatnonzero(p == k))) for k in set(p)) for p in partitions]
    new = ALPHA * predictive([], *base).pdf(points)
    total = exact @ old + new
    np.testing.assert_allclose(np.exp(fit.log_density(points)), total / (7 + ALPHA), rtol=0.04)
    np.testing.assert_allclose(fit.novelty(points), new / total, rtol=0.04)
