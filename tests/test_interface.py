"""What users rely on holds under every inference."""

import datetime
import pickle
import tracemalloc
from dataclasses import dataclass, field

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from strategies import Cauchy

from gpframe import Model
from gpframe.distributions.marginals import MixedMarginals, NormalMarginals
from gpframe.inference import EP, MCMC, Exact, Laplace
from gpframe.kernels import Categorical, Geographic, Matern52, RationalQuadratic
from gpframe.likelihoods import BernoulliLogit, BernoulliProbit, Gaussian, Likelihood, Poisson
from gpframe.means import LevelMeans

pytestmark = pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")  # short runs

rng = np.random.default_rng(0)
X = rng.uniform(0, 4, (14, 2))
F = 1.5 * np.sin(X[:, 0]) + X[:, 1] / 4 - 0.5
GRID = rng.uniform(0, 4, (14, 2))
REAL, COUNTS, BINARY = F + rng.normal(0, 0.2, 14), rng.poisson(3 * np.exp(F)), 1.0 * (F > 0.3)
SHORT = MCMC(draws=20, warmup=20, chains=2)


@dataclass
class Case:
    likelihood: Likelihood
    inference: object
    y: np.ndarray
    known: dict = field(default_factory=dict)

    def fit(self, rows=X, y=None, kernel=None, mean=None, rng=0, **known):
        kernel = kernel or Matern52(lengthscale=2)
        model = Model(kernel, self.likelihood, self.inference, mean=mean)
        return model.fit(rows, self.y if y is None else y, rng=rng, **(self.known | known))


