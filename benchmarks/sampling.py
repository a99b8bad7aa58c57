"""What the MCMC benchmarks share: how each peer is run, and how draws are scored and compared.

A run returns `Draws`. A peer that would take many minutes is given a `HeadStart` instead of its
warm-up, and only its draws after that are timed.
"""

import itertools
import logging
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from harness import ONE_THREAD, Case, Contender, Summary

CHAINS, WARMUP, DRAWS = 4, 500, 1000
SHORT_CHAINS, SHORT_WARMUP, SHORT_DRAWS = 2, 50, 100  # Stan too sets its step size in 50 iterations
FULL = "--full" in sys.argv
MOST_STANDARD_ERRORS = 5  # up to 750 summaries are compared, each with an estimated error
DEVICES = f"--xla_force_host_platform_device_count={CHAINS}"
FOR_NUMPYRO = {**ONE_THREAD, "XLA_FLAGS": DEVICES, "JAX_ENABLE_X64": "1"}
HERE = Path(__file__).parent
cached = joblib.Memory(HERE / "build", verbose=0).cache


class Draws(NamedTuple):
    values: np.ndarray  # (chain, draw, quantity); positive parameters as logs
    seconds: float
    short: bool = False


class HeadStart(NamedTuple):
    """Posterior draws of each of a peer's parameters, in its order; positive ones as logs."""

    draws: dict[str, np.ndarray]
    positive: list[str]

    def point(self, chain: int, logs: bool) -> dict[str, np.ndarray]:
        return {
            name: np.exp(draws[-chain]) if name in self.positive and not logs else draws[-chain]
            for name, draws in self.draws.items()
        }

    def matrix(self) -> np.ndarray:
        return np.column_stack(list(self.draws.values()))

    def metric(self, dense: bool) -> np.ndarray:
        return np.cov(self.matrix().T) if dense else self.matrix().var(axis=0)


def side_by_side(variables: Any, names: list[str]) -> np.ndarray:
    """The named variables as one array. All but the latent values, f, are positive."""
    arrays = [np.asarray(variables[n]) if n == "f" else np.log(variables[n]) for n in names]
    return np.concatenate([np.atleast_3d(array) for array in arrays], axis=2)


def run_gpframe(model: Any, X: Any, y: Any, names: list[str]) -> Callable[[], Draws]:
    def run() -> Draws:
        start = time.perf_counter()
        posterior = model.fit(X, y)
        seconds = time.perf_counter() - start
        return Draws(side_by_side(posterior.inference_data["posterior"], names), seconds)

    return run


def compile_stan(name: str) -> Any:
    """The model, compiled once into build/."""
    from cmdstanpy import CmdStanModel

    logging.getLogger("cmdstanpy").disabled = True
    source, copy = HERE / "stan" / f"{name}.stan", HERE / "build" / f"{name}.stan"
    if not copy.exists() or copy.read_text() != source.read_text():
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(source, copy)
    return CmdStanModel(stan_file=copy, stanc_optimizations=True)


@cached
def stan_step_sizes(name: str, options: dict[str, Any]) -> list[float]:
    """The last window of Stan's warm-up, in which it leaves the metric alone."""
    windows = {"adapt_init_phase": 0, "adapt_metric_window": 0, "adapt_step_size": SHORT_WARMUP}
    lengths = {"iter_warmup": SHORT_WARMUP, "iter_sampling": 1}
    return compile_stan(name).sample(**options, **windows, **lengths, seed=0).step_size.tolist()


def run_stan(
    name: str, data: dict[str, Any], names: list[str], dense: bool, start: HeadStart | None = None
) -> Callable[[], Draws]:
    model, seeds = compile_stan(name), itertools.count(1)
    options = {"chains": CHAINS, "iter_warmup": WARMUP, "iter_sampling": DRAWS}
    common = {"data": data, "metric": "dense_e" if dense else "diag_e", "show_progress": False}
    if start:
        common |= {"chains": SHORT_CHAINS, "inv_metric": start.metric(dense)}
        common |= {"inits": [start.point(chain, logs=False) for chain in range(SHORT_CHAINS)]}
        common |= {"step_size": stan_step_sizes(name, common)}
        options = {"iter_warmup": 0, "adapt_engaged": False, "iter_sampling": SHORT_DRAWS}

    def run() -> Draws:
        began = time.perf_counter()
        fit = model.sample(**common, **options, seed=next(seeds))
        seconds = time.perf_counter() - began
        variables = {
            name: draws.reshape(fit.chains, -1, *draws.shape[1:])
            for name, draws in fit.stan_variables().items()
        }
        return Draws(side_by_side(variables, names), seconds, bool(start))

    return run


