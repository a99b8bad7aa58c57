"""Estimators for scikit-learn's pipelines and searches. They need the `sklearn` extra."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, ClusterMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gpframe.data import require_aligned
from gpframe.data.columns import labels_of
from gpframe.distributions import ClassDistribution
from gpframe.foundation.immutable import Immutable
from gpframe.foundation.linalg import Array
from gpframe.inference import Inference
from gpframe.kernels import Kernel, Matern52
from gpframe.kernels.algebra import Composite
from gpframe.likelihoods import (
    BernoulliLogit,
    BernoulliProbit,
    Gaussian,
    Likelihood,
    Ordinal,
    Softmax,
)
from gpframe.mixtures import DirichletProcessMixture, NormalInverseWishart
from gpframe.model import Model
from gpframe.solvers import Solver

__all__ = ["DPClusterer", "GPClassifier", "GPRegressor"]

# The values per row that scikit-learn routes to the regressor without being asked to.
PER_ROW = ("error_sd", "exposure", "trials", "censored")
TINY = np.finfo(float).tiny


class _Estimator(BaseEstimator):
    random_state: Any
    _usual: ClassVar[dict[str, Immutable]] = {}  # what each argument means when it is None

    def set_params(self, **params: Any) -> Self:
        """A name such as `kernel__lengthscale` replaces that part with a changed copy."""
        super().set_params(**{name: value for name, value in params.items() if "__" not in name})
        for name in (name for name in params if "__" in name):
            argument, _, rest = name.partition("__")
            path = rest.split("__")
            super().set_params(**{argument: _changed(self._part(argument), path, params[name])})
        return self

    def _part(self, argument: str) -> Any:
        given = getattr(self, argument, None)
        return self._usual.get(argument) if given is None else given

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

    def _model(self) -> Model:
        kernel, likelihood = self._part("kernel"), self._part("likelihood")
        return Model(kernel, likelihood, self.inference, mean=self.mean, solver=self.solver)


class GPRegressor(RegressorMixin, _GP):
    """Takes the arguments of `Model`; by default `Matern52()` and Gaussian noise, all learned.

    The fitted `Posterior` is `posterior_`.

    >>> GPRegressor().fit([[0], [1], [2], [3]], [1, 3, 5, 7]).predict([[1.5]]).round(2)
    array([4.])
    """

    _usual: ClassVar = {"kernel": Matern52(), "likelihood": Gaussian()}
    __metadata_request__fit: ClassVar = dict.fromkeys(PER_ROW, True)
    __metadata_request__predict: ClassVar = dict.fromkeys(PER_ROW, True)
    __metadata_request__score: ClassVar = dict.fromkeys(PER_ROW, True)

    def fit(self, X: Any, y: Any, **known: Any) -> Self:
        """`known` is values per row, such as error_sd."""
        require_aligned({"X": X, "y": y, **known})
        y = validate_data(self, y=y, y_numeric=True)
        X = self._rows(X, reset=True)
        self.posterior_ = self._model().fit(X, y, rng=self._generator(), **_given(known))
        return self

    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False, **known: Any
    ) -> Any:
        """The mean of a new y at each row, and if asked its sd or covariance, noise included."""
        X, known, likelihood = self._rows(X), _given(known), self._part("likelihood")
        if return_std and return_cov:
            raise ValueError("Ask for return_std or return_cov, not both.")
        if return_cov and not likelihood.centred:
            raise ValueError(
                f"return_cov needs noise that is added to f, not {type(likelihood).__name__}. "
                "Use posterior_.latent(X).covariance, or posterior_.predictive(X).sample()."
            )
        if likelihood.centred and not (return_std or return_cov or known):
            return self.posterior_.latent(X).mean  # which needs no error_sd
        predictive = self.posterior_.predictive(X, **known)
        if return_cov:
            covariance = self.posterior_.latent(X).covariance.copy()
            np.fill_diagonal(covariance, predictive.variance)
            return predictive.mean, covariance
        if not return_std:
            return predictive.mean
        sd = predictive.sd  # first, since the mean comes with it
        return predictive.mean, sd

    def score(self, X: Any, y: Any, sample_weight: Any = None, **known: Any) -> float:
        """R² of the predicted means. `known` goes to `predict`."""
        require_aligned({"X": X, "y": y})
        return float(r2_score(y, self.predict(X, **known), sample_weight=sample_weight))


class GPClassifier(ClassifierMixin, _GP):
    """Takes the arguments of `Model`; by default `Matern52()`, and the probit link or `Softmax()`.

    `posteriors_` holds the `Posterior`: for the second of two classes, or for all of several. If
    you name a binary likelihood, or an inference or a solver that `Softmax` cannot use, it has one
    for each class against the rest, and their probabilities are scaled to add up to 1.
    """

    _usual: ClassVar = {"kernel": Matern52(), "likelihood": BernoulliProbit()}

    def fit(self, X: Any, y: Any, **known: Any) -> Self:
        require_aligned({"X": X, "y": y})
        y = validate_data(self, y=y)
        X = self._rows(X, reset=True)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has one class, {y[0]}. A classifier needs two or more.")
        model, rng, count = self._model(), self._generator(), len(self.classes_)
        if self.likelihood is None and count > 2:
            with suppress(ValueError):  # the inference or the solver cannot serve it
                model = model.replace(likelihood=Softmax())
        if isinstance(model.likelihood, Softmax | Ordinal):
            outcomes = [y]
        elif isinstance(model.likelihood, BernoulliProbit | BernoulliLogit):
            outcomes = [codes == code for code in ([1] if count == 2 else range(count))]
        else:
            raise ValueError(
                "likelihood must be BernoulliProbit(), BernoulliLogit(), Softmax() or Ordinal(): "
                f"got {self.likelihood}."
            )
        self.posteriors_ = [model.fit(X, one, rng=rng, **_given(known)) for one in outcomes]
        return self

    def predict_proba(self, X: Any) -> Array:
        """(m, classes): the probability of each of `classes_`."""
        X = self._rows(X)
        predictives = [posterior.predictive(X) for posterior in self.posteriors_]
        if isinstance(first := predictives[0], ClassDistribution):
            order = [first.classes.tolist().index(label) for label in labels_of(self.classes_)]
            each = first.probabilities[:, order]
        else:
            each = np.column_stack([predictive.mean for predictive in predictives])
            # The tiny number allows for a row to which every class gives probability 0.
            each = np.hstack([1 - each, each]) if len(predictives) == 1 else each + TINY
        return each / each.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class DPClusterer(ClusterMixin, _Estimator):
    """A `DirichletProcessMixture`, which finds the number of clusters for itself.

    `labels_` is the partition of least expected loss, and `posterior_` the `MixturePosterior`.
    """

    _usual: ClassVar = {"base": NormalInverseWishart()}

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

    def fit(self, X: Any, y: Any = None, **known: Any) -> Self:
        if names := list(_given(known)):
            raise TypeError(f"DPClusterer takes no value per row named {names[0]!r}.")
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


def _given(known: dict[str, Any]) -> dict[str, Any]:
    """Values per row, less those that scikit-learn passes as None when it has none."""
    if known.get("sample_weight") is not None:
        raise TypeError(
            "gpframe does not weight rows, so it takes no sample_weight. Under Gaussian noise, "
            "give the less reliable rows a larger error_sd."
        )
    optional = (*PER_ROW, "sample_weight")
    return {name: x for name, x in known.items() if x is not None or name not in optional}


def _changed(part: Any, path: list[str], value: Any) -> Any:
    """The part with another value for the argument at the end of `path`."""
    if not path:
        return value
    if isinstance(part, Composite):
        whole = _with_leaves(part, lambda leaf: leaf.replace())  # one object may be there twice
        chosen = whole.find(".".join(path[:-1]) or path[0])
        changed = _changed(chosen, path[1:][-1:], value)
        return _with_leaves(whole, lambda leaf: changed if leaf is chosen else leaf)
    if not isinstance(part, Immutable):
        raise ValueError(f"Cannot set {path[0]} on {part!r}. Give the estimator that part first.")
    arguments, (name, *rest) = part.arguments(), path
    if "kernel" in arguments and name not in inspect.signature(type(part)).parameters:
        name, rest = "kernel", path  # as Geographic's lengthscale is its inner kernel's
    return type(part)(**arguments | {name: _changed(arguments.get(name), rest, value)})


def _with_leaves(kernel: Kernel, change: Callable[[Kernel], Kernel]) -> Kernel:
    if not isinstance(kernel, Composite):
        return change(kernel)
    return kernel.replace(parts=tuple(_with_leaves(part, change) for part in kernel.parts))
