"""Binary outcomes and counts of successes, through the logit or the probit link."""

from typing import Any, Self

import numpy as np
from scipy import special

from gpframe.data import read_column, require_all
from gpframe.data.columns import folded, refuse_lookalikes
from gpframe.data.tables import Values
from gpframe.distributions.marginals import Marginals
from gpframe.foundation.linalg import Array
from gpframe.likelihoods.base import Likelihood
from gpframe.likelihoods.links import LINKS, Link
from gpframe.likelihoods.observed import Observed
from gpframe.likelihoods.quadrature import Integrals, average, integrate
from gpframe.likelihoods.supports import refuse

AFFIRMATIVE = ("yes", "true")  # labels that are class 1 whatever the other turns out to be


class _Successes(Likelihood):
    log_concave = one_sided = True
    support = "counts"

    @property
    def curve(self) -> type[Link]:
        return LINKS[self.link]

    def draw(self, f: Array, rng: np.random.Generator, trials: Any = 1, **_: Any) -> Array:
        return rng.binomial(np.asarray(trials, dtype=int), self.curve.probability(f)).astype(float)

    def moments(self, f: Array, trials: Any = 1, **_: Any) -> tuple[Array, Array]:
        p = self.curve.probability(f)
        return trials * p, trials * p * (1 - p)

    def predictive_moments(
        self, mean: Array, variance: Array, trials: Any = 1, **_: Any
    ) -> tuple[Array, Array]:
        def compute(part: Integrals, nodes: Array, log_weights: Array) -> list[Array]:
            each = self.curve.probability(nodes)
            p = average(each, log_weights)
            return [p, average((each - p[:, None]) ** 2, log_weights)]

        # These are the moments of one trial's probability, so `trials` is not passed on.
        p, between = integrate(compute, Integrals(self, np.ones(()), mean, variance, {}), False)
        return trials * p, trials * (p * (1 - p) + (trials - 1) * between)

    def rough_latent(self, y: Array, trials: Any = 1, **_: Any) -> Array:
        overall = (y.sum() + 0.5) / (np.sum(trials + 0 * y) + 1)
        return self.curve.inverse((y + 4 * overall) / (trials + 4))

    def latent_spread(self, signal: Array) -> float:
        return float(np.hypot(np.std(signal), self.curve.width))

    def latent_reach(self, size: float) -> float:
        return 12 * self.curve.width


class _Bernoulli(_Successes):
    prefers_ep = True

    def __init__(self, *, classes: Any = None) -> None:
        if classes is not None:
            labels = np.asarray(classes, dtype=object)
            if labels.shape != (2,) or labels[0] == labels[1]:
                raise ValueError(
                    f"classes must be two labels, the one for 0 first: got {classes!r}."
                )
            classes = tuple(labels.tolist())
        self.classes = classes

    def log_density(self, y: Array, f: Array, **_: Any) -> Array:
        return self.curve.log_probability((2 * y - 1) * f)

    def slope(self, y: Array, f: Array, **_: Any) -> Array:
        sign = 2 * y - 1
        return sign * self.curve.slope(sign * f)

    def derivatives(self, y: Array, f: Array, **_: Any) -> tuple[Array, ...]:
        sign = 2 * y - 1
        first, second, third = self.curve.derivatives(sign * f)
        return sign * first, second, sign * third

    def landmark(self, y: Array, **_: Any) -> tuple[Any, Any]:
        return 0.0, self.curve.width

    def cdf(self, y: Array, f: Array, **_: Any) -> Array:
        return np.where(y >= 1, 1.0, self.curve.probability(-f))

    def predict(self, mean: Array, variance: Array, **_: Any) -> Marginals:
        return _Coin(self, mean, variance, {})

    def is_possible(self, y: Array, **_: Any) -> Array:
        return (y == 0) | (y == 1)

    def adapt(self, y: Any) -> Self:
        """After nothing but an affirmative label, class 0 is None until another comes."""
        values = read_column(y, "y")[0]
        if values.array.dtype != object:
            return self
        seen = [label for label in dict.fromkeys(values.array.tolist()) if label is not None]
        if self.classes is None:
            return self.replace(classes=_classes(values, seen)) if seen else self
        zero, one = self.classes
        if zero is None:
            zero = next((label for label in seen if folded(label) != folded(one)), None)
        return self.replace(classes=(zero, one))

    def encode(self, y: Any) -> Any:
        labels = read_column(y, "y")[0].array
        classes = self.classes and self.adapt(y).classes
        if classes is None or (labels.dtype == float and isinstance(classes[1], str)):
            classes = (-1 if np.any(labels == -1) else 0, 1)
        ones = labels == classes[1]
        valid = ones | ((labels == classes[0]) & (classes[0] is not None))
        if not valid.all():
            row = int(np.argmin(valid))
            raise ValueError(
                f"y must be {classes[0]!r} or {classes[1]!r}, but row {row} is "
                f"{labels.tolist()[row]!r}. Name two other labels with classes=, or drop rows that "
                "have none. For more classes use Softmax() or Ordinal(), and for proportions "
                "Binomial() or Beta()."
            )
        return ones.astype(float) if np.ndim(y) else float(ones[0])

    def notes(self) -> list[str]:
        if self.classes is None:
            return ["class 1 is y = 1 (or True)"]
        zero, one = self.classes
        if zero is None:
            return [f"class 1 is {one!r}, the only label so far"]
        return [f"class 1 is {one!r}, and class 0 is {zero!r}"]


