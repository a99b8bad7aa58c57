"""Imports point down only, and the heavy ones wait until they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import gpframe

ROOT = Path(gpframe.__file__).parent
# Every other module is a foundation, which may import only foundations.
LAYERS = [
    {"kernels", "likelihoods", "means", "samplers"},
    {"solvers"},
    {"problem"},
    {"inference", "mixtures"},
    {"model", "posterior", "saving"},
    {"__init__"},
    {"plots", "datasets", "sklearn", "testing"},
]
GAUSSIAN_PROCESSES = {"kernels", "likelihoods", "means", "solvers", "problem", "inference"}


def layer(name):
    return next((index for index, names in enumerate(LAYERS) if name in names), -1)


def imported(node):
    """The modules that a syntax tree imports when it runs, inside functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert node.level == 0, "imports are absolute"
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)):
        for child in ast.iter_child_nodes(node):
            yield from imported(child)


def edges():
    """(importer, imported), each as a top-level module or package of gpframe."""
    known = {path.stem for path in ROOT.iterdir()}
    for path in ROOT.rglob("*.py"):
        importer = Path(path.relative_to(ROOT).parts[0]).stem
        for module in imported(ast.parse(path.read_text(encoding="utf-8"))):
            package, name, *_ = *module.split("."), ""
            if package == "gpframe":
                yield importer, name if name in known else "__init__"


def test_imports_point_down():
    found = set(edges())
    assert ("model", "kernels") in found
    assert {(a, b) for a, b in found if layer(b) > layer(a)} == set()
    apart = {(a, b) for a, b in found if a in ("samplers", "mixtures") and b in GAUSSIAN_PROCESSES}
    assert apart == set()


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
