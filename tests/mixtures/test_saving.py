"""Saved mixtures come back as they were, in this version and in later ones."""

from pathlib import Path

import numpy as np
import pytest

from gpframe import archive, datasets, load
from gpframe.mixtures import DirichletProcessMixture, NormalInverseWishart
from gpframe.priors import Gamma, Normal

FIXTURE = Path(__file__).parents[1] / "saved" / "mixture.gpframe"
BASE = NormalInverseWishart([Normal(3, 1), 70], dof=5, scale=[[0.5, 1], [1, 100]])
MODEL = DirichletProcessMixture(BASE, Gamma(2, 1))
X = datasets.faithful()[:40]


@pytest.mark.filterwarnings("ignore::gpframe.samplers.SamplingWarning")
def test_a_round_trip_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("gpframe.mixtures.chain.MOST_LABELS", 2000)
    fit = MODEL.fit(X, draws=50, warmup=50, rng=0)
    fit.save(tmp_path / "fit")
    again = load(tmp_path / "fit")
    assert again.model == MODEL and repr(again) == repr(fit)
    np.testing.assert_array_equal(again.membership(X[["waiting", "eruptions"]]), fit.membership(X))
    assert again.inference_data["posterior"].equals(fit.inference_data["posterior"])


def test_a_file_of_format_1_still_loads():
    fit = load(FIXTURE)
    assert fit.model == MODEL
    np.testing.assert_allclose(fit.log_density(X[:2]), [-3.9455428, -3.3419404], rtol=1e-6)


@pytest.mark.parametrize(
    "spoil", [lambda p: p[:, :, 1:], lambda p: 2 * p, lambda p: -p.astype(int)], ids=list("abc")
)
def test_partitions_that_make_no_sense_are_refused(spoil, tmp_path):
    kind, header, arrays = archive.read(FIXTURE, {})
    arrays["partitions"] = spoil(arrays["partitions"])
    archive.write(
        tmp_path / "fit", kind, {name: header[name] for name in ("model", "schema")}, arrays
    )
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "fit")
