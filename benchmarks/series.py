"""Oscillators.

One oscillator, and a sum of two, on a million sorted, irregular times drawn from that model, with
no solver named. celerite2 has `SHOTerm`, is told that the times are sorted, and must agree to 1e-8.
A whole fit learns the mean, the noise and each oscillator's three parameters, with each period
begun 3% from the truth, as from a periodogram. celerite2's is that of its tutorial: SciPy's
L-BFGS-B on the logs, with differences for the gradient. gpframe's must be at least as good. The
default fit also averages over the parameters, which the others do not.
"""

from functools import partial

import numpy as np
from harness import Case, Contender, close, main, reaches, with_evidence

ROWS, NOISE = 1_000_000, 0.3
TERMS = [(1.0, 3.7, 8.0), (0.5, 1.1, 3.0)]  # amplitude, period and quality


def simulate(count):
    from gpframe import Model
    from gpframe.kernels import Oscillator
    from gpframe.likelihoods import Gaussian
    from gpframe.solvers import StateSpace

    rng = np.random.default_rng(0)
    t, y = np.sort(rng.uniform(0, ROWS / 100, ROWS)), rng.normal(0, NOISE, ROWS)
    for term in TERMS[:count]:
        model = Model(Oscillator(*term), Gaussian(1e9), mean=0, solver=StateSpace())
        y += model.fit([0], [0]).latent(t).sample(1, rng=rng)[0]  # that row says nothing
    return t, y


def gpframe_model(count, **options):
    from gpframe import Learned, Model
    from gpframe.kernels import Oscillator

    first, *rest = (Oscillator(period=Learned(1.03 * period)) for _, period, _ in TERMS[:count])
    return Model(sum(rest, first), **options)


def evidence_with_gpframe(count):
    objective = gpframe_model(count, mean=0).objective(*simulate(count))
    vector = np.log([*np.ravel(TERMS[:count]), NOISE])
    return lambda: objective.value(vector)


def celerite_evidence(vector, t, y):
    import celerite2

    values = np.exp(vector)
    first, *rest = (
        celerite2.terms.SHOTerm(sigma=sigma, rho=rho, Q=Q)
        for sigma, rho, Q in values[:-1].reshape(-1, 3)
    )
    process = celerite2.GaussianProcess(sum(rest, first))
    process.compute(t, diag=values[-1] ** 2, check_sorted=False, quiet=True)
    return process.log_likelihood(y)


def evidence_with_celerite(count):
    return partial(celerite_evidence, np.log([*np.ravel(TERMS[:count]), NOISE]), *simulate(count))


def fit_with_gpframe(count, average):
    from gpframe.inference import Exact

    model, (t, y) = gpframe_model(count, inference=Exact(average=average)), simulate(count)
    model.fit(t[:2000], y[:2000])  # loads the compiled loops
    return lambda: model.fit(t, y).log_marginal_likelihood


def fit_with_celerite(count):
    from scipy.optimize import minimize

    t, y = simulate(count)
    terms = [(y.std() / count**0.5, 1.03 * period, 5.0) for _, period, _ in TERMS[:count]]
    start = np.append(np.log([*np.ravel(terms), y.std() / 3]), y.mean())

    def fit():
        def loss(vector):
            return -celerite_evidence(vector[:-1], t, y - vector[-1])

        return -minimize(loss, start, method="L-BFGS-B").fun

    return fit


def cases(count, what):
    evidence = {
        "gpframe": Contender(partial(evidence_with_gpframe, count), ["numba"]),
        "celerite2": Contender(partial(evidence_with_celerite, count), ["celerite2"]),
    }
    once = {"warm_up": False, "rounds": 1}
    fits = {
        "gpframe": Contender(partial(fit_with_gpframe, count, True), **once),
        "gpframe, average=False": Contender(partial(fit_with_gpframe, count, False), **once),
        "celerite2": Contender(partial(fit_with_celerite, count), ["celerite2"], **once),
    }
    return [
        Case(f"value-{count}", f"The evidence, {what}", evidence, at_least=2, check=close(1e-8)),
        Case(
            f"fit-{count}",
            f"A whole fit, {what}",
            fits,
            at_least=2,
            summarise=with_evidence,
            check=reaches,
        ),
    ]


if __name__ == "__main__":
    main([*cases(1, "one oscillator"), *cases(2, "two oscillators")])
