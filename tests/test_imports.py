"""Imports point down only and form no cycle, and the heavy ones wait until they are needed."""

import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import gpframe

ROOT = Path(gpframe.__file__).parent
# From the bottom up.
LAYERS = [
    {"foundation"},
    {"data", "distributions", "parameters", "priors", "archive"},
    {"kernels", "likelihoods", "means"},
    {"solvers", "samplers"},
    {"inference", "mixtures"},
    {"model", "posterior", "predictions"},
    {"storage", "validation"},
    {"__init__"},
    {"plots", "datasets", "experiments", "sklearn", "testing"},
]
GAUSSIAN_PROCESSES = {"kernels", "likelihoods", "means", "solvers", "inference"}
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def part(module):
    return f"{module}.__init__".split(".")[1]


def is_allowed(importer, imported):
    if importer in ("samplers", "mixtures") and imported in GAUSSIAN_PROCESSES:
        return False
    if importer in GAUSSIAN_PROCESSES and imported == "mixtures":
        return False
    (mine,), (theirs,) = (
        [index for index, names in enumerate(LAYERS) if name in names]
        for name in (importer, imported)
    )
    return theirs <= mine and (importer, imported) != ("solvers", "samplers")


def imports(source):
    """The modules of gpframe that it imports, in functions and for type checkers too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (start + alias.name for alias in node.names):
                if name.startswith("gpframe"):
                    yield name if name in MODULES else name.rpartition(".")[0]


GRAPH = {name: set(imports(path.read_text("utf-8"))) for name, path in MODULES.items()}


def test_imports_point_down():
    assert "gpframe.kernels" in GRAPH["gpframe.model"]
    edges = ((name, other) for name, others in GRAPH.items() for other in others)
    assert not [edge for edge in edges if not is_allowed(*map(part, edge))]


def test_no_modules_import_each_other_however_indirectly():
    TopologicalSorter(GRAPH).prepare()
    with pytest.raises(CycleError):
        TopologicalSorter(GRAPH | {"gpframe.kernels.base": {"gpframe.kernels.algebra"}}).prepare()


def test_no_folders_import_each_other():
    folders = defaultdict(set)
    for name, others in GRAPH.items():
        folders[part(name)] |= set(map(part, others)) - {part(name)}
    TopologicalSorter(folders).prepare()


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
    assert not is_allowed(importer, part(module))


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
