"""What may be written for `mean=`."""

from typing import Any

from gpframe.means.base import Mean, as_mean
from gpframe.means.linear import LinearMean


def as_model_mean(mean: Any) -> Mean:
    return LinearMean() if isinstance(mean, str) and mean == "linear" else as_mean(mean)