SD, EXPOSURE = {"error_sd": rng.uniform(0.1, 0.2, 14)}, {"exposure": rng.uniform(2, 4, 14)}
CASES = {
    "Exact": Case(Gaussian(), Exact(), REAL, SD),
    "MCMC": Case(Gaussian(), SHORT, REAL, SD),
    "Laplace": Case(Poisson(), Laplace(), COUNTS, EXPOSURE),
    "EP": Case(BernoulliProbit(), EP(), BINARY),
    "EP with counts": Case(Poisson(), EP(), COUNTS, EXPOSURE),
    "latent MCMC": Case(Poisson(), SHORT, COUNTS, EXPOSURE),
    "latent MCMC with labels": Case(BernoulliLogit(), SHORT, BINARY),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return CASES[request.param]


@pytest.fixture(scope="module")
def posterior(case):
    return case.fit()


def summary(posterior, rows=GRID):
    latent = posterior.latent(rows)
    return np.array([latent.mean, latent.variance])


def test_a_column_is_the_same_as_a_vector(case):
    flat = case.fit(mean=lambda rows: rows[:, 0] / 9)
    known = {name: values[:, None] for name, values in case.known.items()}
    tall = case.fit(X, case.y[:, None], mean=lambda rows: rows[:, :1] / 9, **known)
    assert_array_equal(summary(tall), summary(flat))
    assert_array_equal(
        tall.predictive(GRID, **known).log_density(case.y[:, None]),
        flat.predictive(GRID, **case.known).log_density(case.y),
    )


def test_wrong_arguments_are_named(case):
    with pytest.raises(ValueError, match="lengthscale has 3 values"):
        case.fit(kernel=Matern52(lengthscale=[1, 2, 3]))
    with pytest.raises(TypeError, match="'eror_sd'"):
        case.fit(eror_sd=1)


def test_values_known_in_fitting_are_asked_for_again(case, posterior):
    for name in case.known:
        with pytest.raises(ValueError, match=f"needs {name}= for these rows too"):
            posterior.predictive(GRID)  # as many rows as in fitting
        small, large = (posterior.predictive(GRID, **{name: value}) for value in (1, 5))
        assert np.all(small.variance < large.variance)
    assert posterior.predictive(GRID, **case.known).sample(3, rng=0).shape == (3, 14)


def test_many_points_need_bounded_memory_and_their_covariance_is_refused(posterior):
    many = np.tile(GRID, (7_143, 1))
    latent = posterior.latent(many)
    tracemalloc.start()
    variance, peak = latent.variance, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8
    assert_allclose(variance[-14:], posterior.latent(GRID).variance)
    for joint in (lambda: latent.covariance, lambda: latent.sample(1)):
        with pytest.raises(MemoryError, match=r"100,002 points needs [\d,.]+ GB"):
            joint()


def test_overwriting_the_data_or_sharing_the_kernel_changes_nothing(case, posterior):
    rows, y, grid = X.copy(), case.y.astype(float), GRID.copy()
    known = {name: values.copy() for name, values in case.known.items()}
    kernel = Matern52(lengthscale=2)
    mine = case.fit(rows, y, kernel, **known)
    unread = mine.latent(grid)
    for array in (rows, y, grid, *known.values()):
        array[...] = 1
    Model(kernel).fit(X[:, 0], 100 * F)
    assert_array_equal(summary(mine), summary(posterior))
    assert_allclose(unread.mean, summary(posterior)[0])
    assert_array_equal(mine.loo().mean, posterior.loo().mean)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frames_columns_are_matched_by_name(case, posterior, frame):
    named = case.fit(frame({"a": X[:, 0], "b": X[:, 1]}), frame({"y": case.y})["y"])
    swapped = frame({"b": GRID[:, 1], "other": ["?"] * 14, "a": GRID[:, 0]})
    assert_array_equal(summary(named, swapped), summary(posterior))
    with pytest.raises(ValueError, match="X has no column 'b'"):
        named.latent(frame({"a": GRID[:, 0], "c": GRID[:, 1]}))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_missing_values_are_stopped_at_the_door(case, posterior, bad):
    def spoil(values):
        spoiled = np.array(values, dtype=float)
        spoiled.reshape(14, -1)[5, -1] = bad
        return spoiled

    with pytest.raises(ValueError, match="Row 5 of column 'b' of X"):
        case.fit(pd.DataFrame(spoil(X), columns=["a", "b"]))
    with pytest.raises(ValueError, match="Row 5 of column 1 of X"):
        posterior.latent(spoil(GRID))
    with pytest.raises(ValueError, match=r"Row 5 of y|y must .* row 5"):
        case.fit(X, spoil(case.y))
    for name, values in case.known.items():
        with pytest.raises(ValueError, match=f"Row 5 of {name}"):
            case.fit(**{name: spoil(values)})


def test_a_seed_gives_the_same_draws_with_any_number_of_workers(case):
    def draws(workers, seed):
        with joblib.parallel_config(n_jobs=workers):
            return case.fit(rng=seed).latent(GRID).sample(4, rng=seed)

    assert_array_equal(draws(2, 0), draws(1, 0))
    assert not np.array_equal(draws(1, None), draws(1, None))


def test_quantiles_are_those_of_the_draws(posterior):
    latent = posterior.latent(GRID[:3])
    below = np.mean(latent.sample(20_000, rng=0)[:, None] < latent.quantile([0.025, 0.5, 0.975]), 0)
    assert_allclose(below.T, [[0.025, 0.5, 0.975]] * 3, atol=0.014)  # 4 standard errors at 0.5


def test_a_mixtures_quantile_is_not_its_mean_plus_two_sds():
    components = NormalMarginals(np.array([[-2.0], [2.0]]), np.full((2, 1), 0.01))
    mixture = MixedMarginals(components, np.full((2, 1), 0.5))
    assert_allclose(mixture.quantile(0.975), stats.norm.ppf(0.95, 2, 0.1))


def test_repeated_rows_fit_and_posteriors_pickle(case):
    x = np.repeat(np.arange(5.0), 3)[:14]
    posterior = case.fit(x)
    copy = pickle.loads(pickle.dumps(posterior))
    assert np.isfinite(summary(posterior, x)).all()
    assert_array_equal(summary(copy, x), summary(posterior, x))


def test_a_users_kernel_gives_what_the_same_built_in_one_does(case):
    # A rational quadratic of shape 1 is Cauchy's kernel with a lengthscale √2 times as long.
    mine = case.fit(kernel=Cauchy(lengthscale=2 * 2**0.5))
    ours = case.fit(kernel=RationalQuadratic(lengthscale=2, shape=1))
    assert_allclose(summary(mine), summary(ours), atol=1e-3)
    assert np.isfinite(summary(case.fit(kernel=Cauchy()))).all()


def test_derivatives_are_those_of_the_posterior(case):
    posterior = case.fit(mean="linear")
    step = np.array([0, 1e-3])
    both = posterior.latent(np.vstack([GRID[:3] + step, GRID[:3] - step]))
    difference = np.hstack([np.eye(3), -np.eye(3)]) / 2e-3
    slope = posterior.derivative(GRID[:3], 1)
    covariance = difference @ both.covariance @ difference.T
    assert_allclose(slope.mean, difference @ both.mean, atol=1e-4)
    assert_allclose(slope.covariance, covariance, atol=1e-3 * covariance.max())
    assert_allclose(slope.variance, covariance.diagonal(), rtol=1e-3)
    assert_allclose(slope.sample(4000, rng=0).std(axis=0), slope.sd, rtol=0.15)


def test_dates_places_and_categories_work_together(case):
    frame = pd.DataFrame(X, columns=["lon", "lat"]).assign(
        day=pd.date_range("2020", periods=14, tz="UTC"), site=["a", "b"] * 7
    )
    kernel = Geographic(Matern52(lengthscale=200), longitude="lon", latitude="lat") * Categorical(
        columns="site", scales=1
    ) + Matern52(0.1, datetime.timedelta(days=3), columns="day")
    posterior = case.fit(frame, kernel=kernel, mean=LevelMeans(columns="site"))
    elsewhere = frame.assign(day=frame.day.dt.tz_convert("Asia/Tokyo")).iloc[::-1]
    assert_allclose(summary(posterior, elsewhere)[:, ::-1], summary(posterior, frame))
    assert "correlations in Categorical: a and b" in str(posterior)
    with pytest.raises(ValueError, match="level 'c'"):
        posterior.latent(frame.assign(site="c"))
