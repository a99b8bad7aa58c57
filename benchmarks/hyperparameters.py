"""Fully Bayesian regression.

Figures are effective draws a second: the least bulk or tail ESS of any parameter, over the wall
time of 4 chains of 500 warm-up and 1,000 kept draws. That time, for the last round, is in brackets.
The kernel is SE, the mean is 0 and f is integrated out. Stan and NumPyro use a dense metric, PyMC
uses nutpie, and each runs its chains in parallel on one BLAS thread apiece. Each peer runs once.
gpframe runs its chains in one process, as it does by default. On concrete every figure is a first
call. Every parameter's mean and its 10% and 90% points must agree
with gpframe's within five Monte Carlo standard errors.

| Data | amplitude | lengthscale | noise_sd |
|---|---|---|---|
| Snelson, 200 rows | LogNormal(0, 1) | LogNormal(0, 1) | LogNormal(−1, 1) |
| Wages, 205 rows at 45 ages, which gpframe alone exploits | LogNormal(log 10, 1) | LogNormal(0, 1) | Jeffreys |
| Concrete, 500 random rows of 8 columns, standardised | LogNormal(0, 1) | LogNormal(1, 1) | LogNormal(−1, 1) |

A peer's whole run on concrete takes many minutes, and `--full` asks for it. Without that flag the
peer has a "short run", which is built to favour it. It starts at posterior draws with the posterior
covariance as its metric, and tunes its step size for 50 iterations, all free of charge. Then 100
draws of one chain on each of two cores are timed, and credited with their bulk ESS alone. gpframe
still pays for its whole warm-up. An ESS from so few draws is rough: allow a third either way.
So are its standard errors, and a short run can fail the check of the answers for that reason.

The small, wide table is 40 simulated rows of 15 columns, under `Model(Matern52())` and all its
default priors, which NumPyro is given too.

The last rows time the credible and predictive 95% bands on 200 points, beside the sampling.
"""  # noqa: E501

import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import inputs
import numpy as np
from harness import Case, Contender, main, shared_table, standardised
from sampling import (
    CHAINS,
    DRAWS,
    FULL,
    WARMUP,
    HeadStart,
    cached,
    run_gpframe,
    run_numpyro,
    run_nutpie,
    run_stan,
    sampling_case,
)

NAMES = ["amplitude", "noise_sd", "lengthscale"]
JEFFREYS = (0, 0)


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    amplitude: tuple[float, float]  # mu and sigma of a log-normal prior
    lengthscale: tuple[float, float]
    noise_sd: tuple[float, float]

    @property
    def columns(self):
        return self.X.shape[1]


def snelson():
    table = shared_table("snelson")
    return Problem(table["x"][:, None], table["y"], (0, 1), (0, 1), (-1, 1))


def wages():
    table = shared_table("cps71")
    age = (table["age"] - table["age"].mean()) / table["age"].std(ddof=1)
    return Problem(age[:, None], table["logwage"], (np.log(10), 1), (0, 1), JEFFREYS)


def concrete():
    table = np.array(shared_table("uci_concrete").tolist())
    table = standardised(np.random.default_rng(0).permutation(table)[:500])
    return Problem(table[:, :-1], table[:, -1], (0, 1), (1, 1), (-1, 1))


def gpframe_model(problem):
    from gpframe import Model
    from gpframe.inference import MCMC
    from gpframe.kernels import SquaredExponential
    from gpframe.likelihoods import Gaussian
    from gpframe.priors import Jeffreys, LogNormal

    kernel = SquaredExponential(LogNormal(*problem.amplitude), LogNormal(*problem.lengthscale))
    noise_sd = Jeffreys() if problem.noise_sd == JEFFREYS else LogNormal(*problem.noise_sd)
    inference = MCMC(draws=DRAWS, warmup=WARMUP, chains=CHAINS)
    return Model(kernel, Gaussian(noise_sd=noise_sd), inference, mean=0)


@cached
def head_start(problem):
    draws = gpframe_model(problem).fit(problem.X, problem.y, rng=0).inference_data["posterior"]
    return HeadStart({name: np.log(np.concatenate(draws[name].values)) for name in NAMES}, NAMES)


def start_for(problem):
    return None if FULL or problem.columns == 1 else head_start(problem)


def with_gpframe(read):
    problem = read()
    return run_gpframe(gpframe_model(problem), problem.X, problem.y, NAMES)


def with_stan(read):
    problem = read()
    data = {"n": len(problem.y), "d": problem.columns, "x": problem.X.squeeze(), "y": problem.y}
    data |= {f"{name}_prior": list(getattr(problem, name)) for name in NAMES}
    program = "regression" if problem.columns == 1 else "regression_columns"
    return run_stan(program, data, NAMES, dense=True, start=start_for(problem))


def with_numpyro(read):
    import jax.numpy as jnp
    from numpyro import distributions, factor, sample

    problem = read()
    squares = jnp.array((problem.X[:, None] - problem.X) ** 2)

    def model():
        amplitude = sample("amplitude", distributions.LogNormal(*problem.amplitude))
        each = distributions.LogNormal(*problem.lengthscale).expand([problem.columns])
        lengthscale = sample("lengthscale", each)
        if problem.noise_sd == JEFFREYS:
            flat = distributions.ImproperUniform(distributions.constraints.positive, (), ())
            noise_sd = sample("noise_sd", flat)
            factor("jeffreys", -jnp.log(noise_sd))
        else:
            noise_sd = sample("noise_sd", distributions.LogNormal(*problem.noise_sd))
        K = amplitude**2 * jnp.exp(squares @ (-0.5 / lengthscale**2))
        K += noise_sd**2 * jnp.eye(len(K))
        sample("y", distributions.MultivariateNormal(0.0, K), obs=problem.y)

    return run_numpyro(model, NAMES, dense=True, start=start_for(problem))


