"""Varying noise, several classes and outliers.

Each is a whole default fit and its predictions, with the mean log density of held-out rows in
brackets. *Varying noise* is four fifths of the motorcycle data, standardised; hetGPy has a
Matérn-5/2 kernel, on inputs scaled to (0, 1). *Digits* is 500 of scikit-learn's 8 × 8 images, in
ten classes, under an isotropic Matérn-5/2 kernel, and is scored on the other 1,297. *Outliers* is a
wave with 5% of gross errors.
"""

import warnings
from functools import partial

import numpy as np
from harness import ONE_THREAD, Case, Contender, main


def motorcycle():
    from gpframe import datasets

    time, y = datasets.motorcycle().to_numpy().T
    X, y = ((time - time.min()) / np.ptp(time))[:, None], (y - y.mean()) / y.std()
    held = np.arange(len(y)) % 5 == 2
    return X[~held], y[~held], X[held], y[held]


def digits():
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    fitted, held = np.split(np.random.default_rng(0).permutation(len(y)), [500])
    return X[fitted] / 16, y[fitted], X[held] / 16, y[held]


def outliers():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 450)
    y = rng.normal(np.sin(x), 0.2) + (rng.random(450) < 0.05) * rng.normal(0, 10, 450)
    return x[:250], y[:250], x[250:], y[250:]


def with_gpframe(data, name, varying=False):
    from gpframe import Model, likelihoods
    from gpframe.kernels import Matern52

    likelihood = getattr(likelihoods, name)(*[Matern52()] * varying)
    model, (X, y, Z, truth) = Model(Matern52(isotropic=True), likelihood), data()
    return lambda: model.fit(X, y).predictive(Z).log_density(truth)


def with_hetgpy():
    from hetgpy import hetGP
    from scipy import stats

    X, y, Z, truth = motorcycle()

    def call():
        model = hetGP()
        model.mle(X, y, covtype="Matern5_2", maxit=100)
        found = model.predict(Z)
        return stats.norm.logpdf(truth, found["mean"], np.sqrt(found["sd2"] + found["nugs"]))

    return call


def with_sklearn():
    from sklearn.gaussian_process import GaussianProcessClassifier
    from sklearn.gaussian_process.kernels import Matern

    warnings.simplefilter("ignore")
    model, (X, y, Z, truth) = GaussianProcessClassifier(1.0 * Matern(nu=2.5)), digits()
    return lambda: np.log(model.fit(X, y).predict_proba(Z)[np.arange(len(truth)), truth])


def summarise(log_densities):
    return {"note": f"{np.mean(log_densities):.3f}".replace("-", "−")}


def case(key, title, ours, name, peer, **options):
    contenders = {"gpframe": Contender(ours, warm_up=key != "digits"), name: peer}
    return Case(key, title, contenders, summarise=summarise, check=lambda *_: None, **options)


if __name__ == "__main__":
    main(
        [
            case(
                "noise",
                "Varying noise",
                partial(with_gpframe, motorcycle, "Gaussian", varying=True),
                "hetGPy",
                Contender(with_hetgpy, ["hetgpy"], environment=ONE_THREAD),
                at_least=5,
                rounds=3,
                limited_by="averaging, which solves for both functions at some 300 points",
            ),
            case(
                "digits",
                "Digits",
                partial(with_gpframe, digits, "Softmax"),
                "scikit-learn",
                Contender(with_sklearn, ["scikit-learn"], environment=ONE_THREAD, warm_up=False),
                at_least=3,
                rounds=1,
                limited_by="EP's sweeps, each of which factors and inverts a matrix for each class",
            ),
            case(
                "outliers",
                "Outliers",
                partial(with_gpframe, outliers, "StudentT"),
                "`Gaussian()`",
                Contender(partial(with_gpframe, outliers, "Gaussian")),
                at_most=10,
                rounds=3,
            ),
        ]
    )
