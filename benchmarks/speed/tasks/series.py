"""Series, and rows that arrive one at a time."""

from datetime import timedelta

import inputs
import numpy as np
import pandas as pd
import peers
from task import LOG_LOSS, RMSE, clock, rmse, task

from gpframe import Learned, Model
from gpframe.kernels import Matern12, Matern32, Matern52, Oscillator, Periodic, Trend
from gpframe.likelihoods import Gaussian
from gpframe.means import ParametricMean

STEPS = 20


@task((1000, 1_000_000), "celerite2")
def long_series(n, rng):
    """Smoothing an irregular series."""
    corner = 3 / rng.uniform(15, 40) ** 2
    d = inputs.noisy(*inputs.series(n, rng, lambda w: (corner + w**2) ** -2), rng)

    def theirs():
        from celerite2.terms import Matern32Term

        fitted, _ = peers.celerite(lambda a, b: Matern32Term(sigma=a, rho=b), [1, 10], d.X, d.y)
        return fitted.predict(d.y, d.new)

    return lambda: Model(Matern32()).fit(d.X, d.y).latent(d.new).mean, theirs, d.truth


@task((600, 200_000), "celerite2")
def oscillation(n, rng):
    """An oscillation of unknown period."""
    peak = 2 * np.pi / rng.uniform(15, 60)
    t, f = inputs.series(n, rng, lambda w: 1 / ((w**2 - peak**2) ** 2 + (w * peak / 8) ** 2))
    d = inputs.noisy(t, f, rng)

    def theirs():
        from celerite2.terms import SHOTerm

        power = np.abs(np.fft.rfft(np.interp(np.arange(n), d.X, d.y)))[1:]
        start = [1, n / (1 + power.argmax()), 5]
        fitted, _ = peers.celerite(lambda a, b, c: SHOTerm(sigma=a, rho=b, Q=c), start, d.X, d.y)
        return fitted.predict(d.y, d.new)

    return lambda: Model(Oscillator()).fit(d.X, d.y).latent(d.new).mean, theirs, d.truth


@task((500, 50_000), "celerite2")
def pulse(n, rng):
    """A pulse's shape under correlated noise, by `ParametricMean`."""

    def shape(t, level, height, centre, width):  # the last two are shares of the series' length
        return level + height * np.exp(-0.5 * ((np.ravel(t) / n - centre) / width) ** 2)

    truth = rng.normal(), rng.uniform(3, 6), rng.uniform(0.4, 0.6), rng.uniform(0.05, 0.1)
    corner, guess = 3 / rng.uniform(3, 8) ** 2, [0, 2, 0.5, 0.1]
    t, f = inputs.series(n, rng, lambda w: (corner + w**2) ** -2)
    d = inputs.noisy(t, shape(t, *truth) + f, rng)

    def ours():
        starts = dict(zip(("level", "height", "centre", "width"), map(Learned, guess), strict=True))
        posterior = Model(Matern32(), mean=ParametricMean(shape, **starts)).fit(d.X, d.y)
        return shape(d.new, *(posterior.parameters[f"mean.{name}"] for name in starts))

    def theirs():
        from celerite2.terms import Matern32Term
        from scipy.optimize import curve_fit

        def term(sigma, rho):
            return Matern32Term(sigma=sigma, rho=rho)

        rough = curve_fit(shape, d.X, d.y, guess)[0].tolist()
        return shape(d.new, *peers.celerite(term, [1, 10], d.X, d.y, shape, rough)[1])

    return ours, theirs, shape(d.new, *truth)


def expected_rmse(band, future):
    """Over all the futures that could follow, since one alone would mostly score luck."""
    mean, variance = future
    return np.sqrt(rmse(band, mean) ** 2 + variance.mean())


@task((96, 480), "statsmodels", RMSE._replace(of=expected_rmse))
def forecast(n, rng):
    """Two years' forecast of a monthly series, with dates."""
    months = pd.date_range("1980", periods=n + 24, freq="MS")
    level = np.cumsum(np.append(rng.normal(0.004, 0.01, n), [0.004] * 24))
    season = np.resize(0.15 * inputs.function(rng)(np.arange(12) / 12), n + 24)
    y = pd.Series(np.exp(rng.normal(5 + level + season, 0.03)), months)

    def ours():
        kernel = Trend() + Periodic(period=timedelta(days=365.25)) * Matern12()
        posterior = Model(kernel, Gaussian(transform="log")).fit(months[:n], y[:n])
        return np.log(posterior.predictive(months[n:]).interval())

    def theirs():
        from statsmodels.tsa.api import ETSModel

        model = ETSModel(np.log(y[:n]), trend="add", damped_trend=True, seasonal="add")
        return model.fit(disp=False).get_prediction(n, n + 23).pred_int().to_numpy().T

    return ours, theirs, ((5 + level + season)[n:], 0.03**2 + 0.01**2 * np.arange(1, 25))


@task((1000, 20_000), "statsmodels", LOG_LOSS)
def stream(n, rng):
    """After a fit to a series, 20 forecasts and updates."""
    t, kernel = np.arange(n + STEPS), np.exp(-np.arange(200) / rng.uniform(10, 30))
    y = rng.normal(np.convolve(rng.normal(0, 0.3, len(t) + 199), kernel, "valid"), 0.3)

    def ours():
        with clock.paused():
            posterior, found = Model(Matern12()).fit(t[:n], y[:n]), []
        for row in t[n:, None]:
            found.append(posterior.predictive(row).log_density(y[row]))
            posterior = posterior.update(row, y[row])
        return found

    def theirs():
        from statsmodels.tsa.api import SARIMAX

        with clock.paused():
            fitted, found = SARIMAX(y[:n], measurement_error=True).fit(disp=False), []
        for row in t[n:, None]:
            fitted = fitted.extend(y[row])
            found.append(fitted.llf)
        return found

    return ours, theirs, None


@task((60, 500), "BoTorch", LOG_LOSS)
def updates(n, rng):
    """After a fit to 3 columns, 20 predictions and updates."""
    X = rng.random((n + STEPS, 3))
    y, rows = rng.normal(inputs.function(rng, 3)(X), 0.3), np.arange(n, n + STEPS)[:, None]

    def ours():
        with clock.paused():
            posterior, found = Model(Matern52()).fit(X[:n], y[:n]), []
        for row in rows:
            found.append(posterior.predictive(X[row]).log_density(y[row]))
            posterior = posterior.update(X[row], y[row])
        return found

    def theirs():
        import torch

        with clock.paused():
            fitted, found = peers.botorch(X[:n], y[:n]), []
        with torch.no_grad():
            for row in rows:
                x, value = torch.tensor(X[row]), torch.tensor(y[row, None])
                ahead = fitted.posterior(x, observation_noise=True).distribution
                found.append(ahead.log_prob(value[0]).item())
                fitted = fitted.condition_on_observations(x, value)
        return found

    return ours, theirs, None
