import numpy as np
import pytest

from gpframe import Model, plots
from gpframe.kernels import SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.means import LinearMean


def test_coefficients_are_those_of_the_summary(table):
    table = table.assign(**{"mean.kind": ["$p_$", "q]"] * 20})
    mean = LinearMean(columns=["b", "mean.kind"])
    model = Model(SquaredExponential(1, 1, columns="a"), Gaussian(0.3), mean=mean)
    posterior = model.fit(table, table.y)
    summary = posterior.summary(0.8).drop("mean.intercept")
    ax = plots.coefficients(posterior, level=0.8)
    ax.figure.draw_without_rendering()
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["b", "mean.kind: q] vs $p_$"]
    np.testing.assert_allclose(ax.lines[0].get_xdata(), summary["mean"])
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, summary[["lower", "upper"]])

    fits = {"all": posterior, "half": model.fit(table[:20], table.y[:20])}
    ax = plots.coefficients(fits, "b", ratios=True)
    expected = [np.exp(fit.summary()["mean"][["mean.slope[b]"]]) for fit in fits.values()]
    np.testing.assert_allclose([line.get_xdata() for line in ax.lines[:2]], expected)
    with pytest.raises(ValueError, match="must be among"):
        plots.coefficients(posterior, "c")
