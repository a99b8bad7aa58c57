"""Laplace against EP on the ionosphere data.

The experiment of Kuss and Rasmussen (2005, table 1): ten-fold cross-validation on 351 rows,
standardised, with a probit link, an isotropic SE kernel and a mean of 0, and the best parameters
in each fold. The time is for all ten folds. In brackets are the test error and the information: the
mean log₂ probability of a test label, plus the entropy of the labels. The folds are not the
paper's, and one error is 0.28%. gpframe's summed evidence must be at least as good as GPy's.
GPy's EP takes over a minute, so it is stopped early, unchecked, unless `--full` is given.
"""

import sys
from functools import partial

import numpy as np
from classification import fit_gpy
from harness import Case, Contender, main, reaches, shared_table, standardised

FOLDS = 10


def cross_validate(fit):
    """`fit(X, y, X_test)` gives the log evidence, and Pr(y = 1) at the test rows."""
    table = shared_table("ionosphere")
    X = np.column_stack([table[name] for name in table.dtype.names[:-1]])
    X, y = standardised(X[:, X.std(axis=0) > 0]), (table["Class"] == "good").astype(int)
    fold = np.random.default_rng(0).permutation(len(y)) % FOLDS

    def run():
        evidence, probability = np.empty(FOLDS), np.empty(len(y))
        for index in range(FOLDS):
            test = fold == index
            evidence[index], probability[test] = fit(X[~test], y[~test], X[test])
        return evidence.sum(), probability, y

    return run


def score(result):
    evidence, probability, y = result
    of_truth, shares = np.where(y, probability, 1 - probability), np.bincount(y) / len(y)
    bits = np.log2(of_truth).mean() - shares @ np.log2(shares)
    return {"evidence": evidence, "note": f"{np.mean(of_truth < 0.5):.2%}, {bits:.3f} bits"}


def with_gpframe(method):
    from gpframe import Model, inference
    from gpframe.kernels import SquaredExponential
    from gpframe.likelihoods import BernoulliProbit

    kernel = SquaredExponential(isotropic=True)
    model = Model(kernel, BernoulliProbit(), getattr(inference, method)(average=False), mean=0)

    def fit(X, y, X_test):
        posterior = model.fit(X, y)
        return posterior.log_marginal_likelihood, posterior.predictive(X_test).mean

    return cross_validate(fit)


def with_gpy(method):
    import GPy  # noqa: F401 (so that its import is not timed)

    def fit(X, y, X_test):
        model = fit_gpy(X, y, method)
        return model.log_likelihood(), model.predict(X_test)[0].ravel()

    return cross_validate(fit)


def case(method, published):
    limit = 12 if method == "EP" and "--full" not in sys.argv else None
    contenders = {
        "gpframe": Contender(partial(with_gpframe, method), warm_up=False),
        "GPy": Contender(partial(with_gpy, method), ["GPy"], warm_up=False, limit=limit),
    }
    title = f"{method}; published: {published}"
    return Case(method.lower(), title, contenders, 2, rounds=1, summarise=score, check=reaches)


if __name__ == "__main__":
    main([case("Laplace", "8.84%, 0.591 bits"), case("EP", "7.99%, 0.661 bits")])
