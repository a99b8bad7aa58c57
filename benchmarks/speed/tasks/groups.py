"""Random effects and additive models."""

import inputs
import numpy as np
import pandas as pd
import peers
from scipy.special import expit
from task import task

from gpframe import Model
from gpframe.kernels import Interaction, Matern52, RandomEffect, Sum
from gpframe.likelihoods import Binomial, Gamma
from gpframe.means import LinearMean
from gpframe.solvers import Basis


@task((200, 50_000), "lme4")
def slopes(n, rng):
    """An offset and a slope for each subject of 10 rows."""
    (subject, offset), day = inputs.groups(n, rng, n // 10, 1), rng.uniform(0, 9, n + inputs.NEW)
    f = offset + day * (0.05 * offset + rng.normal(0.3, 0.1, n // 10)[subject])
    d = inputs.noisy(pd.DataFrame({"subject": subject, "day": day}), f, rng)
    code = """control <- lme4::lmerControl(calc.derivs=FALSE)
        predict(lme4::lmer(y ~ day + (day | subject), d, control=control), new)"""

    def ours():
        model = Model(RandomEffect(columns="subject", slopes="day"), mean=LinearMean(columns="day"))
        return model.fit(d.X, d.y).latent(d.new).mean

    return ours, lambda: peers.r(code, d), d.truth


@task((1000, 60_000), "GPBoost")
def crossed(n, rng):
    """Crossed effects of raters and items."""
    rater, leniency = inputs.groups(n, rng, n // 20, 0.2)
    item, quality = inputs.groups(n, rng, n // 50, 0.3)
    d = inputs.noisy(pd.DataFrame({"rater": rater, "item": item}), leniency + quality, rng)

    def ours():
        model = Model(RandomEffect(columns="rater") + RandomEffect(columns="item"))
        return model.fit(d.X, d.y).latent(d.new).mean

    def theirs():
        fitted = peers.gpboost(d.y, group_data=d.X)
        return fitted.predict(group_data_pred=d.new, X_pred=np.ones((inputs.NEW, 1)))["mu"]

    return ours, theirs, d.truth


@task((200, 50_000), "GPBoost")
def successes(n, rng):
    """Binomial outcomes in groups of 10 rows."""
    (herd, offset), dose = inputs.groups(n, rng, n // 10, 0.7), rng.normal(size=n + inputs.NEW)
    f, trials = offset + 0.5 * dose - 1, rng.integers(2, 20, len(dose))
    d = inputs.split(pd.DataFrame({"herd": herd, "dose": dose}), rng.binomial(trials, expit(f)), f)

    def ours():
        model = Model(RandomEffect(columns="herd"), Binomial(), mean=LinearMean(columns="dose"))
        return model.fit(d.X, d.y, trials=trials[:n]).latent(d.new).interval()

    def theirs():
        fixed, weights = np.c_[np.ones(len(dose)), dose], 1.0 * trials[:n]
        options = {"likelihood": "binomial_logit", "group_data": d.X.herd, "weights": weights}
        fitted = peers.gpboost(d.y / weights, fixed[:n], **options)
        return peers.gpboost_band(fitted, d.new.herd, fixed[n:], "group_data_pred")

    return ours, theirs, d.truth


@task((200, 800), "mgcv")
def interaction(n, rng):
    """Two effects and their interaction, with each one's band."""
    X = pd.DataFrame(rng.random((n + inputs.NEW, 2)), columns=["a", "b"])
    first, second = (inputs.function(rng)(X[[name]].to_numpy()) for name in X)
    d = inputs.noisy(X, first + second + 0.3 * first * second, rng)

    def ours():
        a, b = Matern52(columns="a", name="a"), Matern52(columns="b", name="b")
        posterior = Model(a + b + Interaction(a, b)).fit(d.X, d.y)
        for part in posterior.parts:
            posterior.latent(d.new, part).interval()
        return posterior.latent(d.new).mean

    def theirs():
        formula = "y ~ s(a, bs='cr', k=k) + s(b, bs='cr', k=k) + ti(a, b, k=7)"
        parts = "predict(fit, new, type='terms', se.fit=TRUE); predict(fit, new)"
        return peers.mgcv(formula, d, then=parts)

    return ours, theirs, d.truth


@task((2000, 50_000), "mgcv")
def additive(n, rng):
    """Four smooth terms and 200 groups, by `Gamma` and `Basis`."""
    X = pd.DataFrame(rng.random((n + inputs.NEW, 4)), columns=list("abcd"))
    group, offset = inputs.groups(n, rng, 200, 0.3)
    f = offset + sum(0.4 * inputs.function(rng)(X[[name]].to_numpy()) for name in X)
    d = inputs.split(X.assign(g=[f"g{one}" for one in group]), rng.gamma(3, np.exp(f) / 3), f)

    def ours():
        kernel = Sum(*(Matern52(columns=name) for name in X), RandomEffect(columns="g"))
        return Model(kernel, Gamma(), solver=Basis()).fit(d.X, d.y).latent(d.new).interval()

    def theirs():
        smooths = " + ".join(f"s({name}, bs='cr', k=20)" for name in X)
        return peers.mgcv(f"y ~ {smooths} + s(g, bs='re')", d, "Gamma('log')")

    return ours, theirs, d.truth
