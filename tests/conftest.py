import os
from pathlib import Path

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