def _classes(values: Values, seen: list[Any]) -> tuple[Any, Any]:
    """The labels of class 0 and class 1: in the order of an ordered type, or of the alphabet."""
    cure = "name both with classes=(zero, one)"
    listed = [] if values.categories is None else values.categories.tolist()
    if not listed:
        refuse_lookalikes(seen, "y", cure)
    pair = listed if len(listed) == 2 else seen[:2]
    if len(pair) == 2:
        rank: Any = listed.index if values.ordered else lambda label: (folded(label), str(label))
        zero, one = sorted(pair, key=rank)
        return zero, one
    if folded(pair[0]) not in AFFIRMATIVE:
        raise ValueError(f"y has one label, {pair[0]!r}, which could be either class: {cure}.")
    return None, pair[0]


class _Coin(Observed):
    """A binary outcome's distribution is its mean."""

    def cdf(self, values: Array) -> Array:
        return np.where(values >= 1, 1.0, (1 - self.mean) * (values >= 0))

    def rough_location(self) -> tuple[Array, Array]:
        return self.mean, 0 * self.mean


class BernoulliLogit(_Bernoulli):
    """Pr(y = 1 | f) = 1 / (1 + exp(−f)).

    y may be 0/1, ±1, bool, or two labels. Class 1 is the higher in an ordered categorical type, and
    otherwise the later in the alphabet, whatever its case. `classes=(zero, one)` names any two.
    """

    link = "logit"


class BernoulliProbit(_Bernoulli):
    """Pr(y = 1 | f) = Φ(f). Labels are read as by `BernoulliLogit`."""

    link = "probit"

    def predictive_moments(
        self, mean: Array, variance: Array, trials: Any = 1, **_: Any
    ) -> tuple[Array, Array]:
        return self.moments(mean / np.sqrt(1 + variance))

    def tilted(self, y: Array, mean: Array, variance: Array, **_: Any) -> tuple[Array, ...]:
        # Rasmussen and Williams (3.58).
        scale = np.sqrt(1 + variance)
        first, second, _third = self.derivatives(y, mean / scale)
        gain = variance / scale
        return self.log_density(y, mean / scale), mean + gain * first, variance + gain**2 * second


class Binomial(_Successes):
    """y successes in `trials`, a keyword of `fit` and `predictive`. The link may be "probit"."""

    takes = ("trials",)

    def __init__(self, link: str = "logit") -> None:
        if link not in LINKS:
            raise ValueError(f'link must be "logit" or "probit": got {link!r}.')
        self.link = link

    def log_density(self, y: Array, f: Array, trials: Any = 1, **_: Any) -> Array:
        ways = -np.log1p(trials) - special.betaln(y + 1, trials - y + 1)
        success, failure = self.curve.log_probability(f), self.curve.log_probability(-f)
        return ways + y * success + (trials - y) * failure

    def derivatives(self, y: Array, f: Array, trials: Any = 1, **_: Any) -> tuple[Array, ...]:
        success, failure, misses = self.curve.derivatives(f), self.curve.derivatives(-f), trials - y
        return (
            y * success[0] - misses * failure[0],
            y * success[1] + misses * failure[1],
            y * success[2] - misses * failure[2],
        )

    def landmark(self, y: Array, trials: Any = 1, **_: Any) -> tuple[Any, Any]:
        p = (np.minimum(y, trials) + 0.5) / (trials + 1)
        edge = self.curve.inverse(p)
        information = trials * self.curve.slope(edge) * self.curve.slope(-edge)
        return edge, self.curve.width / np.sqrt(1 + 3 * information)

    def cdf(self, y: Array, f: Array, trials: Any = 1, **_: Any) -> Array:
        below = special.betainc(np.maximum(trials - y, 1), y + 1, self.curve.probability(-f))
        return np.where(y >= trials, 1.0, below)

    def is_possible(self, y: Array, trials: Any = 1, **_: Any) -> Array:
        return super().is_possible(y) & (y <= trials)

    def check(self, y: Array, **known: Any) -> None:
        if not (possible := self.is_possible(y, **known)).all():
            refuse(y, int(possible.argmin()), "a whole number from 0 to trials")

    def read_known(self, known: dict[str, Any], rows: int) -> dict[str, Array]:
        if "trials" not in (arrays := super().read_known(known, rows)):
            raise ValueError("Binomial needs trials=: one number, or one for each row.")
        return arrays

    def check_known(self, name: str, values: Array) -> None:
        require_all((values >= 0) & (values % 1 == 0), values, name, "a whole number, 0 or more")
