"""Imports point down only, and the heavy ones wait until they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import gpframe

ROOT = Path(gpframe.__file__).parent
# From the bottom up. Every other module is a foundation, which may import only foundations.
LAYERS = [
    {"kernels", "likelihoods", "means"},
    {"solvers", "samplers"},
    {"inference", "mixtures"},
    {"model", "posterior", "storage"},
    {"__init__"},
    {"plots", "datasets", "sklearn", "testing"},
]
GAUSSIAN_PROCESSES = {"kernels", "likelihoods", "means", "solvers", "problem", "inference"}


def layer(name):
    return next((index for index, names in enumerate(LAYERS) if name in names), -1)


def is_allowed(importer, imported):
    if importer in ("samplers", "mixtures") and imported in GAUSSIAN_PROCESSES:
        return False
    if importer in GAUSSIAN_PROCESSES and imported == "mixtures":
        return False
    return layer(imported) <= layer(importer) and (importer, imported) != ("solvers", "samplers")


def imports(source):
    """The parts of gpframe that it imports, in functions and for type checkers too."""
    known = {path.stem for path in ROOT.iterdir()}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, name, *_ = f"{start}{alias.name}.".split(".")
                if package == "gpframe":
                    yield name if name in known else "__init__"


def test_imports_point_down():
    found = {
        (path.relative_to(ROOT), module)
        for path in ROOT.rglob("*.py")
        for module in imports(path.read_text("utf-8"))
    }
    assert (Path("model.py"), "kernels") in found
    upward = {(path, to) for path, to in found if not is_allowed(Path(path.parts[0]).stem, to)}
    assert not upward


@pytest.mark.parametrize(
    ("importer", "source"),
    [
        ("kernels", "def f():\n    from gpframe.solvers.dense import Dense"),
        ("likelihoods", "import gpframe.samplers"),
        ("data", "if TYPE_CHECKING:\n    from gpframe import means"),
        ("model", "from gpframe import plots"),
        ("posterior", "from gpframe import Model"),
        ("samplers", "from gpframe.kernels import Kernel"),
    ],
)
def test_an_upward_import_would_be_caught(importer, source):
    (module,) = imports(source)
    assert not is_allowed(importer, module)


def test_importing_and_fitting_arrays_load_nothing_heavy():
    script = """
import sys
import gpframe, gpframe.kernels, gpframe.likelihoods, gpframe.inference, gpframe.priors
print(*sys.modules)
gpframe.Model(gpframe.kernels.Matern52()).fit([0, 1, 2], [0, 1, 0]).latent([0.5]).interval()
print(*sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    imported_first, after_fitting = (
        set(line.split()) for line in output.stdout.decode().splitlines()
    )
    heavy = {"arviz", "xarray", "matplotlib", "numba", "pandas", "polars", "sklearn", "scipy.stats"}
    assert not after_fitting & heavy
    assert not imported_first & {"joblib", "narwhals", "tqdm", "scipy.optimize"}
