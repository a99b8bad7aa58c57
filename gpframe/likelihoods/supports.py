"""Errors for a y that a likelihood cannot take, which name one that can."""

from typing import NoReturn

import numpy as np

from gpframe.foundation.linalg import Array

RULES = {
    "counts": "a whole number, 0 or more",
    "positive": "positive",
    "proportion": "strictly between 0 and 1",
    "real": "finite",
}


def refuse(y: Array, row: int, rule: str, cure: str | None = None) -> NoReturn:
    value = y[row]
    shown = f"{value:g}" if isinstance(value, float) else repr(value)
    raise ValueError(f"y must be {rule}, but row {row} is {shown}. {cure or suggestion(y)}")


def suggestion(y: Array) -> str:
    """A sentence that names the likelihoods for these values."""
    if y.dtype != float:
        if len(set(y.tolist()) - {None}) <= 2:
            return "For two classes, use BernoulliLogit()."
        return "For several classes use Softmax(), or Ordinal() if they have an order."
    y = y[np.isfinite(y)]
    if np.any(y < 0):
        return "For values of either sign, use Gaussian() or StudentT()."
    if not np.any(y % 1):
        return "For counts use Poisson() or NegativeBinomial(), and for classes Softmax()."
    if np.all((y > 0) & (y < 1)):
        return "For proportions, use Beta()."
    if np.all(y > 0):
        return 'For positive values, use Gamma() or Gaussian(transform="log").'
    if np.all(y <= 1):
        return "For shares that reach 0 or 1, use Binomial() with trials=, or Gaussian()."
    return (
        "Gaussian() takes zeros. If a 0 means less than a limit, give that limit as its y, and "
        "mark the row with censored=-1."
    )
