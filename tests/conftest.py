import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

REFERENCE_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture(scope="session")
def shared():
    """Reads a reference table by name. The tables are not shipped, so tests skip without them.

    With REQUIRE_REFERENCE_DATA set, as it is in .ci/run, they fail.
    """

    def read(name):
        path = REFERENCE_DATA / f"{name}.csv"
        if not path.exists():
            stop = pytest.fail if os.environ.get("REQUIRE_REFERENCE_DATA") else pytest.skip
            stop(f"the reference table {name}.csv is not in ../shared/data")
        return pd.read_csv(path)

    return read


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs an example in `tmp_path`, counts the figures that it saves, and gives its variables."""
    import matplotlib.pyplot as plt
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    # Figures are drawn and saved, but small and with no layout, which would take most of the time.
    monkeypatch.setitem(plt.rcParams, "savefig.dpi", 30)
    monkeypatch.setattr(ConstrainedLayoutEngine, "execute", lambda engine, figure: None)
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments, figures=1):
        plt.close("all")
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert len(list(tmp_path.glob(f"figures/{name}*.png"))) == figures
        return SimpleNamespace(**variables)

    yield run
    plt.close("all")
