import datetime
import io
import json
import pickle
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpframe import Learned, Model, archive, load
from gpframe.inference import EP, MCMC, Exact, Laplace
from gpframe.kernels import (
    Categorical,
    Geographic,
    Linear,
    Matern32,
    Matern52,
    Periodic,
    RationalQuadratic,
    Stationary,
)
from gpframe.likelihoods import BernoulliProbit, Binomial, Gaussian, NegativeBinomial, StudentT
from gpframe.priors import Gamma, Jeffreys, LogNormal, Prior
from gpframe.samplers import Slice
from gpframe.solvers import InducingPoints, StateSpace, Vecchia

pytestmark = pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")

# Files as each format version wrote them, with what they predicted then. Never rewrite one.
SAVED = Path(__file__).parent / "saved"
SHORT = {"draws": 15, "warmup": 30, "chains": 2}

steps = np.arange(24)
FRAME = pd.DataFrame(
    {
        "day": pd.date_range("2020-03-25", periods=24, freq="13h", tz="Europe/Kyiv"),
        "x": steps * 7 % 24 / 4,
        "lat": 40 + steps % 5,
        "site": np.array(["a", "<b>", "ç"])[steps % 3],
    }
)
NEW = FRAME.iloc[:4].assign(x=[0.1, 2.2, 3.3, 7.0])
Y = np.sin(FRAME["x"]) + 0.3 * np.cos(steps**2)
ON_X = Matern32(columns="x")
WEEKLY = Periodic(period=datetime.timedelta(weeks=1), columns="day")

KINDS = {
    "exact": (
        Model(
            (WEEKLY * Categorical(columns="site")).named("season")
            + Linear(columns="day")
            + Geographic(Matern52(), longitude="x", latitude="lat")
            + RationalQuadratic(Learned(1, upper=9), [1.5, Gamma(2, 1)], columns=["x", "lat"])
        ),
        Y,
        {"error_sd": 0.1},
    ),
    "scale-free": (Model(ON_X, Gaussian(Jeffreys()), Exact(integrate_scale=True)), Y, {}),
    "laplace": (Model(ON_X, NegativeBinomial(), Laplace()), np.round(9 * Y**2), {"exposure": 2}),
    "ep": (Model(ON_X, BernoulliProbit(), EP(), mean=0), np.where(Y > 0, "yes", "no"), {}),
    "mcmc": (Model(ON_X, inference=MCMC(**SHORT, sampler=Slice()), mean=LogNormal(0, 1)), Y, {}),
    "latent": (
        Model(Matern32(1, 2, columns="x"), Binomial("probit"), MCMC(**SHORT), mean=0),
        np.round(2 + Y),
        {"trials": 5},
    ),
    "joint": (Model(ON_X, StudentT(), MCMC(**SHORT)), Y, {}),
    "state-space": (Model(ON_X, solver=StateSpace()), Y, {}),
    "vecchia": (
        Model(Matern52(columns=["x", "lat"]), inference=MCMC(**SHORT), solver=Vecchia(4)),
        Y,
        {},
    ),
    "inducing": (Model(Matern52(columns=["x", "lat"]), solver=InducingPoints(8)), Y, {}),
}


def fit(kind):
    model, y, known = KINDS[kind]
    return model.fit(FRAME, y, rng=0, **known)


def predictions(posterior, kind):
    predictive = posterior.predictive(NEW, **KINDS[kind][2])
    return np.array([posterior.latent(NEW).sd, predictive.mean, predictive.quantile(0.9)])


@pytest.fixture(scope="module")
def fits():
    return {kind: fit(kind) for kind in KINDS}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "posterior.gp"


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_or_unpickled_posterior_is_identical(fits, kind, path):
    posterior = fits[kind]
    posterior.save(path)
    for copy in (load(path), pickle.loads(pickle.dumps(posterior))):
        assert_array_equal(predictions(copy, kind), predictions(posterior, kind))
        assert_array_equal(
            copy.latent(NEW).sample(3, rng=1), posterior.latent(NEW).sample(3, rng=1)
        )
        assert_array_equal(copy.loo().mean, posterior.loo().mean)
        assert repr(copy) == repr(posterior)
        assert copy.model == posterior.model


