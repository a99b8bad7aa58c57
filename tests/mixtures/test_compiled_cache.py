"""numba's cache watches one file, and the compiled loops call each other across several."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpframe.mixtures import loops

LOOPS = Path(loops.__file__).parent
CALLER = """
from gpframe.mixtures.layout import DOF
from toy import entry
from toy.callee import value

@entry
def call():
    return value() + DOF
"""
CALLEE = "from toy import leaf\n\n@leaf\ndef value():\n    return {}\n"


@pytest.mark.long
def test_a_change_to_another_file_compiles_again(tmp_path):
    toy = tmp_path / "toy"
    toy.mkdir()
    shutil.copy(LOOPS / "__init__.py", toy)
    (toy / "caller.py").write_text(CALLER)

    def result(value, dof):
        (toy / "callee.py").write_text(CALLEE.format(value))
        script = f"from gpframe.mixtures import layout; layout.DOF = {dof}; "
        script += "from toy.caller import call; print(call(), len(call.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path).split()

    assert result(10, 2) == [b"12", b"0"]
    assert result(20, 2) == [b"22", b"0"]
    assert result(20, 3) == [b"23", b"0"]
    assert result(20, 3) == [b"23", b"1"]


def test_the_loops_import_only_what_the_cache_watches():
    watched = (
        "gpframe.mixtures.loops.",
        "gpframe.mixtures.layout",
        "gpframe.foundation.linalg.Array",
        "gpframe.foundation.compiling.compile_once",
    )
    for path in LOOPS.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gpframe"):
                assert all(f"{node.module}.{one.name}".startswith(watched) for one in node.names)