def with_pymc(read):
    import pymc as pm

    problem = read()
    start, size = start_for(problem), problem.columns + 2
    with pm.Model() as model:
        logs = pm.Flat("coordinates", shape=size)
        if start:  # nutpie takes no metric, and whitened coordinates come to the same
            logs = start.matrix().mean(axis=0) + np.linalg.cholesky(start.metric(True)) @ logs
        values = {}
        for name, log in zip(NAMES, (logs[0], logs[1], logs[2:]), strict=True):
            values[name] = pm.Deterministic(name, pm.math.exp(log))
            if (prior := getattr(problem, name)) != JEFFREYS:
                pm.Potential(f"{name}_prior", pm.logp(pm.Normal.dist(*prior), log).sum())
        correlation = pm.gp.cov.ExpQuad(problem.columns, ls=values["lengthscale"])
        process = pm.gp.Marginal(cov_func=values["amplitude"] ** 2 * correlation)
        process.marginal_likelihood("y", problem.X, problem.y, sigma=values["noise_sd"])
    return run_nutpie(model, NAMES, short=bool(start))


def unit_defaults(X, y):
    """Scaled so that the typical lengthscale and the spread of y are 1."""
    return X / X.std(axis=0) / np.sqrt(X.shape[1]) / min(X.shape[1], 4), (y - y.mean()) / y.std()


def small_and_wide():
    X, f = inputs.wide(40, columns=15)
    return unit_defaults(X, inputs.noisy(f))


def defaults_with_gpframe():
    from gpframe import Model
    from gpframe.inference import MCMC
    from gpframe.kernels import Matern52

    return run_gpframe(Model(Matern52(), inference=MCMC()), *small_and_wide(), NAMES)


def defaults_with_numpyro(read=small_and_wide):
    import jax.numpy as jnp
    from numpyro import distributions, factor, sample

    X, y = read()
    squares, positive = jnp.array((X[:, None] - X) ** 2), distributions.constraints.positive

    def model():
        amplitude = sample("amplitude", distributions.LogNormal(np.log(2), 1.5))
        noise_sd = sample("noise_sd", distributions.HalfNormal(2))
        mean = sample("mean", distributions.Normal(0, 2))
        logs = jnp.log(
            sample("lengthscale", distributions.ImproperUniform(positive, (), X[0].shape))
        )
        pooling = distributions.StudentT(4, logs.mean(), 1).log_prob(logs).sum()
        factor("pool", pooling + distributions.Normal(0, 1.5).log_prob(logs.mean()) - logs.sum())
        s = jnp.sqrt(5 * squares @ jnp.exp(-2 * logs) + 1e-30)
        K = amplitude**2 * (1 + s + s**2 / 3) * jnp.exp(-s) + noise_sd**2 * jnp.eye(len(y))
        sample("y", distributions.MultivariateNormal(mean, K), obs=y)

    return run_numpyro(model, NAMES, dense=True)


def with_defaults():
    title, peers = "Small and wide, 18 parameters", {"NumPyro": defaults_with_numpyro}
    case = sampling_case("wide", title, 2, defaults_with_gpframe, peers, peer_rounds=3)
    limit = "at 40 rows a density is mostly Python's overhead, and NumPyro's is compiled."
    return replace(case, rounds=3, limited_by=limit)


def timing(read, stage):
    problem = read()
    model, grid = gpframe_model(problem), np.linspace(problem.X.min(), problem.X.max(), 200)

    def run():  # a new posterior each time, so that nothing is remembered from the last bands
        start = time.perf_counter()
        posterior = model.fit(problem.X, problem.y)
        if stage == "bands":
            start = time.perf_counter()
            posterior.latent(grid).interval(0.95)
            posterior.predictive(grid).interval(0.95)
        return {"seconds": time.perf_counter() - start, "answer": []}

    return run


def against_peers(read, title, at_least):
    peers = {"Stan": with_stan, "NumPyro": with_numpyro, "PyMC": with_pymc}
    peers = {name: partial(prepare, read) for name, prepare in peers.items()}
    ours = partial(with_gpframe, read)
    return sampling_case(read.__name__, title, at_least, ours, peers, slow=read is concrete)


def bands(read, title):
    contenders = {
        "gpframe": Contender(partial(timing, read, "bands")),
        "its sampling": Contender(partial(timing, read, "sampling")),
    }
    key = f"bands-{read.__name__}"
    return Case(key, f"{title}: both bands", contenders, at_most=1, rounds=3, summarise=dict)


if __name__ == "__main__":
    main(
        [
            against_peers(snelson, "Snelson", 20),
            against_peers(wages, "Wages", 100),
            against_peers(concrete, "Concrete, ten parameters", 5),
            with_defaults(),
            bands(snelson, "Snelson"),
            bands(wages, "Wages"),
        ]
    )