def test_predictions_are_identical_in_a_fresh_process(fits, tmp_path):
    NEW.to_pickle(tmp_path / "new")
    for kind, posterior in fits.items():
        posterior.save(tmp_path / kind)
    script = f"""
import gpframe, pandas
for kind in {list(fits)}:
    print(gpframe.load(kind).latent(pandas.read_pickle("new")).sd.tolist())
"""
    lines = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).splitlines()
    assert list(map(json.loads, lines)) == [p.latent(NEW).sd.tolist() for p in fits.values()]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_files_of_every_version_still_open(kind, version):
    expected = json.loads((SAVED / f"gp-v{version}.json").read_text())[kind]
    assert_allclose(predictions(load(SAVED / f"{kind}-v{version}.gp"), kind), expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["vecchia", "inducing"])
def test_an_approximate_solvers_choices_come_from_the_file(fits, kind, path):
    fits[kind].save(path)
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    name = "plan.order.npy" if kind == "vecchia" else "plan.points.npy"
    chosen = np.load(io.BytesIO(members[name]))
    np.save(changed := io.BytesIO(), chosen[::-1] if kind == "vecchia" else chosen[:2])
    with zipfile.ZipFile(path, "w") as file:
        for member, content in (members | {name: changed.getvalue()}).items():
            file.writestr(member, content)
    assert not np.allclose(load(path).loo().mean, fits[kind].loo().mean)


STEPS = np.arange(12)
TABLE = pd.DataFrame(
    {
        "x": STEPS / 4,
        "z": STEPS * 5 % 12 / 4,
        "subject": STEPS % 4,
        "id": 2**60 + 1000 * (STEPS % 3) + 1,
        "site": np.array(["a", "a ", "A"])[STEPS % 3],
    }
)


@pytest.mark.parametrize("name", json.loads((SAVED / "tables-v1.json").read_text()))
def test_files_of_version_1_keep_the_conventions_that_they_had(name, path):
    expected = json.loads((SAVED / "tables-v1.json").read_text())[name]
    load(SAVED / f"{name}-v1.gp").save(path)
    X = TABLE[["x", "z"]].to_numpy() if name == "reordered" else TABLE
    for posterior in (load(SAVED / f"{name}-v1.gp"), load(path)):
        assert_allclose(posterior.predictive(X).mean, expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["exact", "ep"])
def test_an_updated_posterior_saves(fits, kind, path):
    _, y, known = KINDS[kind]
    updated = fits[kind].update(FRAME.iloc[:3].assign(x=0.3), y[:3], **known)
    updated.save(path)
    assert_allclose(predictions(load(path), kind), predictions(updated, kind), rtol=1e-9)


class Cauchy(Stationary):
    def profile(self, r2):
        return 1 / (1 + r2)

    def profile_slope(self, r2):
        return -1 / (1 + r2) ** 2


class Exponential(Prior):
    def __init__(self, rate):
        self.rate = rate

    def log_density(self, x):
        return -self.rate * x


def test_own_code_is_asked_for_and_checked(path):
    x, mean = FRAME["x"], lambda X: 0.1 * X
    kernel = Cauchy(Exponential(2.0)) + Linear()
    posterior = Model(kernel, mean=mean).fit(x, Y)
    posterior.save(path)
    with pytest.raises(ValueError, match="your own Exponential"):
        load(path)
    for own in ({"kernel": kernel}, {"kernel": Cauchy, "priors": [Exponential]}):
        assert_array_equal(load(path, mean=mean, **own).latent(x).mean, posterior.latent(x).mean)
    with pytest.raises(ValueError, match="not the one that was saved"):
        load(path, kernel=kernel, mean=lambda X: 0.2 * X)


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def edit_header(path, old, new):
    rewrite(path, lambda m: m.update({"header.json": m["header.json"].replace(old, new)}))


