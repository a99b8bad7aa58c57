"""`check_solver` passes the dense solver, and names what is wrong with a faulty one."""

import pytest

from gpframe.solvers import Dense
from gpframe.solvers.dense import DenseSolution
from gpframe.testing import check_solver


@pytest.mark.parametrize(
    ("name", "scale", "named"),
    [
        ("gram", 1 + 1e-6, "evidence: gram"),
        ("inverse_diagonal", 1 + 1e-6, "evidence: inverse_diagonal"),
        ("fitted_variance", 1 + 1e-6, "fitted: fitted_variance"),
        ("gradient", 1 + 1e-6, "gradient: the gradient in the noise"),
        ("covariance", 1 + 1e-6, "predictions: covariance"),
        ("deviations", 1.2, "draws: the draws'"),
    ],
)
def test_a_fault_is_named(monkeypatch, name, scale, named):
    check_solver(Dense())
    sound = getattr(DenseSolution, name)
    if isinstance(sound, property):
        monkeypatch.setattr(DenseSolution, name, property(lambda self: scale * sound.fget(self)))
    else:
        monkeypatch.setattr(DenseSolution, name, lambda *arguments: scale * sound(*arguments))
    with pytest.raises(AssertionError, match=named):
        check_solver(Dense())


def test_an_unknown_check_cannot_be_skipped():
    with pytest.raises(ValueError, match="skip takes"):
        check_solver(Dense(), skip=["gradients"])
