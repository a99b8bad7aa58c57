"""Compiled loops on a read-only install, with no writable home."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gpframe


@pytest.mark.skipif(os.name != "posix", reason="moves the home folder")
def test_loops_compile_where_no_cache_can_be_written(tmp_path):
    # A file in the place of each folder stops even the superuser from writing there.
    copy, ignored = tmp_path / "gpframe", shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(gpframe.__file__).parent, copy, ignore=ignored)
    for path in copy.rglob("__init__.py"):
        path.with_name("__pycache__").touch()
    (home := tmp_path / "home").touch()
    script = """
import numpy as np
import gpframe.mixtures.loops.steps, gpframe.mixtures.loops.summaries
import gpframe.solvers.state_space.loops
from gpframe.solvers.vecchia.loops import farthest_first

assert farthest_first.stats.cache_path is None
assert farthest_first(np.array([[0.0], [1.0], [5.0]]), 0).tolist() == [0, 2, 1]
"""
    environment = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(home))
    environment.pop("NUMBA_CACHE_DIR", None)
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
