"""The memory guard under a container's or a batch scheduler's limit."""

import subprocess
import sys

import numpy as np
import pytest

from gpframe import Model
from gpframe.foundation import memory
from gpframe.kernels import Matern52

MB = 10**6
V1_STAT = f"inactive_file 1\ntotal_inactive_file {30 * MB}\ntotal_active_file {20 * MB}"
# In each, 300 MB are allowed and 250 MB are in use, of which 50 MB are cached files.
LAYOUTS = {
    "a container": (
        "0::/",
        {
            "memory.max": 300 * MB,
            "memory.current": 250 * MB,
            "memory.stat": f"anon 7\ninactive_file {30 * MB}\nactive_file {20 * MB}",
        },
    ),
    "a job, limited above its step": (
        "0::/slurm/job/step",
        {
            "slurm/job/step/memory.max": "max",
            "slurm/job/step/memory.current": 10 * MB,
            "slurm/job/memory.max": 300 * MB,
            "slurm/job/memory.current": 250 * MB,
            "slurm/job/memory.stat": f"inactive_file {50 * MB}",
        },
    ),
    "a v1 container, whose own path is hidden": (
        "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a",
        {
            "memory/memory.limit_in_bytes": 300 * MB,
            "memory/memory.usage_in_bytes": 250 * MB,
            "memory/memory.stat": V1_STAT,
        },
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_control_groups_limit_is_obeyed(layout, tmp_path, monkeypatch):
    membership, files = LAYOUTS[layout]
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    assert memory.free_bytes() == 100 * MB
    X = np.random.default_rng(0).random((5000, 2))
    with pytest.raises(MemoryError, match=r"5,000 rows needs 0.2 GB, and 0.1 GB is free"):
        Model(Matern52(1, 1)).fit(X, X[:, 0])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_a_limit_on_the_address_space_is_obeyed():
    script = """
import resource, psutil
from gpframe.foundation.memory import free_bytes
limit = psutil.Process().memory_info().vms + 10**8
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
assert 0 < free_bytes() <= 10**8
"""
    subprocess.run([sys.executable, "-c", script], check=True)
