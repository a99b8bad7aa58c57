"""A long series.

Matérn-3/2 on a million sorted, irregular times, about 200 to a lengthscale, through
`model.objective(t, y)` with no solver named. The gradient is in the logs of amplitude, lengthscale
and noise. tinygp and celerite2's JAX interface are jitted, and all peers are told that the times
are sorted. tinygp is exact, and must agree to 1e-8. celerite2's Matérn-3/2 is an approximation, and
must agree to 1e-4. Growth is from 100,000 rows to a million. Memory is the peak resident size of a
new process that makes a default fit and predicts at 10,000 times; its growth is that of the rise.
"""

import threading
import time
from functools import partial

import numpy as np
import psutil
from harness import Case, Contender, close, main

ROWS = 1_000_000
VECTOR = np.log([1.0, 2.0, 0.3])  # amplitude, lengthscale, noise_sd


def simulate(n):
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, n / 100, n))
    return t, np.sin(t) + 0.3 * rng.standard_normal(n)


def with_gpframe(gradient, n=ROWS):
    from gpframe import Model
    from gpframe.kernels import Matern32

    objective, vector = Model(Matern32(), mean=0).objective(*simulate(n)), VECTOR
    if gradient:
        return lambda: np.hstack(objective.value_and_gradient(vector))
    return lambda: objective.value(vector)


def celerite_evidence(library, values, t, y):
    process = library.GaussianProcess(library.terms.Matern32Term(sigma=values[0], rho=values[1]))
    process.compute(t, diag=values[2] ** 2, check_sorted=False)
    return process.log_likelihood(y)


def with_celerite():
    import celerite2

    return partial(celerite_evidence, celerite2, np.exp(VECTOR), *simulate(ROWS))


def with_jax(peer, gradient):
    import jax

    jax.config.update("jax_enable_x64", True)

    def evidence(vector, t, y):
        values = jax.numpy.exp(vector)
        if peer == "celerite2":
            import celerite2.jax

            return celerite_evidence(celerite2.jax, values, t, y)
        from tinygp import GaussianProcess, kernels

        kernel = kernels.quasisep.Matern32(sigma=values[0], scale=values[1])
        process = GaussianProcess(kernel, t, diag=values[2] ** 2, assume_sorted=True)
        return process.log_probability(y)

    compiled = jax.jit(jax.value_and_grad(evidence) if gradient else evidence)
    arguments = [jax.numpy.array(array) for array in (VECTOR, *simulate(ROWS))]
    return lambda: np.hstack(jax.tree.leaves(compiled(*arguments)))


def exactly(prepare):
    """Marks a contender whose answer is not an approximation."""
    call = prepare()
    return lambda: {"answer": np.ravel(call()).tolist(), "tolerance": 1e-8}


def against_peers(gradient):
    celerite = partial(with_jax, "celerite2", True) if gradient else with_celerite
    tinygp = partial(exactly, partial(with_jax, "tinygp", gradient))
    return Case(
        "gradient" if gradient else "value",
        "With its gradient" if gradient else "The marginal likelihood",
        {
            "gpframe": Contender(partial(with_gpframe, gradient), ["numba"]),
            "celerite2": Contender(celerite, ["celerite2"]),
            "tinygp": Contender(tinygp, ["tinygp", "jax"], rounds=2 if gradient else None),
        },
        at_least=2,
        summarise=lambda r: r if isinstance(r, dict) else {"answer": np.ravel(r).tolist()},
        check=lambda ours, theirs: close(theirs.get("tolerance", 1e-4))(ours, theirs),
    )


def fitting(n):
    from gpframe import Model
    from gpframe.kernels import Matern32

    Model(Matern32()).fit(*simulate(1000)).latent([0.0]).interval()  # loads the compiled loops
    t, y = simulate(n)
    grid = np.linspace(0, t[-1], 10_000)
    return lambda: Model(Matern32()).fit(t, y).latent(grid).interval()


def weighing(prepare, rise):
    """The peak resident size in GB, with any workers', or its `rise` during the call."""
    call, process = prepare(), psutil.Process()

    def size():
        family = [process, *process.children(recursive=True)]
        return sum(member.memory_info().rss for member in family) / 1e9

    def run():
        sizes, thread = [size()], threading.Thread(target=call)
        thread.start()
        while thread.is_alive():
            sizes.append(size())
            time.sleep(0.002)
        return {"cost": max(sizes) - rise * sizes[0]}

    return run


def scaling(timed, weighed, rows, what):
    """How time and memory grow from rows / 10 to `rows`, and the peak at `rows`."""
    sizes = {"gpframe": rows, "a tenth of the rows": rows // 10}

    def memory(n, rise):
        return Contender(partial(weighing, partial(weighed, n), rise), fresh=True)

    times = {name: Contender(partial(timed, n)) for name, n in sizes.items()}
    rises = {name: memory(n, True) for name, n in sizes.items()}
    unchecked = {"check": lambda *_: None, "summarise": lambda r: r if isinstance(r, dict) else {}}
    once = {"rounds": 1, "unit": "GB", **unchecked}
    return [
        Case("growth-time", "Growth in time, with the gradient", times, at_most=12, **unchecked),
        Case("growth-memory", f"Growth in memory, {what}", rises, at_most=12, **once),
        Case("peak", f"Peak memory, {what}", {"gpframe": memory(rows, False)}, at_most=4, **once),
    ]


if __name__ == "__main__":
    whole = {"gpframe": Contender(partial(fitting, ROWS))}
    main(
        [
            against_peers(gradient=False),
            against_peers(gradient=True),
            Case("fit", "A default fit and its band", whole, rounds=3, summarise=lambda _: {}),
            *scaling(partial(with_gpframe, True), fitting, ROWS, "fit and band"),
        ]
    )