def test_any_damaged_byte_is_an_error_or_harmless(fits, path):
    fits["ep"].save(path)
    whole, expected, errors = path.read_bytes(), predictions(fits["ep"], "ep"), 0
    for place in range(0, len(whole), 11):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert_array_equal(predictions(load(path), "ep"), expected)
        except ValueError as error:
            assert "damaged" in str(error)
            errors += 1
    assert errors > len(whole) / 20


def test_foreign_cut_and_newer_files_are_told_apart(fits, path):
    fits["ep"].save(path)
    whole = path.read_bytes()
    edit_header(path, b'"version": 2', b'"version": 99')
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        load(path)
    for content in (b"", b"x,y\n1,2\n", pickle.dumps([1]), whole[:-40]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="is damaged, or is not a file that gpframe saved"):
            load(path)


def test_a_file_cannot_name_a_function_or_hold_a_pickle(fits, path, tmp_path):
    fits["ep"].save(path)
    edit_header(path, b'"class": "Matern32"', b'"class": "load"')
    with pytest.raises(ValueError, match="names 'load'"):
        load(path)
    fits["ep"].save(path)
    np.save(tmp_path / "objects.npy", np.array([{}], dtype=object))
    rewrite(path, lambda m: m.update({"y.npy": (tmp_path / "objects.npy").read_bytes()}))
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_a_failed_write_leaves_the_old_file(fits, path):
    fits["ep"].save(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="pickle"):
        archive.write(path, "gp", {}, {"good": np.ones(3), "bad": np.array([{}], dtype=object)})
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_saving_over_a_file_keeps_its_permissions(fits, path, mode):
    path.touch()
    path.chmod(mode)
    fits["ep"].save(path)
    assert path.stat().st_mode & 0o777 == mode


def test_a_killed_save_leaves_a_private_draft_in_sight_until_the_next_save(fits, path):
    fits["ep"].save(path)
    path.chmod(0o600)
    before = path.read_bytes()
    script = "import gpframe, os, sys; os.fsync = os._exit; gpframe.load(p := sys.argv[1]).save(p)"
    assert subprocess.run([sys.executable, "-c", script, path]).returncode
    (draft,) = set(path.parent.iterdir()) - {path}
    assert draft.name.startswith(path.name) and draft.stat().st_mode & 0o777 == 0o600
    assert path.read_bytes() == before
    fits["ep"].save(path)
    assert list(path.parent.iterdir()) == [path]


def test_saves_to_one_path_may_overlap(fits, path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fits["ep"].save, [path] * 40))
    assert list(path.parent.iterdir()) == [path]
    assert load(path).model == fits["ep"].model


@pytest.mark.parametrize("file", ["ep-v1.gp", "mixture.gpframe"])
@pytest.mark.parametrize("key", ["model", "schema", "version"])
@pytest.mark.parametrize(
    "text",
    ["null", '"text"', '{"table": 1}', '{"record": "Other"}', "[" * 600 + "]" * 600, "[" * 10**5],
    ids=lambda text: text[:12],
)
def test_a_header_of_the_wrong_shape_is_damage(path, file, key, text):
    def change(members):
        header = json.loads(members["header.json"]) | {key: "here"}
        members["header.json"] = json.dumps(header).replace('"here"', text)

    path.write_bytes((SAVED / file).read_bytes())
    rewrite(path, change)
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_an_array_larger_than_its_bytes_is_damage(fits, path):
    fits["ep"].save(path)
    member, header = io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
    np.lib.format.write_array_header_1_0(member, header)
    rewrite(path, lambda members: members.update({"y.npy": member.getvalue()}))
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_outcomes_groups_and_series_of_version_2_still_open():
    recorded = json.loads((SAVED / "outcomes-v2.json").read_text())
    for name, case in recorded["cases"].items():
        predictive = load(SAVED / f"{name}-v2.gp").predictive(recorded["rows"])
        error = 2e-4 if name == "softmax" else 1e-5  # its table of integrals is no finer
        assert_allclose(predictive.log_density(case["y"]), case["log_density"], atol=error)
