"""MCMC on latent values.

Ripley's 250 binary outcomes under an SE kernel, measured as above, with the least ESS taken over
all 250 latent values and any sampled parameter. The kernel has amplitude 1 and lengthscale 0.5, or
amplitude ~ LogNormal(1, 1) and lengthscale ~ LogNormal(−0.5, 1). The peers are non-centred, with a
diagonal metric and a jitter of 1e-6, and factor a fixed kernel only once. The check of the answers
covers every latent value, so this is also a cross-check of gpframe's sampler against Stan.
With the parameters sampled, the peers have a short run, as on concrete, unless `--full` is given.
"""

from functools import partial

import numpy as np
from harness import main, shared_table
from sampling import (
    CHAINS,
    DRAWS,
    FULL,
    WARMUP,
    HeadStart,
    cached,
    run_gpframe,
    run_numpyro,
    run_stan,
    sampling_case,
)

FIXED = {"amplitude": 1.0, "lengthscale": 0.5}
PRIORS = {"amplitude": [1, 1], "lengthscale": [-0.5, 1]}  # mu and sigma of a log-normal
JITTER = 1e-6


def ripley():
    table = shared_table("ripley_synth_train")
    return np.column_stack([table["xs"], table["ys"]]), table["yc"]


def names(sampled):
    return [*PRIORS, "f"] if sampled else ["f"]


def root(lengthscale, xp=np):
    """The Cholesky factor of the correlation matrix."""
    X, _ = ripley()
    squares = ((X[:, None] - X) ** 2).sum(axis=2)
    return xp.linalg.cholesky(xp.exp(-0.5 / lengthscale**2 * squares) + JITTER * np.eye(len(X)))


def gpframe_model(link, sampled):
    from gpframe import Model
    from gpframe.inference import MCMC
    from gpframe.kernels import SquaredExponential
    from gpframe.likelihoods import BernoulliLogit, BernoulliProbit
    from gpframe.priors import LogNormal

    settings = {name: LogNormal(*prior) for name, prior in PRIORS.items()} if sampled else FIXED
    kernel = SquaredExponential(**settings, isotropic=True)
    likelihood = BernoulliProbit() if link == "probit" else BernoulliLogit()
    return Model(kernel, likelihood, MCMC(draws=DRAWS, warmup=WARMUP, chains=CHAINS), mean=0)


@cached
def head_start(link):
    """gpframe's draws as the peers' white values z, with f = amplitude · root · z."""
    rng = np.random.default_rng(0)
    posterior = gpframe_model(link, True).fit(*ripley(), rng=rng).inference_data["posterior"]
    amplitude, lengthscale, f = (np.concatenate(posterior[n].values)[::4] for n in names(True))
    jittered = f / amplitude[:, None] + JITTER**0.5 * rng.standard_normal(f.shape)
    z = [np.linalg.solve(root(each), row) for each, row in zip(lengthscale, jittered, strict=True)]
    draws = {"amplitude": np.log(amplitude), "lengthscale": np.log(lengthscale), "z": np.array(z)}
    return HeadStart(draws, list(PRIORS))


def start_for(link, sampled):
    return None if FULL or not sampled else head_start(link)


def with_gpframe(link, sampled):
    return run_gpframe(gpframe_model(link, sampled), *ripley(), names(sampled))


def with_stan(link, sampled):
    X, y = ripley()
    data = {"n": len(y), "d": 2, "x": X, "y": y, "jitter": JITTER, "probit": int(link == "probit")}
    data |= {f"{name}_prior": prior for name, prior in PRIORS.items()} if sampled else FIXED
    program = "classification_sampled" if sampled else "classification"
    return run_stan(program, data, names(sampled), dense=False, start=start_for(link, sampled))


def with_numpyro(link, sampled):
    import jax
    import jax.numpy as jnp
    from numpyro import deterministic, distributions, factor, sample

    signs = 2.0 * ripley()[1] - 1
    log_probability = jax.scipy.special.log_ndtr if link == "probit" else jax.nn.log_sigmoid

    def model():
        if sampled:
            amplitude, lengthscale = (
                sample(name, distributions.LogNormal(*prior)) for name, prior in PRIORS.items()
            )
            L = root(lengthscale, jnp)
        else:
            amplitude, L = FIXED["amplitude"], jnp.array(root(FIXED["lengthscale"]))
        z = sample("z", distributions.Normal().expand([len(signs)]))
        f = deterministic("f", amplitude * (L @ z))
        factor("y", log_probability(signs * f).sum())

    return run_numpyro(model, names(sampled), dense=False, start=start_for(link, sampled))


def case(key, title, link, sampled):
    peers = {"Stan": with_stan, "NumPyro": with_numpyro}
    peers = {name: partial(prepare, link, sampled) for name, prepare in peers.items()}
    ours = partial(with_gpframe, link, sampled)
    if sampled:
        return sampling_case(key, title, 30, ours, peers)
    return sampling_case(key, title, 5, ours, peers, peer_rounds=5)


if __name__ == "__main__":
    main(
        [
            case("logit", "Logit, fixed kernel", "logit", sampled=False),
            case("probit", "Probit, fixed kernel", "probit", sampled=False),
            case("sampled", "Logit, amplitude and lengthscale sampled", "logit", sampled=True),
        ]
    )