def run_numpyro(
    model: Callable[[], None], names: list[str], dense: bool, start: HeadStart | None = None
) -> Callable[[], Draws]:
    """Whole chains are compiled ahead, since `MCMC.run` would compile again on every call."""
    import jax
    from numpyro.infer import MCMC, NUTS

    chains, seeds = SHORT_CHAINS if start else CHAINS, itertools.count(1)

    def keys() -> Any:
        return jax.random.split(jax.random.PRNGKey(next(seeds)), chains)

    if start:
        metric = {tuple(start.draws): start.metric(dense)}
        blocks = list(metric) if dense else False
        kernel = NUTS(model, dense_mass=blocks, inverse_mass_matrix=metric, adapt_mass_matrix=False)
        mcmc = MCMC(kernel, num_warmup=SHORT_WARMUP, num_samples=SHORT_DRAWS, progress_bar=False)
    else:
        kernel = NUTS(model, dense_mass=dense)
        mcmc = MCMC(kernel, num_warmup=WARMUP, num_samples=DRAWS, progress_bar=False)

    def warm_up(key: Any, point: Any) -> Any:
        mcmc.warmup(key, init_params=point)
        return mcmc.post_warmup_state

    def chain(key: Any, state: Any) -> Any:
        mcmc.post_warmup_state = state
        mcmc.run(key)
        return {name: mcmc.get_samples()[name] for name in names}

    states = None
    if start:
        points = [start.point(index, logs=True) for index in range(chains)]
        states = jax.pmap(warm_up)(keys(), jax.tree.map(lambda *each: np.stack(each), *points))
        jax.block_until_ready(states)
    compiled = jax.pmap(chain).lower(keys(), states).compile()

    def run() -> Draws:
        arguments = keys(), states
        began = time.perf_counter()
        variables = jax.block_until_ready(compiled(*arguments))
        seconds = time.perf_counter() - began
        return Draws(side_by_side(variables, names), seconds, bool(start))

    return run


def run_nutpie(model: Any, names: list[str], short: bool = False) -> Callable[[], Draws]:
    import nutpie

    compiled, seeds = nutpie.compile_pymc_model(model), itertools.count(1)
    chains, tune, draws = (
        (SHORT_CHAINS, SHORT_WARMUP, SHORT_DRAWS) if short else (CHAINS, WARMUP, DRAWS)
    )
    nutpie.sample(compiled, chains=1, tune=1, draws=1, maxdepth=1, progress_bar=False)

    def run() -> Draws:
        began = time.perf_counter()
        trace = nutpie.sample(
            compiled, chains=chains, tune=tune, draws=draws, seed=next(seeds), progress_bar=False
        )
        seconds = time.perf_counter() - began
        if short:  # it cannot resume, so the time is split by the count of gradients
            kept, spent = trace.sample_stats.n_steps.sum(), trace.warmup_sample_stats.n_steps.sum()
            seconds *= float(kept / (kept + spent))
        return Draws(side_by_side(trace.posterior, names), seconds, short)

    return run


def score(draws: Draws) -> Summary:
    from arviz_stats.base import array_stats as stats

    values, axes = draws.values, {"chain_axis": 0, "draw_axis": 1}
    bulk = stats.ess(values, method="bulk", **axes).min()
    tail = stats.ess(values, method="tail", prob=(0.05, 0.95), **axes).min()
    levels = (0.1, 0.9)
    estimates = [values.mean(axis=(0, 1)), *np.quantile(values, levels, axis=(0, 1))]
    errors = [stats.mcse(values, method="mean", **axes)]
    errors += [stats.mcse(values, method="quantile", prob=level, **axes) for level in levels]
    # An error estimated from few draws can be far too small. These are for independent normal ones.
    least = np.outer([1, 1.7, 1.7], values.std(axis=(0, 1))) / np.sqrt(values[..., 0].size)
    return {
        "seconds": draws.seconds,
        "work": float(bulk if draws.short else min(bulk, tail)),
        "r_hat": float(stats.rhat(values, **axes).max()),
        "estimates": np.ravel(estimates).round(3).tolist(),
        "errors": np.maximum(errors, least).ravel().round(3).tolist(),
        "note": "short run" if draws.short else f"{draws.seconds:.3g} s",
    }


def same_posterior(ours: Summary, theirs: Summary) -> str | None:
    errors = np.hypot(ours["errors"], theirs["errors"]) + 1e-3  # they are recorded rounded
    worst = np.max(np.abs(np.subtract(ours["estimates"], theirs["estimates"])) / errors)
    return None if worst <= MOST_STANDARD_ERRORS else f"differs by {worst:.1f} standard errors"


def sampling_case(
    key: str,
    title: str,
    at_least: float,
    gpframe: Callable[[], Any],
    peers: dict[str, Callable[[], Any]],
    peer_rounds: int = 1,
    slow: bool = False,
) -> Case:
    settings = {
        "Stan": (["cmdstanpy"], ONE_THREAD),
        "NumPyro": (["numpyro", "jax"], FOR_NUMPYRO),
        "PyMC": (["pymc", "nutpie"], ONE_THREAD),
    }
    contenders = {
        "gpframe": Contender(gpframe),
        "gpframe, first call": Contender(gpframe, fresh=True, rounds=3),
    }
    if slow:  # a fit is so long that being warm makes little difference
        contenders = {"gpframe": Contender(gpframe, fresh=True)}
    for name, prepare in peers.items():
        turns = {"warm_up": peer_rounds > 1, "rounds": peer_rounds}
        contenders[name] = Contender(prepare, *settings[name], **turns)
    options = {"summarise": score, "check": same_posterior, "unit": "/s"}
    return Case(key, title, contenders, at_least, rounds=3 if slow else 5, **options)


if __name__ == "__main__":
    for path in sorted(HERE.glob("stan/*.stan")):
        compile_stan(path.stem)
