"""Classes, counts and the other kinds of y."""

import inputs
import numpy as np
import peers
from scipy.special import expit
from task import LOG_LOSS, task

import gpframe
from gpframe import Model, likelihoods
from gpframe.kernels import Matern52

SMOOTH = "s(x, bs='cr', k=k)"


def band(likelihood, d, **known):
    return Model(Matern52(), likelihood).fit(d.X, d.y, **known).latent(d.new).interval()


def held_out(likelihood, d):
    return Model(Matern52(), likelihood).fit(d.X, d.y).predictive(d.new).log_density(d.new_y)


def classified(estimator, d):
    probabilities = estimator.fit(d.X, d.y).predict_proba(d.new)
    return np.log(probabilities[estimator.classes_ == d.new_y[:, None]])


@task((100, 700), "scikit-learn", LOG_LOSS)
def two_classes(n, rng):
    """`GPClassifier` on two classes and 5 columns."""
    X, f = inputs.table(n, rng, 5)
    d = inputs.split(X, np.where(rng.logistic(2.5 * f) > 0, "yes", "no"), f)

    def ours():
        return classified(gpframe.sklearn.GPClassifier(), d)

    return ours, lambda: classified(peers.sklearn(5, classes=True), d), None


@task((80, 400), "scikit-learn", LOG_LOSS)
def four_classes(n, rng):
    """`GPClassifier` on four classes and 3 columns."""
    X = rng.random((n + inputs.NEW, 3))
    f = np.column_stack([inputs.function(rng, 3)(X) for _ in range(4)])
    d = inputs.split(X, rng.gumbel(2.5 * f).argmax(axis=1), f)

    def ours():
        return classified(gpframe.sklearn.GPClassifier(), d)

    return ours, lambda: classified(peers.sklearn(3, classes=True), d), None


@task((150, 3000), "mgcv", LOG_LOSS)
def ratings(n, rng):
    """Five ordered ratings."""
    X, f = inputs.curve(n, rng)
    d = inputs.split(X, 1 + np.searchsorted([-2, -0.5, 0.5, 2], rng.logistic(1.5 * f)), f)
    chances = "log(predict(fit, new, type='response')[cbind(1:nrow(new), new$y)])"

    def theirs():
        return peers.mgcv(f"y ~ {SMOOTH}", d, "ocat(R=5)", then=chances)

    return lambda: held_out(likelihoods.Ordinal(), d), theirs, None


@task((150, 5000), "mgcv")
def counts(n, rng):
    """Overdispersed counts, with exposures."""
    (X, f), hours = inputs.curve(n, rng), rng.uniform(1, 8, n + inputs.NEW)
    d = inputs.split(X, rng.poisson(hours * rng.gamma(4, np.exp(f) / 4)), f)

    def theirs():
        timed = d._replace(X=d.X.assign(hours=hours[:n]), new=d.new.assign(hours=1))
        return peers.mgcv(f"y ~ {SMOOTH} + offset(log(hours))", timed, "nb()")

    return lambda: band(likelihoods.NegativeBinomial(), d, exposure=hours[:n]), theirs, d.truth


@task((150, 2000), "mgcv", LOG_LOSS)
def extra_zeros(n, rng):
    """Counts with extra zeros."""
    X, f = inputs.curve(n, rng)
    d = inputs.split(X, rng.poisson(np.exp(1.5 + 0.7 * f)) * (rng.random(len(f)) > 0.3), f)
    hurdle = """p <- exp(predict(fit, new)); positive <- log(-expm1(-p[, 2]) / -expm1(-p[, 1]))
        ifelse(new$y > 0, positive + dpois(new$y, p[, 1], log=TRUE), -p[, 2])"""

    def theirs():
        return peers.mgcv(f"list(y ~ {SMOOTH}, ~ s(x, bs='cr'))", d, "ziplss()", then=hurdle)

    return lambda: held_out(likelihoods.ZeroInflated(likelihoods.Poisson()), d), theirs, None


@task((150, 3000), "mgcv")
def outliers(n, rng):
    """A curve with gross errors, by `StudentT`."""
    X, f = inputs.curve(n, rng)
    d = inputs.split(X, rng.normal(f, np.where(rng.random(len(f)) < 0.05, 5, 0.3)), f)

    def theirs():
        return peers.mgcv(f"y ~ {SMOOTH}", d, "scat()")

    return lambda: band(likelihoods.StudentT(), d), theirs, d.truth


@task((150, 3000), "mgcv")
def proportions(n, rng):
    """Proportions, by `Beta`."""
    X, f = inputs.curve(n, rng)
    d = inputs.split(X, rng.beta(20 * expit(f), 20 * expit(-f)), f)

    def theirs():
        return peers.mgcv(f"y ~ {SMOOTH}", d, "betar()")

    return lambda: band(likelihoods.Beta(), d), theirs, d.truth


@task((150, 5000), "mgcv", LOG_LOSS)
def skewed(n, rng):
    """Skewed values, with a Box–Cox power."""
    X, f = inputs.curve(n, rng)
    d = inputs.split(X, (2 + rng.normal(f, 0.5) / 4) ** 4, f)
    code = f"""library(mgcv); k <- 20
        profile <- MASS::boxcox(y ~ splines::ns(x, k), data=d, plotit=FALSE, lambda=-19.5:20 / 20)
        power <- profile$x[which.max(profile$y)]
        fit <- bam(y^power / power ~ {SMOOTH}, data=d); p <- predict(fit, new, se.fit=TRUE)
        sd <- sqrt(p$se.fit^2 + fit$sig2)
        dnorm(new$y^power / power, p$fit, sd, log=TRUE) + (power - 1) * log(new$y)"""

    def ours():
        return held_out(likelihoods.Gaussian(transform="boxcox"), d)

    return ours, lambda: peers.r(code, d), None


@task((150, 3000), "survival")
def lifetimes(n, rng):
    """Censored times, by `Weibull`."""
    X, f = inputs.curve(n, rng)
    time, end = np.exp(f) * rng.weibull(2, len(f)), rng.exponential(4, len(f))
    d, censored = inputs.split(X, np.minimum(time, end), f), (time > end)[:n]
    code = """library(survival); fit <- survreg(Surv(y, !censored) ~ pspline(x, df=8), d)
        unlist(predict(fit, new, type='lp', se.fit=TRUE))"""

    def theirs():
        found = peers.r(code, d._replace(X=d.X.assign(censored=1 * censored)))
        return peers.band(*found.reshape(2, -1))

    return lambda: band(likelihoods.Weibull(), d, censored=censored), theirs, d.truth


@task((150, 3000), "mgcv", LOG_LOSS)
def varying_noise(n, rng):
    """A curve whose noise varies."""
    X, f = inputs.curve(n, rng)
    noise_sd = 0.3 * np.exp(0.7 * inputs.function(rng)((X.to_numpy() - 20) / 50))
    d = inputs.split(X, rng.normal(f, noise_sd), f)
    normal = "p <- predict(fit, new, type='response'); dnorm(new$y, p[, 1], 1 / p[, 2], log=TRUE)"

    def theirs():
        return peers.mgcv(f"list(y ~ {SMOOTH}, ~ s(x, bs='cr'))", d, "gaulss()", then=normal)

    return lambda: held_out(likelihoods.Gaussian(noise_sd=Matern52()), d), theirs, None
