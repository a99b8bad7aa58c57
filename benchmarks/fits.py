"""Regression fits by maximum likelihood.

A fit with `average=False`, with the log marginal likelihood that it reaches in brackets.
gpframe's time includes all of its starts, each peer makes one, and gpframe's optimum must be at
least as good. Concrete has 1,030 rows of 8 columns, standardised, under an SE kernel with a
lengthscale for each column. Mauna Loa CO₂ has 468 months, centred, under the four-part kernel of
Rasmussen and Williams (2006, section 5.4.3), started at their values with the period fixed.
"""

import warnings
from functools import partial

import numpy as np
from harness import Case, Contender, main, reaches, shared_table, standardised, with_evidence


def concrete():
    table = standardised(np.array(shared_table("uci_concrete").tolist()))
    return table[:, :-1], table[:, -1]


def co2():
    table = shared_table("mauna_loa_co2_r_1959_1997")
    return table["year"][:, None], table["co2"] - table["co2"].mean()


def with_gpframe(read):
    from gpframe import Learned, Model
    from gpframe.inference import Exact
    from gpframe.kernels import Periodic, RationalQuadratic, SquaredExponential
    from gpframe.likelihoods import Gaussian

    model = Model(SquaredExponential(lengthscale=Learned()), mean=0)
    if read is co2:
        kernel = (
            SquaredExponential(Learned(66), Learned(67))
            + SquaredExponential(Learned(2.4), Learned(90)) * Periodic(1, Learned(1.3), period=1)
            + RationalQuadratic(Learned(0.66), Learned(1.2), shape=Learned(0.78))
            + SquaredExponential(Learned(0.18), Learned(0.134))
        )
        model = Model(kernel, Gaussian(noise_sd=Learned(0.19)), mean=0)
    model, (X, y) = model.replace(inference=Exact(average=False)), read()
    return lambda: model.fit(X, y).log_marginal_likelihood


def with_sklearn(read):
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ExpSineSquared, RationalQuadratic, WhiteKernel

    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = read()
    kernel = 1.0 * RBF(np.ones(X.shape[1])) + WhiteKernel()
    if read is co2:
        kernel = (
            66.0**2 * RBF(67)
            + 2.4**2 * RBF(90) * ExpSineSquared(1.3, 1, periodicity_bounds="fixed")
            + 0.66**2 * RationalQuadratic(1.2, 0.78)
            + 0.18**2 * RBF(0.134)
            + WhiteKernel(0.19**2)
        )
    model = GaussianProcessRegressor(kernel, alpha=0)
    return lambda: model.fit(X, y).log_marginal_likelihood_value_


def with_gpy(read):
    import GPy
    from GPy.kern import RBF, RatQuad, StdPeriodic

    X, y = read()

    def run():
        kernel, noise = RBF(X.shape[1], ARD=True), 1.0
        if read is co2:  # its periodic and rational quadratic lengthscales are scaled differently
            periodic = StdPeriodic(1, period=1.0, lengthscale=1.3 / 2)
            periodic.period.fix()
            periodic.variance.fix()
            kernel = (
                RBF(1, 66.0**2, 67)
                + RBF(1, 2.4**2, 90) * periodic
                + RatQuad(1, 0.66**2, 1.2 * 0.78**0.5, power=0.78)
                + RBF(1, 0.18**2, 0.134)
            )
            noise = 0.19**2
        model = GPy.models.GPRegression(X, y[:, None], kernel, noise_var=noise)
        model.optimize()
        return model.log_likelihood()

    return run


def case(read, title):
    contenders = {
        "gpframe": Contender(partial(with_gpframe, read)),
        "gpframe, first call": Contender(partial(with_gpframe, read), fresh=True),
        "scikit-learn": Contender(partial(with_sklearn, read), ["scikit-learn"], warm_up=False),
        "GPy": Contender(partial(with_gpy, read), ["GPy"], warm_up=False),
    }
    options = {"rounds": 3, "summarise": with_evidence, "check": reaches}
    return Case(read.__name__, title, contenders, at_least=3, **options)


if __name__ == "__main__":
    main([case(concrete, "Concrete"), case(co2, "CO₂")])
