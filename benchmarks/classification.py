"""Whole classification fits.

The Pima diabetes table, 768 rows of 8 columns, standardised, under an isotropic SE kernel and a
mean of 0, with `average=False`. The log evidence that each fit reaches is in brackets, and
gpframe's must be at least as good. GPy's EP is nested, with parallel updates, which is its fastest
setting that converges.
"""

from functools import partial

import numpy as np
from harness import Case, Contender, main, reaches, shared_table, standardised, with_evidence


def pima():
    table = shared_table("pima")
    X = np.column_stack([table[name] for name in table.dtype.names[:-1]])
    return standardised(X), (table["diabetes"] == "pos").astype(int)


def with_gpframe(method):
    from gpframe import Model
    from gpframe.inference import EP, Laplace
    from gpframe.kernels import SquaredExponential
    from gpframe.likelihoods import BernoulliLogit, BernoulliProbit

    likelihood, kind = (BernoulliProbit(), EP) if method == "ep" else (BernoulliLogit(), Laplace)
    parts = likelihood, kind(average=False)
    model, (X, y) = Model(SquaredExponential(isotropic=True), *parts, mean=0), pima()
    return lambda: model.fit(X, y).log_marginal_likelihood


def with_sklearn():
    from sklearn.gaussian_process import GaussianProcessClassifier
    from sklearn.gaussian_process.kernels import RBF

    model, (X, y) = GaussianProcessClassifier(1.0 * RBF(1.0)), pima()
    return lambda: model.fit(X, y).log_marginal_likelihood_value_


def fit_gpy(X, y, method):
    import GPy
    from GPy.inference.latent_function_inference import EP, Laplace

    inference = EP(ep_mode="nested", parallel_updates=True) if method == "EP" else Laplace()
    kernel, likelihood = GPy.kern.RBF(X.shape[1]), GPy.likelihoods.Bernoulli()
    model = GPy.core.GP(X, y[:, None], kernel, likelihood, inference_method=inference)
    model.optimize()
    return model


def with_gpy():
    X, y = pima()
    fit_gpy(X[:20], y[:20], "EP")  # so that its import is not timed
    return lambda: fit_gpy(X, y, "EP").log_likelihood()


def case(method, title, peer, prepare):
    contenders = {
        "gpframe": Contender(partial(with_gpframe, method)),
        "gpframe, first call": Contender(partial(with_gpframe, method), fresh=True),
        peer: Contender(prepare, [peer], warm_up=False),
    }
    options = {"rounds": 3, "summarise": with_evidence, "check": reaches}
    return Case(method, title, contenders, at_least=4, **options)


if __name__ == "__main__":
    main(
        [
            case("laplace", "Laplace, logit", "scikit-learn", with_sklearn),
            case("ep", "EP, probit", "GPy", with_gpy),
        ]
    )
