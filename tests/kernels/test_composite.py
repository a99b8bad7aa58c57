import numpy as np
import pytest
from numpy.testing import assert_allclose
from strategies import textbook

from gpframe import Learned, Model
from gpframe.kernels import Constant, Linear, Matern32, Matern52, Periodic, SquaredExponential
from gpframe.likelihoods import Gaussian
from gpframe.priors import LogNormal

x = np.linspace(0, 10, 30)
y = np.sin(2 * x) + 0.3 * x + 0.1 * np.random.default_rng(0).standard_normal(30)


def learned(kernel):
    return Model(kernel, Gaussian(0.1), mean=0).objective(x, y).names


@pytest.mark.parametrize(
    ("kernel", "free"),
    [
        (Matern32() * Matern52(), ["Matern32"]),
        (Matern32(amplitude=2) * Matern52(), ["Matern52"]),
        (Matern32() * Matern52(amplitude=LogNormal(0, 1)), ["Matern52"]),
        (Matern32() * Matern52(amplitude=Learned()) * Periodic(), ["Matern52"]),
        (Matern32() * Linear(), ["Linear"]),
        (Periodic() * (Matern32() + Matern52()), ["Matern32", "Matern52"]),
        (Periodic(Learned()) * (Matern32() + Matern52()), ["Periodic", "Matern52"]),
        (Matern32() * Periodic() + Matern52(), ["Matern32", "Matern52"]),
    ],
)
def test_a_product_has_one_free_scale(kernel, free):
    amplitudes = [name for name in learned(kernel) if name.endswith("amplitude")]
    assert amplitudes == [f"{name}.amplitude" for name in free]


def test_the_amplitude_that_a_product_pins_is_reported_as_one():
    assert Model(Matern32() * Matern52()).fit(x, y).parameters["Matern52.amplitude"] == 1


@pytest.mark.parametrize(
    ("kernel", "names"),
    [
        (Matern32(1, name="alone"), ["lengthscale"]),
        (Matern32(1, name="trend") + Matern32(1), ["trend.lengthscale", "Matern32.lengthscale"]),
        (Matern32(1) * Matern32(1), ["Matern32_1.lengthscale", "Matern32_2.lengthscale"]),
        (
            (Matern32(1) * Constant(1)).named("fade") + Matern32(1),
            ["fade.Matern32.lengthscale", "Matern32.lengthscale"],
        ),
    ],
)
def test_parameters_take_their_parts_name(kernel, names):
    assert learned(kernel) == names


def test_two_kernels_cannot_share_a_name():
    with pytest.raises(ValueError, match="Two kernels are named 'a'"):
        learned(Matern32(name="a") + Matern52(name="a"))


def test_parts_follow_the_textbook_and_add_up():
    trend, wave = Linear(0.5, name="trend"), SquaredExponential(1, 9) * Periodic(1, 1, 3.1)
    kernel, grid = trend + wave.named("wave"), np.linspace(-1, 12, 7)
    posterior = Model(kernel, Gaussian(0.1), mean=2).fit(x, y)
    assert posterior.parts == ["trend", "wave"]
    for name, part in [("trend", trend), ("wave", wave)]:
        mean, covariance, _ = textbook(kernel, x, y - 2, 0.01, grid, part)
        found = posterior.latent(grid, part=name)
        assert_allclose(found.mean, mean, atol=1e-9)
        assert_allclose(found.covariance, covariance, atol=1e-9)
        assert_allclose(found.variance, covariance.diagonal(), atol=1e-9)
    total = 2 + sum(posterior.latent(grid, part).mean for part in posterior.parts)
    assert_allclose(total, posterior.latent(grid).mean)
    with pytest.raises(ValueError, match="part must be one of 'trend', 'wave': got 'wav'"):
        posterior.latent(grid, part="wav")


def test_find_gives_a_fitted_kernel_by_name():
    posterior = Model(Matern32(name="wiggle") + Linear()).fit(x, y)
    wiggle = posterior.model.kernel.find("wiggle")
    assert wiggle.lengthscale == posterior.parameters["wiggle.lengthscale"]
    with pytest.raises(ValueError, match="'wiggle', 'Linear'"):
        posterior.model.kernel.find("Matern32")


@pytest.mark.parametrize("number", [2, np.float64(2)])
def test_a_number_times_a_kernel_points_to_the_amplitude(number):
    with pytest.raises(TypeError, match="amplitude"):
        number * Matern32()


def test_the_repr_rebuilds_the_kernel():
    kernel = (Matern32(1, [2, 3]) + Linear(columns=1)) * (Constant() + Matern52()).named("s")
    assert eval(repr(kernel)) == kernel != kernel.named("other")
