"""Estimators for scikit-learn's pipelines and searches. They need the `sklearn` extra."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, ClusterMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gpframe.foundation.linalg import Array
from gpframe.inference import Inference
from gpframe.kernels import Kernel, Matern52
from gpframe.likelihoods import BernoulliLogit, BernoulliProbit, Gaussian, Likelihood
from gpframe.mixtures import DirichletProcessMixture, NormalInverseWishart
from gpframe.model import Model
from gpframe.solvers import Solver

__all__ = ["DPClusterer", "GPClassifier", "GPRegressor"]


class _Estimator(BaseEstimator):
    random_state: Any

    def _rows(self, X: Any, reset: bool = False, least: int = 1) -> Any:
        """A frame goes through as it is, with its names, dates and categories."""
        if not reset:
            check_is_fitted(self)
        is_frame = hasattr(X, "columns")
        return validate_data(
            self, X, reset=reset, skip_check_array=is_frame, ensure_min_samples=least
        )

    def _generator(self) -> np.random.Generator:
        seed = self.random_state
        legacy = isinstance(seed, np.random.RandomState)
        return np.random.default_rng(seed.randint(2**31) if legacy else seed)


class _GP(_Estimator):
    def __init__(
        self,
        kernel: Kernel | None = None,
        likelihood: Likelihood | None = None,
        inference: Inference | None = None,
        *,
        mean: Any = None,
        solver: Solver | None = None,
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.likelihood = likelihood
        self.inference = inference
        self.mean = mean
        self.solver = solver
        self.random_state = random_state

    def _model(self, usual: Likelihood) -> Model:
        kernel = Matern52() if self.kernel is None else self.kernel
        likelihood = usual if self.likelihood is None else self.likelihood
        return Model(kernel, likelihood, self.inference, mean=self.mean, solver=self.solver)


class GPRegressor(RegressorMixin, _GP):
    """Takes the arguments of `Model`; by default `Matern52()` and Gaussian noise, all learned.

    The fitted `Posterior` is `posterior_`.

    >>> GPRegressor().fit([[0], [1], [2], [3]], [1, 3, 5, 7]).predict([[1.5]]).round(2)
    array([4.])
    """

    def fit(self, X: Any, y: Any, **known: Any) -> Self:
        """`known` is values per row, such as error_sd."""
        y = validate_data(self, y=y, y_numeric=True)
        X = self._rows(X, reset=True)
        self.posterior_ = self._model(Gaussian()).fit(X, y, rng=self._generator(), **known)
        return self

    def predict(self, X: Any, return_std: bool = False, **known: Any) -> Any:
        """The mean of a new y at each row, and with `return_std` its sd, noise included."""
        X = self._rows(X)
        if not return_std and (self.likelihood is None or self.likelihood.centred):
            return self.posterior_.latent(X).mean  # which needs no error_sd
        predictive = self.posterior_.predictive(X, **known)
        if not return_std:
            return predictive.mean
        sd = predictive.sd  # first, since the mean comes with it
        return predictive.mean, sd


class GPClassifier(ClassifierMixin, _GP):
    """Takes the arguments of `Model`; by default `Matern52()`, the probit link and EP.

    With more than two classes each is fitted against the rest, and their probabilities are scaled
    to add up to 1. `posteriors_` has a `Posterior` for each of `classes_`, or with two classes one
    for the second.
    """

    def fit(self, X: Any, y: Any) -> Self:
        y = validate_data(self, y=y)
        X = self._rows(X, reset=True)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has one class, {y[0]}. A classifier needs two or more.")
        model, rng, count = self._model(BernoulliProbit()), self._generator(), len(self.classes_)
        if not isinstance(model.likelihood, BernoulliProbit | BernoulliLogit):
            raise ValueError(
                f"likelihood must be BernoulliProbit() or BernoulliLogit(): got {self.likelihood}."
            )
        chosen = [1] if count == 2 else range(count)
        self.posteriors_ = [model.fit(X, codes == code, rng=rng) for code in chosen]
        return self

    def predict_proba(self, X: Any) -> Array:
        """(m, classes): the probability of each of `classes_`."""
        X = self._rows(X)
        each = np.column_stack([posterior.predictive(X).mean for posterior in self.posteriors_])
        if len(self.classes_) == 2:
            return np.hstack([1 - each, each])
        each += np.finfo(float).tiny  # in case every class disowns a row
        return each / each.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class DPClusterer(ClusterMixin, _Estimator):
    """A `DirichletProcessMixture`, which finds the number of clusters for itself.

    `labels_` is the partition of least expected loss, and `posterior_` the `MixturePosterior`.
    """

    def __init__(
        self,
        base: NormalInverseWishart | None = None,
        concentration: Any = None,
        *,
        draws: int = 1000,
        warmup: int = 500,
        chains: int = 4,
        random_state: Any = None,
    ) -> None:
        self.base = base
        self.concentration = concentration
        self.draws = draws
        self.warmup = warmup
        self.chains = chains
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        self.posterior_ = DirichletProcessMixture(self.base, self.concentration).fit(
            self._rows(X, reset=True, least=2),
            draws=self.draws,
            warmup=self.warmup,
            chains=self.chains,
            rng=self._generator(),
        )
        self.labels_ = self.posterior_.labels.astype(np.int64)
        self.n_clusters_ = len(self.posterior_.sizes)
        return self

    def predict_proba(self, X: Any) -> Array:
        """(m, n_clusters_): the probability that a new row belongs with each cluster."""
        X = self._rows(X)
        return self.posterior_.membership(X)

    def predict(self, X: Any) -> Array:
        """The cluster that each new row most probably belongs with."""
        return self.predict_proba(X).argmax(axis=1)

    def score_samples(self, X: Any) -> Array:
        """The log predictive density of each row."""
        X = self._rows(X)
        return self.posterior_.log_density(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log predictive density."""
        return float(self.score_samples(X).mean())
