import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from strategies import Cauchy

from gpframe import Model
from gpframe.kernels import Geographic, Matern12, Matern32, RationalQuadratic, SquaredExponential
from gpframe.testing import check_kernel

rng = np.random.default_rng(0)
GLOBE = pd.DataFrame(
    {"lat": np.degrees(np.arcsin(rng.uniform(-1, 1, 60))), "lon": rng.uniform(-180, 180, 60)}
)


def on_globe(kernel):
    return Geographic(kernel, longitude="lon", latitude="lat")


def test_distance_is_the_haversine_chord_in_kilometres():
    lat, lon = np.radians(GLOBE.to_numpy().T)
    haversine = np.sin((lat[:, None] - lat) / 2) ** 2
    haversine += np.outer(np.cos(lat), np.cos(lat)) * np.sin((lon[:, None] - lon) / 2) ** 2
    chords = 2 * 6371.0088 * np.sqrt(haversine)
    assert_allclose(on_globe(Matern12(2, 3000))(GLOBE), 4 * np.exp(-chords / 3000), rtol=1e-10)


@pytest.mark.parametrize(
    "kernel", [SquaredExponential(lengthscale=1e4), Matern12(), RationalQuadratic(), Cauchy()]
)
def test_any_profile_conforms_around_the_globe(kernel):
    check_kernel(on_globe(kernel), GLOBE)


def test_one_place_has_one_value_at_the_date_line_and_the_pole():
    here = pd.DataFrame({"lon": [180, 10, -30], "lat": [20, 90, 5]})
    again = pd.DataFrame({"lon": [-180, 77, 330], "lat": [20, 90, 5]})
    assert_allclose(on_globe(Matern32(1, 1))(here, again).diagonal(), 1)


def test_a_lengthscale_is_recovered_across_the_date_line():
    places = pd.DataFrame(
        {"lon": (rng.uniform(170, 190, 150) + 180) % 360 - 180, "lat": rng.uniform(55, 70, 150)}
    )
    y = Model(on_globe(SquaredExponential(1, 300))).prior(places).sample(rng=0)[0]
    posterior = Model(on_globe(SquaredExponential())).fit(places, y + rng.normal(0, 0.05, 150))
    assert posterior.parameters["lengthscale"] == pytest.approx(300, rel=0.15)
    assert posterior.model.kernel.kernel == SquaredExponential()
    assert f"lengthscale={posterior.parameters['lengthscale']:.6g}" in repr(posterior.model)


def test_swapped_or_projected_coordinates_are_refused():
    with pytest.raises(ValueError, match="column 'lon' of X must be a latitude"):
        Geographic(Matern32(1, 1), longitude="lat", latitude="lon")(GLOBE)
    posterior = Model(on_globe(Matern32())).fit(GLOBE, np.cos(GLOBE.lat / 50))
    with pytest.raises(ValueError, match=r"a longitude in degrees.*row 0 is 500000"):
        posterior.latent(GLOBE.assign(lon=5e5))


def test_dates_are_no_coordinates():
    with pytest.raises(ValueError, match="a longitude in degrees in column 'lon'"):
        on_globe(Matern32(1, 1))(GLOBE.assign(lon=pd.Timestamp("2020")))


def test_it_takes_one_stationary_kernel_with_one_lengthscale():
    with pytest.raises(TypeError, match="sums and products outside"):
        on_globe(Matern32() + Matern12())
    with pytest.raises(ValueError, match="lengthscale has 2 values"):
        on_globe(Matern32(1, [1, 2]))(GLOBE)
