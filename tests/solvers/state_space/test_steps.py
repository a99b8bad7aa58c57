"""Compiled loops never outlive the code that they were compiled from."""

import ast
from pathlib import Path

import pytest

from gpframe.solvers.state_space import loops, steps, transitions
from gpframe.solvers.vecchia import loops as vecchia_loops


def test_a_change_to_the_steps_changes_the_cache(tmp_path, monkeypatch):
    source = tmp_path / "steps.py"
    monkeypatch.setattr(steps, "SOURCES", [source])
    names = []
    for text in ("FAR = 60", "FAR = 60", "FAR = 61"):
        source.write_text(text)
        names.append(steps.compiled(lambda: 0).py_func.__qualname__)
    assert names[0] == names[1] != names[2]


@pytest.mark.parametrize(
    ("module", "watched"),
    [*((one, steps.SOURCES) for one in (loops, steps, transitions)), (vecchia_loops, [])],
)
def test_compiled_code_uses_only_files_that_its_cache_watches(module, watched):
    allowed = {f"gpframe.solvers.state_space.{path.stem}" for path in watched}
    for node in ast.walk(ast.parse(Path(module.__file__).read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("gpframe"):
            names = {name.name for name in node.names}
            assert node.module in allowed or names <= {"Array", "compile_once"}
