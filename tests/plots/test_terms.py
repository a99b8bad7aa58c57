import numpy as np
import pandas as pd
import pytest
from artists import band, bars, drawn

from gpframe import Model, plots
from gpframe.kernels import (
    Categorical,
    Interaction,
    Periodic,
    RandomEffect,
    SquaredExponential,
    White,
)
from gpframe.likelihoods import Gaussian, Poisson
from gpframe.solvers import Dense

X = np.linspace(0, 5, 12)
Y = np.sin(X)
GRID = np.linspace(-1, 6, 30)
A, B = (SquaredExponential(1, 1, columns=name, name=name) for name in "ab")


def test_each_part_runs_along_its_own_column(table):
    smooth = SquaredExponential(1, 1, columns="a", name="smooth")
    kernel = smooth + Periodic(1, 1, 0.5, columns="b", name="cycle")
    posterior = Model(kernel, Gaussian(0.3)).fit(table, table.y)
    first, second = plots.parts(posterior, centred=False)
    assert (first.get_xlabel(), second.get_xlabel()) == ("a", "b")
    assert np.ptp(second.get_xlim()) == pytest.approx(2 * 0.5)
    f = posterior.latent(
        pd.DataFrame({"a": first.lines[0].get_xdata(), "b": 0}), part="smooth", centred=False
    )
    np.testing.assert_allclose(band(first, "95% credible"), f.interval(0.95))


def test_a_centred_part_has_the_band_of_its_departures_from_its_average():
    kernel = SquaredExponential(1, 1, name="short") + SquaredExponential(3, 20, name="long")
    posterior = Model(kernel, Gaussian(0.1)).fit(X, Y)
    f = posterior.latent(np.append(GRID, X), part="short")
    centre = np.hstack([np.eye(len(GRID)), np.full((len(GRID), len(X)), -1 / len(X))])
    mean, sd = centre @ f.mean, np.sqrt(np.diag(centre @ f.covariance @ centre.T))
    scores = (np.array(band(plots.part(posterior, "short", GRID), "95% credible")) - mean) / sd
    np.testing.assert_allclose(scores, np.outer([-1.96, 1.96], np.ones(30)), atol=0.001)


def test_a_part_on_a_column_of_groups_has_an_interval_for_each(table):
    table = table.assign(group=["$a_$", "b"] * 20)
    kernel = SquaredExponential(1, 1, columns="a") + White(1, columns="group", name="effect")
    posterior = Model(kernel, Gaussian(0.3)).fit(table, table.y)
    ax = plots.part(posterior, "effect", centred=False)
    ax.figure.canvas.draw()
    expected = posterior.latent(table[:2], part="effect").interval(0.95)
    np.testing.assert_allclose(bars(ax, "95% credible"), expected)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["$a_$", "b"]


def test_an_additive_model_has_curves_over_partial_residuals_and_a_map(table):
    posterior = Model(A + B + Interaction(A, B), Gaussian(0.3)).fit(table, table.y)
    first, _, both = plots.parts(posterior)
    expected = table.y - posterior.latent(table, without="a").mean
    points = drawn(first, "partial residuals").get_offsets()
    np.testing.assert_allclose(points, np.column_stack([table.a, expected]), atol=1e-3)
    mesh = both.collections[0]
    a, b = mesh.get_coordinates().reshape(-1, 2).T
    expected = posterior.latent({"a": a, "b": b}, part="a:b").mean
    np.testing.assert_allclose(mesh.get_array().ravel(), expected, atol=1e-9)
    assert (both.get_xlabel(), both.get_ylabel(), mesh.norm(0)) == ("a", "b", 0.5)
    with pytest.raises(ValueError, match=r"can vary are \['a'\]"):
        plots.part(posterior, "a", along="b")


def test_partial_residuals_of_counts_are_weighted_working_residuals(table):
    y = np.arange(40) % 7
    posterior = Model(A + B, Poisson()).fit(table, y)
    rate = np.exp(posterior.latent(table).mean)
    expected = posterior.latent(table, part="a").mean + (y - rate) / np.sqrt(rate * rate.mean())
    found = drawn(plots.part(posterior, "a"), "partial residuals").get_offsets()[:, 1]
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_an_interaction_with_categories_has_a_curve_for_each(table):
    table = table.assign(kind=["p", "q"] * 20)
    kernel = A + Interaction(A, Categorical(1, 1, rank=0, columns="kind"))
    posterior = Model(kernel, Gaussian(0.3)).fit(table, table.y)
    x, found = drawn(plots.parts(posterior)[1], "kind = q").get_data()
    expected = posterior.latent(pd.DataFrame({"a": x, "kind": "q"}), part="a:kind").mean
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_nested_groups_are_ranked_and_slopes_are_lines(table):
    table = table.assign(school=np.arange(40) % 10, room=["x"] * 20 + ["y"] * 20)
    sloped = RandomEffect(1, 0.5, 0, columns="school", slopes="a", name="school")
    kernel = sloped + RandomEffect(1, columns=["school", "room"], name="room")
    posterior = Model(kernel, Gaussian(0.3), solver=Dense()).fit(table, table.y)
    schools, rooms = plots.parts(posterior)
    for school, line in enumerate(schools.lines[:10]):
        rows = pd.DataFrame({"a": line.get_xdata(), "school": school, "room": "x"})
        np.testing.assert_allclose(line.get_ydata(), posterior.latent(rows, part="school").mean)
    effects = posterior.latent(table.drop_duplicates(["school", "room"]), part="room")
    expected = np.array(effects.interval())[:, np.argsort(effects.mean)]
    np.testing.assert_allclose(bars(rooms, "95% credible"), expected)


def test_a_term_of_three_columns_has_a_panel_for_each(table):
    posterior = Model(SquaredExponential(1, 1), Gaussian(0.3)).fit(table[["a", "b", "c"]], table.y)
    assert [ax.get_xlabel() for ax in plots.parts(posterior)] == ["a", "b", "c"]
